package meta

import (
	"context"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Owners returns the map for a bucket count, or nil if the placement has none.
func Owners(p *storev1.Placement, buckets int) []string {
	for _, m := range p.Maps {
		if len(m.Owners) == buckets {
			return m.Owners
		}
	}
	return nil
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
	var owned []*clusterv1.BucketSummary
	for i, owner := range Owners(p, len(t.Buckets)) {
		if owner == node {
			owned = append(owned, t.Buckets[i])
		}
	}
	return owned
}

// LoadOwned reads the lists of parts of every bucket that a node owns. That is all that taking a bucket over costs.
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
