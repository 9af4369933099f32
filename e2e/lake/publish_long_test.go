package lake

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/iceberg-go/table"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestLongPublishingFollowsEveryChange(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	o := PublishTarget{Warehouse: NewWarehouse(t, NewStorage(t)), Endpoint: e, Name: "t", InCatalog: true}
	insert := func(from, count int) string {
		return fmt.Sprintf("INSERT INTO t (id, k, at) SELECT number, if(number %% 2, 'a/''b', NULL), now() - number FROM numbers(%d, %d)", from, count)
	}
	const c = "id, k, toUnixTimestamp(at)"
	o.Step("t", c, 0, table.OpAppend, "CREATE TABLE t (id Int64, k Nullable(String), at DateTime) ENGINE = MergeTree PARTITION BY k ORDER BY id SETTINGS allow_nullable_key = 1")
	o.Step("t", c, 20, table.OpAppend, insert(0, 10), insert(10, 10))
	before := o.Open().MetadataLocation()
	o.Step("t", c, 0, "")
	Equal(t, "the metadata of a table at rest", o.Open().MetadataLocation(), before)
	o.Step("t", c, 0, table.OpReplace, "OPTIMIZE TABLE t FINAL")
	o.Step("t", c, 4, table.OpAppend, insert(20, 2), "OPTIMIZE TABLE t FINAL", insert(22, 2), "OPTIMIZE TABLE t FINAL")
	// The merged part has as many rows as were published, and not the same.
	o.Step("t", c, 12, table.OpOverwrite, "DELETE FROM t WHERE id = 1", insert(25, 1), "OPTIMIZE TABLE t FINAL")
	o.Step("t", c, 12, table.OpOverwrite, "ALTER TABLE t UPDATE at = at - 1 WHERE id = 2", "OPTIMIZE TABLE t FINAL")
	o.Step("t", c+", n", 24, table.OpOverwrite, "ALTER TABLE t ADD COLUMN n Int32 DEFAULT id * 2")
	o.Step("t", c+", m", 24, table.OpOverwrite, "ALTER TABLE t RENAME COLUMN n TO m")
	o.Step("t", c+", m", 24, table.OpOverwrite, "ALTER TABLE t MODIFY COLUMN m String")
	o.Step("t", c, 24, table.OpOverwrite, "ALTER TABLE t DROP COLUMN m")
	o.Step("t", c, -1, table.OpOverwrite, insert(100_000, 2), "ALTER TABLE t MODIFY TTL at + INTERVAL 1 DAY")
	o.Step("t", c, -1, "", insert(200_000, 2), "OPTIMIZE TABLE t FINAL")
	o.Step("t", c, 2, table.OpAppend, insert(50, 2), "OPTIMIZE TABLE t FINAL")
	WantResult(t, e, "SELECT count() FROM "+o.Function(), "26")
	o.Step("t", c, 0, table.OpDelete, "TRUNCATE TABLE t")

	// A merge blanks a value that has been published, and leaves the number of rows.
	blank := PublishTarget{Warehouse: o.Warehouse, Endpoint: e, Name: "blank", InCatalog: false}
	blank.Step("blank", "id, s", 1, table.OpAppend, "CREATE TABLE blank (id Int64, at DateTime, s String TTL at + INTERVAL 1 SECOND) ENGINE = MergeTree ORDER BY id",
		"SYSTEM STOP MERGES blank", "INSERT INTO blank VALUES (1, now() + 1, 'a')")
	Run(t, e, "SYSTEM START MERGES blank")
	Eventually(t, Answers(e, "SELECT s = '' FROM blank", "1"))
	blank.Step("blank", "id, s", 1, table.OpOverwrite)
	var snapshot int64
	var figure uint64
	Check(t, OpenNative(t, DefaultCluster(t).Native, e.Database).QueryRow(t.Context(), "PUBLISH TABLE blank"+blank.To()).Scan(&snapshot, &figure, &figure, &figure, &figure))
	Equal(t, "the snapshot in the native reply", snapshot, blank.Open().CurrentSnapshot().SnapshotID)

	for i, engine := range []string{
		"ReplacingMergeTree(v) PARTITION BY id % 2", "ReplacingMergeTree(v, gone) PARTITION BY v", "SummingMergeTree PARTITION BY v", "CollapsingMergeTree(sign)",
	} {
		name := fmt.Sprint("m", i)
		o := PublishTarget{Warehouse: o.Warehouse, Endpoint: e, Name: name, InCatalog: false}
		insert := func(v, from, count int) string {
			return fmt.Sprintf("INSERT INTO %s SELECT number, %d, number %% 5 = %[2]d, if(%[2]d = 2, -1, 1) FROM numbers(%d, %d)", name, v, from, count)
		}
		const c = "id, v, gone, sign"
		o.Step(name+" FINAL", c, -1, table.OpAppend, "CREATE TABLE "+name+" (id Int32, v UInt32, gone UInt8, sign Int8) ENGINE = "+engine+" ORDER BY id SETTINGS buckets = 3", insert(1, 0, 40))
		o.Step(name+" FINAL", c, -1, table.OpOverwrite, insert(2, 30, 20))
		o.Step(name+" FINAL", c, []int{0, -1, -1, -1}[i], "", "OPTIMIZE TABLE "+name+" FINAL")
		o.Step(name+" FINAL", c, -1, "", insert(3, 35, 1), "DELETE FROM "+name+" WHERE id = 7")
	}
}

func TestLongPublishedTablesAreKeptUp(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	o := PublishTarget{Warehouse: NewWarehouse(t, NewStorage(t)), Endpoint: e, Name: "t", InCatalog: false}
	Run(t, e, "CREATE TABLE t (id Int64, day Date) ENGINE = MergeTree PARTITION BY day ORDER BY id", "SYSTEM STOP MERGES t")
	add := func(id int, settings ...string) {
		t.Helper()
		Run(t, e, fmt.Sprintf("INSERT INTO t (id, day) VALUES (%d, '2026-03-01')", id))
		Equal(t, "rows written", o.Publish("t", append(settings, "min_files_to_merge = 3")...), 1)
	}
	add(1)
	first := o.Open()
	tagged := first.CurrentSnapshot().SnapshotID
	Check(t, o.Folder(first).Commit(first, []table.Update{table.NewSetSnapshotRefUpdate("audit", tagged, table.TagRef, -1, -1, -1)}))
	Equal(t, "a second commit to one state", o.Folder(first).Commit(first, nil), table.ErrCommitFailed)
	Run(t, e, "ALTER TABLE t ADD COLUMN extra Nullable(String)")
	add(2)
	add(3)
	Equal(t, "the operation", o.Open().CurrentSnapshot().Summary.Operation, table.OpReplace)
	Equal(t, "files", o.Open().CurrentSnapshot().Summary.Properties["total-data-files"], "1")
	Equal(t, "snapshots", len(o.Open().Metadata().Snapshots()), 4)

	own := func(sequence int) string {
		return fmt.Sprintf("tidehouse-%s-%d-%032d.parquet", first.Metadata().TableUUID(), sequence, 0)
	}
	planted := map[string]bool{own(2): false, own(6): true, "theirs.parquet": true, "copies/" + own(2): true}
	for name := range planted {
		Check(t, first.Files.WriteFile(first.Location()+"/data/"+name, []byte("x")))
	}
	add(4, "snapshot_retention_seconds = 0")
	for name, stays := range planted {
		_, err := first.Files.ReadFile(first.Location() + "/data/" + name)
		Equal(t, name+" stays", err == nil, stays)
		Check(t, first.Files.Remove(first.Location()+"/data/"+name))
	}
	Equal(t, "snapshots", len(o.Open().Metadata().Snapshots()), 2)
	Equal(t, "stray files", len(o.Orphans()), 0)
	o.WantRows("t", "id, day, extra")
	WantResult(t, e, fmt.Sprint("SELECT id FROM ", o.Function(), " SETTINGS iceberg_snapshot_id = ", tagged), "1")
	o.Step("t", "id, day, extra", 2, table.OpOverwrite, "DELETE FROM t WHERE id = 2")

	// A writer that has slept while the name of its metadata file was used and trimmed does not think that it has committed.
	for i := range 102 {
		now, err := o.Folder(first).Open()
		Check(t, err)
		Check(t, o.Folder(first).Commit(now, []table.Update{table.NewSetPropertiesUpdate(map[string]string{"n": fmt.Sprint(i)})}))
	}
	add(5)
	if _, err := first.Files.ReadFile(first.MetadataLocation()); err == nil {
		t.Error("old metadata is not trimmed")
	}
	Equal(t, "the late commit", o.Folder(first).Commit(first, nil), table.ErrCommitFailed)
	o.WantRows("t", "id, day, extra")
}

func TestLongPublishedPartitionsPruneRightly(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	e, w := InNewDatabase(t, DefaultCluster(t).Endpoint), NewWarehouse(t, NewStorage(t))
	for i, c := range []struct{ column, value, key, transform, condition string }{
		{"Bool", "number % 2", "`a b`", "identity", ""},
		{"UInt32", "4000000000 + number % 2", "`a b`", "identity", " = 4000000001"},
		{"Enum8('x' = 0, 'y' = 1)", "number % 2", "`a b`", "identity", " = 'y'"},
		{"Date", "364 + number % 2", "toYear(`a b`)", "year", " = '1971-01-01'"},
		{"DateTime('UTC')", "7199 + number % 2", "toStartOfHour(`a b`)", "hour", " >= toDateTime(7200)"},
		{"DateTime('Asia/Tokyo')", "53999 + number % 2", "toDate(`a b`)", "", " >= toDateTime(54000)"},
		{"UInt64", "number % 2", "`a b`", "", " = 1"},
	} {
		o := PublishTarget{Warehouse: w, Endpoint: e, Name: fmt.Sprint("t", i), InCatalog: i%2 == 0}
		Run(t, e, fmt.Sprintf("CREATE TABLE %s (id Int64, `a b` %s) ENGINE = MergeTree PARTITION BY %s ORDER BY id", o.Name, c.column, c.key))
		for n := range 3 {
			Run(t, e, fmt.Sprintf("INSERT INTO %s SELECT number, %s FROM numbers(%d, 2)", o.Name, c.value, 2*n))
			o.Publish(o.Name, "min_files_to_merge = 3")
		}
		published, transform := o.Open(), ""
		if spec := published.Spec(); spec.NumFields() > 0 {
			transform = spec.Field(0).Transform.String()
		}
		Equal(t, "the transform of "+c.column, transform, c.transform)
		Equal(t, "files of "+c.column, published.CurrentSnapshot().Summary.Properties["total-data-files"], "2")
		WantResult(t, e, "SELECT arraySort(groupArray(id)) FROM "+o.Function()+" WHERE `a b`"+c.condition, "[1,3,5]")
	}
}

func TestLongPublishedInsertsCanBeFollowed(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	o := PublishTarget{Warehouse: NewWarehouse(t, NewStorage(t)), Endpoint: e, Name: "t", InCatalog: false}
	o.Step("t", "id", 0, table.OpAppend, "CREATE TABLE t (id Int64) ENGINE = MergeTree ORDER BY id")
	Run(t, e, "CREATE TABLE out ENGINE = IcebergS3"+o.Arguments("t"), "CREATE MATERIALIZED VIEW back ENGINE = MergeTree ORDER BY id AS SELECT id FROM out")
	const inserts = 40
	for id := range inserts {
		Run(t, e, fmt.Sprintf("INSERT INTO t VALUES (%d)", id))
		Equal(t, "rows written", o.Publish("t", "min_files_to_merge = 38"), 1)
		published := o.Open()
		manifests, err := published.CurrentSnapshot().Manifests(published.Files)
		if Check(t, err); len(manifests) > 32 {
			t.Fatalf("%d manifests", len(manifests))
		}
	}
	o.WantRows("t", "id")
	Eventually(t, Answers(e, "SELECT count(), uniqExact(id) FROM back", fmt.Sprintf("%d\t%[1]d", inserts)))
	Run(t, e, "DROP TABLE back")
}

func TestLongPublishingOutlivesHistory(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	storage := NewStorage(t)
	e := StartCluster(t, testcluster.Options{Nodes: 1, Storage: &storage, Flags: []string{"--retention", "1s"}}).Endpoint
	o := PublishTarget{Warehouse: NewWarehouse(t, NewStorage(t)), Endpoint: e, Name: "t", InCatalog: false}
	o.Step("t", "id", 10, table.OpAppend, "CREATE TABLE t (id Int64) ENGINE = MergeTree PARTITION BY id % 2 ORDER BY id", "SYSTEM STOP MERGES t",
		"INSERT INTO t SELECT * FROM numbers(10)")
	Run(t, e, "INSERT INTO t VALUES (10), (11)")
	sources := PacksOf(t, e, "t")
	Run(t, e, "SYSTEM START MERGES t", "OPTIMIZE TABLE t FINAL")
	Eventually(t, PacksStored(storage, sources, 0))
	o.Step("t", "id", 12, table.OpOverwrite)
}

func TestLongPublishingRefusesClearly(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	e := InNewDatabase(t, StartCluster(t, testcluster.Options{Nodes: 1}).Endpoint)
	o := PublishTarget{Warehouse: NewWarehouse(t, NewStorage(t)), Endpoint: e, Name: "t", InCatalog: true}
	Run(t, e, "CREATE TABLE t (id Int64, s String, j JSON) ENGINE = MergeTree ORDER BY id", "INSERT INTO t VALUES (1, 'a', '{}')", "CREATE VIEW v AS SELECT 1",
		"CREATE TABLE other ENGINE = MergeTree ORDER BY id AS SELECT 7 AS id")
	o.Create("theirs")
	theirs := PublishTarget{Warehouse: o.Warehouse, Endpoint: e, Name: "theirs", InCatalog: true}
	bare := PublishTarget{Warehouse: o.Warehouse, Endpoint: e, Name: "theirs", InCatalog: false}
	for sql, words := range map[string]string{
		"t" + o.To(): "`j` of type JSON", "t EXCEPT (j, x)" + o.To(): "no column x", "v" + o.To(): "cannot be published", "none" + o.To(): "does not exist",
		"other" + o.To("colour = 1"): "colour", "other" + o.To("publish_interval_ms = 1"): "from 100", "other TO S3('x')": "expected PUBLISH",
		"other" + theirs.To(): "not created by publishing", "other" + bare.To(): "belongs to a catalog",
	} {
		Contains(t, "the error", Do(t, e, testcluster.Request{SQL: "PUBLISH TABLE " + sql}).Body, "DB::Exception", words)
	}

	ann := NewUser(t, e, "ann", "", "SELECT ON $DB.t")
	create := "CREATE PUBLICATION p FOR TABLE t EXCEPT (j)" + o.To("publish_interval_ms = 100")
	WantRefusal(t, ann, create, 497, "S3")
	WantRefusal(t, ann, "PUBLISH TABLE t EXCEPT (j)"+o.To(), 497, "S3")
	Run(t, e, "GRANT S3 ON *.* TO "+ann.User)
	WantRefusal(t, ann, "PUBLISH TABLE other"+o.To(), 497, "SELECT")
	Run(t, ann, create)
	state := func(want, words string) {
		t.Helper()
		Eventually(t, Answers(e, "SELECT state, up_to_date, position(error, '"+words+"') > 0 FROM system.publications", want+"\t1"))
	}
	state("publishing\t1", "")
	WantRefusal(t, e, "PUBLISH TABLE other"+o.To(), 36, "take_over")
	Run(t, e, "REVOKE S3 ON *.* FROM "+ann.User, "INSERT INTO t VALUES (2, '\\xff', '{}')")
	state("failing\t0", "S3")
	Run(t, e, "GRANT S3 ON *.* TO "+ann.User)
	state("failing\t0", "a value of column s")
	Run(t, e, "SYSTEM STOP PUBLICATION p", "DELETE FROM t WHERE id = 2", "INSERT INTO t VALUES (3, 'c', '{}')")
	state("stopped\t0", "")
	Run(t, e, "SYSTEM START PUBLICATION p")
	state("publishing\t1", "")
	o.WantRows("t", "id, s")
	bob := NewUser(t, e, "bob", "", "SELECT ON $DB.other", "S3 ON *.*")
	WantResult(t, bob, "SELECT count() FROM system.publications", "0")
	WantRefusal(t, bob, "DROP PUBLICATION p", 497, "SYSTEM")
	Run(t, e, "DROP PUBLICATION p", "DROP PUBLICATION IF EXISTS p")
	Equal(t, "rows written", o.Publish("other", "take_over = 1"), 1)
	o.WantRows("other", "id")

	shown := Run(t, e, "SELECT query, exception FROM system.query_log")
	Contains(t, "the log", shown, "CREATE PUBLICATION p")
	for _, secret := range []string{o.Proxy.Storage.SecretKey, o.Config.Credential} {
		Equal(t, "a secret is shown", strings.Contains(shown, secret), false)
	}
}

func TestLongPublishingCountsEachRowOnceThroughFaults(t *testing.T) {
	SkipUnlessLong(t)
	c := StartCluster(t, testcluster.Options{Nodes: 2})
	e, w := c.Endpoint, NewWarehouse(t, NewStorage(t))
	outlets := []PublishTarget{{Warehouse: w, Endpoint: e, Name: "bare", InCatalog: false}, {Warehouse: w, Endpoint: e, Name: "listed", InCatalog: true}}
	Run(t, e, "CREATE TABLE t (n Int64, k Int8 DEFAULT n % 2) ENGINE = MergeTree PARTITION BY k ORDER BY n")
	for _, o := range outlets {
		Run(t, e, "CREATE PUBLICATION "+o.Name+" FOR TABLE t"+o.To("publish_interval_ms = 100", "min_files_to_merge = 3", "snapshot_retention_seconds = 0"))
	}
	history := PublishTarget{Warehouse: w, Endpoint: e, Name: "history", InCatalog: false}
	Run(t, e, "CREATE PUBLICATION history FOR TABLE t"+history.To("publish_interval_ms = 2000"))
	rows := 0
	insert := func() {
		t.Helper()
		Eventually(t, func(ctx context.Context) error {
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
			Eventually(t, Answers(e, "SELECT count(), uniqExact(n) FROM "+o.Function(), fmt.Sprintf("%d\t%[1]d", rows)))
		}
	}
	// catch returns the node that runs a publication, once it has sent a request that suffers a fault.
	catch := func(o PublishTarget, fault testcluster.Fault, ending string) (victim testcluster.Node, lift func()) {
		t.Helper()
		nodes, seen := NodesOf(t, c.Admin, 2), make(chan struct{}, 1)
		lift = w.Proxy.Inject(fault, func(r testcluster.S3Request) bool {
			match := r.IsWrite() && strings.HasPrefix(r.Key, "ns/"+o.Name+"/") && strings.HasSuffix(r.Key, ending)
			if match && len(seen) == 0 {
				select {
				case seen <- struct{}{}:
				default:
				}
			}
			return match
		})
		insert()
		Eventually(t, func(context.Context) error {
			if len(seen) == 0 {
				return fmt.Errorf("no %s file is being written", ending)
			}
			return nil
		})
		if victim = nodes[0]; Run(t, e, "SELECT node FROM system.publications WHERE name = '"+o.Name+"'") != victim.ID {
			victim = nodes[1]
		}
		return victim, lift
	}
	flows("the start")
	for _, ending := range []string{".state", ".metadata.json"} {
		victim, lift := catch(outlets[0], testcluster.Stall, ending)
		Check(t, syscall.Kill(victim.PID, syscall.SIGKILL))
		lift()
		flows("killing the node that writes a " + ending)
	}
	_, lift := catch(outlets[0], testcluster.LoseReply, ".metadata.json")
	lift()
	flows("losing a commit's reply")
	for _, o := range outlets {
		// It wakes with a whole snapshot ready, of rows that the other has published meanwhile.
		victim, lift := catch(o, testcluster.Stall, ".state")
		thaw := Freeze(t, victim.PID, EnginePID(t, victim.PID))
		lift()
		NodesOf(t, c.Admin, 1)
		flows("freezing the node of " + o.Name)
		thaw()
		NodesOf(t, c.Admin, 2)
		flows("waking it")
	}
	Run(t, e, "SYSTEM STOP MERGES", "DROP PUBLICATION bare", "DROP PUBLICATION listed", "DROP PUBLICATION history")
	history.Publish("t")
	appended := 0
	for _, s := range history.Open().Metadata().Snapshots() {
		if s.Summary.Operation != table.OpReplace {
			Equal(t, "the operation", s.Summary.Operation, table.OpAppend)
			appended += s.Summary.Properties.GetInt("added-records", 0)
		}
	}
	Equal(t, "rows appended", appended, rows)
	for _, o := range outlets {
		o.Publish("t", "snapshot_retention_seconds = 0")
		o.WantRows("t", "n, k")
		Equal(t, "stray files", fmt.Sprint(o.Orphans()), "[]")
	}
	WantResult(t, e, "SELECT count() FROM t", fmt.Sprint(rows))
}
