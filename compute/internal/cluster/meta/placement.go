package meta

import (
	"context"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Map returns the map of a node's group for a bucket count, or nil if the placement has none.
func Map(p *storev1.Placement, node string, buckets int) *storev1.Owners {
	group := model.Group(Member(p, node))
	for _, m := range p.Maps {
		if len(m.Owners) == buckets && model.Group(m) == group {
			return m
		}
	}
	return nil
}

// HandingOver reports whether buckets are about to move in a node's group.
func HandingOver(p *storev1.Placement, node string) bool {
	group := model.Group(Member(p, node))
	return slices.ContainsFunc(p.Maps, func(m *storev1.Owners) bool { return len(m.Next) > 0 && model.Group(m) == group })
}

// ReadyInGroup returns the ready members of a node's group, which may include itself. Its statements use no others.
func ReadyInGroup(p *storev1.Placement, node string) []*storev1.Member {
	self := Member(p, node)
	if self == nil {
		return nil
	}
	return slices.DeleteFunc(model.Members(p, model.Group(self)), func(m *storev1.Member) bool { return !model.Ready(m) })
}

// IsWorker reports whether a node is one of the model.Workers.
func IsWorker(p *storev1.Placement, node string) bool {
	return slices.ContainsFunc(model.Workers(p), func(m *storev1.Member) bool { return m.Id == node })
}

// Member returns the member with this id, or nil.
func Member(p *storev1.Placement, id string) *storev1.Member {
	for _, m := range p.Members {
		if m.Id == id {
			return m
		}
	}
	return nil
}

// Owned returns the buckets of a table that a node owns.
func (t *Table) Owned(p *storev1.Placement, node string) []*clusterv1.BucketSummary {
	return t.Share(Map(p, node, len(t.Buckets)).GetOwners(), node)
}

// Share returns the buckets of a table that owners give to a node.
func (t *Table) Share(owners []string, node string) []*clusterv1.BucketSummary {
	var owned []*clusterv1.BucketSummary
	for i, owner := range owners {
		if owner == node {
			owned = append(owned, t.Buckets[i])
		}
	}
	return owned
}

// FollowPlacement brings each new placement sooner than the next heartbeat would, until ctx ends.
func (c *Client) FollowPlacement(ctx context.Context) {
	for ctx.Err() == nil {
		req := &clusterv1.NextPlacementRequest{KnownEpoch: c.Placement.Get().Epoch}
		resp, err := call(ctx, c, clusterv1.MetaServiceClient.NextPlacement, req)
		if err != nil || c.notePlacement(resp.ClusterId, resp.Placement) != nil { // The heartbeats report it.
			watched.Receive(ctx, time.After(time.Second))
		}
	}
}

// LoadOwned reads the lists of parts of every bucket that a node owns.
func (c *Client) LoadOwned(ctx context.Context, p *storev1.Placement, node string) error {
	defer c.Hold().Release()
	head, err := c.Current(ctx)
	if err != nil {
		return err
	}
	for _, t := range head.tables {
		if _, err := c.Parts(ctx, t.Def.Id, t.Owned(p, node)); err != nil {
			return err
		}
	}
	return nil
}
