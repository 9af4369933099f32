package cluster

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// fillPairs makes a dealt table t in 12 parts. Each key k is in two rows, which are in different parts, and v is 1.
func fillPairs(t *testing.T, e testcluster.Endpoint, keys int) {
	Run(t, e, "SYSTEM STOP MERGES", "CREATE TABLE t (k UInt64, v UInt64) ENGINE = MergeTree ORDER BY () SETTINGS index_granularity = 1000")
	Run(t, e, Numbered(fmt.Sprintf("INSERT INTO t SELECT %%d %%%% 6 * %d + number, 1 FROM numbers(%[1]d)", keys/6), 0, 12)...)
}

// exchangeWatch looks into the engines of a cluster that has engineUserFlags.
type exchangeWatch struct {
	t *testing.T
	c *testcluster.Cluster
}

// awaitRows returns once rows are arriving in a table of an engine on a node.
func (w exchangeWatch) awaitRows(n testcluster.Node, engine string) {
	w.t.Helper()
	Eventually(w.t, Answers(asEngineUser(w.t, w.c, n), "SELECT count() > 0 FROM system.processes WHERE NOT is_initial_query AND "+
		"query_kind = 'Insert' AND extract(query, '_th_w_x[0-9a-f]+') IN (SELECT database FROM system.tables WHERE engine = '"+engine+"')", "1"))
}

// wantNothingLeft waits until the nodes have no table, INSERT or file of any exchange.
func (w exchangeWatch) wantNothingLeft(nodes ...testcluster.Node) {
	w.t.Helper()
	for _, n := range nodes {
		Eventually(w.t, Answers(asEngineUser(w.t, w.c, n), "SELECT (SELECT count() FROM system.databases WHERE startsWith(name, '_th_w_x')), "+
			"count() FROM system.processes WHERE query_kind = 'Insert'", "0\t0"))
		Eventually(w.t, func(context.Context) error {
			left, err := filepath.Glob(filepath.Join(w.c.NodeDir(n.ID), "*", "engine", "data", "data", "_th_w_x*"))
			if len(left) > 0 {
				return fmt.Errorf("%s keeps %q", n.ID, left)
			}
			return err
		})
	}
}

func TestExchangesLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, testcluster.Options{Nodes: 3, Flags: append(engineUserFlags(t), SplitAll...)})
	nodes, w := NodesOf(t, c.Admin, 3), exchangeWatch{t, c}
	e := nodes[0].Endpoint
	fillPairs(t, e, 60_000)
	// Each node has some 40 blocks, and sleeps for so many seconds over each.
	query := func(seconds string, params url.Values) testcluster.Request {
		params.Set("spread_by", "exchange")
		return testcluster.Request{Params: params, SQL: "SELECT count(), sum(n) FROM (SELECT k, sum(v) OVER (PARTITION BY k) AS n " +
			"FROM (SELECT k, v + sleep(" + seconds + ") AS v FROM t)) SETTINGS max_block_size = 1000"}
	}
	const answer = "120000\t240000\n"
	reply := Succeed(t, e, query("0", url.Values{"max_rows_to_read": {"120000"}}))
	Equal(t, "the answer", reply.Body, answer)
	Equal(t, "its nodes", reply.Nodes(), 3)
	Contains(t, "its summary", reply.Header.Get("X-ClickHouse-Summary"), `"read_rows":"240000"`) // Once in t, and once where they arrive.
	WantError(t, Do(t, e, query("0", url.Values{"max_rows_to_read": {"119999"}})), 158)
	WantError(t, Do(t, e, query("0.2", url.Values{"max_execution_time": {"1"}})), CodeTimeout)
	w.wantNothingLeft(nodes...)

	finish := SendAsync(t, e, query("0.5", url.Values{"query_id": {"killed"}}))
	w.awaitRows(nodes[1], "Memory")
	other := NewUser(t, e.In("default"), "other", "", "SELECT ON *.*")
	WantResult(t, other, "SELECT count() FROM system.tables WHERE name LIKE '%exchange%'", "0")
	database := Run(t, asEngineUser(t, c, nodes[0]), "SELECT name FROM system.databases WHERE startsWith(name, '_th_w_x')")
	WantDenied(t, other, "SELECT * FROM "+database+".exchange_1")
	Run(t, nodes[2].Endpoint, "KILL QUERY WHERE query_id = 'killed'")
	WantError(t, finish(), CodeCancelled)
	w.wantNothingLeft(nodes...)

	finish = SendAsync(t, e, query("0.1", url.Values{}))
	w.awaitRows(nodes[1], "Memory")
	Check(t, syscall.Kill(nodes[1].PID, syscall.SIGKILL))
	Equal(t, "the answer after a node was lost", finish().Body, answer)
	w.wantNothingLeft(nodes[0], nodes[2])

	lost := make(chan error, 1)
	go func() {
		_, err := e.Do(t.Context(), query("0.5", url.Values{}))
		lost <- err
	}()
	w.awaitRows(nodes[2], "Memory")
	Check(t, syscall.Kill(nodes[0].PID, syscall.SIGKILL))
	if <-lost == nil {
		t.Error("a node that was killed has answered")
	}
	w.wantNothingLeft(nodes[2])
}

func TestFourNodesHaveTheMemoryThatOneLacks(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, testcluster.Options{
		Nodes: 1, Flags: append(engineUserFlags(t), SplitAll...), Env: []string{"TIDEHOUSE_MEMORY_BYTES=1GiB"},
	})
	const keys = 300_000
	fillPairs(t, c.Endpoint, keys)
	noSpilling := url.Values{
		"max_bytes_ratio_before_external_group_by": {"0"}, "max_bytes_ratio_before_external_join": {"0"}, "max_threads": {"1"},
		"max_block_size": {"8000"}, "query_plan_join_swap_table": {"0"},
	}
	const wide = "(SELECT k, leftPad(toString(k), 900) AS s FROM t)" // It has over 500 MiB.
	queries := map[string]string{
		"SELECT count(), sum(length(m)) FROM (SELECT k, max(s) AS m FROM " + wide + " GROUP BY k)": fmt.Sprintln(keys, keys*900),
		"SELECT count(), sum(length(w.s) + t.v) FROM t JOIN " + wide + " AS w ON t.k = w.k":        fmt.Sprintln(4*keys, 4*keys*901),
	}
	for sql := range queries {
		WantError(t, Do(t, c.Endpoint, testcluster.Request{SQL: sql, Params: noSpilling}), CodeMemoryLimit)
	}
	nodes := Scale(t, c, 4)
	for sql, want := range queries {
		reply := Succeed(t, nodes[0].Endpoint, testcluster.Request{SQL: sql, Params: noSpilling})
		Equal(t, sql, strings.ReplaceAll(reply.Body, "\t", " "), want)
		Equal(t, "its nodes", reply.Nodes(), 4)
	}

	// Each node's rows are more than the query may have in memory.
	w, small := exchangeWatch{t, c}, url.Values{"max_memory_usage": {"100M"}, "max_block_size": {"4000"}, "spread_by": {"exchange"}}
	sql := "SELECT count(), sum(length(a.s)) FROM (SELECT k, leftPad(toString(k), 600 + sleep(0.01)) AS s FROM t) AS a " +
		"LEFT SEMI JOIN t ON a.k = t.k"
	finish := SendAsync(t, nodes[0].Endpoint, testcluster.Request{SQL: sql, Params: small})
	w.awaitRows(nodes[1], "MergeTree")
	reply := finish()
	Equal(t, "the answer from disk", reply.Body, fmt.Sprintf("%d\t%d\n", 2*keys, 2*keys*600))
	Equal(t, "its nodes", reply.Nodes(), 4)
	w.wantNothingLeft(nodes...)
}
