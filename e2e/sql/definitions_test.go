package sql

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

func TestAStatementCannotNameTwoClusters(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (x UInt8) ENGINE = MergeTree ORDER BY x", "INSERT INTO t VALUES (1)",
		"CREATE TABLE of_eu AS t ENGINE = Distributed(eu, '', t)", "CREATE TABLE of_us AS t ENGINE = Distributed('us', '', t)",
		"CREATE TABLE any AS t ENGINE = Distributed('{cluster}', '', t)", "CREATE TABLE chained AS t ENGINE = Distributed(us, '', of_eu)",
		"CREATE VIEW v AS SELECT * FROM of_us", "CREATE TABLE world AS t ENGINE = Merge('', '^of_')")
	for _, sql := range []string{
		"SELECT * FROM cluster(eu, currentDatabase(), t) UNION ALL SELECT * FROM cluster(us, currentDatabase(), t)",
		"SELECT * FROM clusterAllReplicas('eu', t) WHERE x IN (SELECT x FROM cluster(us, t))",
		"SELECT * FROM cluster(eu, system.one) AS a, cluster(us, system.one) AS b",
		"SELECT * FROM of_eu UNION ALL SELECT * FROM of_us", "SELECT * FROM of_eu WHERE x IN of_us", "SELECT * FROM of_eu JOIN v USING x",
		"SELECT * FROM cluster(eu, of_us)", "SELECT * FROM chained", "SELECT * FROM world", "SELECT * FROM merge('^of_')",
		"INSERT INTO of_eu SELECT * FROM of_us", "CREATE VIEW w AS SELECT * FROM of_eu UNION ALL SELECT * FROM v",
	} {
		WantError(t, Attempt(t, e, sql), CodeNotImplemented, "two clusters", "'eu'", "'us'")
	}
	WantResult(t, e, "SELECT count() FROM (SELECT * FROM of_us UNION ALL SELECT * FROM v "+
		"UNION ALL SELECT * FROM cluster(us, t) UNION ALL SELECT * FROM any)", "4")
	Equal(t, "the rows after an insert within one cluster", Run(t, e, "INSERT INTO of_us SELECT * FROM v", "SELECT count() FROM t"), "2")
}

func TestAMaterializedViewThatCouldNeverFireIsRefused(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (x UInt64) ENGINE = MergeTree ORDER BY x", "CREATE TABLE sink AS t", "CREATE VIEW plain AS SELECT * FROM t",
		"CREATE TABLE merged AS t ENGINE = Merge('', '^t$')", "CREATE MATERIALIZED VIEW inner ENGINE = Memory AS SELECT x FROM t",
		"CREATE TABLE unread AS t", "CREATE MATERIALIZED VIEW outer TO unread AS SELECT x FROM t",
		"CREATE DICTIONARY d (x UInt64, y UInt64) PRIMARY KEY x SOURCE(CLICKHOUSE(QUERY 'SELECT x, x AS y FROM t')) LAYOUT(FLAT()) LIFETIME(0)")
	for _, query := range []string{
		"SELECT read_rows AS x FROM system.query_log", "SELECT number AS x FROM system.numbers LIMIT 1",
		"SELECT rows AS x FROM system.parts JOIN t ON t.x = rows",
		"SELECT toUInt64(1) AS x FROM system.dead_letter_queue", "SELECT table_rows AS x FROM information_schema.tables",
		"SELECT x FROM plain", "SELECT x FROM (SELECT x FROM plain)", "SELECT x FROM merged", "SELECT x FROM d", "SELECT x FROM inner",
		"SELECT x FROM outer",
		"SELECT 1 AS x", "SELECT (SELECT max(x) FROM t) AS x",
	} {
		for _, sql := range []string{"CREATE MATERIALIZED VIEW never TO sink AS ", "ALTER TABLE outer MODIFY QUERY "} {
			WantError(t, Attempt(t, e, sql+query), CodeNotImplemented, "never")
		}
	}
	WantError(t, Attempt(t, e, "CREATE MATERIALIZED VIEW never TO sink AS SELECT number AS x FROM numbers(1)"), CodeNotInMaterializedView)

	for i, engine := range []string{"Null", "Memory", "Distributed(c, '', unread)", "Buffer('', unread, 1, 0, 0, 0, 0, 0, 0)"} {
		name := fmt.Sprint("source", i)
		Run(t, e, "CREATE TABLE "+name+" AS t ENGINE = "+engine,
			"CREATE MATERIALIZED VIEW of_"+name+" TO sink AS WITH c AS (SELECT x FROM "+name+") SELECT x FROM c LEFT JOIN plain USING x",
			fmt.Sprint("INSERT INTO ", name, " VALUES (", i, ")"))
	}
	WantResult(t, e, "SELECT arraySort(groupArray(x)) FROM sink", "[0,1,2,3]")
}

func TestViewsAndDictionariesCallAFunctionsPresentBody(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	e := InNewDatabase(t, nodes[0].Endpoint)
	fill := strings.NewReplacer("$F", e.Database+"_f", "$G", e.Database+"_g")
	change := func(statements ...string) {
		for _, sql := range statements {
			Run(t, e, fill.Replace(sql))
		}
	}
	change("CREATE TABLE t (k UInt64) ENGINE = ReplacingMergeTree ORDER BY k", "INSERT INTO t SELECT number FROM numbers(100)",
		"OPTIMIZE TABLE t FINAL",
		"CREATE FUNCTION $F AS x -> x", "CREATE FUNCTION $G AS x -> $F(x)")
	var before string
	for _, added := range []int{1, 100, 1} {
		before = VersionNow(t, e)
		change("DROP VIEW IF EXISTS direct, indirect", "DROP DICTIONARY IF EXISTS d",
			fmt.Sprint("CREATE OR REPLACE FUNCTION $F AS x -> x + ", added),
			"CREATE VIEW direct AS SELECT $F(k) AS y FROM t", "CREATE VIEW indirect AS SELECT $G(k) AS y FROM t",
			"CREATE DICTIONARY d (k UInt64, y UInt64) PRIMARY KEY k "+
				"SOURCE(CLICKHOUSE(QUERY 'SELECT k, $F(k) AS y FROM t')) LAYOUT(FLAT()) LIFETIME(0)")
		// The other nodes first meet each definition as a part of the first one's query.
		for _, from := range []string{"direct", "indirect", "(SELECT dictGet(d, 'y', k) AS y FROM t)"} {
			for _, node := range nodes {
				WantResult(t, node.In(e.Database), "SELECT sum(y) FROM "+from, fmt.Sprint(4950+100*added))
			}
		}
	}
	WantError(t, Attempt(t, e, "SELECT sum(y) FROM indirect SETTINGS as_of = "+before), CodeNotImplemented, "replaced since")
}
