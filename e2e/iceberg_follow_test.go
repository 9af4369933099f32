package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const followOften = " SETTINGS iceberg_follow_interval_ms = 50"

// awaitFollowing waits for the state of the table src at a snapshot, and returns its error.
func awaitFollowing(t testing.TB, e testcluster.Endpoint, state string, snapshot int64) string {
	t.Helper()
	const from = " FROM system.iceberg_tables WHERE database = currentDatabase() AND table = 'src'"
	eventually(t, func(ctx context.Context) error {
		if err := answers(e, "SELECT state, snapshot_id"+from, fmt.Sprint(state, "\t", snapshot))(ctx); err != nil {
			return fmt.Errorf("%w: %s", err, run(t, e, "SELECT error"+from))
		}
		return nil
	})
	return run(t, e, "SELECT error"+from)
}

// wantIDs checks that t has each id of a half-open range once.
func wantIDs(t testing.TB, e testcluster.Endpoint, from, to int) {
	t.Helper()
	wantResult(t, e, "SELECT count(), uniqExact(id), min(id), max(id) FROM t", fmt.Sprintf("%[1]d\t%[1]d\t%d\t%d", to-from, from, to-1))
}

func TestIcebergIsFollowedUntilRowsAreDeleted(t *testing.T) {
	t.Parallel()
	e, w := inNewDatabase(t, spreadCluster(t).Endpoint), newWarehouse(t, newStorage(t))
	t.Cleanup(func() { _, _ = e.Query(context.Background(), "DROP DATABASE "+e.Database) })
	events := w.create("events")
	first := events.addIDs(0, 6, "")
	source := "TABLE src ENGINE = IcebergS3" + w.arguments("events") + followOften
	run(t, e, "CREATE "+source, "CREATE TABLE t (id Int32, kind String, extra Nullable(Int64)) ENGINE = MergeTree ORDER BY id",
		"CREATE MATERIALIZED VIEW pipe TO t AS SELECT * FROM src SETTINGS allow_materialized_view_with_bad_select = 1")
	awaitFollowing(t, e, "following", first)
	wantIDs(t, e, 0, 6)

	events.addColumn("extra")
	awaitFollowing(t, e, "following", events.addIDs(6, 9, `, "extra": 1`))
	wantResult(t, e, "SELECT count(), sum(extra) FROM t", "9\t3")

	// It catches up through a compaction, as far as the delete.
	run(t, e, "SYSTEM STOP CONSUME src")
	events.addIDs(9, 12, "")
	events.rewrite()
	events.addIDs(12, 15, "")
	last := events.addIDs(15, 18, "")
	deleting := events.deleteID(0)
	latest := events.addIDs(18, 21, "")
	run(t, e, "SYSTEM START CONSUME src")
	contains(t, "the error", awaitFollowing(t, e, "stopped", last), fmt.Sprint("Snapshot ", deleting), "only appends")
	wantIDs(t, e, 0, 18)
	wantRefusal(t, e, "SYSTEM SEEK CONSUME src TO SNAPSHOT 1", codeBadArguments, "ancestor")
	run(t, e, "DELETE FROM t WHERE id = 0", fmt.Sprint("SYSTEM SEEK CONSUME src TO SNAPSHOT ", deleting), "SYSTEM START CONSUME src")
	equal(t, "the error", awaitFollowing(t, e, "following", latest), "")
	wantIDs(t, e, 1, 21)

	// A view that throws holds the rows back, and loses none.
	run(t, e, "CREATE MATERIALIZED VIEW picky ENGINE = Null AS SELECT throwIf(id = 22, 'not that one') AS n FROM src")
	next := events.addIDs(21, 24, "")
	contains(t, "the error", awaitFollowing(t, e, "failing", latest), "not that one")
	wantIDs(t, e, 1, 21)
	run(t, e, "DROP VIEW picky")
	awaitFollowing(t, e, "following", next)
	wantIDs(t, e, 1, 24)

	// A new table does not feed the old views again.
	run(t, e, "CREATE OR REPLACE "+source, "SYSTEM SEEK CONSUME src TO LATEST")
	awaitFollowing(t, e, "stopped", next)
	run(t, e, "SYSTEM START CONSUME src")
	events.change(func(tx *table.Transaction) error { return tx.RollbackToSnapshot(latest) })
	contains(t, "the error", awaitFollowing(t, e, "stopped", next), "rolled back")
	wantIDs(t, e, 1, 24)
}

func TestIcebergIsFollowedFromAnOldSnapshotThroughItsCatalog(t *testing.T) {
	t.Parallel()
	e, w := inNewDatabase(t, spreadCluster(t).Endpoint), newWarehouse(t, newStorage(t))
	t.Cleanup(func() { _, _ = e.Query(context.Background(), "DROP DATABASE "+e.Database) })
	events := w.create("events")
	start := events.addIDs(0, 3, "")
	events.addIDs(3, 6, `, "score": 1`)
	events.rewrite()
	events.rename("score", "points")
	events.change(func(tx *table.Transaction) error { return tx.RemoveProperties([]string{table.DefaultNameMappingKey}) })
	last := events.addIDs(6, 9, `, "points": 10`)
	run(t, e, fmt.Sprintf("CREATE TABLE src ENGINE = IcebergS3('%s')%s, storage_catalog_type = 'rest', storage_catalog_url = '%s', storage_catalog_credential = '%s', storage_catalog_table = 'ns.events'",
		w.proxy.Storage.URL(), followOften, w.Config.URL, w.Config.Credential), fmt.Sprint("SYSTEM SEEK CONSUME src TO SNAPSHOT ", start),
		"CREATE MATERIALIZED VIEW t ENGINE = MergeTree ORDER BY id AS SELECT id, points FROM src")
	awaitFollowing(t, e, "following", last)
	wantIDs(t, e, 3, 9)
	wantResult(t, e, "SELECT sum(points) FROM t", "33")

	events.rename("kind", "sort")
	next := events.add(`{"id": 9, "sort": "a"}`)
	contains(t, "the error", awaitFollowing(t, e, "stopped", last), "Column kind")
	run(t, e, "SYSTEM START CONSUME src")
	awaitFollowing(t, e, "following", next)
	wantIDs(t, e, 3, 10)
}

func TestIcebergViewsBeginAndEndBetweenBatches(t *testing.T) {
	t.Parallel()
	e, w := inNewDatabase(t, stockCluster(t).Endpoint), newWarehouse(t, newStorage(t))
	t.Cleanup(func() { _, _ = e.Query(context.Background(), "DROP DATABASE "+e.Database) })
	events, source := w.create("events"), " ENGINE = IcebergS3"+w.arguments("events")+followOften
	run(t, e, "CREATE TABLE src"+source, "CREATE TABLE t (id Int32) ENGINE = MergeTree ORDER BY id", "CREATE TABLE early AS t", "SYSTEM SEEK CONSUME src TO LATEST",
		"CREATE MATERIALIZED VIEW first TO early AS SELECT id FROM src")
	// during runs a statement once the views' batch is being read, which comes after its rows are counted.
	during := func(id int, sql string) {
		t.Helper()
		asked, reading := 0, make(chan struct{})
		lift := w.proxy.Inject(testcluster.Stall, func(r testcluster.S3Request) bool {
			if r.Method != http.MethodHead || !strings.HasSuffix(r.Key, ".parquet") {
				return false
			}
			if asked++; asked == min(id+1, 2) {
				close(reading)
			}
			return asked >= min(id+1, 2)
		})
		snapshot := events.addIDs(id, id+1, "")
		select {
		case <-reading:
		case <-time.After(statementTimeout):
			t.Fatal("the batch is not read")
		}
		run(t, e, sql)
		lift()
		awaitFollowing(t, e, "following", snapshot)
	}
	during(0, "CREATE MATERIALIZED VIEW pipe TO t AS SELECT id FROM src")
	during(1, "DROP VIEW first")
	wantResult(t, e, "SELECT (SELECT arraySort(groupArray(id)) FROM t), (SELECT groupArray(id) FROM early)", "[0,1]\t[0]")

	run(t, e, "CREATE VIEW plain AS SELECT * FROM src", "CREATE MATERIALIZED VIEW joining ENGINE = Null AS SELECT id FROM early JOIN plain USING id")
	wantRefusal(t, e, "CREATE MATERIALIZED VIEW never TO t AS SELECT id FROM plain", codeNotImplemented, "never feed")
	wantRefusal(t, e, "ALTER TABLE pipe MODIFY QUERY SELECT id FROM icebergS3"+w.arguments("events"), codeNotImplemented, "in place of a table")

	// Another table under the same name does not feed the views again.
	run(t, e, "CREATE TABLE next"+source, "EXCHANGE TABLES src AND next")
	wantResult(t, e, "SELECT state, error != '' FROM system.iceberg_tables WHERE database = currentDatabase() AND table = 'src'", "stopped\t1")
	run(t, e, "SYSTEM SEEK CONSUME src TO LATEST", "SYSTEM START CONSUME src")
	awaitFollowing(t, e, "following", events.addIDs(2, 3, ""))
	wantIDs(t, e, 0, 3)
}

func TestLongIcebergIsFollowedOnceThroughFaults(t *testing.T) {
	skipUnlessLong(t)
	proxy, w := newProxy(t, newStorage(t)), newWarehouse(t, newStorage(t))
	c := up(t, testcluster.Options{Nodes: 3, Storage: &proxy.Storage, Flags: splitAll})
	e, events, written := c.Endpoint, w.create("events"), 0
	run(t, e, "CREATE TABLE src ENGINE = IcebergS3"+w.arguments("events")+followOften, "SYSTEM STOP MERGES", "SYSTEM STOP CONSUME src",
		"CREATE MATERIALIZED VIEW t ENGINE = MergeTree ORDER BY id AS SELECT id FROM src",
		"CREATE MATERIALIZED VIEW sums ENGINE = SummingMergeTree ORDER BY k SETTINGS buckets = 2 AS SELECT id % 3 AS k, sum(id) AS total FROM src GROUP BY k", "SYSTEM START CONSUME src")
	write := func() int64 {
		written += 30
		return events.addIDs(written-30, written, "")
	}
	flows := func(after string) {
		t.Helper()
		t.Log(after)
		awaitFollowing(t, e, "following", write())
		wantIDs(t, e, 0, written)
		wantResult(t, e, "SELECT sum(total) FROM sums", fmt.Sprint(written*(written-1)/2))
	}
	// caught writes a snapshot, and returns the follower and another node once a request for it is held up.
	caught := func(p *testcluster.Proxy, match func(testcluster.S3Request) bool) (follower, other testcluster.Node, lift func()) {
		nodes := nodesOf(t, c.Admin, 3)
		flows("a node's return")
		id := run(t, e, "SELECT node FROM system.iceberg_tables")
		for i, n := range nodes {
			if n.ID == id {
				follower, other = n, nodes[(i+1)%3]
			}
		}
		equal(t, "the follower", follower.ID, id)
		p.Reset()
		lift = p.Inject(testcluster.Stall, match)
		write()
		eventually(t, func(context.Context) error {
			if len(p.Requests(match)) == 0 {
				return fmt.Errorf("%s has not begun the batch", id)
			}
			return nil
		})
		return follower, other, lift
	}
	kill := func(n testcluster.Node) {
		check(t, syscall.Kill(n.PID, syscall.SIGKILL))
		eventually(t, answers(e, "SELECT 1", "1"))
	}
	for range 2 {
		follower, _, lift := caught(proxy, testcluster.Writes("packs/"))
		kill(follower)
		lift()
		flows("killing the follower as it uploads")

		_, other, lift := caught(w.proxy, testcluster.Reads("ns/events/data/"))
		kill(other)
		lift()
		flows("killing a node that reads for it")

		// Others commit the batch that the frozen one is about to.
		follower, _, lift = caught(proxy, testcluster.Writes("packs/"))
		thaw := freeze(t, follower.PID)
		lift()
		nodesOf(t, c.Admin, 2)
		flows("freezing the follower")
		thaw()
	}
	for _, nodes := range []int{1, 3} {
		write()
		scale(t, c, nodes)
		flows(fmt.Sprint("scaling to ", nodes))
	}
	t.Logf("%d rows in %d snapshots", written, written/30)
	cleanFsck(t, c.Admin)
}
