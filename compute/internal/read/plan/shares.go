package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tidehouse/tidehouse/bucketmap"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// shares says which engine scans which buckets of a table, and notes the peers that have a share. A table that is not split has
// one share, which names no engine: every node that reads the table reads all of it.
func (pl *planner) shares(t *meta.Table, spread bool) []*clusterv1.Share {
	if pl.ShapeOnly {
		return []*clusterv1.Share{{}}
	}
	if spread && pl.worthSplitting(t) {
		if shares, peers := pl.split(t); len(peers) > 0 {
			pl.addPeers(peers)
			return shares
		}
	}
	return []*clusterv1.Share{{Buckets: t.Buckets}}
}

func (pl *planner) addPeers(peers []*storev1.Member) {
	for _, peer := range peers {
		if !slices.Contains(pl.peers, peer) {
			pl.peers = append(pl.peers, peer)
		}
	}
}

func (in *Inputs) worthSplitting(t *meta.Table) bool {
	_, limited := schema.Setting(t.Def.Schema, "max_partitions_to_read") // Each node would count only its own partitions.
	_, _, bytes := t.Totals()
	return bytes >= in.SplitMinBytes && !limited
}

// split gives each bucket to its owner, or to a stand-in for one that cannot be used. Every bucket that has parts is in exactly one
// share, unless there are no peers.
func (in *Inputs) split(t *meta.Table) (shares []*clusterv1.Share, peers []*storev1.Member) {
	members, owners := in.owners(len(t.Buckets))
	owned := map[string][]*clusterv1.BucketSummary{}
	for i, id := range owners {
		owned[id] = append(owned[id], t.Buckets[i])
	}
	for _, m := range members {
		if !slices.ContainsFunc(owned[m.Id], func(b *clusterv1.BucketSummary) bool { return b.Parts > 0 }) {
			continue
		}
		share := &clusterv1.Share{Engine: in.Engine, Buckets: owned[m.Id]}
		if m.Id != in.Node {
			share.Engine = m.Engine
			peers = append(peers, m)
		}
		shares = append(shares, share)
	}
	return shares, peers
}

// owners returns the members that can be used, and for each of so many buckets the id of one of them. It returns neither if the
// node's group has no ready member left.
func (in *Inputs) owners(buckets int) (members []*storev1.Member, owners []string) {
	var standIns []string
	for _, m := range model.Steady(meta.ReadyInGroup(in.Placement, in.Node)) {
		if !slices.Contains(in.Avoid, m.Id) {
			standIns = append(standIns, m.Id)
		}
	}
	if len(standIns) == 0 {
		return nil, nil
	}
	members = slices.DeleteFunc(slices.Clone(in.Placement.Members), func(m *storev1.Member) bool {
		return m.State == storev1.MemberState_MEMBER_STATE_JOINING || slices.Contains(in.Avoid, m.Id)
	})
	known := meta.Map(in.Placement, in.Node, buckets)
	if known == nil {
		return members, bucketmap.Balance(nil, buckets, standIns) // This is the map that metad will make.
	}
	usable := make(map[string]string, len(members))
	for _, m := range members {
		usable[m.Id] = m.Id
	}
	for _, id := range known.Owners {
		owners = append(owners, usable[id]) // An empty id asks for a stand-in.
	}
	return members, bucketmap.Cover(owners, standIns)
}

// lakeAsBuckets describes an Iceberg table as if its files were in buckets, so that it can be shared out like any other. Every group
// has a map for the default count, and so a file changes its node only when a bucket does.
func lakeAsBuckets(r *clusterv1.LakeReading) *meta.Table {
	id := sha256.Sum256(fmt.Appendf(nil, "%q", []string{r.Engine, r.Columns, r.Condition, r.Ending, r.State}))
	t := &meta.Table{Def: &storev1.Table{Id: fmt.Sprintf("%x", id), Schema: &storev1.Schema{}, Buckets: layout.DefaultBuckets}}
	for i := range t.Def.Buckets {
		t.Buckets = append(t.Buckets, &clusterv1.BucketSummary{Index: i, Parts: 1, Bytes: r.Bytes / layout.DefaultBuckets})
	}
	return t
}
