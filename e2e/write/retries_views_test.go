package write

import (
	"context"
	"fmt"
	"slices"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// One server would store each of these retries in the plain table.
func TestViewsStoreNothingOfAnInsertThatItsTableDrops(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	all := inDatabase(t, nodes)
	e := all[0]
	Run(t, e, "CREATE TABLE t (x UInt64) ENGINE = ReplicatedMergeTree PARTITION BY x % 2 ORDER BY x",
		"CREATE TABLE wider (x UInt32) ENGINE = Distributed(c, currentDatabase(), t)",
		"CREATE MATERIALIZED VIEW v ENGINE = SummingMergeTree ORDER BY k AS SELECT 1 AS k, count() AS n FROM t")
	want := func(what string, source, rollup int) {
		t.Helper()
		Equal(t, what, Run(t, e, "SELECT count(), (SELECT sum(n) FROM v) FROM t"), fmt.Sprint(source, "\t", rollup))
	}
	const pair = "INSERT INTO t VALUES (100), (101)"
	Run(t, e, pair, pair, "INSERT INTO t SETTINGS deduplicate_blocks_in_dependent_materialized_views = 1 VALUES (100), (101)")
	Run(t, all[1], "INSERT INTO wider VALUES (102)", "INSERT INTO wider VALUES (102)")
	want("alone", 3, 3)

	const insert = "INSERT INTO t VALUES (%d)"
	Equal(t, "repeats of equals at once", repeatsAmong(AllAtOnce(t, all[:1], slices.Repeat(Numbered(insert, 0, 8), 2))...), 8)
	Equal(t, "repeats among new inserts", repeatsAmong(AllAtOnce(t, all[:1], Numbered(insert, 0, 16))...), 8)
	want("in shared commits", 19, 19)

	session := NewRoamingSession(t, nodes, e.Database)
	session.Run("BEGIN TRANSACTION", pair, "INSERT INTO t VALUES (103)", "INSERT INTO t VALUES (103)", "COMMIT")
	want("in a transaction", 20, 20)

	session.Run("BEGIN TRANSACTION", "ALTER TABLE t DROP PARTITION 1", pair, "COMMIT")
	want("when the table takes some of the rows", 11, 22)
}

func TestInsertsThatOnlyLookAlikeAllLand(t *testing.T) {
	t.Parallel()
	node := NodesOf(t, SpreadCluster(t).Admin, 3)[0].Endpoint
	fresh := func(t *testing.T, statements ...string) (testcluster.Endpoint, []testcluster.Endpoint) {
		e := InNewDatabase(t, node)
		Run(t, e, statements...)
		return e, []testcluster.Endpoint{e}
	}
	t.Run("they differ in a block whose rows cancel out", func(t *testing.T) {
		e, _ := fresh(t, "CREATE TABLE t (x UInt64, n Int8) ENGINE = ReplicatedSummingMergeTree ORDER BY x",
			"CREATE MATERIALIZED VIEW v"+ReplicatedEngine+" AS SELECT x FROM t", inPairs+"1,1\n1,-1\n9,1\n8,1", inPairs+"2,1\n2,-1\n9,1\n8,1")
		WantResult(t, e, "SELECT countIf(x = 1), countIf(x = 2) FROM v", "2\t2")
	})
	t.Run("one cancels the retry of another in a shared commit", func(t *testing.T) {
		e, one := fresh(t, "CREATE TABLE t (x UInt64, n Int8) ENGINE = ReplicatedSummingMergeTree PARTITION BY x ORDER BY x")
		adds := Numbered("INSERT INTO t VALUES (%d, 1)", 0, 5)
		Run(t, e, adds...)
		AllAtOnce(t, one, append(adds, Numbered("INSERT INTO t VALUES (%d, -1)", 0, 5)...))
		WantResult(t, e, "SELECT sum(n) FROM t", "0")
	})
	for _, source := range []string{" ENGINE = Null", ReplicatedEngine} {
		t.Run("a view gave no row of the first in a shared commit, from"+source[9:14], func(t *testing.T) {
			e, one := fresh(t, "CREATE TABLE t (x UInt64)"+source,
				"CREATE TABLE wanted ENGINE = MergeTree ORDER BY x AS SELECT number * 2 AS x FROM numbers(5)",
				"CREATE MATERIALIZED VIEW v"+ReplicatedEngine+" AS SELECT x FROM t WHERE x IN (SELECT x FROM wanted)")
			AllAtOnce(t, one, Numbered("INSERT INTO t VALUES (%d)", 0, 10))
			AllAtOnce(t, one, Numbered("INSERT INTO t VALUES (%d)", 0, 10))
			WantResult(t, e, "SELECT count() FROM v", "5")
			Run(t, e, "INSERT INTO wanted SELECT number FROM numbers(10)", "TRUNCATE t")
			for x := 1; x < 10; x += 2 {
				Run(t, e, fmt.Sprintf("INSERT INTO t VALUES (%d)", x))
			}
			WantResult(t, e, "SELECT count(), uniqExact(x) FROM v", "10\t10")
		})
	}
	t.Run("the filter of a view has changed", func(t *testing.T) {
		e, one := fresh(t, "CREATE TABLE t (x UInt64) ENGINE = Null",
			"CREATE MATERIALIZED VIEW v"+ReplicatedEngine+" AS SELECT x FROM t WHERE x % 2 = 0")
		AllAtOnce(t, one, Numbered("INSERT INTO t VALUES (%d)", 0, 10))
		Run(t, e, "ALTER TABLE v MODIFY QUERY SELECT x FROM t WHERE x % 2 = 1")
		AllAtOnce(t, one, Numbered("INSERT INTO t VALUES (%d)", 0, 10))
		WantResult(t, e, "SELECT count(), uniqExact(x) FROM v", "10\t10")
	})
	t.Run("a Distributed table adds a random default", func(t *testing.T) {
		e, one := fresh(t, "CREATE TABLE t (x UInt64, r UInt64 DEFAULT rand64())"+ReplicatedEngine,
			"CREATE TABLE front AS t ENGINE = Distributed(c, currentDatabase(), t)")
		AllAtOnce(t, one, slices.Repeat([]string{"INSERT INTO front (x) VALUES (1)", "INSERT INTO front VALUES (2, 2)"}, 5))
		WantResult(t, e, "SELECT countIf(x = 1), countIf(x = 2) FROM t", "5\t1")
	})
	t.Run("they differ in the keys of JSON", func(t *testing.T) { // One server keeps only the first.
		e, one := fresh(t, "CREATE TABLE t (j JSON)"+ReplicatedEngine)
		inserts := Numbered(`INSERT INTO t FORMAT JSONEachRow {"j": {"k%d": 1}}`, 0, 6)
		AllAtOnce(t, one, inserts)
		WantResult(t, e, "SELECT count() FROM t", "6")
		Run(t, e, inserts...)
		WantResult(t, e, "SELECT count() FROM t", "6")
	})
}

func TestEqualKafkaMessagesAllLandInATableThatDropsRepeats(t *testing.T) {
	e, k := WithTopic(t, 1)
	Run(t, e, fmt.Sprintf("CREATE TABLE q (n UInt8) ENGINE = Kafka('%s', '%s', '%[2]s', 'CSV') "+
		"SETTINGS kafka_flush_interval_ms = 20", k.Brokers, k.TopicName),
		"CREATE MATERIALIZED VIEW t"+ReplicatedEngine+" AS SELECT n FROM q")
	for batch := range 3 {
		k.Produce(0, "7")
		Eventually(t, Answers(e, "SELECT count() FROM t", fmt.Sprint(batch+1)))
	}
}

func TestEqualIcebergSnapshotsAllLandInATableThatDropsRepeats(t *testing.T) {
	t.Parallel()
	e, w := InNewDatabase(t, SpreadCluster(t).Endpoint), NewWarehouse(t, NewStorage(t))
	t.Cleanup(func() { _, _ = e.Query(context.Background(), "DROP DATABASE "+e.Database) })
	events := w.Create("events")
	first := events.AddIDs(0, 1, "")
	Run(t, e, "CREATE TABLE src ENGINE = IcebergS3"+w.Arguments("events")+FollowOften, "CREATE TABLE t (id Int32)"+ReplicatedEngine,
		"CREATE MATERIALIZED VIEW pipe TO t AS SELECT id FROM src")
	AwaitFollowing(t, e, "following", first)
	for range 2 {
		AwaitFollowing(t, e, "following", events.AddIDs(0, 1, ""))
	}
	WantResult(t, e, "SELECT count() FROM t", "3")
}

func TestARestoredTableDropsRepeatsAndRemembersNone(t *testing.T) {
	t.Parallel()
	c, vault := StartCluster(t, testcluster.Options{Nodes: 1}), "s3://tidehouse/backups"
	Run(t, c.Endpoint, "CREATE TABLE replicated (x UInt8)"+ReplicatedEngine, "CREATE TABLE windowed (x UInt8)"+WindowEngine,
		"INSERT INTO replicated VALUES (1)", "INSERT INTO windowed VALUES (1)")
	RunAdminJSON[BackupResult](t, c.Admin, nil, "backup", "--to", vault)
	for _, table := range []string{"replicated", "windowed"} {
		RunAdminJSON[RestoreResult](t, c.Admin, nil, "restore", "--from", vault, "--table", "default."+table, "--as", "attic."+table)
		insert := "INSERT INTO attic." + table + " VALUES (1)"
		Equal(t, "the rows of "+table, Run(t, c.Endpoint, insert, insert, "SELECT count() FROM attic."+table), "2")
	}
}
