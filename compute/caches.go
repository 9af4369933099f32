package compute

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// prepare warms the node for the buckets that a placement promises it. A handover may take several placements, as when
// nodes join one after another, and together they get the node's time for warming only once.
func (n *node) prepare(ctx context.Context, p *storev1.Placement) {
	if !meta.HandingOver(p, n.cfg.ID) {
		n.warmUntil = time.Time{}
	} else if n.warmUntil.IsZero() {
		n.warmUntil = time.Now().Add(n.cfg.WarmTimeout)
	}
	b := n.backend.Get()
	if b == nil {
		return
	}
	ctx, cancel := context.WithDeadline(ctx, n.warmUntil)
	defer cancel()
	began := time.Now()
	if err := b.warmer.Prepare(ctx, p); err != nil && began.Before(n.warmUntil) {
		n.log.Warn("taking buckets over without being fully warm", "reason", err, "after", time.Since(began))
	}
}

// Hot serves a node that is taking buckets over from this one.
func (n *node) Hot(_ context.Context, req *clusterv1.HotRequest) (*clusterv1.HotResponse, error) {
	if b := n.backend.Get(); b != nil {
		return b.warmer.Hot(req), nil
	}
	return &clusterv1.HotResponse{}, nil
}

// Prewarm does this node's share of a SYSTEM PREWARM.
func (n *node) Prewarm(ctx context.Context, req *clusterv1.PrewarmRequest) (*clusterv1.PrewarmResponse, error) {
	b := n.backend.Get()
	if b == nil || !b.healthy() {
		return nil, status.Error(codes.Unavailable, "its engine is not running")
	}
	return &clusterv1.PrewarmResponse{Exception: cherr.Encode(b.warmer.Prewarm(ctx, req))}, nil
}

// Scrub serves a node whose query has met a damaged block.
func (n *node) Scrub(ctx context.Context, req *clusterv1.ScrubRequest) (*clusterv1.ScrubResponse, error) {
	if b := n.backend.Get(); b != nil {
		return &clusterv1.ScrubResponse{}, b.mounts.Scrub(ctx, req.TableIds)
	}
	return &clusterv1.ScrubResponse{}, nil
}
