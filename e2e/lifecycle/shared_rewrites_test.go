package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// watchedNode is a node with its own proxy in front of S3.
type watchedNode struct {
	*testcluster.Computed
	s3 *testcluster.Proxy
}

// watchedCluster is three nodes that merge nothing. The tests send their mutations to the first.
type watchedCluster struct {
	nodes   []watchedNode
	storage testcluster.Storage
}

// splitBytes is the --split-min-bytes of a watchedCluster. Each insert of fillTwelveParts is larger.
const splitBytes = "16KiB"

func startWatched(t *testing.T, metadFlags ...string) watchedCluster {
	c := watchedCluster{storage: NewStorage(t)}
	metad := StartMetad(t, StartEtcd(t), c.storage, metadFlags...)
	for _, id := range []string{"a", "b", "c"} {
		s3 := NewProxy(t, c.storage)
		c.nodes = append(c.nodes, watchedNode{StartComputed(t, id, metad.Addr, s3.Storage, "--split-min-bytes", splitBytes), s3})
	}
	NodesOf(t, metad.Admin, len(c.nodes))
	Run(t, c.nodes[0].Endpoint, "SYSTEM STOP MERGES")
	return c
}

// writers runs a statement, and returns how many nodes have uploaded packs meanwhile.
func (c watchedCluster) writers(t *testing.T, e testcluster.Endpoint, sql string) (count int) {
	t.Helper()
	for _, n := range c.nodes {
		n.s3.Reset()
	}
	Run(t, e, sql)
	for _, n := range c.nodes {
		count += min(1, len(n.s3.Requests(testcluster.Writes(layout.Packs))))
	}
	return count
}

// requested is a condition: the node has made such a request since its proxy was reset.
func (n watchedNode) requested(match func(testcluster.S3Request) bool) func(context.Context) error {
	return func(context.Context) error {
		if len(n.s3.Requests(match)) == 0 {
			return fmt.Errorf("the node at %s has not made the request", n.Addr)
		}
		return nil
	}
}

// stallReads holds the node's reads of these packs. arrived waits for the first.
func (n watchedNode) stallReads(t *testing.T, packs []string) (arrived, lift func()) {
	match := func(r testcluster.S3Request) bool { return r.Method == http.MethodGet && slices.Contains(packs, r.Key) }
	n.s3.Reset()
	lift = n.s3.Inject(testcluster.Stall, match)
	t.Cleanup(lift)
	return func() { Eventually(t, n.requested(match)) }, lift
}

// fillTwelveParts makes a table t by 12 inserts, in 6 partitions. It has 24,000 rows, in which each id is twice and v is 1.
// The noise keeps a part's data from being stored, and cached, with its index.
func fillTwelveParts(t *testing.T, e testcluster.Endpoint, engine, settings string) {
	t.Helper()
	Run(t, e, "CREATE TABLE t (p UInt8, id UInt64, v UInt64, noise FixedString(32)) ENGINE = "+engine+" PARTITION BY p ORDER BY id"+settings)
	const insert = "INSERT INTO t SELECT %d %% 6 AS p, p * 2000 + number AS id, 1, SHA256(toString(id)) FROM numbers(2000)"
	Run(t, e, Numbered(insert, 0, 12)...)
}

func TestEveryKindOfRewriteIsSharedByAllNodes(t *testing.T) {
	t.Parallel()
	c := startWatched(t)
	front, reference := c.nodes[0].Endpoint, Reference(t)
	for engine, rows := range map[string]string{"MergeTree": "t", "ReplacingMergeTree": "t FINAL"} {
		database := NewDatabase(t, front, reference)
		e, one := front.In(database), reference.In(database)
		fillTwelveParts(t, e, engine, " SETTINGS buckets = 3")
		fillTwelveParts(t, one, engine, "")
		for _, e := range []testcluster.Endpoint{e, one} {
			Run(t, e, "CREATE TABLE u (id UInt64, w UInt64) ENGINE = MergeTree ORDER BY id",
				"INSERT INTO u SELECT number * 7, number FROM numbers(2000)",
				"CREATE DICTIONARY d (id UInt64, w UInt64) PRIMARY KEY id SOURCE(CLICKHOUSE(TABLE 'u')) LAYOUT(HASHED()) LIFETIME(0)")
		}
		digest := "SELECT count(), sum(cityHash64(*)) FROM " + rows
		for _, step := range []struct {
			sql     string
			writers int
		}{
			{"ALTER TABLE t UPDATE v = v + id WHERE id % 3 = 0", 3},
			{"DELETE FROM t WHERE id % 11 = 0", 3},
			{"ALTER TABLE t DELETE WHERE id IN (SELECT id FROM u WHERE w % 2 = 0)", 3},
			{"ALTER TABLE t DELETE WHERE id + 1 IN (SELECT id FROM t WHERE id % 13 = 0)", 3},
			{"ALTER TABLE t UPDATE v = v + dictGet('" + database + ".d', 'w', id) WHERE 1", 3},
			{"ALTER TABLE t DELETE WHERE id IN (SELECT id FROM u ORDER BY id LIMIT 1900)", 1},
			{"ALTER TABLE t MODIFY COLUMN v String", 3},
			{"ALTER TABLE t (ADD COLUMN m UInt64 DEFAULT id * 2), (MATERIALIZE COLUMN m)", 3},
			{"OPTIMIZE TABLE t FINAL DEDUPLICATE", 3},
			{"OPTIMIZE TABLE t FINAL", 3},
		} {
			before := VersionAfter(t, e)
			Equal(t, engine+": nodes that wrote for "+step.sql, c.writers(t, e, step.sql), step.writers)
			Equal(t, engine+": versions made by "+step.sql, VersionAfter(t, e)-before, 2) // One begins the mutation.
			Equal(t, engine+": rows after "+step.sql, Run(t, e, digest), Run(t, one, step.sql+" SETTINGS mutations_sync = 1", digest))
		}
		Equal(t, engine+": nodes that hashed rows anew", c.writers(t, e, "ALTER TABLE t MODIFY SETTING buckets = 5, bucket_by = 'id'"), 3)
		Equal(t, engine+": rows in new buckets", Run(t, e, digest), Run(t, one, digest))
		Equal(t, engine+": nodes that wrote for one row", c.writers(t, e, "UPDATE t SET v = '' WHERE id = 1"), 1)

		Run(t, e, "CREATE FUNCTION IF NOT EXISTS next_id AS x -> generateSnowflakeID(x)")
		for _, sql := range []string{
			"UPDATE t SET m = next_id(id) WHERE 1",
			"ALTER TABLE t (ADD COLUMN s UInt64 DEFAULT generateSnowflakeID(id)), (MATERIALIZE COLUMN s)",
			"OPTIMIZE TABLE t FINAL",
		} {
			Equal(t, engine+": nodes that made ids for "+sql, c.writers(t, e, sql), 1)
		}
	}

	e := InNewDatabase(t, front)
	Run(t, e, "CREATE TABLE t (p UInt8, v UInt8) ENGINE = MergeTree PARTITION BY p ORDER BY p", "INSERT INTO t SELECT number, 1 FROM numbers(6)")
	for _, n := range c.nodes[1:] {
		n.s3.Reset()
	}
	Equal(t, "nodes that wrote for a small table", c.writers(t, e, "UPDATE t SET v = 2 WHERE v = 1"), 1)
	for _, n := range c.nodes[1:] {
		Equal(t, "a peer's reads for a small table", len(n.s3.Requests(testcluster.Reads(layout.Packs))), 0)
	}
}

func TestAllNodesOfAMutationSeeOneVersion(t *testing.T) {
	t.Parallel()
	c := startWatched(t)
	a, b := c.nodes[0], c.nodes[1]
	e := InNewDatabase(t, a.Endpoint)
	other := b.In(e.Database)
	fillTwelveParts(t, other, "MergeTree", "")
	Run(t, other, "CREATE TABLE u (n UInt64) ENGINE = MergeTree ORDER BY n", "INSERT INTO u VALUES (0)")

	// The search is held up, so that the peers are given their parts only after the subquery's table has changed.
	arrived, lift := a.stallReads(t, PacksOf(t, other, "t"))
	c.nodes[2].s3.Reset()
	finish := SendAsync(t, e, testcluster.Request{SQL: "DELETE FROM t WHERE id % 10 IN (SELECT n FROM u)"})
	arrived()
	Run(t, other, "INSERT INTO u VALUES (1)")
	lift()
	Check(t, finish().Err())
	Check(t, c.nodes[2].requested(testcluster.Writes(layout.Packs))(t.Context()))
	WantResult(t, e, "SELECT count(), countIf(id % 10 = 1) FROM t", "21600\t2400")

	// One node rewrites its parts with a function's first body, and another would with its second.
	Run(t, e, "CREATE FUNCTION next AS x -> x + 1")
	a.s3.Reset()
	arrived, lift = b.stallReads(t, PacksOf(t, other, "t"))
	finish = SendAsync(t, e, testcluster.Request{SQL: "UPDATE t SET v = next(v) WHERE rand() >= 0"})
	arrived()
	Eventually(t, a.requested(testcluster.Writes(layout.Packs)))
	Run(t, other, "CREATE OR REPLACE FUNCTION next AS x -> x + 2", "SELECT next(1)")
	lift()
	Check(t, finish().Err())
	WantResult(t, e, "SELECT uniqExact(v), min(v) > 1 FROM t", "1\t1")
}

func TestAMutationOutlivesItsNodesAndLeavesNoPacks(t *testing.T) {
	t.Parallel()
	c := startWatched(t, "--retention", ShortRetention.String())
	a, b, last := c.nodes[0], c.nodes[1], c.nodes[2]
	e := a.Endpoint
	fillTwelveParts(t, e, "MergeTree", "")
	const update = "UPDATE t SET v = v + 1 WHERE true"
	// settled checks the rows, and waits until S3 has just the packs that hold them.
	settled := func(e testcluster.Endpoint, v int) {
		t.Helper()
		WantResult(t, e, "SELECT count(), min(v), max(v) FROM t", fmt.Sprintf("24000\t%d\t%[1]d", v))
		Eventually(t, func(ctx context.Context) error {
			objects, err := c.storage.List(ctx, layout.Packs)
			stored, needed := slices.Sorted(maps.Keys(objects)), slices.Sorted(slices.Values(PacksOf(t, e, "t")))
			if err == nil && !slices.Equal(stored, needed) {
				err = fmt.Errorf("S3 has %s, and the table needs %s", strings.Join(stored, " "), strings.Join(needed, " "))
			}
			return err
		})
	}
	// begin sends the update, and returns once one node's upload is held up and another's has been sent.
	begin := func(stalled, working watchedNode) (finish func() testcluster.Reply, lift func()) {
		t.Helper()
		working.s3.Reset()
		arrived, lift := StallUploads(t, stalled.s3)
		finish = SendAsync(t, e, testcluster.Request{SQL: update})
		arrived()
		Eventually(t, working.requested(testcluster.Writes(layout.Packs)))
		return finish, lift
	}

	t.Log("a peer cannot upload")
	lift := b.s3.Inject(testcluster.Deny, testcluster.Writes(layout.Packs))
	Equal(t, "nodes that tried to write", c.writers(t, e, update), 3)
	lift()
	settled(e, 2)

	t.Log("a peer hangs")
	finish, lift := begin(b, last)
	Check(t, finish().Err())
	lift()
	settled(e, 3)

	t.Log("the commands throw on every node, and then in one part")
	for _, condition := range []string{"id % 2000 = 0", "id = 3000"} {
		WantError(t, Attempt(t, e, "UPDATE t SET v = throwIf("+condition+", 'not this row') WHERE true"), CodeUnfinished, "not this row")
	}

	t.Log("the mutation is killed")
	finish, lift = begin(a, last)
	Run(t, e, "KILL MUTATION WHERE table = 't'")
	WantError(t, finish(), CodeUnfinished, "killed")
	lift()
	settled(e, 3)

	t.Log("a peer dies")
	finish, _ = begin(b, last)
	b.Kill()
	Check(t, finish().Err())
	settled(e, 4)

	t.Log("the node that runs the mutation dies")
	Run(t, e, "SYSTEM START MERGES", "OPTIMIZE TABLE t FINAL") // Background mutations need the first, and then nothing is left to merge.
	last.s3.Reset()
	arrived, _ := StallUploads(t, a.s3)
	Run(t, e, "ALTER TABLE t UPDATE v = v + 1 WHERE true SETTINGS mutations_sync = 0")
	arrived()
	Eventually(t, last.requested(testcluster.Writes(layout.Packs)))
	a.Kill()
	awaitMutations(t, last.Endpoint)
	settled(last.Endpoint, 5)
}
