package lake

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// wantIDs checks that t has each id of a half-open range once.
func wantIDs(t testing.TB, e testcluster.Endpoint, from, to int) {
	t.Helper()
	WantResult(t, e, "SELECT count(), uniqExact(id), min(id), max(id) FROM t", fmt.Sprintf("%[1]d\t%[1]d\t%d\t%d", to-from, from, to-1))
}

func TestIcebergIsFollowedUntilRowsAreDeleted(t *testing.T) {
	t.Parallel()
	e, w := InNewDatabase(t, SpreadCluster(t).Endpoint), NewWarehouse(t, NewStorage(t))
	t.Cleanup(func() { _, _ = e.Query(context.Background(), "DROP DATABASE "+e.Database) })
	events := w.Create("events")
	first := events.AddIDs(0, 6, "")
	source := "TABLE src ENGINE = IcebergS3" + w.Arguments("events") + FollowOften
	Run(t, e, "CREATE "+source, "CREATE TABLE t (id Int32, kind String, extra Nullable(Int64)) ENGINE = MergeTree ORDER BY id",
		"CREATE MATERIALIZED VIEW pipe TO t AS SELECT * FROM src SETTINGS allow_materialized_view_with_bad_select = 1")
	AwaitFollowing(t, e, "following", first)
	wantIDs(t, e, 0, 6)

	events.AddColumn("extra")
	AwaitFollowing(t, e, "following", events.AddIDs(6, 9, `, "extra": 1`))
	WantResult(t, e, "SELECT count(), sum(extra) FROM t", "9\t3")

	// It catches up through a compaction, as far as the delete.
	Run(t, e, "SYSTEM STOP CONSUME src")
	events.AddIDs(9, 12, "")
	events.Rewrite()
	events.AddIDs(12, 15, "")
	last := events.AddIDs(15, 18, "")
	deleting := events.DeleteID(0)
	latest := events.AddIDs(18, 21, "")
	Run(t, e, "SYSTEM START CONSUME src")
	Contains(t, "the error", AwaitFollowing(t, e, "stopped", last), fmt.Sprint("Snapshot ", deleting), "only appends")
	wantIDs(t, e, 0, 18)
	WantRefusal(t, e, "SYSTEM SEEK CONSUME src TO SNAPSHOT 1", CodeBadArguments, "ancestor")
	Run(t, e, "DELETE FROM t WHERE id = 0", fmt.Sprint("SYSTEM SEEK CONSUME src TO SNAPSHOT ", deleting), "SYSTEM START CONSUME src")
	Equal(t, "the error", AwaitFollowing(t, e, "following", latest), "")
	wantIDs(t, e, 1, 21)

	// A view that throws holds the rows back, and loses none.
	Run(t, e, "CREATE MATERIALIZED VIEW picky ENGINE = Null AS SELECT throwIf(id = 22, 'not that one') AS n FROM src")
	next := events.AddIDs(21, 24, "")
	Contains(t, "the error", AwaitFollowing(t, e, "failing", latest), "not that one")
	wantIDs(t, e, 1, 21)
	Run(t, e, "DROP VIEW picky")
	AwaitFollowing(t, e, "following", next)
	wantIDs(t, e, 1, 24)

	// A new table does not feed the old views again.
	Run(t, e, "CREATE OR REPLACE "+source, "SYSTEM SEEK CONSUME src TO LATEST")
	AwaitFollowing(t, e, "stopped", next)
	Run(t, e, "SYSTEM START CONSUME src")
	events.Change(func(tx *table.Transaction) error { return tx.RollbackToSnapshot(latest) })
	Contains(t, "the error", AwaitFollowing(t, e, "stopped", next), "rolled back")
	wantIDs(t, e, 1, 24)
}

func TestIcebergIsFollowedFromAnOldSnapshotThroughItsCatalog(t *testing.T) {
	t.Parallel()
	e, w := InNewDatabase(t, SpreadCluster(t).Endpoint), NewWarehouse(t, NewStorage(t))
	t.Cleanup(func() { _, _ = e.Query(context.Background(), "DROP DATABASE "+e.Database) })
	events := w.Create("events")
	start := events.AddIDs(0, 3, "")
	events.AddIDs(3, 6, `, "score": 1`)
	events.Rewrite()
	events.Rename("score", "points")
	events.Change(func(tx *table.Transaction) error { return tx.RemoveProperties([]string{table.DefaultNameMappingKey}) })
	last := events.AddIDs(6, 9, `, "points": 10`)
	Run(t, e, fmt.Sprintf("CREATE TABLE src ENGINE = IcebergS3('%s')%s, storage_catalog_type = 'rest', storage_catalog_url = '%s', storage_catalog_credential = '%s', storage_catalog_table = 'ns.events'",
		w.Proxy.Storage.URL(), FollowOften, w.Config.URL, w.Config.Credential), fmt.Sprint("SYSTEM SEEK CONSUME src TO SNAPSHOT ", start),
		"CREATE MATERIALIZED VIEW t ENGINE = MergeTree ORDER BY id AS SELECT id, points FROM src")
	AwaitFollowing(t, e, "following", last)
	wantIDs(t, e, 3, 9)
	WantResult(t, e, "SELECT sum(points) FROM t", "33")

	events.Rename("kind", "sort")
	next := events.Add(`{"id": 9, "sort": "a"}`)
	Contains(t, "the error", AwaitFollowing(t, e, "stopped", last), "Column kind")
	Run(t, e, "SYSTEM START CONSUME src")
	AwaitFollowing(t, e, "following", next)
	wantIDs(t, e, 3, 10)
}

func TestIcebergViewsBeginAndEndBetweenBatches(t *testing.T) {
	t.Parallel()
	e, w := InNewDatabase(t, DefaultCluster(t).Endpoint), NewWarehouse(t, NewStorage(t))
	t.Cleanup(func() { _, _ = e.Query(context.Background(), "DROP DATABASE "+e.Database) })
	events, source := w.Create("events"), " ENGINE = IcebergS3"+w.Arguments("events")+FollowOften
	Run(t, e, "CREATE TABLE src"+source, "CREATE TABLE t (id Int32) ENGINE = MergeTree ORDER BY id", "CREATE TABLE early AS t", "SYSTEM SEEK CONSUME src TO LATEST",
		"CREATE MATERIALIZED VIEW first TO early AS SELECT id FROM src")
	// during runs a statement once the views' batch is being read, which comes after its rows are counted.
	during := func(id int, sql string) {
		t.Helper()
		asked, reading := 0, make(chan struct{})
		lift := w.Proxy.Inject(testcluster.Stall, func(r testcluster.S3Request) bool {
			if r.Method != http.MethodHead || !strings.HasSuffix(r.Key, ".parquet") {
				return false
			}
			if asked++; asked == min(id+1, 2) {
				close(reading)
			}
			return asked >= min(id+1, 2)
		})
		snapshot := events.AddIDs(id, id+1, "")
		select {
		case <-reading:
		case <-time.After(StatementTimeout):
			t.Fatal("the batch is not read")
		}
		Run(t, e, sql)
		lift()
		AwaitFollowing(t, e, "following", snapshot)
	}
	during(0, "CREATE MATERIALIZED VIEW pipe TO t AS SELECT id FROM src")
	during(1, "DROP VIEW first")
	WantResult(t, e, "SELECT (SELECT arraySort(groupArray(id)) FROM t), (SELECT groupArray(id) FROM early)", "[0,1]\t[0]")

	Run(t, e, "CREATE VIEW plain AS SELECT * FROM src", "CREATE MATERIALIZED VIEW joining ENGINE = Null AS SELECT id FROM early JOIN plain USING id")
	WantRefusal(t, e, "CREATE MATERIALIZED VIEW never TO t AS SELECT id FROM plain", CodeNotImplemented, "never feed")
	WantRefusal(t, e, "ALTER TABLE pipe MODIFY QUERY SELECT id FROM icebergS3"+w.Arguments("events"), CodeNotImplemented, "in place of a table")

	// Another table under the same name does not feed the views again.
	Run(t, e, "CREATE TABLE next"+source, "EXCHANGE TABLES src AND next")
	WantResult(t, e, "SELECT state, error != '' FROM system.iceberg_tables WHERE database = currentDatabase() AND table = 'src'", "stopped\t1")
	Run(t, e, "SYSTEM SEEK CONSUME src TO LATEST", "SYSTEM START CONSUME src")
	AwaitFollowing(t, e, "following", events.AddIDs(2, 3, ""))
	wantIDs(t, e, 0, 3)
}

func TestLongIcebergIsFollowedOnceThroughFaults(t *testing.T) {
	SkipUnlessLong(t)
	proxy, w := NewProxy(t, NewStorage(t)), NewWarehouse(t, NewStorage(t))
	c := StartCluster(t, testcluster.Options{Nodes: 3, Storage: &proxy.Storage, Flags: SplitAll})
	e, events, written := c.Endpoint, w.Create("events"), 0
	Run(t, e, "CREATE TABLE src ENGINE = IcebergS3"+w.Arguments("events")+FollowOften, "SYSTEM STOP MERGES", "SYSTEM STOP CONSUME src",
		"CREATE MATERIALIZED VIEW t ENGINE = MergeTree ORDER BY id AS SELECT id FROM src",
		"CREATE MATERIALIZED VIEW sums ENGINE = SummingMergeTree ORDER BY k SETTINGS buckets = 2 AS SELECT id % 3 AS k, sum(id) AS total FROM src GROUP BY k", "SYSTEM START CONSUME src")
	write := func() int64 {
		written += 30
		return events.AddIDs(written-30, written, "")
	}
	flows := func(after string) {
		t.Helper()
		t.Log(after)
		AwaitFollowing(t, e, "following", write())
		wantIDs(t, e, 0, written)
		WantResult(t, e, "SELECT sum(total) FROM sums", fmt.Sprint(written*(written-1)/2))
	}
	// caught writes a snapshot, and returns the follower and another node once a request for it is held up.
	caught := func(p *testcluster.Proxy, match func(testcluster.S3Request) bool) (follower, other testcluster.Node, lift func()) {
		nodes := NodesOf(t, c.Admin, 3)
		flows("a node's return")
		id := Run(t, e, "SELECT node FROM system.iceberg_tables")
		for i, n := range nodes {
			if n.ID == id {
				follower, other = n, nodes[(i+1)%3]
			}
		}
		Equal(t, "the follower", follower.ID, id)
		p.Reset()
		lift = p.Inject(testcluster.Stall, match)
		write()
		Eventually(t, func(context.Context) error {
			if len(p.Requests(match)) == 0 {
				return fmt.Errorf("%s has not begun the batch", id)
			}
			return nil
		})
		return follower, other, lift
	}
	kill := func(n testcluster.Node) {
		Check(t, syscall.Kill(n.PID, syscall.SIGKILL))
		Eventually(t, Answers(e, "SELECT 1", "1"))
	}
	for range 2 {
		follower, _, lift := caught(proxy, testcluster.Writes("packs/"))
		kill(follower)
		lift()
		flows("killing the follower as it uploads")

		_, other, lift := caught(w.Proxy, testcluster.Reads("ns/events/data/"))
		kill(other)
		lift()
		flows("killing a node that reads for it")

		// Others commit the batch that the frozen one is about to.
		follower, _, lift = caught(proxy, testcluster.Writes("packs/"))
		thaw := Freeze(t, follower.PID)
		lift()
		NodesOf(t, c.Admin, 2)
		flows("freezing the follower")
		thaw()
	}
	for _, nodes := range []int{1, 3} {
		write()
		Scale(t, c, nodes)
		flows(fmt.Sprint("scaling to ", nodes))
	}
	t.Logf("%d rows in %d snapshots", written, written/30)
	CleanFsck(t, c.Admin)
}
