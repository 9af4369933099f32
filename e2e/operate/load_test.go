package operate

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestLoadIsExactAndAllOrNothing(t *testing.T) {
	t.Parallel()
	e, dir := InNewDatabase(t, DefaultCluster(t).Endpoint), t.TempDir()
	file := func(name, content string) string {
		Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	parquet := func(name, query string) string {
		return file(name, Succeed(t, e, testcluster.Request{SQL: query + " FORMAT Parquet"}).Body)
	}
	command := func(table string, files ...string) []string {
		return append([]string{"load", "--http", e.Addr, "--database", e.Database, "--table", table}, files...)
	}
	load := func(table string, files ...string) (string, error) {
		return Lab.Run(t.Context(), nil, command(table, files...)...)
	}

	terminal, err := Lab.OnTerminal(nil, command("people",
		file("excel.csv", "Members\r\n\r\nID;Full Name;Seen;Amount\r\n1;Jos\xe9;04.03.1960 10:30;1.234,5\r\n2;Bob;NA;0,1\r\n"),
		file("more.json", `[{"id": 3, "full_name": "Zoë", "seen": "2026-03-04T00:00:00.25+01:00", "amount": 10.357019999999999, "more": {"on": "2026/01/02"}}]`))...)
	Check(t, err)
	defer terminal.Close()
	Check(t, terminal.Expect(t.Context(), "Reading", "% [", "Windows-1252", "`amount` Float64", "Loading", "Loaded 3 rows"))
	Check(t, terminal.Wait(t.Context()))
	WantResult(t, e, "SELECT * FROM people ORDER BY id FORMAT Values",
		`(1,'José','1960-03-04 10:30:00.000',1234.5,NULL),(2,'Bob',NULL,0.1,NULL),(3,'Zoë','2026-03-03 23:00:00.250',10.357019999999999,'{"on":"2026\\/01\\/02"}')`)

	Run(t, e, "CREATE TABLE texts (name String, price Float64, more JSON) ENGINE = MergeTree ORDER BY ()")
	const saved = "Name;Price;More\r\n„Œuvre“ café;1,5 €;\"{\"\"a\"\":[true,2]}\"\r\n"
	for _, as := range []encoding.Encoding{unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM), charmap.Windows1252} {
		text, err := as.NewEncoder().String(saved)
		Check(t, err)
		_, err = load("texts", file("saved.csv", text))
		Check(t, err)
	}
	WantResult(t, e, "SELECT name, price, toString(more), count() FROM texts GROUP BY ALL", "„Œuvre“ café\t1.5\t{\"a\":[true,2]}\t3")

	first := parquet("1.parquet", "SELECT number AS k, 'old' AS v FROM numbers(100)")
	// So many row groups are sent in pieces.
	pieces := parquet("pieces.parquet", "SELECT number AS k, toString(k % 7) AS v FROM numbers(2500) SETTINGS output_format_parquet_row_group_size = 2")
	second := parquet("2.parquet", "SELECT 'new' AS V, number AS k FROM numbers(10)")
	output, err := load("both", pieces, second)
	Check(t, err)
	Contains(t, "the output", output, "Loaded 2510 rows")
	WantResult(t, e, "SELECT sum(k), countIf(v = toString(k % 7)), countIf(v = 'new') FROM both", "3123795\t2500\t10")

	Run(t, e, "CREATE TABLE t (k UInt8, v Enum8('old' = 1, 'new' = 2), n UInt8 DEFAULT 7) ENGINE = ReplacingMergeTree ORDER BY k SETTINGS buckets = 2")
	for want, files := range map[string][]string{
		"wide.csv, line 100002, column k": {file("wide.csv", "k,v\n"+strings.Repeat("1,old\n", 100_000)+"256,old\n")},
		"enum.csv, line 4, column v":      {file("good.csv", "k,v\n1,old\n"), file("enum.csv", "k,v\n1,old\n\n2,odd\n")},
		"wide.parquet":                    {first, parquet("wide.parquet", "SELECT 256 AS k, 'old' AS v")},
	} {
		output, err := load("t", files...)
		WantFailure(t, output, err, want, "nothing was loaded")
	}
	Run(t, e, "CREATE TABLE exact (price Decimal(9, 2), day Date, pair Tuple(a Int8)) ENGINE = MergeTree ORDER BY ()")
	for column, value := range map[string]string{"price": "1.239", "day": "'2026-03-04 10:00:00'", "pair": "(1, 2)::Tuple(a Int64, b Int64)"} {
		output, err := load("exact", parquet("cut.parquet", "SELECT "+value+" AS "+column))
		WantFailure(t, output, err, "Column "+column+" has a value")
	}
	_, err = load("exact", parquet("exact.parquet", "SELECT 19.99 AS price, '2026-03-04' AS day, tuple(1)::Tuple(a Int64) AS pair"))
	Check(t, err)
	WantResult(t, e, "SELECT * FROM exact", "19.99\t2026-03-04\t(1)")
	output, err = load("never", file("dates.csv", "day\n03/04/2026\n"))
	WantFailure(t, output, err, "dates.csv, line 2, column day", "--date-order")
	WantResult(t, e, "SELECT count() FROM t", "0")

	_, err = load("t", first, second, file("last.csv", "k,v\n0,old\n"))
	Check(t, err)
	WantResult(t, e, "SELECT count(), countIf(v = 'new'), min(n) FROM t FINAL", "100\t9\t7")
	WantResult(t, e, "SHOW TABLES", "both\nexact\npeople\nt\ntexts")
}

func TestLoadOfSeveralInsertsNeedsNoMoreGrants(t *testing.T) {
	t.Parallel()
	e, file := InNewDatabase(t, DefaultCluster(t).Endpoint), filepath.Join(t.TempDir(), "f.parquet")
	Check(t, os.WriteFile(file, []byte(Succeed(t, e, testcluster.Request{SQL: "SELECT 1 AS n FORMAT Parquet"}).Body), 0o600))
	user := e.Database + "_loader"
	Run(t, e, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n", "CREATE USER "+user+" IDENTIFIED BY 'secret'", "GRANT INSERT ON t TO "+user)
	command := []string{"load", "--http", e.Addr, "--database", e.Database, "--table", "t", file, file}
	if output, err := Lab.Run(t.Context(), []string{"TIDEHOUSE_PASSWORD=secret"}, append(command, "--user", user)...); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	WantResult(t, e, "SELECT count() FROM t", "2")

	// A transaction refuses the second insert, whose view reads what the first has written.
	Run(t, e, "CREATE TABLE seen AS t", "CREATE MATERIALIZED VIEW v TO seen AS SELECT n FROM t WHERE n NOT IN (SELECT n + 1 FROM seen)")
	_, err := Lab.Run(t.Context(), nil, command...)
	Check(t, err)
	WantResult(t, e, "SELECT (SELECT count() FROM seen), count() FROM t", "2\t4")
}

func TestLoadLearnsWhatBecameOfItsCommit(t *testing.T) {
	t.Parallel()
	e, file := InNewDatabase(t, DefaultCluster(t).Endpoint), filepath.Join(t.TempDir(), "f.parquet")
	Check(t, os.WriteFile(file, []byte(Succeed(t, e, testcluster.Request{SQL: "SELECT 1 AS n FORMAT Parquet"}).Body), 0o600))
	Run(t, e, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n")
	load := func(commitArrives bool) (string, error) {
		forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: e.Addr})
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.ContentLength != int64(len("COMMIT")) {
				forward.ServeHTTP(w, r)
				return
			}
			if commitArrives {
				forward.ServeHTTP(httptest.NewRecorder(), r)
			}
			panic(http.ErrAbortHandler)
		}))
		defer front.Close()
		return Lab.Run(t.Context(), nil, "load", "--http", front.Listener.Addr().String(), "--database", e.Database, "--table", "t", file, file)
	}
	output, err := load(false)
	WantFailure(t, output, err, "nothing was loaded", "rolled back")
	WantResult(t, e, "SELECT count() FROM t", "0")
	_, err = load(true)
	Check(t, err)
	WantResult(t, e, "SELECT count() FROM t", "2")
}
