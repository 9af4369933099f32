package sql

import (
	"context"
	"fmt"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// suiteReference configures the stock server of a suite. It may reach no other host, and it logs which tables each query reads.
// The log has a name of its own, so that no file can read or change it by accident.
const suiteReference = `<remote_url_allow_hosts></remote_url_allow_hosts>
<query_log><database>system</database><table>suite_log</table><engine>ENGINE = Memory</engine></query_log>`

var sharedSuiteReference = StartOnce(func(ctx context.Context) (*testcluster.Plain, error) { return Lab.Plain(ctx, suiteReference) })

// loggingReference is a stock server with that configuration, which tests share.
func loggingReference(t testing.TB) testcluster.Endpoint {
	t.Helper()
	p, err := sharedSuiteReference()
	Check(t, err)
	return p.Endpoint
}

// nodesWithParts counts the nodes that own a part of any table that a query read. The planner has no say in it: the reference,
// whose reply this is, names the tables, also those behind views and Merge tables, and the cluster's catalog names their parts' owners.
func nodesWithParts(t testing.TB, plain, cluster testcluster.Endpoint, reply testcluster.Reply) int {
	t.Helper()
	// The log has a table behind a Merge table only in its partitions, as database.table.partition.
	tables := Run(t, plain, "SYSTEM FLUSH LOGS", "SELECT groupUniqArray(replaceAll(name, '`', '')) FROM system.suite_log "+
		"ARRAY JOIN arrayConcat(tables, arrayMap(p -> replaceRegexpOne(p, '[.][^.]*$', ''), partitions)) AS name "+
		"WHERE query_id = "+sqltext.Quote(reply.Header.Get("X-ClickHouse-Query-Id")))
	return int(QueryInt(t, cluster, "SELECT uniqExact(node) FROM system.parts WHERE active AND has("+tables+
		", concat(database, '.', table))"))
}

func TestConformanceRunnerKnowsWhichTablesLieOnSeveralNodes(t *testing.T) {
	t.Parallel()
	nodes, plain := NodesOf(t, SpreadCluster(t).Admin, 3), loggingReference(t)
	const tables = "CREATE TABLE `wide table` (n UInt8) ENGINE = MergeTree PARTITION BY n ORDER BY n; " +
		"CREATE MATERIALIZED VIEW filled ENGINE = MergeTree PARTITION BY n ORDER BY n AS SELECT n FROM `wide table`; " +
		"INSERT INTO `wide table` VALUES (1), (2), (3); CREATE VIEW v AS SELECT n FROM `wide table`; " +
		"CREATE TABLE m (n UInt8) ENGINE = Merge(currentDatabase(), '^wide'); " +
		"CREATE TABLE narrow (n UInt8) ENGINE = MergeTree ORDER BY n; INSERT INTO narrow VALUES (1); "
	scattered := []string{
		"SELECT sum(n) FROM v", "SELECT sum(n) FROM m", "SELECT sum(n) FROM filled", "SELECT count() FROM `wide table`",
		"SELECT (SELECT max(n) FROM v)", "SELECT 1 IN (SELECT n FROM v)", "SELECT n FROM v WHERE n > 9",
		"SELECT n FROM `wide table` WHERE blockSize() > 0 FORMAT CSV",
	}
	others := []string{"SELECT 1", "SELECT n FROM narrow", "SELECT count() > 0 FROM system.one", "SELECT missing FROM v"}
	v := runSuiteFile(t, "file", splitSuiteFile(tables+strings.Join(append(others, scattered...), ";")), nodes, plain)
	Equal(t, "the difference", v.difference, "")
	Equal(t, "SELECTs whose tables lie on several nodes", v.scattered, len(scattered))
	Contains(t, "those that were not spread", fmt.Sprint(v.unspread), "blockSize", "Not distributed")
	if len(v.unspread) == len(scattered) {
		t.Error("none counts as spread")
	}
}
