package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// oneOf is a step: the query gives one of these results.
func oneOf(e testcluster.Endpoint, sql string, allowed ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		got, err := e.Query(ctx, sql)
		if err == nil && !slices.Contains(allowed, got) {
			err = fmt.Errorf("%s gave %q, want one of %q", sql, got, allowed)
		}
		return err
	}
}

func TestReplacePartitionIsAtomic(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	for _, table := range []string{"t", "rows1000", "rows700"} {
		Run(t, e, "CREATE TABLE "+table+" (p UInt8, id UInt64) ENGINE = ReplacingMergeTree PARTITION BY p ORDER BY id SETTINGS buckets = 6")
	}
	Run(t, e, "INSERT INTO rows1000 SELECT 1, number FROM numbers(1000)", "INSERT INTO rows700 SELECT 1, number FROM numbers(5000, 700)",
		"ALTER TABLE t REPLACE PARTITION 1 FROM rows1000")
	const sql = "SELECT count(), sum(id) FROM t"
	want := map[string]string{"rows1000": "1000\t499500", "rows700": "700\t3744650"}
	scans, counts := Repeat(t, oneOf(e, sql, want["rows1000"], want["rows700"])), Repeat(t, oneOf(e, "SELECT count() FROM t", "1000", "700"))
	for range 8 {
		for _, source := range []string{"rows700", "rows1000"} {
			Run(t, e, "ALTER TABLE t REPLACE PARTITION 1 FROM "+source)
			WantResult(t, e, sql, want[source])
		}
	}
	scans.Advance(1)
	counts.Advance(1)
	t.Logf("%d scans and %d counts beside 16 swaps", scans.Rounds.Load(), counts.Rounds.Load())
}

// fillFourParts makes a table t with 1,000 rows in four partitions, and v = 1 in each.
func fillFourParts(t testing.TB, e testcluster.Endpoint) {
	t.Helper()
	Run(t, e, "CREATE TABLE t (p UInt8, id UInt64, v UInt64) ENGINE = MergeTree PARTITION BY p ORDER BY id", "SYSTEM STOP MERGES t")
	for p := range 4 {
		Run(t, e, fmt.Sprintf("INSERT INTO t SELECT %d, number, 1 FROM numbers(%d, 250)", p, p*250))
	}
}

var partsOfT = "SELECT partition, name, pack FROM system.parts" + OfTable("t") + " ORDER BY ALL"

func TestMutationIsVisibleAllAtOnce(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	fillFourParts(t, e)
	reader := Repeat(t, Answers(e, "SELECT count(), uniqExact(v) FROM t", "1000\t1"))
	for v := 2; v < 8; v++ {
		Run(t, e, "UPDATE t SET v = v + 1 WHERE true")
		WantResult(t, e, "SELECT sum(v) FROM t", fmt.Sprint(1000*v))
	}
	reader.Advance(1)
}

func TestMutationRewritesOnlyThePartsThatMatch(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	fillFourParts(t, e)
	for _, c := range []struct{ sql, rewritten, sum string }{
		{"ALTER TABLE t UPDATE v = 11 WHERE id = 300", "1", "1010"},
		{"DELETE FROM t WHERE id IN (0, 999)", "0 3", "1008"},
		{"UPDATE t SET v = 0 IN PARTITION 2 WHERE true", "2", "758"},
		{"ALTER TABLE t DELETE WHERE id IN (SELECT id + 1 FROM t WHERE v = 11)", "1", "757"},
		{"ALTER TABLE t DELETE WHERE v = 12345", "", "757"},
	} {
		before := Run(t, e, partsOfT)
		var rewritten []string
		for line := range strings.SplitSeq(Run(t, e, c.sql, partsOfT), "\n") {
			if part := strings.Fields(line); !strings.Contains(before, part[2]) {
				rewritten = append(rewritten, part[0])
			}
		}
		Equal(t, "the partitions rewritten by "+c.sql, strings.Join(rewritten, " "), c.rewritten)
		WantResult(t, e, "SELECT sum(v) FROM t", c.sum)
	}
}

func TestMutationThatThrowsChangesNothing(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	fillFourParts(t, e)
	before := Run(t, e, partsOfT)
	for _, sql := range []string{
		"ALTER TABLE t UPDATE v = 2 + throwIf(id = 900, 'not this row') WHERE true",
		"DELETE FROM t WHERE NOT throwIf(id = 900, 'not this row')",
		"ALTER TABLE t (RENAME COLUMN v TO w), (DELETE WHERE NOT throwIf(id = 900, 'not this row'))",
	} {
		WantError(t, Attempt(t, e, sql), CodeUnfinished, "not this row")
		WantResult(t, e, partsOfT, before)
		WantResult(t, e, "SELECT count(), sum(v) FROM t", "1000\t1000")
	}
	WantResult(t, e, "SELECT count() FROM system.mutations"+OfTable("t")+" AND is_done AND latest_fail_reason LIKE '%not this row%'", "3")
	Equal(t, "the sum after a good mutation", Run(t, e, "UPDATE t SET v = 2 WHERE true", "SELECT sum(v) FROM t"), "2000")
}

func TestMutationSeesColumnsNamedLikeKeywords(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	for _, column := range []string{"settings", "format"} {
		Run(t, e, "CREATE OR REPLACE TABLE t (id UInt64, "+column+" UInt64) ENGINE = MergeTree ORDER BY id", "INSERT INTO t SELECT number, number FROM numbers(10)")
		for _, sql := range []string{"DELETE FROM t WHERE " + column + " = 9", "UPDATE t SET " + column + " = 100 WHERE id = 0"} {
			if err := Attempt(t, e, sql).Err(); err != nil {
				t.Errorf("%s: %v", sql, err)
			}
		}
		WantResult(t, e, "SELECT count(), sum("+column+") FROM t", "9\t136")
	}
}

func TestKilledMutationChangesNothing(t *testing.T) {
	t.Parallel()
	c, proxy := StartBehindProxy(t, testcluster.Options{})
	e := c.Endpoint
	fillFourParts(t, e)
	before := Run(t, e, partsOfT)
	for _, sql := range []string{"UPDATE t SET v = 2 WHERE true", "ALTER TABLE t RENAME COLUMN v TO w"} {
		arrived, lift := StallUploads(t, proxy)
		finish := SendAsync(t, e, testcluster.Request{SQL: sql})
		arrived()
		Contains(t, "KILL's result", Run(t, e, "KILL MUTATION WHERE table = 't'"), "waiting\tdefault\tt\tmutation_")
		lift()
		WantError(t, finish(), CodeUnfinished, "killed")
		Eventually(t, Answers(e, "SELECT count() FROM system.merges", "0"))
		WantResult(t, e, partsOfT, before)
		WantResult(t, e, "SELECT count(), sum(v) FROM t", "1000\t1000")
	}
	Equal(t, "the sum after an insert", Run(t, e, "INSERT INTO t VALUES (0, 0, 5)", "SELECT sum(v) FROM t"), "1005")
}

func TestMutationQueuedBehindDeduplicationStillApplies(t *testing.T) {
	t.Parallel()
	c, proxy := StartBehindProxy(t, testcluster.Options{Flags: SplitAll})
	e, insert := c.Endpoint, "INSERT INTO t SELECT number FROM numbers(100)"
	Run(t, e, "CREATE TABLE t (id UInt64) ENGINE = MergeTree ORDER BY id", insert, insert)
	arrived, lift := StallUploads(t, proxy)
	optimized := SendAsync(t, e, testcluster.Request{SQL: "OPTIMIZE TABLE t FINAL DEDUPLICATE"})
	arrived()
	deleted := SendAsync(t, e, testcluster.Request{SQL: "DELETE FROM t WHERE id < 40"})
	// The DELETE may join the queue, or wait outside it.
	ctx, cancel := context.WithTimeout(t.Context(), ShortRetention)
	defer cancel()
	_ = testcluster.Await(ctx, Answers(e, "SELECT count() FROM system.mutations WHERE NOT is_done", "2"))
	lift()
	Check(t, optimized().Err())
	Check(t, deleted().Err())
	WantResult(t, e, "SELECT count(), min(id) FROM t", "60\t40")
}

func TestAnotherNodeFinishesAKilledNodesMutation(t *testing.T) {
	t.Parallel()
	storage := NewStorage(t)
	proxy, metad := NewProxy(t, storage), StartMetad(t, StartEtcd(t), storage)
	victim, survivor := StartComputed(t, "victim", metad.Addr, proxy.Storage), StartComputed(t, "survivor", metad.Addr, storage)
	e := survivor.Endpoint
	fillFourParts(t, e)
	Run(t, e, "SYSTEM START MERGES t")
	arrived, _ := StallUploads(t, proxy)
	Run(t, victim.Endpoint, "ALTER TABLE t UPDATE v = v + 1 WHERE true SETTINGS mutations_sync = 0")
	arrived()
	Run(t, e, "INSERT INTO t VALUES (0, 5000, 7)")
	WantResult(t, e, "SELECT sum(v) FROM t", "1007")
	victim.Kill()
	awaitMutations(t, e)
	WantResult(t, e, "SELECT state FROM system.mutations", "done")
	WantResult(t, e, "SELECT count(), sum(v) FROM t", "1001\t2007")
}

// awaitMutations waits until the current database has no pending mutation.
func awaitMutations(t testing.TB, e testcluster.Endpoint) {
	t.Helper()
	Eventually(t, Answers(e, "SELECT command FROM system.mutations WHERE database = currentDatabase() AND NOT is_done", ""))
}
