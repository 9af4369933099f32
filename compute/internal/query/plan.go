package query

import (
	"cmp"
	"slices"

	"github.com/tidehouse/tidehouse/bucketmap"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// plan says which engine scans which buckets for one run of a query.
type plan struct {
	snapshots map[string]*clusterv1.Snapshot // by the user's name for the database
	peers     []*storev1.Member              // the other nodes that scan something
}

// planner holds what decides a plan.
type planner struct {
	self      string // node id
	engine    string // its engine's address, which the placement may not know yet
	placement *storev1.Placement
	splitMin  uint64
	// spread is false if every table must be mounted whole.
	spread bool
	// shapeOnly mounts tables without their parts.
	shapeOnly bool
	failed    []string // ids of nodes to do without
}

func (pl planner) plan(tables []*meta.Table) plan {
	p := plan{snapshots: map[string]*clusterv1.Snapshot{}}
	for _, t := range slices.SortedFunc(slices.Values(tables), func(a, b *meta.Table) int { return cmp.Compare(a.Def.Name, b.Def.Name) }) {
		shares, peers := pl.split(t)
		if len(peers) == 0 {
			shares = []*clusterv1.Share{{Buckets: t.Buckets}}
		}
		if pl.shapeOnly {
			shares = []*clusterv1.Share{{}}
		}
		for _, peer := range peers {
			if !slices.Contains(p.peers, peer) {
				p.peers = append(p.peers, peer)
			}
		}
		if p.snapshots[t.Def.Database] == nil {
			p.snapshots[t.Def.Database] = &clusterv1.Snapshot{}
		}
		s := p.snapshots[t.Def.Database]
		s.Tables = append(s.Tables, &clusterv1.SnapshotTable{Table: t.Def, Shares: shares})
	}
	return p
}

// split gives each bucket to its owner, or to a stand-in for a failed one. Every bucket that has parts is
// in exactly one share, unless there are no peers.
func (pl planner) split(t *meta.Table) (shares []*clusterv1.Share, peers []*storev1.Member) {
	if _, _, bytes := t.Totals(); !pl.spread || bytes < pl.splitMin {
		return nil, nil
	}
	ready := slices.DeleteFunc(slices.Clone(pl.placement.Members), func(m *storev1.Member) bool {
		return m.State != storev1.MemberState_MEMBER_STATE_READY || slices.Contains(pl.failed, m.Id)
	})
	ids := make([]string, len(ready))
	for i, m := range ready {
		ids[i] = m.Id
	}
	// With all nodes well, this is the map itself; for a bucket count that has none yet, the one that metad will make.
	owners := bucketmap.Balance(meta.Owners(pl.placement, len(t.Buckets)), len(t.Buckets), ids)
	owned := map[string][]*clusterv1.BucketSummary{}
	for i, id := range owners {
		owned[id] = append(owned[id], t.Buckets[i])
	}
	for _, m := range ready {
		if !slices.ContainsFunc(owned[m.Id], func(b *clusterv1.BucketSummary) bool { return b.Parts > 0 }) {
			continue
		}
		share := &clusterv1.Share{Engine: pl.engine, Buckets: owned[m.Id]}
		if m.Id != pl.self {
			share.Engine, peers = m.Engine, append(peers, m)
		}
		shares = append(shares, share)
	}
	return shares, peers
}
