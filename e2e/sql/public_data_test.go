package sql

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// publicFiles are real files that the project does not ship. Each is loaded into a table t.
var publicFiles = []struct {
	name, format, table string
	params              url.Values
	rows                int
	queries             []string
}{
	{
		name: "weather.csv", format: "CSVWithNames", rows: 26_115,
		params: url.Values{"format_csv_null_representation": {"NA"}, "date_time_input_format": {"best_effort"}},
		table: `(origin LowCardinality(String), year UInt16, month UInt8, day UInt8, hour UInt8, temp Nullable(Float64), dewp Nullable(Float64),
			humid Nullable(Float64), wind_dir Nullable(UInt16), wind_speed Nullable(Float64), wind_gust Nullable(Float64), precip Float64,
			pressure Nullable(Float64), visib Float64, time_hour DateTime) ENGINE = ReplacingMergeTree ORDER BY (origin, time_hour)`,
		queries: []string{
			"SELECT origin, month, min(temp), max(wind_gust), countIf(pressure IS NULL), medianExact(humid) FROM t FINAL GROUP BY ALL ORDER BY ALL",
			"SELECT count(), max(a.temp - b.temp) FROM t AS a JOIN t AS b USING time_hour WHERE a.origin = 'EWR' AND b.origin = 'JFK'",
		},
	},
	{
		name: "airports.parquet", format: "Parquet", rows: 19_793,
		table: "$COLUMNS ENGINE = MergeTree PARTITION BY faa_region ORDER BY code SETTINGS allow_nullable_key = 1",
		queries: []string{
			"SELECT state, fac_type, count(), max(elevation) FROM t GROUP BY ALL ORDER BY ALL",
			"SELECT state, code FROM t QUALIFY row_number() OVER (PARTITION BY state ORDER BY elevation DESC, code) = 1 ORDER BY ALL",
		},
	},
	{
		name: "flights-200k.parquet", format: "Parquet", rows: 231_083,
		table: "$COLUMNS ENGINE = MergeTree PARTITION BY floor(time)::Nullable(UInt8) ORDER BY distance SETTINGS allow_nullable_key = 1",
		queries: []string{
			"SELECT intDiv(distance, 250) AS band, count(), sum(delay), quantileExact(0.95)(delay) FROM t GROUP BY band WITH TOTALS ORDER BY band",
			"SELECT count() FROM t WHERE distance IN (SELECT distance FROM t GROUP BY distance HAVING max(delay) > 400)",
		},
	},
	{
		name: "nginxplus_status.jsonl", format: "JSONAsObject", rows: 500,
		table: "(doc JSON(timestamp UInt64)) ENGINE = MergeTree PARTITION BY doc.timestamp % 4 ORDER BY doc.timestamp",
		queries: []string{
			"SELECT max(doc.connections.active.:Int64), sum(doc.requests.current.:Int64), min(doc.timestamp) FROM t",
			"SELECT doc.^server_zones FROM t ORDER BY doc.timestamp DESC LIMIT 3",
		},
	},
}

// digestQuery covers every value of every row.
const digestQuery = "SELECT count(), sum(cityHash64(formatRow('TSV', *))) FROM t"

// loadPublicFiles puts each file into its own database, prefix_0 and so on. columns has the inferred ones of each file.
func loadPublicFiles(t testing.TB, e testcluster.Endpoint, dir, prefix string, columns []string) {
	t.Helper()
	for i, f := range publicFiles {
		data, err := os.Open(filepath.Join(dir, f.name))
		Check(t, err)
		db := e.In(fmt.Sprint(prefix, "_", i))
		Run(t, e, "CREATE DATABASE "+db.Database)
		Run(t, db, "CREATE TABLE t "+os.Expand(f.table, func(string) string { return columns[i] }))
		Succeed(t, db, testcluster.Request{SQL: "INSERT INTO t FORMAT " + f.format, Params: f.params, Body: data}) // It closes the file.
	}
}

// inferColumns has the reference work out the column lists of the Parquet files.
func inferColumns(t testing.TB, plain testcluster.Endpoint, dir string) []string {
	t.Helper()
	columns := make([]string, len(publicFiles))
	for i, f := range publicFiles {
		if f.format != "Parquet" {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, f.name))
		Check(t, err)
		described := Succeed(t, plain, testcluster.Request{
			SQL: fmt.Sprintf("DESCRIBE format(Parquet, x'%x')", data), Params: url.Values{"max_query_size": {fmt.Sprint(3 * len(data))}},
		})
		var list []string
		for line := range strings.Lines(described.Body) {
			fields := strings.Split(line, "\t")
			list = append(list, "`"+fields[0]+"` "+fields[1])
		}
		columns[i] = "(" + strings.Join(list, ", ") + ")"
	}
	return columns
}

func TestPublicFilesGiveOneServersAnswers(t *testing.T) {
	t.Parallel()
	dir := cmp.Or(os.Getenv("TIDEHOUSE_DATA"), Checkout+"/../shared/data")
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("the public data files are not there; set TIDEHOUSE_DATA: %v", err)
	}
	plain := Reference(t)
	prefix, columns := NewDatabase(t, plain), inferColumns(t, plain, dir)
	loadPublicFiles(t, plain, dir, prefix, columns)
	want := make([]map[string]string, len(publicFiles))
	for i, f := range publicFiles {
		db := plain.In(fmt.Sprint(prefix, "_", i))
		WantResult(t, db, "SELECT count() FROM t", fmt.Sprint(f.rows))
		want[i] = map[string]string{}
		for _, sql := range append(f.queries, digestQuery) {
			want[i][sql] = Succeed(t, db, testcluster.Request{SQL: sql}).Body
		}
	}
	compare := func(t *testing.T, e testcluster.Endpoint, spreadOver int) {
		for i, f := range publicFiles {
			for sql, answer := range want[i] {
				got := Succeed(t, e.In(fmt.Sprint(prefix, "_", i)), testcluster.Request{SQL: sql})
				Equal(t, f.name+": "+sql, got.Body, answer)
				if sql == f.queries[0] && f.rows > 20_000 { // The others have too few parts to reach every node.
					Equal(t, f.name+": nodes", got.Nodes(), spreadOver)
				}
			}
		}
	}
	for _, store := range []string{"local S3", "MinIO"} {
		for name, flags := range map[string][]string{"default": nil, "split": SplitAll} {
			t.Run(store+"/"+name, func(t *testing.T) {
				t.Parallel()
				opts, spreadOver := testcluster.Options{Nodes: 3, Flags: flags}, 1
				if store == "MinIO" {
					opts.Storage = new(NewMinIOStorage(t))
				}
				if flags != nil {
					spreadOver = 3
				}
				c := StartCluster(t, opts)
				loadPublicFiles(t, c.Endpoint, dir, prefix, columns)
				compare(t, c.Endpoint, spreadOver)
				compare(t, Scale(t, c, 1)[0].Endpoint, 1)
			})
		}
	}
}
