package lake

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

func TestPyicebergReadsPublishedTables(t *testing.T) {
	python := os.Getenv("TIDEHOUSE_PYICEBERG")
	if python == "" {
		t.Skip("run `make test-lake`")
	}
	e, w := InNewDatabase(t, DefaultCluster(t).Endpoint), NewWarehouse(t, NewMinIOStorage(t))
	outlets := []PublishTarget{{Warehouse: w, Endpoint: e, Name: "listed", InCatalog: true}, {Warehouse: w, Endpoint: e, Name: "bare", InCatalog: false}}
	Run(t, e, `CREATE TABLE t (
		id Int64, region LowCardinality(Nullable(String)), at DateTime64(3, 'UTC'), day Date32, second DateTime('Asia/Tokyo'), big UInt64, small UInt8, word UInt32,
		price Decimal(9, 2), wide Decimal(38, 10), ratio Float64, ok Bool, uid UUID, ip IPv4, mood Enum8('sad' = -1, 'glad' = 1), code FixedString(3), raw String, long String,
		tags Array(Nullable(String)), counts Map(String, Array(UInt16)), place Tuple(x Int8, y Nullable(String)), pair Tuple(Int8, Date), n Nested(a Int32)
	) ENGINE = MergeTree PARTITION BY (region, toYYYYMM(at), toDate32(day)) ORDER BY id SETTINGS allow_nullable_key = 1`)
	salt := Seed(t)
	insert := func(from int, extra string) string {
		return fmt.Sprintf(`INSERT INTO t WITH cityHash64(number, %d) AS h SELECT number, [NULL, 'a/b é, and more than sixteen letters'][number %% 2 + 1],
			toDateTime64('1969-12-31 23:59:59.5', 3, 'UTC') + number %% 3, '1960-02-29', h %% 4000000000, h, h, h, toDecimal32(h %% 100000, 2) / 7 - 5000, toDecimal128(h, 10) / -3,
			h %% 1000 / 8, h %% 2, reinterpretAsUUID(MD5(toString(h))), toIPv4(toUInt32(h)), if(h %% 2, 'sad', 'glad'), left(hex(h), 3), MD5(toString(h)), repeat('z', number %% 7 * 1000),
			[toString(h), NULL], map('k', [1, h %% 9], 'l', []), (h %% 100, NULL), (1, '2026-01-01'), [number, 2]%s FROM numbers(%d, 60)`, salt, extra, from)
	}
	values := "id, region, toUnixTimestamp64Micro(at), day, toUnixTimestamp(second) * 1000000, big, small, word, toDecimalString(price, 2), toDecimalString(wide, 10), ratio * 8, " +
		"toUInt8(ok), uid, ip, mood, hex(code), hex(raw), long, tags[1], tags[2], 'k', 1, counts['k'][2], 'l', place.x, place.y, pair.1, pair.2, n.a[1], n.a[2]"
	conditions := []string{"id >= 0", "region IS NULL", "id < 70", "price < 0", "big > 9223372036854775807", "day = '1960-02-29'", "long > 'zz'", "small >= 128", "wide < -3000000000000000000"}
	var want []string
	snapshots := map[string][]string{}
	for _, step := range []struct{ sql, added string }{
		{insert(0, ""), ""}, {insert(60, ""), ""}, {"ALTER TABLE t ADD COLUMN note Nullable(String)", ", note"}, {insert(120, ", 'x'"), ", note"},
		{"OPTIMIZE TABLE t FINAL", ""}, {"ALTER TABLE t UPDATE note = 'y' WHERE id = 1", ""}, {"DELETE FROM t WHERE region IS NULL AND at < '1970-01-01'", ""},
	} {
		Run(t, e, step.sql)
		if !strings.HasSuffix(values, step.added) {
			values += step.added
		}
		for _, o := range outlets {
			o.Publish("t", "binary_columns = 'raw'", "min_files_to_merge = 3")
			snapshots[o.Name] = append(snapshots[o.Name], fmt.Sprint(o.Open().CurrentSnapshot().SnapshotID))
		}
		text := strings.NewReplacer("(price, 2)", "(price,2)", "(wide, 10)", "(wide,10)").Replace(values)
		for _, condition := range conditions {
			want = append(want, Run(t, e, "SELECT count(), sum(CRC32(concatWithSeparator('|', ifNull(toString("+strings.ReplaceAll(text, ", ", "), 'null'), ifNull(toString(")+
				"), 'null')))) FROM t WHERE "+condition))
		}
	}
	for _, o := range outlets {
		s, table := w.Proxy.Storage, o.Open()
		arguments := []string{"testdata/read.py", "http://" + s.Addr, s.AccessKey, s.SecretKey, w.Config.URL, w.Token, table.Location()}
		if o.InCatalog {
			arguments[6] = "ns." + o.Name
		}
		script := exec.CommandContext(t.Context(), python, append(arguments, strings.Join(snapshots[o.Name], ","), strings.Join(conditions, ";"))...)
		script.Env, script.Stderr = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true"), t.Output()
		out, err := script.Output()
		Check(t, err)
		got := strings.Split(strings.TrimSpace(string(out)), "\n")
		Equal(t, "answers", len(got), len(want))
		for i := range min(len(got), len(want)) {
			Equal(t, fmt.Sprint(o.Name, " at step ", i/len(conditions), " where ", conditions[i%len(conditions)]), got[i], want[i])
		}
		var operations []string
		for _, snapshot := range table.Metadata().Snapshots() {
			operations = append(operations, string(snapshot.Summary.Operation)+":"+snapshot.Summary.Properties["added-data-files"])
		}
		Contains(t, "the snapshots", fmt.Sprint(operations), "append:4", "replace:4", "overwrite:1", "delete:")
		Equal(t, "partition fields", table.Metadata().PartitionSpecs()[0].NumFields(), 3)
		o.WantRows("t", "id, region, big, wide, uid, tags, counts, place, note, `n.a`")
	}
}
