package sql

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// fillThirds makes a table t of three parts, which go to three nodes. The part with n rows has n in each.
func fillThirds(t testing.TB, e testcluster.Endpoint) {
	t.Helper()
	Run(t, e, "CREATE TABLE t (n UInt8, at DateTime, twice UInt8 ALIAS n * 2) ENGINE = MergeTree ORDER BY ()", "SYSTEM STOP MERGES t",
		"INSERT INTO t (n) VALUES (1)", "INSERT INTO t (n) VALUES (2), (2)", "INSERT INTO t (n) VALUES (3), (3), (3)")
}

func TestExplainSaysWhyAQueryStaysOnOneNode(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	fillThirds(t, e)
	Run(t, e, "CREATE VIEW places AS SELECT rowNumberInAllBlocks() AS place FROM t")
	for sql, want := range map[string]string{
		"SELECT sum(twice) FROM t WHERE at < now()":              "Distributed over 3 nodes",
		"SELECT * FROM places":                                   "uses the function rowNumberInAllBlocks",
		"SELECT _part FROM t":                                    "uses the virtual column _part",
		"SELECT * FROM t PASTE JOIN t AS u":                      "uses PASTE JOIN",
		"SELECT n FROM t SETTINGS totals_mode = 'before_having'": "uses the setting totals_mode",
	} {
		plan := Run(t, e, "EXPLAIN "+sql+" FORMAT TSVRaw")
		Contains(t, "the last line of EXPLAIN "+sql, plan[strings.LastIndexByte(plan, '\n')+1:], want)
	}
}

func TestExplainShowsTheStages(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	fillThirds(t, e)
	plan := Run(t, e, "EXPLAIN SELECT count() FROM t FULL JOIN t AS u USING n SETTINGS spread_by = 'exchange'")
	const want = "Stage 1: each of 3 nodes scans t, and exchanges the rows by n\n" +
		"Stage 2: each of 3 nodes scans t, and exchanges the rows by n\n" +
		"Stage 3: each of 3 nodes joins t, u, groups in part, and sends the result to this node\nDistributed over 3 nodes"
	Equal(t, "the end of the plan", plan[max(0, strings.Index(plan, "Stage 1")):], want)
	WantError(t, Do(t, e, testcluster.Request{SQL: "SELECT 1 SETTINGS spread_by = 'magic'"}), 36, "spread_by must be")
}

func TestASpreadGroupingCountsAllItsGroupsBeforeTheLimit(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t ENGINE = ReplacingMergeTree ORDER BY n AS SELECT number AS n FROM numbers(1000)")
	for _, key := range []string{"n", "n + 1"} {
		reply := Succeed(t, e, testcluster.Request{SQL: "SELECT " + key + " AS k, count() FROM t GROUP BY k ORDER BY k LIMIT 1 FORMAT JSON"})
		Equal(t, "nodes", reply.Nodes(), 3)
		Contains(t, "the reply", reply.Body, `"rows_before_limit_at_least": 1000,`)
	}
}

func TestALookupByBucketKeyAsksOnlyTheOwner(t *testing.T) {
	t.Parallel()
	c := SpreadCluster(t)
	e, nodes := InNewDatabase(t, c.Endpoint), NodesOf(t, c.Admin, 3)
	Run(t, e, "CREATE TABLE t ENGINE = ReplacingMergeTree ORDER BY (n, s) AS SELECT toInt16(number - 500) AS n, toString(n) AS s FROM numbers(1000)")
	for _, n := range []int{-7, 0, 1, 2, 499} {
		asked := 0
		for _, node := range nodes {
			at := node.Endpoint
			at.Database = e.Database
			reply := Succeed(t, at, testcluster.Request{SQL: fmt.Sprintf("SELECT s FROM t FINAL WHERE n = %d AND s = '%[1]d'", n)})
			Equal(t, "the row", strings.TrimSpace(reply.Body), fmt.Sprint(n))
			asked += reply.Nodes()
		}
		Equal(t, "nodes, where the owner asks only itself", asked, 1+2+2)
	}
}

var progressLines = regexp.MustCompile(`(?m)^\{"progress":.*\n`)

// The only rows that the queries want are on a node that is frozen, and is killed once the others' headers and progress are out.
func TestSpreadQueryIsRescuedUntilItsFirstRow(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, testcluster.Options{Nodes: 3, Flags: SplitAll})
	fillThirds(t, c.Endpoint)
	nodes := NodesOf(t, c.Admin, 3)
	asked, victim := nodes[0], nodes[1]
	n := QueryInt(t, asked.Endpoint, "SELECT rows FROM system.parts WHERE active AND table = 't' AND node = '"+victim.ID+"'")
	sql := fmt.Sprintf("SELECT toString(n) AS s FROM t WHERE n + sleep(0.2) = %d", n) // The engine reports no progress at once.
	requests := []testcluster.Request{
		{SQL: sql + " FORMAT JSONEachRowWithProgress"},
		{SQL: sql + " FORMAT JSONCompactEachRowWithProgress", Params: url.Values{"http_write_exception_in_output_format": {"1"}}},
		{SQL: sql + " FORMAT CSVWithNamesAndTypes", Params: url.Values{"buffer_size": {"1"}}},
		{SQL: sql + " FORMAT Pretty", Params: url.Values{"send_progress_in_http_headers": {"1"}, "http_headers_progress_interval_ms": {"0"}}},
	}
	var want []string
	for _, r := range requests { // This also leaves the mounts ready.
		reply := Succeed(t, asked.Endpoint, r)
		Equal(t, "nodes", reply.Nodes(), 3)
		want = append(want, progressLines.ReplaceAllString(reply.Body, ""))
	}
	conn, engine := OpenNative(t, asked.Native, "default"), EnginePID(t, victim.PID)
	Check(t, conn.Ping(t.Context()))
	ctx, cancel := context.WithTimeout(t.Context(), StatementTimeout)
	defer cancel()

	Freeze(t, engine)
	var begun, done sync.WaitGroup
	client := func(waits bool, query func(hasBegun func()) (string, error), what, want string) {
		begun.Add(1)
		hasBegun := sync.OnceFunc(begun.Done)
		if !waits {
			hasBegun()
		}
		done.Go(func() {
			defer hasBegun()
			got, err := query(hasBegun)
			if err != nil || got != want {
				t.Errorf("%s: %v\n got: %s\nwant: %s", what, err, got, want)
			}
		})
	}
	for i, r := range requests {
		client(strings.HasSuffix(r.SQL, "WithProgress"), func(hasBegun func()) (string, error) {
			resp, err := asked.Open(ctx, r)
			if err != nil {
				return "", err
			}
			defer resp.Body.Close()
			body := bufio.NewReader(resp.Body)
			_, _ = body.Peek(1) // Reading reports any error again.
			hasBegun()
			text, err := io.ReadAll(body)
			return progressLines.ReplaceAllString(string(text), ""), err
		}, r.SQL, want[i])
	}
	client(true, func(hasBegun func()) (string, error) {
		var rows []struct {
			S string `ch:"s"`
		}
		err := conn.Select(clickhouse.Context(ctx, clickhouse.WithProgress(func(p *clickhouse.Progress) {
			if p.Rows > 0 {
				hasBegun()
			}
		})), &rows, sql)
		return fmt.Sprint(len(rows)), err
	}, "the native protocol", fmt.Sprint(n))
	begun.Wait()
	_ = syscall.Kill(engine, syscall.SIGKILL) // The node may have given up on it already.
	Check(t, syscall.Kill(victim.PID, syscall.SIGKILL))
	done.Wait()
}

// The view is committed before it is filled, so only the filling may be run again.
func TestPopulateThatLosesANodeCreatesItsViewOnce(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, testcluster.Options{Nodes: 3, Flags: SplitAll})
	fillThirds(t, c.Endpoint)
	nodes := NodesOf(t, c.Admin, 3)
	asked, victim := nodes[0].Endpoint, nodes[1]
	Equal(t, "nodes", Succeed(t, asked, testcluster.Request{SQL: "SELECT sum(n) FROM t"}).Nodes(), 3)

	engine := EnginePID(t, victim.PID)
	Freeze(t, engine)
	var client sync.WaitGroup
	defer client.Wait()
	client.Go(func() {
		const create = "CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY n POPULATE AS SELECT n FROM t"
		if _, err := asked.Query(t.Context(), create); err != nil {
			t.Error(err)
		}
	})
	Eventually(t, Answers(asked, "EXISTS v", "1"))
	const identify = "SELECT uuid FROM system.tables WHERE name = 'v'"
	first := Run(t, asked, identify)
	Run(t, asked, "INSERT INTO t (n) VALUES (100)")
	_ = syscall.Kill(engine, syscall.SIGKILL) // The node may have given up on it already.
	client.Wait()
	WantResult(t, asked, identify, first)
	WantResult(t, asked, "SELECT sum(n) FROM v", "114")
}

func TestErrorAfterLinesOfProgressReachesTheClient(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	fillThirds(t, e)
	const sql = "SELECT n FROM t WHERE throwIf(n + sleep(0.2) = 3, 'no threes') FORMAT JSONEachRowWithProgress"
	reply, err := e.Do(t.Context(), testcluster.Request{SQL: sql})
	if err == nil && reply.Err() == nil {
		t.Errorf("the reply ends as if it were whole: %s", reply.Body)
	}
	Contains(t, "the reply", reply.Body, "no threes")
	reply = Do(t, e, testcluster.Request{SQL: sql, Params: url.Values{"http_write_exception_in_output_format": {"1"}}})
	Contains(t, "the reply", reply.Body, `{"exception":`, "no threes")
	Equal(t, "exceptions", strings.Count(reply.Body, `{"exception":`), 1)
}
