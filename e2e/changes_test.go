package e2e

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const codeDisrupted = 117

// versionAfter runs statements, and returns a version that has them.
func versionAfter(t testing.TB, e testcluster.Endpoint, statements ...string) uint64 {
	t.Helper()
	run(t, e, statements...)
	return uint64(number(t, e, "SELECT version FROM system.catalog_version"))
}

func changesOf(table string, since uint64, more ...string) string {
	return fmt.Sprintf("SELECT arraySort(groupArray(v)) FROM %s SETTINGS changes_since = %d", table, since) + strings.Join(more, "")
}

func endingAt(version uint64) string { return fmt.Sprint(", as_of = ", version) }

func TestChangeFeedGivesInsertsAndNotMerges(t *testing.T) {
	t.Parallel()
	e := inNewDatabase(t, spreadCluster(t).Endpoint)
	start := versionAfter(t, e)
	first := versionAfter(t, e, "CREATE TABLE t (k UInt8, v UInt8) ENGINE = ReplacingMergeTree ORDER BY k SETTINGS buckets = 3", "INSERT INTO t VALUES (1, 1), (2, 2)")
	second := versionAfter(t, e, "INSERT INTO t VALUES (1, 3)", "INSERT INTO t SELECT number, 4 FROM numbers(8)", "OPTIMIZE TABLE t FINAL")
	run(t, e, "ALTER TABLE t ADD COLUMN w UInt8 DEFAULT v + 1", "INSERT INTO t (k, v) VALUES (1, 5)", "OPTIMIZE TABLE t FINAL", "RENAME TABLE t TO u")
	wantResult(t, e, changesOf("t", start, endingAt(first)), "[1,2]")
	wantResult(t, e, changesOf("t", first, endingAt(second)), "[3,4,4,4,4,4,4,4,4]")
	wantResult(t, e, changesOf("u", second), "[5]")
	wantResult(t, e, "SELECT count() FROM u", "8")

	all := succeed(t, e, testcluster.Request{SQL: "SELECT count(), sum(w) FROM u", Params: url.Values{"changes_since": {fmt.Sprint(start)}}})
	if equal(t, "all the inserts", all.Body, "12\t55\n"); all.Nodes() < 2 {
		t.Errorf("the feed was read by %d nodes", all.Nodes())
	}
	wantResult(t, e, changesOf("u", all.Version()), "[]")
	wantResult(t, e, fmt.Sprint("SELECT v FROM u FINAL WHERE k = 1 SETTINGS changes_since = ", start), "5")
	share := fmt.Sprintf("SELECT count() FROM u SETTINGS changes_since = %d, read_buckets = ", start)
	if one, rest := number(t, e, share+"'0'"), number(t, e, share+"'1-2'"); one+rest != 12 || one == 12 {
		t.Errorf("the buckets have %d and %d of 12 rows", one, rest)
	}
	wantResult(t, e, fmt.Sprint("INSERT INTO u (k, v) SELECT k, v + 1 FROM u SETTINGS changes_since = ", second), "")
	wantResult(t, e, changesOf("u", second), "[5,6]")

	run(t, e, "CREATE VIEW v AS SELECT * FROM u", "CREATE TABLE nothing (v UInt8) ENGINE = Null")
	for _, sql := range []string{
		"SELECT * FROM v", "SELECT * FROM nothing", "SELECT * FROM u AS a JOIN u AS b USING k", "SELECT 1", "TRUNCATE u", "CREATE TABLE c CLONE AS u", "INSERT INTO u (k) VALUES (1)",
		"SELECT * FROM u SETTINGS changes_since = 1", fmt.Sprint("SELECT * FROM t SETTINGS as_of = ", first),
	} {
		wantError(t, do(t, e, testcluster.Request{SQL: sql, Params: url.Values{"changes_since": {fmt.Sprint(second)}}}), codeBadArguments, "changes_since")
	}
	wantDenied(t, newUser(t, e, "stranger", "", "SHOW ON $DB.*"), changesOf("u", start))
}

func TestChangeFeedReportsWhatIsNoInsert(t *testing.T) {
	t.Parallel()
	e := inNewDatabase(t, stockCluster(t).Endpoint)
	const columns = " (v UInt8, w UInt8, at DateTime DEFAULT now()) ENGINE = MergeTree PARTITION BY v ORDER BY v"
	run(t, e, "CREATE TABLE t"+columns+" TTL at + INTERVAL 1 DAY", "CREATE TABLE other"+columns)
	for _, c := range [][2]string{
		{"ALTER TABLE t UPDATE w = 1 WHERE v = 1", "mutation"}, {"OPTIMIZE TABLE t FINAL DEDUPLICATE", "mutation"}, {"ALTER TABLE t RENAME COLUMN w TO x", "ALTER"},
		{"ALTER TABLE t DETACH PARTITION 1", "detached"}, {"TRUNCATE t", "truncated"},
	} {
		before := versionAfter(t, e)
		run(t, e, "INSERT INTO t (v) VALUES (1)", c[0], "INSERT INTO t (v) VALUES (2)")
		reply := do(t, e, testcluster.Request{SQL: changesOf("t", before)})
		wantError(t, reply, codeDisrupted, c[1])
		var at uint64
		_, advice, _ := strings.Cut(reply.Body, "as_of = ")
		_, err := fmt.Sscanf(advice, "%d", &at)
		check(t, err)
		wantResult(t, e, changesOf("t", before, endingAt(at-1)), "[1]")
		wantResult(t, e, changesOf("t", at), "[2]")
	}

	before := versionAfter(t, e)
	run(t, e, "ALTER TABLE t ATTACH PARTITION 1", "INSERT INTO t (v) VALUES (2)", "OPTIMIZE TABLE t FINAL")
	wantResult(t, e, changesOf("t", before, ", changes_ignore_ttl = 0"), run(t, e, "SELECT arraySort(arrayPushBack(groupArray(v), 2)) FROM t WHERE v = 1"))

	before = versionAfter(t, e)
	run(t, e, "INSERT INTO t (v, at) VALUES (3, '2020-01-01'), (3, now())", "OPTIMIZE TABLE t FINAL")
	wantError(t, do(t, e, testcluster.Request{SQL: changesOf("t", before)}), codeDisrupted, "TTL")
	wantResult(t, e, changesOf("t", before, ", changes_ignore_ttl = 1"), "[3,3]")

	before = versionAfter(t, e)
	run(t, e, "EXCHANGE TABLES t AND other")
	wantError(t, do(t, e, testcluster.Request{SQL: changesOf("t", before)}), codeDisrupted, "replaced")
}

func TestLongChangeFeedFailsOnceItsPartsAreCollected(t *testing.T) {
	skipUnlessLong(t)
	t.Parallel()
	e := up(t, testcluster.Options{Nodes: 1, Flags: []string{"--retention", "1s"}}).Endpoint
	run(t, e, "CREATE TABLE t (v UInt8) ENGINE = MergeTree ORDER BY v", "CREATE SNAPSHOT s", "INSERT INTO t VALUES (1)")
	const feed = "SELECT count() FROM t SETTINGS changes_since = 's'"
	wantResult(t, e, feed, "1")
	merged := versionAfter(t, e, "INSERT INTO t VALUES (2)", "OPTIMIZE TABLE t FINAL")
	eventually(t, func(ctx context.Context) error { // Asking for the feed itself would keep it from being collected.
		_, err := e.Query(ctx, "SELECT 1 SETTINGS as_of = 1000000")
		if !strings.Contains(fmt.Sprint(err), fmt.Sprintf("are %d to %d", merged, merged+1)) {
			return fmt.Errorf("version %d is not the horizon: %w", merged, err)
		}
		return nil
	})
	wantError(t, do(t, e, testcluster.Request{SQL: feed}), codeBadArguments, "have been collected")
}
