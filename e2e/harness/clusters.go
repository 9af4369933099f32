package harness

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

var (
	// SplitAll is the flags with which even the smallest table is spread over all nodes.
	SplitAll = []string{"--split-min-bytes", "0"}
	// CheckpointsOften is the environment with which metad writes a checkpoint five times a second.
	CheckpointsOften = []string{"TIDEHOUSE_CHECKPOINT_EVERY=200ms"}
)

// StartOnce starts something on first use, for all tests. It runs until Main ends.
func StartOnce[T any](start func(context.Context) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) { return start(context.Background()) })
}

// The clusters and the stock server that the tests of a package share. SharedSpread splits every table over 3 nodes.
var (
	SharedSpread = StartOnce(func(ctx context.Context) (*testcluster.Cluster, error) {
		return Lab.Up(ctx, testcluster.Options{Nodes: 3, Flags: SplitAll})
	})
	SharedDefault = StartOnce(func(ctx context.Context) (*testcluster.Cluster, error) {
		return Lab.Up(ctx, testcluster.Options{Nodes: 2})
	})
	SharedPlain = StartOnce(func(ctx context.Context) (*testcluster.Plain, error) { return Lab.Plain(ctx, "") })
)

// SpreadCluster has 3 nodes and distributes every safe query. Tests share it, so they must not disturb it.
func SpreadCluster(t testing.TB) *testcluster.Cluster { return SharedCluster(t, SharedSpread) }

// DefaultCluster is a bare `tidehouse up`. Tests share it, so they must not disturb it.
func DefaultCluster(t testing.TB) *testcluster.Cluster { return SharedCluster(t, SharedDefault) }

// SharedCluster returns a cluster that the package's tests share, starting it if need be.
func SharedCluster(t testing.TB, get func() (*testcluster.Cluster, error)) *testcluster.Cluster {
	t.Helper()
	c, err := get()
	Check(t, err)
	LogOnFailure(t, c)
	return c
}

// Reference is one stock ClickHouse server, which tests share.
func Reference(t testing.TB) testcluster.Endpoint {
	t.Helper()
	p, err := SharedPlain()
	Check(t, err)
	return p.Endpoint
}

// StartCluster starts a cluster for this test alone.
func StartCluster(t testing.TB, opts testcluster.Options) *testcluster.Cluster {
	t.Helper()
	c := NewCluster(t, opts)
	Check(t, c.Start(t.Context()))
	return c
}

// NewCluster prepares a cluster for this test alone, and does not start it.
func NewCluster(t testing.TB, opts testcluster.Options) *testcluster.Cluster {
	t.Helper()
	c, err := Lab.NewCluster(opts)
	Check(t, err)
	t.Cleanup(func() { Check(t, c.Close()) })
	LogOnFailure(t, c)
	return c
}

// LogOnFailure prints the logs of a process or a cluster if the test fails.
func LogOnFailure(t testing.TB, source interface{ Logs() string }) {
	dependOnSources()
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + source.Logs())
		}
	})
}

// NodesOf waits until the cluster has just that many nodes, all ready, and returns them.
func NodesOf(t testing.TB, admin testcluster.Admin, count int) []testcluster.Node {
	t.Helper()
	status, err := admin.AwaitNodes(t.Context(), count)
	Check(t, err)
	return status.Nodes
}

// Scale changes the number of nodes, checks that the buckets are balanced, and returns the nodes.
func Scale(t testing.TB, c *testcluster.Cluster, count int) []testcluster.Node {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), StatementTimeout)
	defer cancel()
	status, err := c.Admin.Scale(ctx, count)
	Check(t, err)
	if len(status.Nodes) != count {
		t.Fatalf("scale %d returned with %+v", count, status.Nodes)
	}
	WantBalanced(t, status.Nodes)
	return status.Nodes
}

// WantBalanced checks that ready nodes own all 32 buckets, and differ by one at most.
func WantBalanced(t testing.TB, nodes []testcluster.Node) {
	t.Helper()
	total, least := 0, 32/len(nodes)
	for _, n := range nodes {
		total += n.Buckets
		if !n.Ready || n.Buckets < least || n.Buckets > least+1 {
			t.Fatalf("the nodes are not ready and balanced: %+v", nodes)
		}
	}
	Equal(t, "buckets owned", total, 32)
}

// NameCounter numbers databases and sessions, so that tests on a shared cluster use different names.
var NameCounter atomic.Int32

// NewDatabase creates a database of one new name on each endpoint, for this test.
func NewDatabase(t testing.TB, endpoints ...testcluster.Endpoint) string {
	t.Helper()
	name := fmt.Sprint("db", NameCounter.Add(1))
	for _, e := range endpoints {
		Run(t, e, "CREATE DATABASE "+name)
	}
	return name
}

// InNewDatabase returns the endpoint with a new current database.
func InNewDatabase(t testing.TB, e testcluster.Endpoint) testcluster.Endpoint {
	t.Helper()
	return e.In(NewDatabase(t, e))
}

// PauseMaintenance keeps a cluster from changing its parts by itself. Every test that counts writes or parts
// calls it first.
func PauseMaintenance(t testing.TB, e testcluster.Endpoint) {
	t.Helper()
	Run(t, e, "SYSTEM STOP MERGES", "SYSTEM STOP COLLECTION")
}

// StartBehindProxy starts a cluster whose requests to S3 the test can see and hold.
func StartBehindProxy(t testing.TB, opts testcluster.Options) (*testcluster.Cluster, *testcluster.Proxy) {
	t.Helper()
	proxy := NewProxy(t, NewStorage(t))
	opts.Storage = &proxy.Storage
	return StartCluster(t, opts), proxy
}
