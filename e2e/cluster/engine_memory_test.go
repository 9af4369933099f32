package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func enginePID(t *testing.T, n testcluster.Node) int {
	t.Helper()
	pid, err := testcluster.EnginePID(t.Context(), n.PID)
	Check(t, err)
	return pid
}

func TestMountsKeepToTheirShareOfMemory(t *testing.T) {
	t.Parallel()
	slowQueriesBetweenInserts(t, 512<<20, 300)
}

func TestLongMountsOfAThousandWidePartsKeepToTheirShareOfMemory(t *testing.T) {
	SkipUnlessLong(t)
	slowQueriesBetweenInserts(t, 1<<30, 1000)
}

// slowQueriesBetweenInserts runs six queries at once, each of which needs a mount of its own, of a table with 100 columns.
func slowQueriesBetweenInserts(t *testing.T, memory int64, parts int) {
	c := StartCluster(t, testcluster.Options{Env: []string{fmt.Sprint("TIDEHOUSE_MEMORY_BYTES=", memory)}})
	node := NodesOf(t, c.Admin, 1)[0]
	e, engine := node.Endpoint, enginePID(t, node)
	var columns strings.Builder
	for i := range 99 {
		fmt.Fprintf(&columns, ", c%d UInt32", i)
	}
	Run(t, e, "SYSTEM STOP MERGES", "CREATE TABLE wide (n UInt32"+columns.String()+") ENGINE = MergeTree PARTITION BY n ORDER BY n",
		"CREATE TABLE small ENGINE = MergeTree ORDER BY n AS SELECT 7 AS n")
	for from := 0; from < parts; from += 10 {
		Run(t, e, fmt.Sprintf("INSERT INTO wide (n) SELECT number FROM numbers(%d, 10)", from))
	}
	const queries = 6
	const slow = "SELECT sum(sleepEachRow(0.1)) FROM system.numbers " +
		"WHERE number NOT IN (SELECT n FROM wide WHERE n = 0) SETTINGS max_block_size = 1"
	var replies []func() testcluster.Reply
	for i := range queries {
		replies = append(replies, launch(t, e, fmt.Sprint("slow", i), slow))
		Run(t, e, fmt.Sprintf("INSERT INTO wide (n) VALUES (%d)", parts+i))
	}
	// Each comes to run, or fails.
	Eventually(t, Answers(e, "SELECT count() > 0 AND min(read_rows) > 2 FROM system.processes WHERE query_id LIKE 'slow%'", "1"))
	WantResult(t, e, "SELECT n FROM small", "7")
	Run(t, e, "KILL QUERY WHERE query_id LIKE 'slow%' SYNC")
	refused := 0
	for _, ended := range replies {
		if reply := ended(); reply.Code != 394 {
			WantError(t, reply, CodeMemoryLimit, "parts of table default.wide", "Running statements")
			refused++
		}
	}
	if refused == 0 || refused == queries {
		t.Errorf("%d of %d queries were refused, want some", refused, queries)
	}
	WantResult(t, e, "SELECT count() FROM wide WHERE c1 = 0", fmt.Sprint(parts+queries)) // The idle mounts make room.
	Equal(t, "the engine's process", enginePID(t, node), engine)
	if memory >= 1<<30 { // Below that, the pages of the two programs' code are most of what is resident.
		wantPeakWithin(t, node, memory)
	}
}

// engineUserFlags give each engine a user with all rights, for asEngineUser.
func engineUserFlags(t *testing.T) []string {
	config := filepath.Join(t.TempDir(), "engine.xml")
	Check(t, os.WriteFile(config, []byte(`<clickhouse><users><tester><password>test</password><networks><ip>127.0.0.1</ip></networks>
		<profile>default</profile><grants><query>GRANT ALL ON *.*</query></grants></tester></users></clickhouse>`), 0o600))
	return []string{"--engine-config", config}
}

// asEngineUser returns a node's engine itself.
func asEngineUser(t *testing.T, c *testcluster.Cluster, n testcluster.Node) testcluster.Endpoint {
	_, web := EnginePorts(t, c.NodeDir(n.ID))
	return testcluster.Endpoint{Addr: web, User: "tester", Password: "test"}
}

// withEngineUser starts two nodes of 1 GiB, and returns a way to take memory in the first one's engine, behind its back and for good.
func withEngineUser(t *testing.T) (c *testcluster.Cluster, nodes []testcluster.Node, leak func(bytes int)) {
	c = StartCluster(t, testcluster.Options{
		Nodes: 2, Flags: append(engineUserFlags(t), SplitAll...), Env: []string{"TIDEHOUSE_MEMORY_BYTES=1GiB"},
	})
	nodes = NodesOf(t, c.Admin, 2)
	Run(t, c.Endpoint, "CREATE TABLE t ENGINE = ReplacingMergeTree ORDER BY n AS SELECT number AS n FROM numbers(100)")
	return c, nodes, func(bytes int) {
		engine := asEngineUser(t, c, nodes[0])
		// Its reply may already meet the limit.
		_, _ = engine.Do(t.Context(), testcluster.Request{SQL: fmt.Sprint("SYSTEM ALLOCATE MEMORY ", bytes)})
	}
}

func failsPing(n testcluster.Node) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := n.Ping(ctx); err == nil || !strings.Contains(err.Error(), "503") {
			return errors.Join(errors.New("/ping does not answer 503"), err)
		}
		return nil
	}
}

func TestANodeWhoseEngineCannotAnswerSaysSoAndRecovers(t *testing.T) {
	t.Parallel()
	c, nodes, leak := withEngineUser(t)
	sick, engine := nodes[0], enginePID(t, nodes[0])
	leak(600 << 20)
	Eventually(t, failsPing(sick))

	// The other node reads its share, and both front ports pass it by.
	WantResult(t, nodes[1].Endpoint, "SELECT sum(n) FROM t", "4950")
	for range 4 {
		WantResult(t, c.Endpoint, "SELECT sum(n) FROM t", "4950")
	}
	Eventually(t, func(ctx context.Context) (err error) {
		for range 4 {
			conn, _ := clickhouse.Open(&clickhouse.Options{Addr: []string{c.Native}})
			err = errors.Join(err, conn.Exec(ctx, "SELECT sum(n) FROM t"), conn.Close())
		}
		return err
	})

	Eventually(t, sick.Ping)
	if enginePID(t, sick) == engine {
		t.Error("the node is ready again with the engine that cannot answer")
	}
	Eventually(t, func(ctx context.Context) error {
		reply, err := sick.Do(ctx, testcluster.Request{SQL: "SELECT sum(n) FROM t"})
		if err == nil && (reply.Body != "4950\n" || reply.Nodes() != 2) {
			err = fmt.Errorf("%q from %d nodes", reply.Body, reply.Nodes())
		}
		return err
	})
}

func TestLongAnEngineIsKeptWhileAQueryHasItsMemory(t *testing.T) {
	SkipUnlessLong(t)
	_, nodes, leak := withEngineUser(t)
	node, engine := nodes[0], enginePID(t, nodes[0])
	// It holds a set of 128 MiB, and then sleeps for 30 s without asking for more.
	ended := launch(t, node.Endpoint, "large", "SELECT sum(sleepEachRow(1)) FROM numbers(30) "+
		"WHERE number IN (SELECT number FROM numbers(5000000)) "+
		"SETTINGS max_block_size = 65536, function_sleep_max_microseconds_per_block = 0, use_index_for_in_with_subqueries = 0")
	Eventually(t, Answers(node.Endpoint,
		"SELECT memory_usage > 100e6 AND read_rows > 5000000 FROM system.processes WHERE query_id = 'large'", "1"))
	began := time.Now()
	leak(420 << 20)
	Eventually(t, failsPing(node))
	t.Logf("the query gave %q after %v", ended().Body, time.Since(began))
	Eventually(t, Answers(node.Endpoint, "SELECT sum(n) FROM t", "4950"))
	Equal(t, "the engine's process", enginePID(t, node), engine)
}
