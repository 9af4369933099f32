package cluster

import (
	"context"
	"fmt"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

const (
	endlessQuery = "SELECT sum(sleepEachRow(0.01)) FROM system.numbers SETTINGS max_block_size = 1"
)

// launch sends a statement in the background, and returns when its node lists it. The result waits for its reply.
func launch(t *testing.T, e testcluster.Endpoint, id, sql string) func() testcluster.Reply {
	t.Helper()
	ended := make(chan testcluster.Reply, 1)
	go func() {
		reply, _ := e.Do(t.Context(), testcluster.Request{SQL: sql, Params: url.Values{"query_id": {id}}})
		ended <- reply
	}()
	Eventually(t, func(ctx context.Context) error {
		if len(ended) > 0 {
			return nil
		}
		return Answers(e, "SELECT count() FROM system.processes WHERE query_id = '"+id+"'", "1")(ctx)
	})
	return func() testcluster.Reply { return <-ended }
}

// occupy returns once the engine runs an endless query.
func occupy(t *testing.T, e testcluster.Endpoint, id string) func() testcluster.Reply {
	t.Helper()
	ended := launch(t, e, id, endlessQuery)
	Eventually(t, Answers(e, "SELECT count() FROM system.processes WHERE read_rows > 0 AND query_id = '"+id+"'", "1"))
	return ended
}

// wantQueued checks the load that autoscalers are told of.
func wantQueued(ctx context.Context, admin testcluster.Admin, want uint32) error {
	conn, err := admin.Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	reply, err := adminv1.NewAdminServiceClient(conn).Status(ctx, &adminv1.StatusRequest{})
	var queued uint32
	for _, n := range reply.GetStatus().GetNodes() {
		queued += n.GetLoad().GetQueued()
	}
	if err == nil && queued != want {
		err = fmt.Errorf("%d statements are queued, want %d", queued, want)
	}
	return err
}

func TestAUserCannotLiftItsLimits(t *testing.T) {
	t.Parallel()
	node := NodesOf(t, SpreadCluster(t).Admin, 3)[0]
	admin := InNewDatabase(t, node.Endpoint)
	Run(t, admin, "CREATE TABLE t ENGINE = ReplacingMergeTree ORDER BY n AS SELECT number AS n FROM numbers(100)")
	user := NewUser(t, admin, "limited", "", "ALL ON $DB.*")
	const greedy = "SELECT length(groupArray(number)) FROM numbers(10000000)"
	session := url.Values{"session_id": {"older than the limits"}}
	Succeed(t, user, testcluster.Request{SQL: "SET max_memory_usage = 0", Params: session})
	Run(t, admin, "ALTER USER "+user.User+" SETTINGS max_memory_usage = '50M', max_memory_usage_for_user MAX 90000000, max_execution_time = 60 MAX 100, max_concurrent_queries_for_user = 1")

	Equal(t, "nodes of a limited user's query", Succeed(t, user, testcluster.Request{SQL: "SELECT sum(n) FROM t SETTINGS max_memory_usage = '40M', max_execution_time = 100"}).Nodes(), 3)
	WantError(t, Do(t, user, testcluster.Request{SQL: greedy, Params: session}), CodeMemoryLimit)
	WantError(t, Do(t, user, testcluster.Request{SQL: greedy, Params: url.Values{"profile": {"default"}}}), CodeMemoryLimit)
	for _, settings := range []string{"profile = 'default'", "compatibility = '21.1'", "max_untracked_memory = '100G', memory_profiler_step = 0"} {
		WantError(t, Do(t, user, testcluster.Request{SQL: greedy + " SETTINGS " + settings}), CodeMemoryLimit)
	}
	native, err := clickhouse.Open(&clickhouse.Options{Addr: []string{node.Native}, Auth: clickhouse.Auth{Username: user.User, Password: user.Password}})
	Check(t, err)
	defer native.Close()
	WantCode(t, native.Exec(t.Context(), greedy), CodeMemoryLimit)
	for _, name := range []string{"max_memory_usage", "max_memory_usage_for_user", "max_execution_time", "max_concurrent_queries_for_user"} {
		for _, value := range []string{"0", "0.0000001", "1000000000", "false", "-1", "nan"} {
			code := CodeConstraint
			if strings.HasSuffix(name, "_user") && (value == "-1" || value == "nan") {
				code = 36 // It is no amount at all.
			}
			WantError(t, Do(t, user, testcluster.Request{SQL: "SET " + name + " = " + value}), CodeConstraint, name)
			for _, form := range []string{"SELECT 1 SETTINGS %s = %s", "SELECT (SELECT 1 SETTINGS `%s` = %s)", "INSERT INTO t SETTINGS %s = %s VALUES (1)", "CREATE VIEW v AS SELECT 1 SETTINGS %s = %s"} {
				WantError(t, Do(t, user, testcluster.Request{SQL: fmt.Sprintf(form, name, value)}), code, name)
			}
			WantError(t, Do(t, user, testcluster.Request{SQL: "SELECT 1", Params: url.Values{name: {"1", value}}}), code, name)
		}
		WantError(t, Do(t, user, testcluster.Request{SQL: "SELECT 1 SETTINGS " + name + " = DEFAULT"}), CodeConstraint, name)
		WantCode(t, native.Exec(clickhouse.Context(t.Context(), clickhouse.WithSettings(clickhouse.Settings{name: 0})), "SELECT 1"), CodeConstraint, name)
	}

	// Others' statements count for nothing, though the engine runs them as the same user.
	others, own := occupy(t, admin, admin.Database+"_other"), occupy(t, user, admin.Database+"_own")
	WantError(t, Do(t, user, testcluster.Request{SQL: "SELECT 1"}), CodeTooManyQueries, "for user "+user.User, "TOO_MANY_SIMULTANEOUS_QUERIES")
	WantResult(t, admin, "SELECT length(groupArray(number)) FROM numbers(10000000)", "10000000")
	Run(t, user, "KILL QUERY WHERE 1 SYNC")
	WantResult(t, user, "SELECT 1", "1")
	Run(t, admin, "KILL QUERY WHERE query_id = '"+admin.Database+"_other'")
	WantError(t, own(), 394)
	WantError(t, others(), 394)

	Run(t, admin, "ALTER USER "+user.User+" SETTINGS max_execution_time = 0.2")
	WantError(t, Do(t, user, testcluster.Request{SQL: endlessQuery}), CodeTimeout)
}

func TestAUsersStatementsShareItsMemory(t *testing.T) {
	t.Parallel()
	admin := InNewDatabase(t, NodesOf(t, SpreadCluster(t).Admin, 3)[1].Endpoint)
	user := NewUser(t, admin, "hoarder", "SETTINGS max_memory_usage_for_user = '100M'")
	// Each holds a set of 16 MiB or more, and goes on for ever.
	const hoard = "SELECT uniqExact(arrayJoin(range(if(number < 10, number, 0) * 100000, (if(number < 10, number, 0) + 1) * 100000))), sum(sleep(0.1)) FROM system.numbers SETTINGS max_block_size = 1"
	var replies []func() testcluster.Reply
	for i := range 7 {
		replies = append(replies, launch(t, user, fmt.Sprint(admin.Database, "_", i), hoard))
	}
	Eventually(t, Answers(user, "SELECT count() BETWEEN 1 AND 6 AND min(read_rows) > 10 AND sum(memory_usage) < 1e8 FROM system.processes WHERE query LIKE 'SELECT uniq%'", "1"))
	Run(t, user, "KILL QUERY WHERE 1")
	for _, ended := range replies {
		if reply := ended(); reply.Code != 394 {
			WantError(t, reply, CodeMemoryLimit, "User memory limit exceeded")
		}
	}
}

func TestAFullNodeQueuesAndStaysInHand(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, testcluster.Options{Nodes: 2, Flags: SplitAll, Env: []string{"TIDEHOUSE_MAX_CONCURRENT_QUERIES=1", "TIDEHOUSE_MAX_QUEUED_QUERIES=100"}})
	nodes := NodesOf(t, c.Admin, 2)
	full, free := nodes[0].Endpoint, nodes[1].Endpoint
	Run(t, free, "CREATE TABLE spread ENGINE = ReplacingMergeTree ORDER BY n AS SELECT number AS n FROM numbers(100)",
		"CREATE TABLE t (n UInt32) ENGINE = MergeTree ORDER BY n", "SYSTEM STOP MERGES")
	// A statement that only waits for a mutation keeps nobody out.
	mutation := launch(t, full, "mutation", "ALTER TABLE spread DELETE WHERE n = 1000 SETTINGS mutations_sync = 1")
	Eventually(t, Answers(free, "SELECT count() FROM system.mutations", "1"))
	first, doomed := occupy(t, full, "first"), launch(t, full, "doomed", "INSERT INTO t VALUES (1000)")
	WantError(t, Do(t, full, testcluster.Request{SQL: "SELECT 1 SETTINGS queue_max_wait_ms = 1"}), CodeTooManyQueries, "queue_max_wait_ms")
	Run(t, full, "KILL QUERY WHERE query_id = 'doomed' SYNC")
	WantError(t, doomed(), 394)

	var clients sync.WaitGroup
	for n := range 100 {
		clients.Go(func() {
			if _, err := full.Query(t.Context(), fmt.Sprintf("INSERT INTO t VALUES (%d)", n)); err != nil {
				t.Error(err)
			}
		})
	}
	Eventually(t, func(ctx context.Context) error { return wantQueued(ctx, c.Admin, 100) })
	WantError(t, Do(t, full, testcluster.Request{SQL: "SELECT 1"}), CodeTooManyQueries, "100 more are waiting")
	Equal(t, "nodes of a query beside a full one", Succeed(t, free, testcluster.Request{SQL: "SELECT sum(n) FROM spread"}).Nodes(), 2)
	Contains(t, "the list", Run(t, full, "SHOW PROCESSLIST"), "first", "INSERT INTO t")
	WantResult(t, full, "SELECT count() FROM system.doctor WHERE check = 'nodes'", "1")
	WantResult(t, free, "SELECT sum(refused_statements), max(queued_statements) FROM system.node_history WHERE node = '"+nodes[0].ID+"'", "2\t100")
	Run(t, full, "KILL QUERY WHERE query_id = 'first'")
	WantError(t, first(), 394)
	clients.Wait()
	WantResult(t, full, "SELECT count(), sum(n) FROM t", "100\t4950")
	if parts := QueryInt(t, full, "SELECT count() FROM system.parts WHERE table = 't'"); parts > 60 {
		t.Errorf("100 inserts through one slot made %d parts", parts)
	} else {
		t.Log(parts)
	}
	Run(t, full, "SYSTEM START MERGES")
	Check(t, mutation().Err())
}

func TestLongHugeQueriesSpillOrFailAlone(t *testing.T) {
	SkipUnlessLong(t)
	const memory, disk = 1 << 30, 600 << 20
	c := StartCluster(t, testcluster.Options{Nodes: 2, Flags: SplitAll, Env: []string{fmt.Sprint("TIDEHOUSE_MEMORY_BYTES=", memory), fmt.Sprint("TIDEHOUSE_SPILL_BYTES=", disk)}})
	nodes := NodesOf(t, c.Admin, 2)
	e := nodes[0].Endpoint
	engines := map[int]int{}
	for _, n := range nodes {
		pid, err := testcluster.EnginePID(t.Context(), n.PID)
		Check(t, err)
		engines[n.PID] = pid
	}
	Run(t, e, "CREATE TABLE t ENGINE = MergeTree ORDER BY n AS SELECT number AS n FROM numbers(12000000)")
	user := NewUser(t, e.In("default"), "small", "SETTINGS max_memory_usage = '200M'", "SELECT ON *.*")
	bystanders := []*Loop{Repeat(t, Answers(e, "SELECT sum(n) FROM t WHERE n < 100", "4950")), Repeat(t, Answers(nodes[1].Endpoint, "SELECT sum(n) FROM t WHERE n < 100", "4950"))}

	const noSpilling = " SETTINGS max_bytes_ratio_before_external_group_by = 0, max_bytes_before_external_sort = 0, max_bytes_ratio_before_external_join = 0"
	for sql, want := range map[string]string{
		"SELECT count(), sum(c) FROM (SELECT toString(n) AS k, count() AS c FROM t GROUP BY k)":                                         "12000000\t12000000",
		"SELECT concat(repeat('x', 40), toString(n)) AS s FROM t ORDER BY s LIMIT 1 OFFSET 11999999":                                    strings.Repeat("x", 40) + "9999999",
		"SELECT count(), sum(b.n = a.number) FROM numbers(12000000) AS a JOIN (SELECT n, n + 1 AS k FROM t) AS b ON a.number + 1 = b.k": "12000000\t12000000",
	} {
		t.Log(sql)
		WantError(t, Do(t, e, testcluster.Request{SQL: sql + noSpilling}), CodeMemoryLimit)
		WantResult(t, e, sql, want)
		WantResult(t, user, sql, want)
	}
	for _, sql := range []string{
		"SELECT uniqExact(toString(number)) FROM system.numbers_mt", "SELECT length(groupArray(repeat(toString(n), 20))) FROM t",
		"SELECT length(arrayMap(x -> repeat('x', 1000000), range(5000)))",
	} {
		t.Log(sql)
		WantError(t, Do(t, e, testcluster.Request{SQL: sql}), CodeMemoryLimit)
	}
	WantError(t, Do(t, e, testcluster.Request{SQL: "SELECT cityHash64(number) AS k FROM system.numbers_mt GROUP BY k"}), CodeTooManyBytes, "temporary files")
	for _, l := range bystanders {
		l.Advance(1)
		l.Stop()
	}
	// With the limit for a query lifted, that of the node holds.
	WantError(t, Do(t, e, testcluster.Request{SQL: "SELECT groupArray(toString(number)) FROM system.numbers_mt GROUP BY number % 10000000" + noSpilling + ", max_memory_usage = 0"}), CodeMemoryLimit)
	Eventually(t, Answers(e, "SELECT count() FROM t", "12000000"))
	for node, engine := range engines {
		pid, err := testcluster.EnginePID(t.Context(), node)
		Check(t, err)
		Equal(t, "the engine's process", pid, engine)
		if runtime.GOOS != "linux" {
			continue
		}
		own, err := testcluster.PeakRSS(node)
		Check(t, err)
		engines, err := testcluster.PeakRSS(engine)
		Check(t, err)
		if t.Logf("peaks: computed %d MiB, its engine %d MiB", own>>20, engines>>20); own+engines > memory {
			t.Errorf("the node took more than its %d MiB", memory>>20)
		}
	}
}
