package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// All the while, one client reads through the front address and must see no error.
func TestQueriesOutliveFailingNodes(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, testcluster.Options{Nodes: 3, Flags: SplitAll})
	books := FillLedger(t, c.Endpoint)
	for _, failure := range []struct {
		name  string
		cause func(t *testing.T, victim testcluster.Node)
	}{
		{"killed node", func(t *testing.T, victim testcluster.Node) {
			Check(t, syscall.Kill(victim.PID, syscall.SIGKILL))
			Eventually(t, func(ctx context.Context) error {
				status, err := c.Admin.AwaitNodes(ctx, 3)
				if err == nil && status.Nodes[1].PID == victim.PID {
					err = fmt.Errorf("%s has not been restarted", victim.ID)
				}
				return err
			})
		}},
		{"killed engine", func(t *testing.T, victim testcluster.Node) {
			Check(t, syscall.Kill(EnginePID(t, victim.PID), syscall.SIGKILL))
			Check(t, books.Verifier(victim.Endpoint)(t.Context()))
		}},
		{"frozen node", func(t *testing.T, victim testcluster.Node) {
			thaw := Freeze(t, victim.PID, EnginePID(t, victim.PID))
			rest := NodesOf(t, c.Admin, 2)
			WantBalanced(t, rest)
			books.WantOn(t, rest)
			Run(t, rest[0].Endpoint, "CREATE TABLE missed ENGINE = MergeTree ORDER BY n AS SELECT 7 AS n")
			thaw()
			WantResult(t, victim.Endpoint, "SELECT n FROM missed", "7")
		}},
		{"wiped disks", func(t *testing.T, _ testcluster.Node) {
			Eventually(t, func(context.Context) error { return os.RemoveAll(filepath.Join(c.Dir, "nodes")) })
		}},
	} {
		t.Run(failure.name, func(t *testing.T) {
			reader := Repeat(t, books.Verifier(c.Endpoint))
			reader.Advance(1)
			failure.cause(t, NodesOf(t, c.Admin, 3)[1])
			reader.Advance(2)
			reader.Stop()
			nodes := NodesOf(t, c.Admin, 3)
			WantBalanced(t, nodes)
			books.WantOn(t, nodes)
			Run(t, nodes[1].Endpoint, "INSERT INTO accounts VALUES (100000, 0)") // It has no entries, so the answer stays.
		})
	}
	t.Run("stalled engine", func(t *testing.T) { wantStallOutlasted(t, c) })
}

// An engine gives up on a connection that is silent for 5 s, as an overloaded one may be. By then the other nodes' rows
// are with the client, so the query cannot be run again.
func wantStallOutlasted(t *testing.T, c *testcluster.Cluster) {
	const stall, sql = 6 * time.Second, "SELECT id FROM entries"
	for range 3 {
		nodes := NodesOf(t, c.Admin, 3)
		Eventually(t, func(context.Context) error { // This also leaves mounts and connections ready.
			if n := Succeed(t, nodes[0].Endpoint, testcluster.Request{SQL: sql}).Nodes(); n != 3 {
				return fmt.Errorf("the query runs on %d nodes", n)
			}
			return nil
		})
		engine := EnginePID(t, nodes[1].PID)
		thawed := make(chan struct{})
		thaw := Freeze(t, engine)
		time.AfterFunc(stall, func() { thaw(); close(thawed) })
		reply, err := nodes[0].Do(t.Context(), testcluster.Request{SQL: sql})
		<-thawed
		if EnginePID(t, nodes[1].PID) != engine {
			continue // A busy machine made the stall so long that the node replaced its engine.
		}
		if _, exception, _ := strings.Cut(reply.Body, "__exception__"); err != nil {
			t.Fatalf("%v: %s", err, exception)
		}
		Check(t, reply.Err())
		Equal(t, "rows", strings.Count(reply.Body, "\n"), 20000)
		return
	}
	t.Fatal("the node replaced its engine after each short stall")
}

func TestRestartNeedsOnlyCheckpointAndLog(t *testing.T) {
	t.Parallel()
	storage := NewStorage(t)
	s3 := NewProxy(t, storage)
	c := StartCluster(t, testcluster.Options{Nodes: 2, Storage: &s3.Storage, Flags: SplitAll, Env: CheckpointsOften})
	books := FillLedger(t, c.Endpoint)
	Run(t, c.Endpoint, "CREATE TABLE kept ENGINE = MergeTree ORDER BY n AS SELECT 1 AS n", "CREATE TABLE dropped AS kept")
	AwaitCheckpoint(t, c.Admin, storage)
	wipe := func() {
		Eventually(t, func(context.Context) error { return os.RemoveAll(filepath.Join(c.Dir, "nodes")) })
	}
	Check(t, c.Stop(t.Context()))
	wipe()

	c.Options.Env = []string{"TIDEHOUSE_CHECKPOINT_EVERY=1h"}
	Check(t, c.Start(t.Context()))
	books.WantOn(t, NodesOf(t, c.Admin, 2))
	Run(t, c.Endpoint, "INSERT INTO kept VALUES (2)", "DROP TABLE dropped", "CREATE TABLE late ENGINE = MergeTree ORDER BY n AS SELECT 4 AS n")
	before, err := c.Admin.Status(t.Context())
	Check(t, err)
	c.Process.Kill()
	Eventually(t, func(ctx context.Context) error {
		if _, err := c.Admin.Status(ctx); err == nil || before.Nodes[0].Ping(ctx) == nil {
			return fmt.Errorf("children have outlived process %d", c.Process.PID())
		}
		return nil
	})
	wipe()

	s3.Reset()
	Check(t, c.Start(t.Context()))
	books.WantOn(t, NodesOf(t, c.Admin, 2))
	WantResult(t, c.Endpoint, "SHOW TABLES", "accounts\nentries\nkept\nlate")
	Run(t, c.Endpoint, "INSERT INTO kept VALUES (8)")
	reply := Succeed(t, c.Endpoint, testcluster.Request{SQL: "SELECT sum(n) FROM merge('^(kept|late)$')"})
	Equal(t, "the rows from before and after", reply.Body, "15\n")
	if reply.Version() <= before.Version {
		t.Errorf("the version was %d and is %d", before.Version, reply.Version())
	}
	if len(s3.Requests(testcluster.Reads(layout.Checkpoints))) == 0 {
		t.Error("no checkpoint was read")
	}
	Equal(t, "listings", fmt.Sprint(s3.Requests(func(r testcluster.S3Request) bool { return strings.Contains(r.Query, "prefix=") })), "[]")
}
