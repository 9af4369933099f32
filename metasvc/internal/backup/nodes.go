package backup

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// copiesPerNode is how many packs a node copies at once. Each holds a piece of its pack in memory.
	copiesPerNode = 4
	// leastShared is the size from which copying is worth asking nodes for. Each pack counts packOverhead more, for its requests.
	leastShared, packOverhead = 16 << 20, 256 << 10
)

// Nodes is the compute nodes that copy packs for one backup or restore. Its zero value has none.
//
// They only save metad work. What one fails at, for whatever reason, is left to metad, and only a failure there counts.
type Nodes struct {
	Members []*storev1.Member
	// Connect returns a function by which a member copies one pack at a time, until ctx ends.
	Connect func(ctx context.Context, m *storev1.Member) (CopyFunc, error)
	Log     *slog.Logger
}

// CopyFunc is pack.Copy in another process.
type CopyFunc func(*clusterv1.PackCopy) (*clusterv1.CopyResponse, error)

// worthSharing reports whether nodes would copy faster than metad. A single one would not.
func worthSharing(nodes int, transfers []*transfer) bool {
	var weight uint64
	for _, t := range transfers {
		weight += t.size + packOverhead
	}
	return nodes > 1 && len(transfers) > 1 && weight >= leastShared
}

// copy has the nodes do as many of the transfers as they can, and returns once none is under way.
func (n Nodes) copy(ctx context.Context, transfers []*transfer) {
	if !worthSharing(len(n.Members), transfers) {
		return
	}
	// The largest go first, one to each node in turn, so that all end at about the same time. The rest go to whoever is free.
	transfers = slices.SortedStableFunc(slices.Values(transfers), func(a, b *transfer) int { return cmp.Compare(b.size, a.size) })
	first := min(len(transfers), copiesPerNode*len(n.Members))
	rest := make(chan *transfer, len(transfers))
	for _, t := range transfers[first:] {
		rest <- t
	}
	close(rest)
	var workers sync.WaitGroup
	for i, t := range transfers[:first] {
		m := n.Members[i%len(n.Members)]
		workers.Go(func() {
			if err := n.work(ctx, m, t, rest); err != nil && ctx.Err() == nil {
				n.Log.Warn("a node failed to copy a pack, which metad takes over", "node", m.Id, "error", err)
			}
		})
	}
	workers.Wait()
}

// work has a node do one transfer, and then others until there are none or it fails.
func (n Nodes) work(ctx context.Context, m *storev1.Member, t *transfer, rest <-chan *transfer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	copyPack, err := n.Connect(ctx, m)
	if err != nil {
		return err
	}
	for ; t != nil; t = <-rest {
		copied, err := copyPack(t.order)
		if err != nil {
			return err
		}
		t.finish(m.Id, copied)
	}
	return nil
}
