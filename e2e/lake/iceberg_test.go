package lake

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestIcebergIsSpreadPrunedAndCached(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	e, w := InNewDatabase(t, nodes[0].Endpoint), NewWarehouse(t, NewStorage(t))
	events := w.Create("events")
	Run(t, e, "CREATE TABLE events ENGINE = IcebergS3"+w.Arguments("events"), "CREATE TABLE kinds ENGINE = MergeTree ORDER BY kind AS SELECT 'a' AS kind, 7 AS weight")
	WantResult(t, e, "SELECT count() FROM events", "0")
	first := events.AddIDs(0, 30, "")
	firstAt := events.CurrentSnapshot().TimestampMs
	events.AddColumn("extra")
	events.AddIDs(30, 60, `, "extra": 1`)
	events.AddIDs(60, 90, `, "extra": 2`)

	const sums, want = "SELECT count(), sum(id), sum(extra), uniqExact(kind) FROM ", "90\t4005\t90\t3\n"
	w.Proxy.Reset()
	reply := Succeed(t, e, testcluster.Request{SQL: sums + "events"})
	Equal(t, "the sums", reply.Body, want)
	Equal(t, "nodes", reply.Nodes(), 3)
	Equal(t, "requests for data files' sizes, one on one node each", len(w.Proxy.Requests(func(r testcluster.S3Request) bool {
		return r.Method == http.MethodHead && strings.Contains(r.Key, "/data/")
	})), 9)
	Equal(t, "files fetched at first", len(w.Fetched(http.MethodGet, "events")), 9)
	function := "icebergS3" + w.Arguments("events")
	for i, source := range []string{"events", function, "icebergS3Cluster('default', " + w.Arguments("events")[1:]} {
		Equal(t, source, Succeed(t, nodes[i].Endpoint.In(e.Database), testcluster.Request{SQL: sums + source}).Body, want)
		Equal(t, "files fetched again", len(w.Fetched(http.MethodGet, "events")), 0)
	}
	for condition, files := range map[string]int{"kind = 'it''s b'": 3, "id >= 60": 3, "kind = 'a' AND id < 30": 1} {
		WantResult(t, e, "SELECT uniqExact(id) FROM events WHERE "+condition, fmt.Sprint(files*10))
		Equal(t, "files left by "+condition, len(w.Fetched(http.MethodHead, "events")), files)
	}

	past := fmt.Sprint(" SETTINGS iceberg_snapshot_id = ", first)
	Run(t, e, "CREATE VIEW old AS SELECT * FROM events"+past, "CREATE VIEW through AS SELECT * FROM "+function)
	for sql, want := range map[string]string{
		"SELECT sum(weight) FROM events JOIN kinds USING kind":                                  "210",
		"SELECT count() FROM kinds RIGHT JOIN " + function + " AS e USING kind":                 "90",
		"SELECT * FROM events ORDER BY id DESC LIMIT 1" + past:                                  "29\tc/é=%\t\\N",
		"SELECT count() FROM through" + past:                                                    "30",
		fmt.Sprint("SELECT count() FROM events SETTINGS iceberg_timestamp_ms = ", firstAt):      "30",
		"SELECT count() FROM events WHERE id NOT IN (SELECT id FROM old)":                       "60",
		"SELECT count() FROM events WHERE id NOT IN (SELECT id FROM " + function + past + ")":   "60",
		"SELECT sum(weight) FROM kinds JOIN (SELECT * FROM events" + past + ") AS e USING kind": "70",
		"SELECT count() FROM merge('^(events|_.*)$') SETTINGS readonly = 1":                     "90",
		"SELECT count() FROM " + strings.TrimSuffix(function, ")") + ", 'Parquet', SETTINGS iceberg_metadata_file_path = '" +
			strings.TrimPrefix(events.MetadataLocation(), events.Location()+"/") + "')": "90",
	} {
		WantResult(t, e, sql, want)
	}
	Equal(t, "a snapshot in the URL", Succeed(t, e, testcluster.Request{SQL: "SELECT count() FROM events", Params: url.Values{"iceberg_snapshot_id": {fmt.Sprint(first)}}}).Body, "30\n")
	Contains(t, "the columns", Run(t, e, "DESCRIBE events"), "id\tInt32", "extra\tNullable(Int64)")
	Contains(t, "the plan", Run(t, e, "EXPLAIN SELECT sum(id) FROM events"), "Distributed over 3 nodes")
	Run(t, e, "CREATE TABLE copy ENGINE = MergeTree ORDER BY id AS SELECT * FROM events")
	WantResult(t, e, sums+"copy", strings.TrimSpace(want))

	WantRefusal(t, e, "SELECT count() FROM events SETTINGS iceberg_snapshot_id = 1", CodeBadArguments, "no snapshot")
	WantRefusal(t, e, "SELECT id FROM events EXCEPT (SELECT id FROM events"+past+")", CodeNotImplemented, "two Iceberg snapshots")
	WantRefusal(t, e, "CREATE TABLE none ENGINE = IcebergS3"+w.Arguments("none"), CodeUnknownTable, "no such Iceberg table")
	WantRefusal(t, e, "CREATE TABLE wrong (id String) ENGINE = IcebergS3"+w.Arguments("events"), CodeBadArguments, "`id` Int32")
	WantRefusal(t, e, "SELECT * FROM icebergS3('/tmp/events')", CodeBadArguments, "must be s3://")
	for _, sql := range []string{"INSERT INTO events (id) VALUES (1)", "ALTER TABLE events DELETE WHERE 1", "DELETE FROM events WHERE 1", "TRUNCATE events", "ALTER TABLE events ADD COLUMN n Int8",
		"CREATE TABLE made ENGINE = IcebergS3" + w.Arguments("made") + " PARTITION BY kind", "CREATE MATERIALIZED VIEW m ENGINE = IcebergS3" + w.Arguments("events") + " AS SELECT * FROM copy"} {
		WantRefusal(t, e, sql, CodeNotImplemented)
	}
	Run(t, e, "DROP TABLE events")
	WantResult(t, e, "SELECT count() FROM through", "90")
}

func TestIcebergCatalogGrantsAndSecrets(t *testing.T) {
	t.Parallel()
	c := SpreadCluster(t)
	e, w := InNewDatabase(t, c.Endpoint), NewWarehouse(t, NewStorage(t))
	w.Create("events").AddIDs(0, 6, "")
	w.Create("other")
	db := e.Database + "_lake"
	Run(t, e, "CREATE DATABASE "+db+" ENGINE = "+w.Engine(), "CREATE TABLE events ENGINE = IcebergS3"+w.Arguments("events"),
		"CREATE VIEW v AS SELECT * FROM icebergS3"+w.Arguments("events"))
	WantResult(t, e, "SHOW TABLES FROM "+db, "ns.events\nns.other")
	WantResult(t, e, "SELECT sum(id) FROM "+db+".`ns.events`", "15")
	WantResult(t, e.In(db), "SELECT count() FROM `ns.events` AS a JOIN `ns.events` AS b USING kind", "12")
	WantResult(t, e.In(db), "EXISTS `ns.events`", "1")
	WantResult(t, e.In(db), "EXISTS `ns.none`", "0")
	WantRefusal(t, e.In(db), "SELECT * FROM `ns.none`", CodeUnknownTable, "ns.none")
	for _, sql := range []string{"CREATE TABLE t (n Int8) ENGINE = Memory", "RENAME TABLE " + e.Database + ".v TO v", "INSERT INTO `ns.events` (id) VALUES (1)",
		"CREATE MATERIALIZED VIEW " + e.Database + ".m ENGINE = Memory AS SELECT * FROM `ns.events`"} {
		WantRefusal(t, e.In(db), sql, CodeNotImplemented, "DataLakeCatalog")
	}

	user := NewUser(t, e, "reader", "", "ALL ON $DB.*", "CREATE DATABASE ON "+db+"2.*", "SELECT ON "+db+".`ns.events`")
	WantResult(t, user, "SELECT count() FROM events JOIN "+db+".`ns.events` AS e USING id", "6")
	WantResult(t, user, "SHOW TABLES FROM "+db, "ns.events")
	WantDenied(t, user, "SELECT * FROM "+db+".`ns.other`", "SELECT * FROM icebergS3"+w.Arguments("events"), "SELECT * FROM v", "CREATE TABLE t ENGINE = IcebergS3"+w.Arguments("events"),
		"CREATE DATABASE "+db+"2 ENGINE = "+w.Engine(), "ALTER TABLE events MODIFY SETTING access_key_id = 'other'")

	// The cached files are not for whoever knows their address.
	s := w.Proxy.Storage
	WantRefusal(t, e, "SELECT * FROM icebergS3('"+s.URL()+"/ns/events')", CodeS3Error)
	WantRefusal(t, e, "ALTER TABLE events MODIFY SETTING secret_access_key = 'not "+s.SecretKey+"'", CodeS3Error)
	WantRefusal(t, e, "ALTER TABLE events MODIFY SETTING url = 's3://other/place'", CodeNotImplemented)
	Run(t, e, "ALTER TABLE events MODIFY SETTING secret_access_key = '"+s.SecretKey+"'")
	shown := Do(t, e, testcluster.Request{SQL: "CREATE DATABASE wrong ENGINE = " + strings.Replace(w.Engine(), "client:", "other:", 1)}).Body
	Contains(t, "a wrong credential", shown, "invalid_client")
	for _, sql := range []string{"SHOW CREATE events", "SHOW CREATE v", "SHOW CREATE DATABASE " + db, "SELECT * FROM system.tables", "SELECT * FROM system.databases", "SELECT * FROM system.iceberg_tables",
		"EXPLAIN SYNTAX SELECT * FROM v", "EXPLAIN QUERY TREE SELECT * FROM v, events", "EXPLAIN actions = 1 SELECT * FROM events", "SELECT * FROM system.query_log"} {
		shown += Run(t, e, sql)
	}
	shown += Do(t, e, testcluster.Request{SQL: "SELECT none FROM icebergS3" + w.Arguments("events")}).Body + c.Logs()
	Contains(t, "what is shown", shown, "ENGINE = IcebergS3(", "DataLakeCatalog(", "[HIDDEN]")
	for _, secret := range []string{s.SecretKey, strings.TrimPrefix(w.Config.Credential, "client:"), w.Token} {
		if at := strings.Index(shown, secret); at >= 0 {
			t.Errorf("a secret is shown after %s", shown[max(0, at-300):at])
		}
	}
}

func TestIcebergEvolutionAndDeletesGiveTheRightRows(t *testing.T) {
	t.Parallel()
	e, w := SpreadCluster(t).Endpoint, NewWarehouse(t, NewStorage(t))
	ids := func(name, condition string) string {
		return "SELECT arraySort(groupArray(id)) FROM icebergS3" + w.Arguments(name) + " WHERE " + condition
	}

	// The setting keeps a query on one node.
	wantRows := func(sql, want string) {
		t.Helper()
		WantResult(t, e, sql, want)
		WantResult(t, e, sql+" SETTINGS s3_max_connections = 8", want)
	}

	evolved := w.Create("evolved")
	evolved.AddColumn("a")
	evolved.AddColumn("b")
	evolved.Add(`{"id": 1, "kind": "k", "score": 1, "a": 10, "b": 20}`, `{"id": 2, "kind": "k", "score": "NaN"}`)
	wantRows(ids("evolved", "score != 1"), "[2]")
	evolved.Rename("a", "c")
	WantResult(t, e, ids("evolved", "c = 10"), "[1]")
	evolved.Rename("b", "a")
	evolved.AddColumn("b")
	evolved.Add(`{"id": 3, "kind": "k", "c": 20, "a": 30, "b": 20}`)
	for condition, want := range map[string]string{"a = 20": "[1]", "b = 20": "[3]", "b IS NULL": "[1,2]"} {
		wantRows(ids("evolved", condition), want)
	}
	evolved.Change(func(tx *table.Transaction) error {
		return tx.SetProperties(iceberg.Properties{table.DefaultNameMappingKey: `[{"names": ["id"], "field-id": 1}]`})
	})
	WantRefusal(t, e, ids("evolved", "1"), CodeNotImplemented, "imported files")

	deleted := w.Create("deleted", table.WriteDeleteModeKey, table.WriteModeMergeOnRead)
	deleted.AddIDs(0, 9, "")
	count := "SELECT count() FROM icebergS3" + w.Arguments("deleted")
	WantResult(t, e, count, "9")
	deleted.DeleteID(3)
	Equal(t, "position deletes", deleted.CurrentSnapshot().Summary.Properties["total-position-deletes"], "1")
	wantRows(count, "8")
	WantResult(t, e, ids("deleted", "id > 0 AND kind = 'a'"), "[6]")
	deleted.Change(func(tx *table.Transaction) error {
		keys, err := deleted.Schema().Select(true, "id", "kind")
		Check(t, err)
		files, err := tx.WriteEqualityDeletes(t.Context(), []int{1, 2}, func(yield func(arrow.RecordBatch, error) bool) {
			yield(deleted.Records(keys, `{"id": 6, "kind": "a"}`, `{"id": 1, "kind": "it's b"}`), nil)
		})
		Check(t, err)
		return tx.NewRowDelta(nil).AddDeletes(files...).Commit(t.Context())
	})
	deleted.AddIDs(6, 7, "")
	wantRows(count, "7")
	WantResult(t, e, ids("deleted", "1"), "[0,2,4,5,6,7,8]")

	vectors := w.Create("vectors", table.WriteDeleteModeKey, table.WriteModeMergeOnRead, "format-version", "3")
	vectors.AddIDs(0, 6, "")
	WantResult(t, e, ids("vectors", "1"), "[0,1,2,3,4,5]")
	vectors.DeleteID(3)
	WantRefusal(t, e, ids("vectors", "1"), CodeBadArguments, "Position deletes are supported only for parquet")

	defaults := w.Create("defaults", "format-version", "3")
	defaults.AddIDs(0, 1, "")
	defaults.Alter(func(u *table.UpdateSchema) *table.UpdateSchema {
		return u.AddColumn([]string{"n"}, iceberg.PrimitiveTypes.Int64, "", false, iceberg.Int64Literal(5))
	})
	WantRefusal(t, e, ids("defaults", "n = 5"), CodeNotImplemented, "initial default")

	hive := w.Create("hive")
	hive.Change(func(tx *table.Transaction) error {
		file, err := iceberg.NewDataFileBuilder(hive.Spec(), iceberg.EntryContentData, hive.Location()+"/data/kind=a/old.parquet", iceberg.ParquetFile, map[int]any{1000: "a"}, nil, nil, 1, 100)
		Check(t, err)
		return tx.AddDataFiles(t.Context(), []iceberg.DataFile{file.ValueCounts(map[int]int64{1: 1}).Build()}, nil)
	})
	WantRefusal(t, e, ids("hive", "kind = 'a'"), CodeNotImplemented, "lack its partition's column", "old.parquet")
}

func TestIcebergIsNotPrunedByValuesThatTheEngineMisreads(t *testing.T) {
	t.Parallel()
	e, w := DefaultCluster(t).Endpoint, NewWarehouse(t, NewStorage(t))
	const uid = "00000000-0000-0001-ffff-000000000002"
	it := w.Create("t")
	it.Alter(func(u *table.UpdateSchema) *table.UpdateSchema {
		return u.AddColumn([]string{"uid"}, iceberg.PrimitiveTypes.UUID, "", false, nil).AddColumn([]string{"at"}, iceberg.PrimitiveTypes.Time, "", false, nil)
	})
	it.Change(func(tx *table.Transaction) error {
		return tx.UpdateSpec(true).AddField("score", iceberg.IdentityTransform{}, "s").Commit()
	})
	for i, transform := range []iceberg.Transform{nil, iceberg.BucketTransform{NumBuckets: 7}, iceberg.IdentityTransform{}} {
		if transform != nil {
			it.Change(func(tx *table.Transaction) error {
				return tx.UpdateSpec(true).AddField("uid", transform, fmt.Sprint("u", i)).AddField("at", transform, fmt.Sprint("a", i)).Commit()
			})
		}
		it.Add(`{"id": 1, "uid": "`+uid+`", "at": "23:00:00"}`, `{"id": 2, "uid": "ffff0000-0000-0001-0000-000000000001", "at": "01:00:00"}`, `{"id": 3, "score": "NaN"}`)
	}
	for condition, want := range map[string]string{
		"uid = '" + uid + "'": "[1,1,1]", "at = 23 * 3600": "[1,1,1]", "uid IS NULL AND at IS NULL": "[3,3,3]", "NOT (score < 5)": "[3,3,3]",
	} {
		WantResult(t, e, "SELECT groupArray(id) FROM icebergS3"+w.Arguments("t")+" WHERE "+condition, want)
	}
}

func TestLongIcebergTransformsPruneNoWantedRow(t *testing.T) {
	SkipUnlessLong(t)
	e, w := InNewDatabase(t, SpreadCluster(t).Endpoint), NewWarehouse(t, NewStorage(t))
	for i, c := range []struct {
		column    string
		transform iceberg.Transform
	}{
		{"at", iceberg.YearTransform{}}, {"at", iceberg.MonthTransform{}}, {"at", iceberg.DayTransform{}}, {"at", iceberg.HourTransform{}}, {"at", iceberg.IdentityTransform{}},
		{"zoned", iceberg.YearTransform{}}, {"zoned", iceberg.DayTransform{}}, {"zoned", iceberg.HourTransform{}}, {"day", iceberg.MonthTransform{}}, {"day", iceberg.DayTransform{}},
		{"id", iceberg.BucketTransform{NumBuckets: 3}}, {"id", iceberg.TruncateTransform{Width: 2}}, {"word", iceberg.BucketTransform{NumBuckets: 3}}, {"word", iceberg.TruncateTransform{Width: 1}},
	} {
		name := fmt.Sprint("t", i)
		it := w.Create(name)
		it.Alter(func(u *table.UpdateSchema) *table.UpdateSchema {
			for column, kind := range map[string]iceberg.Type{
				"at": iceberg.PrimitiveTypes.Timestamp, "zoned": iceberg.PrimitiveTypes.TimestampTz, "day": iceberg.PrimitiveTypes.Date, "word": iceberg.PrimitiveTypes.String,
			} {
				u.AddColumn([]string{column}, kind, "", false, nil)
			}
			return u
		})
		it.Change(func(tx *table.Transaction) error {
			return tx.UpdateSpec(true).AddField(c.column, c.transform, "part").Commit()
		})
		Run(t, e, "CREATE TABLE "+name+" ENGINE = IcebergS3"+w.Arguments(name))
		values := map[string][]string{"id": {"-3", "0", "3"}, "word": {"", "ab", "éa"}, "day": {"1960-12-31", "1969-12-31", "2023-12-31", "2024-01-01", "2200-01-01"}}[c.column]
		if values == nil {
			values = []string{"1960-12-31 23:30:00", "1969-12-31 23:30:00", "2023-12-31 16:30:00", "2023-12-31 23:30:00", "2024-01-01 05:00:00", "2200-01-01 00:30:00"}
		}
		var pruned, scanned []string
		for _, value := range values {
			for _, operator := range []string{"=", ">=", "<="} {
				condition := fmt.Sprintf("%s %s '%s'", c.column, operator, value)
				label := "SELECT " + sqltext.Quote(condition) + " AS condition, "
				pruned, scanned = append(pruned, label+"count() FROM "+name+" WHERE "+condition), append(scanned, label+"countIf("+condition+") FROM "+name)
			}
		}
		for round, times := range [][]string{{"2023-12-31T23:30:00", "2024-01-01T00:30:00"}, {"2200-01-01T00:30:00"}, {"1960-12-31T23:30:00", "1969-12-31T23:30:00"}} {
			rows := []string{`{"id": 100}`}
			for n, at := range times {
				rows = append(rows, fmt.Sprintf(`{"id": %d, "at": %q, "zoned": "%[2]sZ", "day": %q, "word": %q}`, 3*(round+n)-3, at, at[:10], []string{"ab", "éa", "", "ña"}[round+n]))
			}
			it.Add(rows...)
			for _, zone := range []string{"UTC", "Asia/Kolkata", "America/Los_Angeles"} {
				if zone != "UTC" && (round > 0 || len(values) < 5) {
					continue
				}
				all := func(queries []string) string {
					return Run(t, e, "SELECT * FROM ("+strings.Join(queries, " UNION ALL ")+") ORDER BY condition SETTINGS session_timezone = '"+zone+"'")
				}
				Equal(t, fmt.Sprint("by ", c.transform, " in ", zone, " after ", times), all(pruned), all(scanned))
			}
			if round == 0 && c.column == "at" {
				w.Proxy.Reset()
				WantResult(t, e, "SELECT sum(id) FROM "+name+" WHERE at < '2024-01-01' SETTINGS session_timezone = 'UTC'", "-3")
				Equal(t, "files read in UTC", len(w.Fetched(http.MethodHead, name)), 1)
			}
		}
	}
}
