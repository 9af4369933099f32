package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

var (
	splitAll         = []string{"--split-min-bytes", "0"}
	checkpointsOften = []string{"TIDEHOUSE_CHECKPOINT_EVERY=200ms"}
)

// once starts something on first use, for all tests. It ends with the lab.
func once[T any](start func(context.Context) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) { return start(context.Background()) })
}

var (
	sharedSpread = once(func(ctx context.Context) (*testcluster.Cluster, error) {
		return lab.Up(ctx, testcluster.Options{Nodes: 3, Flags: splitAll})
	})
	sharedStock = once(func(ctx context.Context) (*testcluster.Cluster, error) {
		return lab.Up(ctx, testcluster.Options{Nodes: 2})
	})
	sharedPlain = once(func(ctx context.Context) (*testcluster.Plain, error) { return lab.Plain(ctx, "") })
	sharedS3    = once(func(ctx context.Context) (*testcluster.S3Server, error) { return lab.S3(ctx) })
	sharedMinIO = once(func(ctx context.Context) (*testcluster.S3Server, error) { return lab.MinIO(ctx) })
)

// spreadCluster has 3 nodes and distributes every safe query. Tests share it, so they must not disturb it.
func spreadCluster(t testing.TB) *testcluster.Cluster { return shared(t, sharedSpread) }

// stockCluster is a bare `tidehouse up`. Tests share it, so they must not disturb it.
func stockCluster(t testing.TB) *testcluster.Cluster { return shared(t, sharedStock) }

func shared(t testing.TB, get func() (*testcluster.Cluster, error)) *testcluster.Cluster {
	t.Helper()
	c, err := get()
	check(t, err)
	logOnFailure(t, c)
	return c
}

// reference is one stock ClickHouse server, which tests share.
func reference(t testing.TB) testcluster.Endpoint {
	t.Helper()
	p, err := sharedPlain()
	check(t, err)
	return p.Endpoint
}

// up starts a cluster for this test alone.
func up(t testing.TB, opts testcluster.Options) *testcluster.Cluster {
	t.Helper()
	c := newCluster(t, opts)
	check(t, c.Start(t.Context()))
	return c
}

func newCluster(t testing.TB, opts testcluster.Options) *testcluster.Cluster {
	t.Helper()
	c, err := lab.NewCluster(opts)
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	logOnFailure(t, c)
	return c
}

func logOnFailure(t testing.TB, source interface{ Logs() string }) {
	dependOnSources()
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + source.Logs())
		}
	})
}

// newStorage returns an unused prefix on the local S3 server.
func newStorage(t testing.TB) testcluster.Storage {
	t.Helper()
	s, err := sharedS3()
	check(t, err)
	return s.NewStorage()
}

func newMinIOStorage(t testing.TB) testcluster.Storage {
	t.Helper()
	s, err := sharedMinIO()
	if errors.Is(err, testcluster.ErrNoMinIO) && os.Getenv("CI") != "true" {
		t.Skip("minio is not on PATH; .ci/run installs it")
	}
	check(t, err)
	return s.NewStorage()
}

func newProxy(t testing.TB, s testcluster.Storage) *testcluster.Proxy {
	t.Helper()
	p, err := testcluster.NewProxy(s)
	check(t, err)
	t.Cleanup(func() { p.Close() })
	return p
}

// nodesOf waits until the cluster has just that many nodes, all ready, and returns them.
func nodesOf(t testing.TB, admin testcluster.Admin, count int) []testcluster.Node {
	t.Helper()
	status, err := admin.AwaitNodes(t.Context(), count)
	check(t, err)
	return status.Nodes
}

func scale(t testing.TB, c *testcluster.Cluster, count int) []testcluster.Node {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), statementTimeout)
	defer cancel()
	status, err := c.Admin.Scale(ctx, count)
	check(t, err)
	if len(status.Nodes) != count {
		t.Fatalf("scale %d returned with %+v", count, status.Nodes)
	}
	wantBalanced(t, status.Nodes)
	return status.Nodes
}

// wantBalanced checks that ready nodes own all 32 buckets, and differ by one at most.
func wantBalanced(t testing.TB, nodes []testcluster.Node) {
	t.Helper()
	total, least := 0, 32/len(nodes)
	for _, n := range nodes {
		if total += n.Buckets; !n.Ready || n.Buckets < least || n.Buckets > least+1 {
			t.Fatalf("the nodes are not ready and balanced: %+v", nodes)
		}
	}
	equal(t, "buckets owned", total, 32)
}

var databases atomic.Int32

// newDatabase creates a database of one new name on each endpoint, for this test.
func newDatabase(t testing.TB, endpoints ...testcluster.Endpoint) string {
	t.Helper()
	name := fmt.Sprint("db", databases.Add(1))
	for _, e := range endpoints {
		run(t, e, "CREATE DATABASE "+name)
	}
	return name
}

// inNewDatabase returns the endpoint with a new current database.
func inNewDatabase(t testing.TB, e testcluster.Endpoint) testcluster.Endpoint {
	t.Helper()
	return e.In(newDatabase(t, e))
}

// pauseMaintenance keeps a cluster from changing its parts by itself. Every test that counts writes or parts
// calls it first.
func pauseMaintenance(t testing.TB, e testcluster.Endpoint) {
	t.Helper()
	run(t, e, "SYSTEM STOP MERGES", "SYSTEM STOP COLLECTION")
}
