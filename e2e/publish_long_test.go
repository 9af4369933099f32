package e2e

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/iceberg-go/table"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestLongPublishingFollowsEveryChange(t *testing.T) {
	skipUnlessLong(t)
	t.Parallel()
	e := inNewDatabase(t, stockCluster(t).Endpoint)
	o := outlet{newWarehouse(t, newStorage(t)), e, "t", true}
	insert := func(from, count int) string {
		return fmt.Sprintf("INSERT INTO t (id, k, at) SELECT number, if(number %% 2, 'a/''b', NULL), now() - number FROM numbers(%d, %d)", from, count)
	}
	const c = "id, k, toUnixTimestamp(at)"
	o.step("t", c, 0, table.OpAppend, "CREATE TABLE t (id Int64, k Nullable(String), at DateTime) ENGINE = MergeTree PARTITION BY k ORDER BY id SETTINGS allow_nullable_key = 1")
	o.step("t", c, 20, table.OpAppend, insert(0, 10), insert(10, 10))
	before := o.open().MetadataLocation()
	o.step("t", c, 0, "")
	equal(t, "the metadata of a table at rest", o.open().MetadataLocation(), before)
	o.step("t", c, 0, table.OpReplace, "OPTIMIZE TABLE t FINAL")
	o.step("t", c, 4, table.OpAppend, insert(20, 2), "OPTIMIZE TABLE t FINAL", insert(22, 2), "OPTIMIZE TABLE t FINAL")
	// The merged part has as many rows as were published, and not the same.
	o.step("t", c, 12, table.OpOverwrite, "DELETE FROM t WHERE id = 1", insert(25, 1), "OPTIMIZE TABLE t FINAL")
	o.step("t", c, 12, table.OpOverwrite, "ALTER TABLE t UPDATE at = at - 1 WHERE id = 2", "OPTIMIZE TABLE t FINAL")
	o.step("t", c+", n", 24, table.OpOverwrite, "ALTER TABLE t ADD COLUMN n Int32 DEFAULT id * 2")
	o.step("t", c+", m", 24, table.OpOverwrite, "ALTER TABLE t RENAME COLUMN n TO m")
	o.step("t", c+", m", 24, table.OpOverwrite, "ALTER TABLE t MODIFY COLUMN m String")
	o.step("t", c, 24, table.OpOverwrite, "ALTER TABLE t DROP COLUMN m")
	o.step("t", c, -1, table.OpOverwrite, insert(100_000, 2), "ALTER TABLE t MODIFY TTL at + INTERVAL 1 DAY")
	o.step("t", c, -1, "", insert(200_000, 2), "OPTIMIZE TABLE t FINAL")
	o.step("t", c, 2, table.OpAppend, insert(50, 2), "OPTIMIZE TABLE t FINAL")
	wantResult(t, e, "SELECT count() FROM "+o.function(), "26")
	o.step("t", c, 0, table.OpDelete, "TRUNCATE TABLE t")

	// A merge blanks a value that has been published, and leaves the number of rows.
	blank := outlet{o.warehouse, e, "blank", false}
	blank.step("blank", "id, s", 1, table.OpAppend, "CREATE TABLE blank (id Int64, at DateTime, s String TTL at + INTERVAL 1 SECOND) ENGINE = MergeTree ORDER BY id",
		"SYSTEM STOP MERGES blank", "INSERT INTO blank VALUES (1, now() + 1, 'a')")
	run(t, e, "SYSTEM START MERGES blank")
	eventually(t, answers(e, "SELECT s = '' FROM blank", "1"))
	blank.step("blank", "id, s", 1, table.OpOverwrite)
	var snapshot int64
	var figure uint64
	check(t, openNative(t, stockCluster(t).Native, e.Database).QueryRow(t.Context(), "PUBLISH TABLE blank"+blank.to()).Scan(&snapshot, &figure, &figure, &figure, &figure))
	equal(t, "the snapshot in the native reply", snapshot, blank.open().CurrentSnapshot().SnapshotID)

	for i, engine := range []string{
		"ReplacingMergeTree(v) PARTITION BY id % 2", "ReplacingMergeTree(v, gone) PARTITION BY v", "SummingMergeTree PARTITION BY v", "CollapsingMergeTree(sign)",
	} {
		name := fmt.Sprint("m", i)
		o := outlet{o.warehouse, e, name, false}
		insert := func(v, from, count int) string {
			return fmt.Sprintf("INSERT INTO %s SELECT number, %d, number %% 5 = %[2]d, if(%[2]d = 2, -1, 1) FROM numbers(%d, %d)", name, v, from, count)
		}
		const c = "id, v, gone, sign"
		o.step(name+" FINAL", c, -1, table.OpAppend, "CREATE TABLE "+name+" (id Int32, v UInt32, gone UInt8, sign Int8) ENGINE = "+engine+" ORDER BY id SETTINGS buckets = 3", insert(1, 0, 40))
		o.step(name+" FINAL", c, -1, table.OpOverwrite, insert(2, 30, 20))
		o.step(name+" FINAL", c, []int{0, -1, -1, -1}[i], "", "OPTIMIZE TABLE "+name+" FINAL")
		o.step(name+" FINAL", c, -1, "", insert(3, 35, 1), "DELETE FROM "+name+" WHERE id = 7")
	}
}

func TestLongPublishedTablesAreKeptUp(t *testing.T) {
	skipUnlessLong(t)
	t.Parallel()
	e := inNewDatabase(t, stockCluster(t).Endpoint)
	o := outlet{newWarehouse(t, newStorage(t)), e, "t", false}
	run(t, e, "CREATE TABLE t (id Int64, day Date) ENGINE = MergeTree PARTITION BY day ORDER BY id", "SYSTEM STOP MERGES t")
	add := func(id int, settings ...string) {
		t.Helper()
		run(t, e, fmt.Sprintf("INSERT INTO t (id, day) VALUES (%d, '2026-03-01')", id))
		equal(t, "rows written", o.publish("t", append(settings, "min_files_to_merge = 3")...), 1)
	}
	add(1)
	first := o.open()
	tagged := first.CurrentSnapshot().SnapshotID
	check(t, o.folder(first).Commit(first, []table.Update{table.NewSetSnapshotRefUpdate("audit", tagged, table.TagRef, -1, -1, -1)}))
	equal(t, "a second commit to one state", o.folder(first).Commit(first, nil), table.ErrCommitFailed)
	run(t, e, "ALTER TABLE t ADD COLUMN extra Nullable(String)")
	add(2)
	add(3)
	equal(t, "the operation", o.open().CurrentSnapshot().Summary.Operation, table.OpReplace)
	equal(t, "files", o.open().CurrentSnapshot().Summary.Properties["total-data-files"], "1")
	equal(t, "snapshots", len(o.open().Metadata().Snapshots()), 4)

	own := func(sequence int) string {
		return fmt.Sprintf("tidehouse-%s-%d-%032d.parquet", first.Metadata().TableUUID(), sequence, 0)
	}
	planted := map[string]bool{own(2): false, own(6): true, "theirs.parquet": true, "copies/" + own(2): true}
	for name := range planted {
		check(t, first.Files.WriteFile(first.Location()+"/data/"+name, []byte("x")))
	}
	add(4, "snapshot_retention_seconds = 0")
	for name, stays := range planted {
		_, err := first.Files.ReadFile(first.Location() + "/data/" + name)
		equal(t, name+" stays", err == nil, stays)
		check(t, first.Files.Remove(first.Location()+"/data/"+name))
	}
	equal(t, "snapshots", len(o.open().Metadata().Snapshots()), 2)
	equal(t, "stray files", len(o.strays()), 0)
	o.wantRows("t", "id, day, extra")
	wantResult(t, e, fmt.Sprint("SELECT id FROM ", o.function(), " SETTINGS iceberg_snapshot_id = ", tagged), "1")
	o.step("t", "id, day, extra", 2, table.OpOverwrite, "DELETE FROM t WHERE id = 2")

	// A writer that has slept while the name of its metadata file was used and trimmed does not think that it has committed.
	for i := range 102 {
		now, err := o.folder(first).Open()
		check(t, err)
		check(t, o.folder(first).Commit(now, []table.Update{table.NewSetPropertiesUpdate(map[string]string{"n": fmt.Sprint(i)})}))
	}
	add(5)
	if _, err := first.Files.ReadFile(first.MetadataLocation()); err == nil {
		t.Error("old metadata is not trimmed")
	}
	equal(t, "the late commit", o.folder(first).Commit(first, nil), table.ErrCommitFailed)
	o.wantRows("t", "id, day, extra")
}

func TestLongPublishedPartitionsPruneRightly(t *testing.T) {
	skipUnlessLong(t)
	t.Parallel()
	e, w := inNewDatabase(t, stockCluster(t).Endpoint), newWarehouse(t, newStorage(t))
	for i, c := range []struct{ column, value, key, transform, condition string }{
		{"Bool", "number % 2", "`a b`", "identity", ""},
		{"UInt32", "4000000000 + number % 2", "`a b`", "identity", " = 4000000001"},
		{"Enum8('x' = 0, 'y' = 1)", "number % 2", "`a b`", "identity", " = 'y'"},
		{"Date", "364 + number % 2", "toYear(`a b`)", "year", " = '1971-01-01'"},
		{"DateTime('UTC')", "7199 + number % 2", "toStartOfHour(`a b`)", "hour", " >= toDateTime(7200)"},
		{"DateTime('Asia/Tokyo')", "53999 + number % 2", "toDate(`a b`)", "", " >= toDateTime(54000)"},
		{"UInt64", "number % 2", "`a b`", "", " = 1"},
	} {
		o := outlet{w, e, fmt.Sprint("t", i), i%2 == 0}
		run(t, e, fmt.Sprintf("CREATE TABLE %s (id Int64, `a b` %s) ENGINE = MergeTree PARTITION BY %s ORDER BY id", o.name, c.column, c.key))
		for n := range 3 {
			run(t, e, fmt.Sprintf("INSERT INTO %s SELECT number, %s FROM numbers(%d, 2)", o.name, c.value, 2*n))
			o.publish(o.name, "min_files_to_merge = 3")
		}
		published, transform := o.open(), ""
		if spec := published.Spec(); spec.NumFields() > 0 {
			transform = spec.Field(0).Transform.String()
		}
		equal(t, "the transform of "+c.column, transform, c.transform)
		equal(t, "files of "+c.column, published.CurrentSnapshot().Summary.Properties["total-data-files"], "2")
		wantResult(t, e, "SELECT arraySort(groupArray(id)) FROM "+o.function()+" WHERE `a b`"+c.condition, "[1,3,5]")
	}
}

func TestLongPublishedInsertsCanBeFollowed(t *testing.T) {
	skipUnlessLong(t)
	t.Parallel()
	e := inNewDatabase(t, stockCluster(t).Endpoint)
	o := outlet{newWarehouse(t, newStorage(t)), e, "t", false}
	o.step("t", "id", 0, table.OpAppend, "CREATE TABLE t (id Int64) ENGINE = MergeTree ORDER BY id")
	run(t, e, "CREATE TABLE out ENGINE = IcebergS3"+o.arguments("t"), "CREATE MATERIALIZED VIEW back ENGINE = MergeTree ORDER BY id AS SELECT id FROM out")
	const inserts = 40
	for id := range inserts {
		run(t, e, fmt.Sprintf("INSERT INTO t VALUES (%d)", id))
		equal(t, "rows written", o.publish("t", "min_files_to_merge = 38"), 1)
		published := o.open()
		manifests, err := published.CurrentSnapshot().Manifests(published.Files)
		if check(t, err); len(manifests) > 32 {
			t.Fatalf("%d manifests", len(manifests))
		}
	}
	o.wantRows("t", "id")
	eventually(t, answers(e, "SELECT count(), uniqExact(id) FROM back", fmt.Sprintf("%d\t%[1]d", inserts)))
	run(t, e, "DROP TABLE back")
}

func TestLongPublishingOutlivesHistory(t *testing.T) {
	skipUnlessLong(t)
	t.Parallel()
	storage := newStorage(t)
	e := up(t, testcluster.Options{Nodes: 1, Storage: &storage, Flags: []string{"--retention", "1s"}}).Endpoint
	o := outlet{newWarehouse(t, newStorage(t)), e, "t", false}
	o.step("t", "id", 10, table.OpAppend, "CREATE TABLE t (id Int64) ENGINE = MergeTree PARTITION BY id % 2 ORDER BY id", "SYSTEM STOP MERGES t",
		"INSERT INTO t SELECT * FROM numbers(10)")
	run(t, e, "INSERT INTO t VALUES (10), (11)")
	sources := packsOf(t, e, "t")
	run(t, e, "SYSTEM START MERGES t", "OPTIMIZE TABLE t FINAL")
	eventually(t, packsStored(storage, sources, 0))
	o.step("t", "id", 12, table.OpOverwrite)
}

func TestLongPublishingRefusesClearly(t *testing.T) {
	skipUnlessLong(t)
	t.Parallel()
	e := inNewDatabase(t, up(t, testcluster.Options{Nodes: 1}).Endpoint)
	o := outlet{newWarehouse(t, newStorage(t)), e, "t", true}
	run(t, e, "CREATE TABLE t (id Int64, s String, j JSON) ENGINE = MergeTree ORDER BY id", "INSERT INTO t VALUES (1, 'a', '{}')", "CREATE VIEW v AS SELECT 1",
		"CREATE TABLE other ENGINE = MergeTree ORDER BY id AS SELECT 7 AS id")
	o.create("theirs")
	theirs := outlet{o.warehouse, e, "theirs", true}
	bare := outlet{o.warehouse, e, "theirs", false}
	for sql, words := range map[string]string{
		"t" + o.to(): "`j` of type JSON", "t EXCEPT (j, x)" + o.to(): "no column x", "v" + o.to(): "cannot be published", "none" + o.to(): "does not exist",
		"other" + o.to("colour = 1"): "colour", "other" + o.to("publish_interval_ms = 1"): "from 100", "other TO S3('x')": "expected PUBLISH",
		"other" + theirs.to(): "not created by publishing", "other" + bare.to(): "belongs to a catalog",
	} {
		contains(t, "the error", do(t, e, testcluster.Request{SQL: "PUBLISH TABLE " + sql}).Body, "DB::Exception", words)
	}

	ann := newUser(t, e, "ann", "", "SELECT ON $DB.t")
	create := "CREATE PUBLICATION p FOR TABLE t EXCEPT (j)" + o.to("publish_interval_ms = 100")
	wantRefusal(t, ann, create, 497, "S3")
	wantRefusal(t, ann, "PUBLISH TABLE t EXCEPT (j)"+o.to(), 497, "S3")
	run(t, e, "GRANT S3 ON *.* TO "+ann.User)
	wantRefusal(t, ann, "PUBLISH TABLE other"+o.to(), 497, "SELECT")
	run(t, ann, create)
	state := func(want, words string) {
		t.Helper()
		eventually(t, answers(e, "SELECT state, up_to_date, position(error, '"+words+"') > 0 FROM system.publications", want+"\t1"))
	}
	state("publishing\t1", "")
	wantRefusal(t, e, "PUBLISH TABLE other"+o.to(), 36, "take_over")
	run(t, e, "REVOKE S3 ON *.* FROM "+ann.User, "INSERT INTO t VALUES (2, '\\xff', '{}')")
	state("failing\t0", "S3")
	run(t, e, "GRANT S3 ON *.* TO "+ann.User)
	state("failing\t0", "a value of column s")
	run(t, e, "SYSTEM STOP PUBLICATION p", "DELETE FROM t WHERE id = 2", "INSERT INTO t VALUES (3, 'c', '{}')")
	state("stopped\t0", "")
	run(t, e, "SYSTEM START PUBLICATION p")
	state("publishing\t1", "")
	o.wantRows("t", "id, s")
	bob := newUser(t, e, "bob", "", "SELECT ON $DB.other", "S3 ON *.*")
	wantResult(t, bob, "SELECT count() FROM system.publications", "0")
	wantRefusal(t, bob, "DROP PUBLICATION p", 497, "SYSTEM")
	run(t, e, "DROP PUBLICATION p", "DROP PUBLICATION IF EXISTS p")
	equal(t, "rows written", o.publish("other", "take_over = 1"), 1)
	o.wantRows("other", "id")

	shown := run(t, e, "SELECT query, exception FROM system.query_log")
	contains(t, "the log", shown, "CREATE PUBLICATION p")
	for _, secret := range []string{o.proxy.Storage.SecretKey, o.Config.Credential} {
		equal(t, "a secret is shown", strings.Contains(shown, secret), false)
	}
}

func TestLongPublishingCountsEachRowOnceThroughFaults(t *testing.T) {
	skipUnlessLong(t)
	c := up(t, testcluster.Options{Nodes: 2})
	e, w := c.Endpoint, newWarehouse(t, newStorage(t))
	outlets := []outlet{{w, e, "bare", false}, {w, e, "listed", true}}
	run(t, e, "CREATE TABLE t (n Int64, k Int8 DEFAULT n % 2) ENGINE = MergeTree PARTITION BY k ORDER BY n")
	for _, o := range outlets {
		run(t, e, "CREATE PUBLICATION "+o.name+" FOR TABLE t"+o.to("publish_interval_ms = 100", "min_files_to_merge = 3", "snapshot_retention_seconds = 0"))
	}
	history := outlet{w, e, "history", false}
	run(t, e, "CREATE PUBLICATION history FOR TABLE t"+history.to("publish_interval_ms = 2000"))
	rows := 0
	insert := func() {
		t.Helper()
		eventually(t, func(ctx context.Context) error {
			_, err := e.Query(ctx, fmt.Sprintf("INSERT INTO t (n) SETTINGS insert_deduplication_token = '%d' SELECT number FROM numbers(%[1]d, 10)", rows))
			return err
		})
		rows += 10
	}
	flows := func(after string) {
		t.Helper()
		t.Log(after)
		insert()
		for _, o := range outlets {
			eventually(t, answers(e, "SELECT count(), uniqExact(n) FROM "+o.function(), fmt.Sprintf("%d\t%[1]d", rows)))
		}
	}
	// catch returns the node that runs a publication, once it has sent a request that suffers a fault.
	catch := func(o outlet, fault testcluster.Fault, ending string) (victim testcluster.Node, lift func()) {
		t.Helper()
		nodes, seen := nodesOf(t, c.Admin, 2), make(chan struct{}, 1)
		lift = w.proxy.Inject(fault, func(r testcluster.S3Request) bool {
			match := r.IsWrite() && strings.HasPrefix(r.Key, "ns/"+o.name+"/") && strings.HasSuffix(r.Key, ending)
			if match && len(seen) == 0 {
				select {
				case seen <- struct{}{}:
				default:
				}
			}
			return match
		})
		insert()
		eventually(t, func(context.Context) error {
			if len(seen) == 0 {
				return fmt.Errorf("no %s file is being written", ending)
			}
			return nil
		})
		if victim = nodes[0]; run(t, e, "SELECT node FROM system.publications WHERE name = '"+o.name+"'") != victim.ID {
			victim = nodes[1]
		}
		return victim, lift
	}
	flows("the start")
	for _, ending := range []string{".state", ".metadata.json"} {
		victim, lift := catch(outlets[0], testcluster.Stall, ending)
		check(t, syscall.Kill(victim.PID, syscall.SIGKILL))
		lift()
		flows("killing the node that writes a " + ending)
	}
	_, lift := catch(outlets[0], testcluster.LoseReply, ".metadata.json")
	lift()
	flows("losing a commit's reply")
	for _, o := range outlets {
		// It wakes with a whole snapshot ready, of rows that the other has published meanwhile.
		victim, lift := catch(o, testcluster.Stall, ".state")
		thaw := freeze(t, victim.PID, engineOf(t, victim.PID))
		lift()
		nodesOf(t, c.Admin, 1)
		flows("freezing the node of " + o.name)
		thaw()
		nodesOf(t, c.Admin, 2)
		flows("waking it")
	}
	run(t, e, "SYSTEM STOP MERGES", "DROP PUBLICATION bare", "DROP PUBLICATION listed", "DROP PUBLICATION history")
	history.publish("t")
	appended := 0
	for _, s := range history.open().Metadata().Snapshots() {
		if s.Summary.Operation != table.OpReplace {
			equal(t, "the operation", s.Summary.Operation, table.OpAppend)
			appended += s.Summary.Properties.GetInt("added-records", 0)
		}
	}
	equal(t, "rows appended", appended, rows)
	for _, o := range outlets {
		o.publish("t", "snapshot_retention_seconds = 0")
		o.wantRows("t", "n, k")
		equal(t, "stray files", fmt.Sprint(o.strays()), "[]")
	}
	wantResult(t, e, "SELECT count() FROM t", fmt.Sprint(rows))
}
