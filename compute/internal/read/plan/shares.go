package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tidehouse/tidehouse/bucketmap"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan/stage"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// cluster is the nodes that a query can use. Their numbers are those of package stage, so this node is the first.
type cluster struct {
	*Inputs
	members []*storev1.Member
	// steady has the ids of those that may take other nodes' work.
	steady []string
	splits map[splitKey]*stage.Split
}

type splitKey struct {
	table *meta.Table
	lake  *resolve.Lake
}

func newCluster(in *Inputs) *cluster {
	c := &cluster{Inputs: in, members: []*storev1.Member{{Id: in.Node, Engine: in.Engine}}, splits: map[splitKey]*stage.Split{}}
	for _, m := range model.Steady(meta.ReadyInGroup(in.Placement, in.Node)) {
		if !slices.Contains(in.Avoid, m.Id) {
			c.steady = append(c.steady, m.Id)
		}
	}
	if len(c.steady) == 0 {
		return c
	}
	for _, m := range model.Members(in.Placement, model.Group(meta.Member(in.Placement, in.Node))) {
		if m.Id != in.Node && m.State != storev1.MemberState_MEMBER_STATE_JOINING && !slices.Contains(in.Avoid, m.Id) {
			c.members = append(c.members, m)
		}
	}
	return c
}

func (c *cluster) number(id string) int {
	return slices.IndexFunc(c.members, func(m *storev1.Member) bool { return m.Id == id })
}

// all returns the nodes that take part in exchanges: those that may be sent rows, and those that still own buckets.
func (c *cluster) all() (nodes stage.Nodes) {
	for i := range c.members {
		nodes = append(nodes, i)
	}
	return nodes
}

// workers returns the nodes that may be sent rows.
func (c *cluster) workers() stage.Nodes {
	return slices.DeleteFunc(c.all(), func(i int) bool { return c.ExchangeDatabase == "" || !slices.Contains(c.steady, c.members[i].Id) })
}

func (c *cluster) engines(nodes stage.Nodes) (engines []string) {
	for _, i := range nodes {
		engines = append(engines, c.members[i].Engine)
	}
	return engines
}

func (c *cluster) splitsAny(q *resolve.Query) bool {
	return readsAny(q, func(s resolve.Source) bool { return c.split(s) != nil })
}

// split returns where a table's buckets are, or nil if it is small, or has no parts on another node.
func (c *cluster) split(s resolve.Source) *stage.Split {
	key := splitKey{s.Table, s.Lake}
	if split, known := c.splits[key]; known || s.Table == nil {
		return split
	}
	t := c.tableOf(s)
	_, limited := schema.Setting(t.Def.Schema, "max_partitions_to_read") // Each node would count only its own partitions.
	c.splits[key] = nil
	if _, _, bytes := t.Totals(); bytes < c.SplitMinBytes || limited {
		return nil
	}
	split := &stage.Split{Table: t}
	for i, id := range c.owners(len(t.Buckets)) {
		if split.Owners = append(split.Owners, c.number(id)); id != c.Node && t.Buckets[i].Parts > 0 {
			c.splits[key] = split
		}
	}
	return c.splits[key]
}

// owners returns, for each of so many buckets, the id of its owner, or that of a stand-in for one that cannot be used.
func (c *cluster) owners(buckets int) (owners []string) {
	known := meta.Map(c.Placement, c.Node, buckets)
	if known == nil {
		return bucketmap.Balance(nil, buckets, c.steady) // This is the map that metad will make.
	}
	joining := meta.Member(c.Placement, c.Node).GetState() == storev1.MemberState_MEMBER_STATE_JOINING
	for _, id := range known.Owners {
		if c.number(id) < 0 || id == c.Node && joining || slices.Contains(c.Avoid, id) {
			id = "" // This asks for a stand-in.
		}
		owners = append(owners, id)
	}
	return bucketmap.Cover(owners, c.steady)
}

// shares gives every node its buckets of a table, even if it has none. They are in the same order whichever node plans.
func (c *cluster) shares(split *stage.Split) []*clusterv1.Share {
	shares := make([]*clusterv1.Share, len(c.members))
	for i, m := range c.members {
		shares[i] = &clusterv1.Share{Engine: m.Engine}
	}
	for bucket, node := range split.Owners {
		shares[node].Buckets = append(shares[node].Buckets, split.Table.Buckets[bucket])
	}
	slices.SortFunc(shares, func(a, b *clusterv1.Share) int { return cmp.Compare(a.Engine, b.Engine) })
	return shares
}

// tableOf returns a source's table with its buckets.
func (in *Inputs) tableOf(s resolve.Source) *meta.Table {
	if s.Lake != nil {
		return lakeAsBuckets(in.Lakes[s.Lake])
	}
	return s.Table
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
