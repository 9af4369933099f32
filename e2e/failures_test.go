package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

func engineOf(t testing.TB, computed int) (pid int) {
	t.Helper()
	eventually(t, func(ctx context.Context) (err error) {
		pid, err = testcluster.EnginePID(ctx, computed)
		return err
	})
	return pid
}

// freeze stops processes until thaw is called or the test ends.
func freeze(t testing.TB, pids ...int) (thaw func()) {
	t.Helper()
	thaw = func() {
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGCONT)
		}
		pids = nil
	}
	t.Cleanup(thaw)
	for _, pid := range pids {
		check(t, syscall.Kill(pid, syscall.SIGSTOP))
	}
	return thaw
}

// All the while, one client reads through the front address and must see no error.
func TestQueriesOutliveFailingNodes(t *testing.T) {
	t.Parallel()
	c := up(t, testcluster.Options{Nodes: 3, Flags: splitAll})
	books := fillLedger(t, c.Endpoint)
	for _, failure := range []struct {
		name  string
		cause func(t *testing.T, victim testcluster.Node)
	}{
		{"killed node", func(t *testing.T, victim testcluster.Node) {
			check(t, syscall.Kill(victim.PID, syscall.SIGKILL))
			eventually(t, func(ctx context.Context) error {
				status, err := c.Admin.AwaitNodes(ctx, 3)
				if err == nil && status.Nodes[1].PID == victim.PID {
					err = fmt.Errorf("%s has not been restarted", victim.ID)
				}
				return err
			})
		}},
		{"killed engine", func(t *testing.T, victim testcluster.Node) {
			check(t, syscall.Kill(engineOf(t, victim.PID), syscall.SIGKILL))
			check(t, books.holds(victim.Endpoint)(t.Context()))
		}},
		{"frozen node", func(t *testing.T, victim testcluster.Node) {
			thaw := freeze(t, victim.PID, engineOf(t, victim.PID))
			rest := nodesOf(t, c.Admin, 2)
			wantBalanced(t, rest)
			books.wantOn(t, rest)
			run(t, rest[0].Endpoint, "CREATE TABLE missed ENGINE = MergeTree ORDER BY n AS SELECT 7 AS n")
			thaw()
			wantResult(t, victim.Endpoint, "SELECT n FROM missed", "7")
		}},
		{"wiped disks", func(t *testing.T, _ testcluster.Node) {
			eventually(t, func(context.Context) error { return os.RemoveAll(filepath.Join(c.Dir, "nodes")) })
		}},
	} {
		t.Run(failure.name, func(t *testing.T) {
			reader := repeat(t, books.holds(c.Endpoint))
			reader.advance(1)
			failure.cause(t, nodesOf(t, c.Admin, 3)[1])
			reader.advance(2)
			reader.stop()
			nodes := nodesOf(t, c.Admin, 3)
			wantBalanced(t, nodes)
			books.wantOn(t, nodes)
			run(t, nodes[1].Endpoint, "INSERT INTO accounts VALUES (100000, 0)") // It has no entries, so the answer stays.
		})
	}
	t.Run("stalled engine", func(t *testing.T) { wantStallOutlasted(t, c) })
}

// An engine gives up on a connection that is silent for 5 s, as an overloaded one may be. By then the other nodes' rows
// are with the client, so the query cannot be run again.
func wantStallOutlasted(t *testing.T, c *testcluster.Cluster) {
	const stall, sql = 6 * time.Second, "SELECT id FROM entries"
	for range 3 {
		nodes := nodesOf(t, c.Admin, 3)
		eventually(t, func(context.Context) error { // This also leaves mounts and connections ready.
			if n := succeed(t, nodes[0].Endpoint, testcluster.Request{SQL: sql}).Nodes(); n != 3 {
				return fmt.Errorf("the query runs on %d nodes", n)
			}
			return nil
		})
		engine := engineOf(t, nodes[1].PID)
		thawed := make(chan struct{})
		thaw := freeze(t, engine)
		time.AfterFunc(stall, func() { thaw(); close(thawed) })
		reply, err := nodes[0].Do(t.Context(), testcluster.Request{SQL: sql})
		<-thawed
		if engineOf(t, nodes[1].PID) != engine {
			continue // A busy machine made the stall so long that the node replaced its engine.
		}
		if _, exception, _ := strings.Cut(reply.Body, "__exception__"); err != nil {
			t.Fatalf("%v: %s", err, exception)
		}
		check(t, reply.Err())
		equal(t, "rows", strings.Count(reply.Body, "\n"), 20000)
		return
	}
	t.Fatal("the node replaced its engine after each short stall")
}

func TestRestartNeedsOnlyCheckpointAndLog(t *testing.T) {
	t.Parallel()
	storage := newStorage(t)
	s3 := newProxy(t, storage)
	c := up(t, testcluster.Options{Nodes: 2, Storage: &s3.Storage, Flags: splitAll, Env: checkpointsOften})
	books := fillLedger(t, c.Endpoint)
	run(t, c.Endpoint, "CREATE TABLE kept ENGINE = MergeTree ORDER BY n AS SELECT 1 AS n", "CREATE TABLE dropped AS kept")
	awaitCheckpoint(t, c.Admin, storage)
	wipe := func() {
		eventually(t, func(context.Context) error { return os.RemoveAll(filepath.Join(c.Dir, "nodes")) })
	}
	check(t, c.Stop(t.Context()))
	wipe()

	c.Options.Env = []string{"TIDEHOUSE_CHECKPOINT_EVERY=1h"}
	check(t, c.Start(t.Context()))
	books.wantOn(t, nodesOf(t, c.Admin, 2))
	run(t, c.Endpoint, "INSERT INTO kept VALUES (2)", "DROP TABLE dropped", "CREATE TABLE late ENGINE = MergeTree ORDER BY n AS SELECT 4 AS n")
	before, err := c.Admin.Status(t.Context())
	check(t, err)
	c.Process.Kill()
	eventually(t, func(ctx context.Context) error {
		if _, err := c.Admin.Status(ctx); err == nil || before.Nodes[0].Ping(ctx) == nil {
			return fmt.Errorf("children have outlived process %d", c.Process.PID())
		}
		return nil
	})
	wipe()

	s3.Reset()
	check(t, c.Start(t.Context()))
	books.wantOn(t, nodesOf(t, c.Admin, 2))
	wantResult(t, c.Endpoint, "SHOW TABLES", "accounts\nentries\nkept\nlate")
	run(t, c.Endpoint, "INSERT INTO kept VALUES (8)")
	reply := succeed(t, c.Endpoint, testcluster.Request{SQL: "SELECT sum(n) FROM merge('^(kept|late)$')"})
	equal(t, "the rows from before and after", reply.Body, "15\n")
	if reply.Version() <= before.Version {
		t.Errorf("the version was %d and is %d", before.Version, reply.Version())
	}
	if len(s3.Requests(testcluster.Reads(layout.Checkpoints))) == 0 {
		t.Error("no checkpoint was read")
	}
	equal(t, "listings", fmt.Sprint(s3.Requests(func(r testcluster.S3Request) bool { return strings.Contains(r.Query, "prefix=") })), "[]")
}
