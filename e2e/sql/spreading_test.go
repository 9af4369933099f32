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
	Run(t, e, "CREATE VIEW places AS SELECT row_number() OVER () AS place FROM t")
	for sql, want := range map[string]string{
		"SELECT sum(n) FROM t WHERE at < now()":                              "Distributed over 3 nodes",
		"SELECT n FROM t WHERE at = toDateTime(1792891800, 'Europe/Berlin')": "uses the constant toDateTime(1792891800, 'Europe/Berlin')",
		"SELECT twice FROM t":                                                "uses the ALIAS column twice",
		"SELECT * FROM places":                                               "uses a window",
		"SELECT singleValueOrNull(n) FROM t":                                 "uses the function singleValueOrNull",
		"SELECT n FROM t ORDER BY n LIMIT 1 BY n LIMIT -1":                   "uses a LIMIT or an OFFSET that is not a plain count of rows",
	} {
		plan := Run(t, e, "EXPLAIN "+sql+" FORMAT TSVRaw")
		Contains(t, "the last line of EXPLAIN "+sql, plan[strings.LastIndexByte(plan, '\n')+1:], want)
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
