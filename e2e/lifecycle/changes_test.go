package lifecycle

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func changesOf(table string, since uint64, more ...string) string {
	return fmt.Sprintf("SELECT arraySort(groupArray(v)) FROM %s SETTINGS changes_since = %d", table, since) + strings.Join(more, "")
}

func endingAt(version uint64) string { return fmt.Sprint(", as_of = ", version) }

func TestChangeFeedGivesInsertsAndNotMerges(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	start := VersionAfter(t, e)
	first := VersionAfter(t, e, "CREATE TABLE t (k UInt8, v UInt8) ENGINE = ReplacingMergeTree ORDER BY k SETTINGS buckets = 3", "INSERT INTO t VALUES (1, 1), (2, 2)")
	second := VersionAfter(t, e, "INSERT INTO t VALUES (1, 3)", "INSERT INTO t SELECT number, 4 FROM numbers(8)", "OPTIMIZE TABLE t FINAL")
	Run(t, e, "ALTER TABLE t ADD COLUMN w UInt8 DEFAULT v + 1", "INSERT INTO t (k, v) VALUES (1, 5)", "OPTIMIZE TABLE t FINAL", "RENAME TABLE t TO u")
	WantResult(t, e, changesOf("t", start, endingAt(first)), "[1,2]")
	WantResult(t, e, changesOf("t", first, endingAt(second)), "[3,4,4,4,4,4,4,4,4]")
	WantResult(t, e, changesOf("u", second), "[5]")
	WantResult(t, e, "SELECT count() FROM u", "8")

	all := Succeed(t, e, testcluster.Request{SQL: "SELECT count(), sum(w) FROM u", Params: url.Values{"changes_since": {fmt.Sprint(start)}}})
	if Equal(t, "all the inserts", all.Body, "12\t55\n"); all.Nodes() < 2 {
		t.Errorf("the feed was read by %d nodes", all.Nodes())
	}
	WantResult(t, e, changesOf("u", all.Version()), "[]")
	WantResult(t, e, fmt.Sprint("SELECT v FROM u FINAL WHERE k = 1 SETTINGS changes_since = ", start), "5")
	share := fmt.Sprintf("SELECT count() FROM u SETTINGS changes_since = %d, read_buckets = ", start)
	if one, rest := QueryInt(t, e, share+"'0'"), QueryInt(t, e, share+"'1-2'"); one+rest != 12 || one == 12 {
		t.Errorf("the buckets have %d and %d of 12 rows", one, rest)
	}
	WantResult(t, e, fmt.Sprint("INSERT INTO u (k, v) SELECT k, v + 1 FROM u SETTINGS changes_since = ", second), "")
	WantResult(t, e, changesOf("u", second), "[5,6]")

	Run(t, e, "CREATE VIEW v AS SELECT * FROM u", "CREATE TABLE nothing (v UInt8) ENGINE = Null")
	for _, sql := range []string{
		"SELECT * FROM v", "SELECT * FROM nothing", "SELECT * FROM u AS a JOIN u AS b USING k", "SELECT 1", "TRUNCATE u", "CREATE TABLE c CLONE AS u", "INSERT INTO u (k) VALUES (1)",
		"SELECT * FROM u SETTINGS changes_since = 1", fmt.Sprint("SELECT * FROM t SETTINGS as_of = ", first),
	} {
		WantError(t, Do(t, e, testcluster.Request{SQL: sql, Params: url.Values{"changes_since": {fmt.Sprint(second)}}}), CodeBadArguments, "changes_since")
	}
	WantDenied(t, NewUser(t, e, "stranger", "", "SHOW ON $DB.*"), changesOf("u", start))
}

func TestChangeFeedReportsWhatIsNoInsert(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	const columns = " (v UInt8, w UInt8, at DateTime DEFAULT now()) ENGINE = MergeTree PARTITION BY v ORDER BY v"
	Run(t, e, "CREATE TABLE t"+columns+" TTL at + INTERVAL 1 DAY", "CREATE TABLE other"+columns)
	for _, c := range [][2]string{
		{"ALTER TABLE t UPDATE w = 1 WHERE v = 1", "mutation"}, {"OPTIMIZE TABLE t FINAL DEDUPLICATE", "mutation"}, {"ALTER TABLE t RENAME COLUMN w TO x", "ALTER"},
		{"ALTER TABLE t DETACH PARTITION 1", "detached"}, {"TRUNCATE t", "truncated"},
	} {
		before := VersionAfter(t, e)
		Run(t, e, "INSERT INTO t (v) VALUES (1)", c[0], "INSERT INTO t (v) VALUES (2)")
		reply := Do(t, e, testcluster.Request{SQL: changesOf("t", before)})
		WantError(t, reply, CodeIncorrectData, c[1])
		var at uint64
		_, advice, _ := strings.Cut(reply.Body, "as_of = ")
		_, err := fmt.Sscanf(advice, "%d", &at)
		Check(t, err)
		WantResult(t, e, changesOf("t", before, endingAt(at-1)), "[1]")
		WantResult(t, e, changesOf("t", at), "[2]")
	}

	before := VersionAfter(t, e)
	Run(t, e, "ALTER TABLE t ATTACH PARTITION 1", "INSERT INTO t (v) VALUES (2)", "OPTIMIZE TABLE t FINAL")
	WantResult(t, e, changesOf("t", before, ", changes_ignore_ttl = 0"), Run(t, e, "SELECT arraySort(arrayPushBack(groupArray(v), 2)) FROM t WHERE v = 1"))

	before = VersionAfter(t, e)
	Run(t, e, "INSERT INTO t (v, at) VALUES (3, '2020-01-01'), (3, now())", "OPTIMIZE TABLE t FINAL")
	WantError(t, Do(t, e, testcluster.Request{SQL: changesOf("t", before)}), CodeIncorrectData, "TTL")
	WantResult(t, e, changesOf("t", before, ", changes_ignore_ttl = 1"), "[3,3]")

	before = VersionAfter(t, e)
	Run(t, e, "EXCHANGE TABLES t AND other")
	WantError(t, Do(t, e, testcluster.Request{SQL: changesOf("t", before)}), CodeIncorrectData, "replaced")
}

func TestLongChangeFeedFailsOnceItsPartsAreCollected(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	e := StartCluster(t, testcluster.Options{Nodes: 1, Flags: []string{"--retention", "1s"}}).Endpoint
	Run(t, e, "CREATE TABLE t (v UInt8) ENGINE = MergeTree ORDER BY v", "CREATE SNAPSHOT s", "INSERT INTO t VALUES (1)")
	const feed = "SELECT count() FROM t SETTINGS changes_since = 's'"
	WantResult(t, e, feed, "1")
	merged := VersionAfter(t, e, "INSERT INTO t VALUES (2)", "OPTIMIZE TABLE t FINAL")
	Eventually(t, func(ctx context.Context) error { // Asking for the feed itself would keep it from being collected.
		_, err := e.Query(ctx, "SELECT 1 SETTINGS as_of = 1000000")
		if !strings.Contains(fmt.Sprint(err), fmt.Sprintf("are %d to %d", merged, merged+1)) {
			return fmt.Errorf("version %d is not the horizon: %w", merged, err)
		}
		return nil
	})
	WantError(t, Do(t, e, testcluster.Request{SQL: feed}), CodeBadArguments, "have been collected")
}
