package sql

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestMaterializedViewsCommitWithTheirSource(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	e := InNewDatabase(t, nodes[0].Endpoint)
	Run(t, e, "CREATE TABLE source (n UInt64) ENGINE = MergeTree PARTITION BY n % 3 ORDER BY n",
		"CREATE TABLE sums (k UInt8, rows UInt64) ENGINE = SummingMergeTree ORDER BY k SETTINGS buckets = 3",
		"CREATE MATERIALIZED VIEW first TO sums AS SELECT n % 5 AS k, count() AS rows FROM source WHERE NOT throwIf(n = 666) GROUP BY k",
		"CREATE MATERIALIZED VIEW second ENGINE = MergeTree ORDER BY rows AS SELECT rows FROM sums")
	const agree = "SELECT (SELECT count() FROM source) AS n, n = (SELECT sum(rows) FROM sums) AND n = (SELECT sum(rows) FROM second) AND n % 100 = 0"
	writer := Repeat(t, func(ctx context.Context) error {
		_, err := e.Query(ctx, "INSERT INTO source SELECT * FROM numbers(100) SETTINGS max_block_size = 40, min_insert_block_size_rows = 1")
		return err
	})
	reader := Repeat(t, Answers(nodes[1].In(e.Database), "SELECT COLUMNS('^and') FROM ("+agree+")", "1"))
	writer.Advance(3)
	// The source's first blocks are written before the view throws.
	failing := "INSERT INTO source SELECT * FROM numbers(700) SETTINGS max_block_size = 50, min_insert_block_size_rows = 1"
	WantError(t, Do(t, e, testcluster.Request{SQL: failing}), CodeThrowIf)
	writer.Advance(3)
	reader.Advance(3)
	writer.Stop()
	WantResult(t, e, agree, fmt.Sprint(100*writer.Rounds.Load(), "\t1"))
}

func TestPopulateCountsEachConcurrentRowOnce(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	e := InNewDatabase(t, nodes[0].Endpoint)
	Run(t, e, "CREATE TABLE source (n UInt64) ENGINE = MergeTree ORDER BY n")
	writer := Repeat(t, func(ctx context.Context) error {
		_, err := nodes[1].In(e.Database).Query(ctx, "INSERT INTO source SELECT number + sleep(0.05) FROM numbers(10)")
		return err
	})
	// An insert whose data cannot be read again is refused, if it began before the view and ends after it.
	data, sender := io.Pipe()
	defer sender.Close()
	replied, id := make(chan testcluster.Reply, 1), e.Database+"_slow"
	go func() {
		reply, _ := e.Do(t.Context(), testcluster.Request{SQL: "INSERT INTO source FORMAT TSV", Body: data, Params: url.Values{"query_id": {id}, "max_query_size": {"64"}}})
		replied <- reply
	}()
	_, err := io.WriteString(sender, strings.Repeat("1\n", 1<<16))
	Check(t, err)
	Eventually(t, Answers(e, "SELECT count() FROM system.query_log WHERE query_id = '"+id+"' AND nodes > 0", "1"))
	for i := range 3 {
		writer.Advance(1)
		Run(t, e, fmt.Sprintf("CREATE MATERIALIZED VIEW v%d ENGINE = MergeTree ORDER BY n POPULATE AS SELECT n FROM source", i))
	}
	sender.Close()
	WantError(t, <-replied, CodeAborted, "populated")
	writer.Advance(1)
	writer.Stop()
	rows := 10 * writer.Rounds.Load()
	WantResult(t, e, "SELECT count() FROM merge('^(source|v.)$') GROUP BY _table", fmt.Sprintf("%[1]d\n%[1]d\n%[1]d\n%[1]d", rows))

	WantError(t, Do(t, e, testcluster.Request{SQL: "CREATE MATERIALIZED VIEW broken ENGINE = Memory POPULATE AS SELECT throwIf(n = 9) AS x FROM source"}), CodeThrowIf)
	WantResult(t, e, "EXISTS broken", "0")
}

func TestDistributedIsAnotherNameForItsTable(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE local ON CLUSTER c (k UInt32, v UInt32 DEFAULT 7) ENGINE = ReplicatedReplacingMergeTree('/t/{shard}', '{replica}') ORDER BY k",
		"CREATE TABLE everywhere ON CLUSTER c AS local ENGINE = Distributed(c, "+e.Database+", local, cityHash64(k))",
		"CREATE TABLE inferred ENGINE = Distributed('{cluster}', '', 'local')",
		"CREATE TABLE narrow (k UInt64) ENGINE = Distributed(c, currentDatabase(), local)",
		"CREATE MATERIALIZED VIEW of_name ENGINE = Memory AS SELECT k FROM everywhere", "CREATE MATERIALIZED VIEW of_table ENGINE = Memory AS SELECT k FROM local",
		"CREATE MATERIALIZED VIEW of_cluster ENGINE = Memory AS SELECT k FROM cluster(c, local)",
		"INSERT INTO everywhere SELECT number, 1 FROM numbers(100)", "INSERT INTO narrow VALUES (5)", "INSERT INTO inferred VALUES (200, 2)")
	reply := Succeed(t, e, testcluster.Request{SQL: "SELECT count(), sum(v) FROM everywhere FINAL"})
	Equal(t, "the answer and its nodes", fmt.Sprint(reply.Body, reply.Nodes()), "101\t108\n3")
	WantResult(t, e, "SELECT (SELECT count() FROM of_name), (SELECT count() FROM of_table), (SELECT toTypeName(max(k)) FROM narrow)", "100\t102\tUInt64")
	WantResult(t, e, "SELECT count() FROM of_cluster", "102")
	Contains(t, "the definition", Run(t, e, "SHOW CREATE everywhere FORMAT TSVRaw"), "ENGINE = Distributed('c', '"+e.Database+"', 'local', cityHash64(k))")
	Run(t, e, "DELETE FROM everywhere WHERE k > 0", "ALTER TABLE local ADD COLUMN s String", "ALTER TABLE everywhere ADD COLUMN s String", "INSERT INTO everywhere VALUES (1, 1, 'x')")
	WantError(t, Do(t, e, testcluster.Request{SQL: "TRUNCATE everywhere"}), CodeNotImplemented, "Distributed")
	Run(t, e, "DROP TABLE everywhere")
	WantResult(t, e, "SELECT * FROM local ORDER BY k", "0\t1\t\n1\t1\tx")
}

func TestFunctionStaysWhileAViewCallsIt(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	inner, outer := e.Database+"_inner", e.Database+"_outer"
	Run(t, e, "CREATE FUNCTION "+inner+" AS x -> x + 1", "CREATE FUNCTION "+outer+" AS x -> "+inner+"(x)", "CREATE VIEW v AS SELECT "+outer+"(1) AS n",
		"CREATE OR REPLACE FUNCTION "+inner+" AS x -> x + 1")
	for _, sql := range []string{"CREATE OR REPLACE FUNCTION " + inner + " AS x -> x", "DROP FUNCTION " + outer} {
		WantError(t, Do(t, e, testcluster.Request{SQL: sql}), CodeHasDependent, e.Database+".v")
	}
	Run(t, e, "DROP VIEW v", "DROP FUNCTION "+outer, "DROP FUNCTION "+inner)
}

func TestDictionaryThatIsNotDeterministicIsLoadedAnew(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, NodesOf(t, SpreadCluster(t).Admin, 3)[0].Endpoint)
	const clauses = " (k UInt64, v UInt64) PRIMARY KEY k SOURCE(CLICKHOUSE(QUERY 'SELECT 1 AS k, rand64() AS v')) LAYOUT(FLAT()) LIFETIME"
	Run(t, e, "CREATE DICTIONARY lasting"+clauses+"(0)", "CREATE DICTIONARY brief"+clauses+"(1)")
	changed := func(name string) string {
		value := "SELECT dictGet('" + name + "', 'v', 1)"
		return value + " != " + Run(t, e, value)
	}
	lasting, brief := changed("lasting"), changed("brief")
	Eventually(t, Answers(e, brief, "1"))
	WantResult(t, e, lasting, "0")
	Run(t, e, "SYSTEM RELOAD DICTIONARY '"+e.Database+".lasting'")
	WantResult(t, e, lasting, "1")
}

func TestViewsInACircleAreAnError(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (n UInt8) ENGINE = Memory", "CREATE VIEW a AS SELECT * FROM t", "CREATE VIEW b AS SELECT * FROM a", "CREATE OR REPLACE VIEW a AS SELECT * FROM b",
		"CREATE TABLE self AS t ENGINE = Distributed(c, '', self)", "CREATE MATERIALIZED VIEW back TO t AS SELECT * FROM t")
	for _, sql := range []string{"SELECT * FROM a", "SELECT * FROM self", "INSERT INTO self VALUES (1)", "INSERT INTO t VALUES (1)"} {
		WantError(t, Do(t, e, testcluster.Request{SQL: sql}), 306, "circle")
	}
}

func TestExplainSaysWhetherAQueryIsDistributed(t *testing.T) {
	t.Parallel()
	for cluster, want := range map[*testcluster.Cluster]string{SpreadCluster(t): "Distributed over 3 nodes", DefaultCluster(t): "Not distributed: no table has"} {
		e := InNewDatabase(t, cluster.Endpoint)
		Run(t, e, "CREATE TABLE t ENGINE = ReplacingMergeTree ORDER BY n AS SELECT number AS n FROM numbers(1000)")
		Contains(t, "the plan", Run(t, e, "EXPLAIN SELECT sum(n) FROM t"), "ReadFromMergeTree ("+e.Database+".t)", want)
		Contains(t, "the plan", Run(t, e, "EXPLAIN SELECT * FROM t RIGHT JOIN t AS u USING n"), want)
	}
}

func TestSessionsEndWithTheirTemporaryTables(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, testcluster.Options{Nodes: 1})
	ctx, e := t.Context(), c.Endpoint
	version := func() uint64 { return Succeed(t, e, testcluster.Request{SQL: "SELECT 1"}).Version() }
	brief := url.Values{"session_id": {"brief"}, "session_timeout": {"1"}}
	Succeed(t, e, testcluster.Request{SQL: "CREATE TEMPORARY TABLE t AS SELECT 1 AS n", Params: brief})
	WantError(t, Do(t, e, testcluster.Request{SQL: "CREATE TEMPORARY TABLE t (n UInt8)"}), 113, "session_id")

	conn, err := clickhouse.Open(&clickhouse.Options{Addr: []string{c.Native}, MaxOpenConns: 1})
	Check(t, err)
	defer conn.Close()
	for _, sql := range []string{"CREATE DATABASE d", "USE d", "SET max_threads = 3", "CREATE TEMPORARY TABLE t (n UInt8)", "INSERT INTO t SELECT 2"} {
		Check(t, conn.Exec(ctx, sql))
	}
	// Nothing else commits, so each later version is the end of a session.
	ends := func(before uint64) {
		Eventually(t, func(context.Context) error {
			if version() == before {
				return errors.New("the session has not ended")
			}
			return nil
		})
	}
	ends(version())
	WantError(t, Do(t, e, testcluster.Request{SQL: "SELECT * FROM t", Params: brief}), CodeUnknownTable)
	var got string
	Check(t, conn.QueryRow(ctx, "SELECT format('{} {} {}', currentDatabase(), getSetting('max_threads'), n) FROM t").Scan(&got))
	Equal(t, "the connection's state", got, "d 3 2")
	before := version()
	Check(t, conn.Close())
	ends(before)
}
