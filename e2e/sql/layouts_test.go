package sql

import (
	"context"
	"strconv"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// mixedBytes is more than one part of a few rows takes, and less than several do.
const mixedBytes = 1024

var (
	splitSome   = []string{"--split-min-bytes", strconv.Itoa(mixedBytes)}
	sharedMixed = StartOnce(func(ctx context.Context) (*testcluster.Cluster, error) {
		return Lab.Up(ctx, testcluster.Options{Nodes: 3, Flags: splitSome})
	})
)

// tableLayout says which tables a cluster splits over its nodes: all, the larger ones, or none.
type tableLayout struct {
	name  string
	flags []string
	// shared is such a cluster, with size nodes, that tests must not disturb.
	shared func() (*testcluster.Cluster, error)
	size   int
}

var layouts = []tableLayout{{"split", SplitAll, SharedSpread, 3}, {"mixed", splitSome, sharedMixed, 3}, {"whole", nil, SharedDefault, 2}}

// nodes returns those of the shared cluster.
func (l tableLayout) nodes(t testing.TB) []testcluster.Node {
	t.Helper()
	return NodesOf(t, SharedCluster(t, l.shared).Admin, l.size)
}
