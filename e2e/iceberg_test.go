package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func wantRefusal(t testing.TB, e testcluster.Endpoint, sql string, code int, words ...string) {
	t.Helper()
	wantError(t, do(t, e, testcluster.Request{SQL: sql}), code, words...)
}

func TestIcebergIsSpreadPrunedAndCached(t *testing.T) {
	t.Parallel()
	nodes := nodesOf(t, spreadCluster(t).Admin, 3)
	e, w := inNewDatabase(t, nodes[0].Endpoint), newWarehouse(t, newStorage(t))
	events := w.create("events")
	run(t, e, "CREATE TABLE events ENGINE = IcebergS3"+w.arguments("events"), "CREATE TABLE kinds ENGINE = MergeTree ORDER BY kind AS SELECT 'a' AS kind, 7 AS weight")
	wantResult(t, e, "SELECT count() FROM events", "0")
	first := events.addIDs(0, 30, "")
	firstAt := events.CurrentSnapshot().TimestampMs
	events.addColumn("extra")
	events.addIDs(30, 60, `, "extra": 1`)
	events.addIDs(60, 90, `, "extra": 2`)

	const sums, want = "SELECT count(), sum(id), sum(extra), uniqExact(kind) FROM ", "90\t4005\t90\t3\n"
	w.proxy.Reset()
	reply := succeed(t, e, testcluster.Request{SQL: sums + "events"})
	equal(t, "the sums", reply.Body, want)
	equal(t, "nodes", reply.Nodes(), 3)
	equal(t, "requests for data files' sizes, one on one node each", len(w.proxy.Requests(func(r testcluster.S3Request) bool {
		return r.Method == http.MethodHead && strings.Contains(r.Key, "/data/")
	})), 9)
	equal(t, "files fetched at first", len(w.fetched(http.MethodGet, "events")), 9)
	function := "icebergS3" + w.arguments("events")
	for i, source := range []string{"events", function, "icebergS3Cluster('default', " + w.arguments("events")[1:]} {
		equal(t, source, succeed(t, nodes[i].Endpoint.In(e.Database), testcluster.Request{SQL: sums + source}).Body, want)
		equal(t, "files fetched again", len(w.fetched(http.MethodGet, "events")), 0)
	}
	for condition, files := range map[string]int{"kind = 'it''s b'": 3, "id >= 60": 3, "kind = 'a' AND id < 30": 1} {
		wantResult(t, e, "SELECT uniqExact(id) FROM events WHERE "+condition, fmt.Sprint(files*10))
		equal(t, "files left by "+condition, len(w.fetched(http.MethodHead, "events")), files)
	}

	past := fmt.Sprint(" SETTINGS iceberg_snapshot_id = ", first)
	run(t, e, "CREATE VIEW old AS SELECT * FROM events"+past, "CREATE VIEW through AS SELECT * FROM "+function)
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
		wantResult(t, e, sql, want)
	}
	equal(t, "a snapshot in the URL", succeed(t, e, testcluster.Request{SQL: "SELECT count() FROM events", Params: url.Values{"iceberg_snapshot_id": {fmt.Sprint(first)}}}).Body, "30\n")
	contains(t, "the columns", run(t, e, "DESCRIBE events"), "id\tInt32", "extra\tNullable(Int64)")
	contains(t, "the plan", run(t, e, "EXPLAIN SELECT sum(id) FROM events"), "Distributed over 3 nodes")
	run(t, e, "CREATE TABLE copy ENGINE = MergeTree ORDER BY id AS SELECT * FROM events")
	wantResult(t, e, sums+"copy", strings.TrimSpace(want))

	wantRefusal(t, e, "SELECT count() FROM events SETTINGS iceberg_snapshot_id = 1", codeBadArguments, "no snapshot")
	wantRefusal(t, e, "SELECT id FROM events EXCEPT (SELECT id FROM events"+past+")", codeNotImplemented, "two Iceberg snapshots")
	wantRefusal(t, e, "CREATE TABLE none ENGINE = IcebergS3"+w.arguments("none"), codeUnknownTable, "no such Iceberg table")
	wantRefusal(t, e, "CREATE TABLE wrong (id String) ENGINE = IcebergS3"+w.arguments("events"), codeBadArguments, "`id` Int32")
	wantRefusal(t, e, "SELECT * FROM icebergS3('/tmp/events')", codeBadArguments, "must be s3://")
	for _, sql := range []string{"INSERT INTO events (id) VALUES (1)", "ALTER TABLE events DELETE WHERE 1", "DELETE FROM events WHERE 1", "TRUNCATE events", "ALTER TABLE events ADD COLUMN n Int8",
		"CREATE TABLE made ENGINE = IcebergS3" + w.arguments("made") + " PARTITION BY kind", "CREATE MATERIALIZED VIEW m ENGINE = IcebergS3" + w.arguments("events") + " AS SELECT * FROM copy"} {
		wantRefusal(t, e, sql, codeNotImplemented)
	}
	run(t, e, "DROP TABLE events")
	wantResult(t, e, "SELECT count() FROM through", "90")
}

func TestIcebergCatalogGrantsAndSecrets(t *testing.T) {
	t.Parallel()
	c := spreadCluster(t)
	e, w := inNewDatabase(t, c.Endpoint), newWarehouse(t, newStorage(t))
	w.create("events").addIDs(0, 6, "")
	w.create("other")
	db := e.Database + "_lake"
	run(t, e, "CREATE DATABASE "+db+" ENGINE = "+w.engine(), "CREATE TABLE events ENGINE = IcebergS3"+w.arguments("events"),
		"CREATE VIEW v AS SELECT * FROM icebergS3"+w.arguments("events"))
	wantResult(t, e, "SHOW TABLES FROM "+db, "ns.events\nns.other")
	wantResult(t, e, "SELECT sum(id) FROM "+db+".`ns.events`", "15")
	wantResult(t, e.In(db), "SELECT count() FROM `ns.events` AS a JOIN `ns.events` AS b USING kind", "12")
	wantResult(t, e.In(db), "EXISTS `ns.events`", "1")
	wantResult(t, e.In(db), "EXISTS `ns.none`", "0")
	wantRefusal(t, e.In(db), "SELECT * FROM `ns.none`", codeUnknownTable, "ns.none")
	for _, sql := range []string{"CREATE TABLE t (n Int8) ENGINE = Memory", "RENAME TABLE " + e.Database + ".v TO v", "INSERT INTO `ns.events` (id) VALUES (1)",
		"CREATE MATERIALIZED VIEW " + e.Database + ".m ENGINE = Memory AS SELECT * FROM `ns.events`"} {
		wantRefusal(t, e.In(db), sql, codeNotImplemented, "DataLakeCatalog")
	}

	user := newUser(t, e, "reader", "", "ALL ON $DB.*", "CREATE DATABASE ON "+db+"2.*", "SELECT ON "+db+".`ns.events`")
	wantResult(t, user, "SELECT count() FROM events JOIN "+db+".`ns.events` AS e USING id", "6")
	wantResult(t, user, "SHOW TABLES FROM "+db, "ns.events")
	wantDenied(t, user, "SELECT * FROM "+db+".`ns.other`", "SELECT * FROM icebergS3"+w.arguments("events"), "SELECT * FROM v", "CREATE TABLE t ENGINE = IcebergS3"+w.arguments("events"),
		"CREATE DATABASE "+db+"2 ENGINE = "+w.engine(), "ALTER TABLE events MODIFY SETTING access_key_id = 'other'")

	// The cached files are not for whoever knows their address.
	const codeS3Error = 499
	s := w.proxy.Storage
	wantRefusal(t, e, "SELECT * FROM icebergS3('"+s.URL()+"/ns/events')", codeS3Error)
	wantRefusal(t, e, "ALTER TABLE events MODIFY SETTING secret_access_key = 'not "+s.SecretKey+"'", codeS3Error)
	wantRefusal(t, e, "ALTER TABLE events MODIFY SETTING url = 's3://other/place'", codeNotImplemented)
	run(t, e, "ALTER TABLE events MODIFY SETTING secret_access_key = '"+s.SecretKey+"'")
	shown := do(t, e, testcluster.Request{SQL: "CREATE DATABASE wrong ENGINE = " + strings.Replace(w.engine(), "client:", "other:", 1)}).Body
	contains(t, "a wrong credential", shown, "invalid_client")
	for _, sql := range []string{"SHOW CREATE events", "SHOW CREATE v", "SHOW CREATE DATABASE " + db, "SELECT * FROM system.tables", "SELECT * FROM system.databases", "SELECT * FROM system.iceberg_tables",
		"EXPLAIN SYNTAX SELECT * FROM v", "EXPLAIN QUERY TREE SELECT * FROM v, events", "EXPLAIN actions = 1 SELECT * FROM events", "SELECT * FROM system.query_log"} {
		shown += run(t, e, sql)
	}
	shown += do(t, e, testcluster.Request{SQL: "SELECT none FROM icebergS3" + w.arguments("events")}).Body + c.Logs()
	contains(t, "what is shown", shown, "ENGINE = IcebergS3(", "DataLakeCatalog(", "[HIDDEN]")
	for _, secret := range []string{s.SecretKey, strings.TrimPrefix(w.Config.Credential, "client:"), w.Token} {
		if at := strings.Index(shown, secret); at >= 0 {
			t.Errorf("a secret is shown after %s", shown[max(0, at-300):at])
		}
	}
}

func TestIcebergEvolutionAndDeletesGiveTheRightRows(t *testing.T) {
	t.Parallel()
	e, w := spreadCluster(t).Endpoint, newWarehouse(t, newStorage(t))
	ids := func(name, condition string) string {
		return "SELECT arraySort(groupArray(id)) FROM icebergS3" + w.arguments(name) + " WHERE " + condition
	}

	// The setting keeps a query on one node.
	wantRows := func(sql, want string) {
		t.Helper()
		wantResult(t, e, sql, want)
		wantResult(t, e, sql+" SETTINGS s3_max_connections = 8", want)
	}

	evolved := w.create("evolved")
	evolved.addColumn("a")
	evolved.addColumn("b")
	evolved.add(`{"id": 1, "kind": "k", "score": 1, "a": 10, "b": 20}`, `{"id": 2, "kind": "k", "score": "NaN"}`)
	wantRows(ids("evolved", "score != 1"), "[2]")
	evolved.rename("a", "c")
	wantResult(t, e, ids("evolved", "c = 10"), "[1]")
	evolved.rename("b", "a")
	evolved.addColumn("b")
	evolved.add(`{"id": 3, "kind": "k", "c": 20, "a": 30, "b": 20}`)
	for condition, want := range map[string]string{"a = 20": "[1]", "b = 20": "[3]", "b IS NULL": "[1,2]"} {
		wantRows(ids("evolved", condition), want)
	}
	evolved.change(func(tx *table.Transaction) error {
		return tx.SetProperties(iceberg.Properties{table.DefaultNameMappingKey: `[{"names": ["id"], "field-id": 1}]`})
	})
	wantRefusal(t, e, ids("evolved", "1"), codeNotImplemented, "imported files")

	deleted := w.create("deleted", table.WriteDeleteModeKey, table.WriteModeMergeOnRead)
	deleted.addIDs(0, 9, "")
	count := "SELECT count() FROM icebergS3" + w.arguments("deleted")
	wantResult(t, e, count, "9")
	deleted.deleteID(3)
	equal(t, "position deletes", deleted.CurrentSnapshot().Summary.Properties["total-position-deletes"], "1")
	wantRows(count, "8")
	wantResult(t, e, ids("deleted", "id > 0 AND kind = 'a'"), "[6]")
	deleted.change(func(tx *table.Transaction) error {
		keys, err := deleted.Schema().Select(true, "id", "kind")
		check(t, err)
		files, err := tx.WriteEqualityDeletes(t.Context(), []int{1, 2}, func(yield func(arrow.RecordBatch, error) bool) {
			yield(deleted.records(keys, `{"id": 6, "kind": "a"}`, `{"id": 1, "kind": "it's b"}`), nil)
		})
		check(t, err)
		return tx.NewRowDelta(nil).AddDeletes(files...).Commit(t.Context())
	})
	deleted.addIDs(6, 7, "")
	wantRows(count, "7")
	wantResult(t, e, ids("deleted", "1"), "[0,2,4,5,6,7,8]")

	vectors := w.create("vectors", table.WriteDeleteModeKey, table.WriteModeMergeOnRead, "format-version", "3")
	vectors.addIDs(0, 6, "")
	wantResult(t, e, ids("vectors", "1"), "[0,1,2,3,4,5]")
	vectors.deleteID(3)
	wantRefusal(t, e, ids("vectors", "1"), codeBadArguments, "Position deletes are supported only for parquet")

	defaults := w.create("defaults", "format-version", "3")
	defaults.addIDs(0, 1, "")
	defaults.alter(func(u *table.UpdateSchema) *table.UpdateSchema {
		return u.AddColumn([]string{"n"}, iceberg.PrimitiveTypes.Int64, "", false, iceberg.Int64Literal(5))
	})
	wantRefusal(t, e, ids("defaults", "n = 5"), codeNotImplemented, "initial default")

	hive := w.create("hive")
	hive.change(func(tx *table.Transaction) error {
		file, err := iceberg.NewDataFileBuilder(hive.Spec(), iceberg.EntryContentData, hive.Location()+"/data/kind=a/old.parquet", iceberg.ParquetFile, map[int]any{1000: "a"}, nil, nil, 1, 100)
		check(t, err)
		return tx.AddDataFiles(t.Context(), []iceberg.DataFile{file.ValueCounts(map[int]int64{1: 1}).Build()}, nil)
	})
	wantRefusal(t, e, ids("hive", "kind = 'a'"), codeNotImplemented, "lack its partition's column", "old.parquet")
}

func TestIcebergIsNotPrunedByValuesThatTheEngineMisreads(t *testing.T) {
	t.Parallel()
	e, w := stockCluster(t).Endpoint, newWarehouse(t, newStorage(t))
	const uid = "00000000-0000-0001-ffff-000000000002"
	it := w.create("t")
	it.alter(func(u *table.UpdateSchema) *table.UpdateSchema {
		return u.AddColumn([]string{"uid"}, iceberg.PrimitiveTypes.UUID, "", false, nil).AddColumn([]string{"at"}, iceberg.PrimitiveTypes.Time, "", false, nil)
	})
	it.change(func(tx *table.Transaction) error {
		return tx.UpdateSpec(true).AddField("score", iceberg.IdentityTransform{}, "s").Commit()
	})
	for i, transform := range []iceberg.Transform{nil, iceberg.BucketTransform{NumBuckets: 7}, iceberg.IdentityTransform{}} {
		if transform != nil {
			it.change(func(tx *table.Transaction) error {
				return tx.UpdateSpec(true).AddField("uid", transform, fmt.Sprint("u", i)).AddField("at", transform, fmt.Sprint("a", i)).Commit()
			})
		}
		it.add(`{"id": 1, "uid": "`+uid+`", "at": "23:00:00"}`, `{"id": 2, "uid": "ffff0000-0000-0001-0000-000000000001", "at": "01:00:00"}`, `{"id": 3, "score": "NaN"}`)
	}
	for condition, want := range map[string]string{
		"uid = '" + uid + "'": "[1,1,1]", "at = 23 * 3600": "[1,1,1]", "uid IS NULL AND at IS NULL": "[3,3,3]", "NOT (score < 5)": "[3,3,3]",
	} {
		wantResult(t, e, "SELECT groupArray(id) FROM icebergS3"+w.arguments("t")+" WHERE "+condition, want)
	}
}

func TestLongIcebergTransformsPruneNoWantedRow(t *testing.T) {
	skipUnlessLong(t)
	e, w := inNewDatabase(t, spreadCluster(t).Endpoint), newWarehouse(t, newStorage(t))
	for i, c := range []struct {
		column    string
		transform iceberg.Transform
	}{
		{"at", iceberg.YearTransform{}}, {"at", iceberg.MonthTransform{}}, {"at", iceberg.DayTransform{}}, {"at", iceberg.HourTransform{}}, {"at", iceberg.IdentityTransform{}},
		{"zoned", iceberg.YearTransform{}}, {"zoned", iceberg.DayTransform{}}, {"zoned", iceberg.HourTransform{}}, {"day", iceberg.MonthTransform{}}, {"day", iceberg.DayTransform{}},
		{"id", iceberg.BucketTransform{NumBuckets: 3}}, {"id", iceberg.TruncateTransform{Width: 2}}, {"word", iceberg.BucketTransform{NumBuckets: 3}}, {"word", iceberg.TruncateTransform{Width: 1}},
	} {
		name := fmt.Sprint("t", i)
		it := w.create(name)
		it.alter(func(u *table.UpdateSchema) *table.UpdateSchema {
			for column, kind := range map[string]iceberg.Type{
				"at": iceberg.PrimitiveTypes.Timestamp, "zoned": iceberg.PrimitiveTypes.TimestampTz, "day": iceberg.PrimitiveTypes.Date, "word": iceberg.PrimitiveTypes.String,
			} {
				u.AddColumn([]string{column}, kind, "", false, nil)
			}
			return u
		})
		it.change(func(tx *table.Transaction) error {
			return tx.UpdateSpec(true).AddField(c.column, c.transform, "part").Commit()
		})
		run(t, e, "CREATE TABLE "+name+" ENGINE = IcebergS3"+w.arguments(name))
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
			it.add(rows...)
			for _, zone := range []string{"UTC", "Asia/Kolkata", "America/Los_Angeles"} {
				if zone != "UTC" && (round > 0 || len(values) < 5) {
					continue
				}
				all := func(queries []string) string {
					return run(t, e, "SELECT * FROM ("+strings.Join(queries, " UNION ALL ")+") ORDER BY condition SETTINGS session_timezone = '"+zone+"'")
				}
				equal(t, fmt.Sprint("by ", c.transform, " in ", zone, " after ", times), all(pruned), all(scanned))
			}
			if round == 0 && c.column == "at" {
				w.proxy.Reset()
				wantResult(t, e, "SELECT sum(id) FROM "+name+" WHERE at < '2024-01-01' SETTINGS session_timezone = 'UTC'", "-3")
				equal(t, "files read in UTC", len(w.fetched(http.MethodHead, name)), 1)
			}
		}
	}
}
