package exec

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/tidehouse/tidehouse/bucketmap"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// plan says which engine scans which buckets for one run of a query.
type plan struct {
	root *Bound
	// snapshots are pinned in their order, on every node that takes part. local ones follow on this node alone.
	snapshots, local []*clusterv1.Snapshot
	peers            []*storev1.Member // the other nodes that scan something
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
	// name returns the engine's name for a snapshot.
	name func(*clusterv1.Snapshot) string
	// source returns the SOURCE clause of a dictionary with these arguments.
	source func(arguments string) string
	// volatile has the functions that are not deterministic, and now is the time in Unix seconds.
	volatile map[string]bool
	now      int64
	// functions has the SQL functions that the engine has, or is nil.
	functions *meta.Records
	// system has the engine's database of system tables for each query that reads any.
	system map[*resolve.Query]string
	// lakes has the state of each Iceberg table.
	lakes map[*resolve.Lake]*clusterv1.LakeReading
}

func (pl planner) plan(q *resolve.Query) plan {
	var p, fed plan
	p.root = pl.bind(&p, q, map[string]string{})
	pl.spread = false
	for _, feed := range q.Feeds {
		p.root.Feeds = append(p.root.Feeds, pl.bind(&fed, feed, p.root.users))
	}
	p.local, p.root.Nodes = fed.snapshots, 1+len(p.peers)
	return p
}

// bind adds the snapshots that a query reads to a plan, each after those that it reads itself.
func (pl planner) bind(p *plan, q *resolve.Query, users map[string]string) *Bound {
	b := &Bound{query: q, names: map[string]string{}, users: users}
	for _, database := range q.Databases {
		b.names[database] = engine.EmptyDatabase
	}
	if name, ok := pl.system[q]; ok {
		b.names[resolve.SystemDatabase], users[name] = name, resolve.SystemDatabase
	}
	specs := map[string]*clusterv1.Snapshot{}
	for _, s := range slices.SortedFunc(slices.Values(q.Sources), func(a, b resolve.Source) int { return cmp.Compare(a.Name, b.Name) }) {
		if s.Kind == resolve.ScopeKind {
			for database, name := range pl.bind(p, s.Inner, users).names {
				b.names[s.Name+database] = name
			}
			continue
		}
		spec := cmp.Or(specs[s.Database], &clusterv1.Snapshot{})
		specs[s.Database] = spec
		switch {
		case s.Lake != nil:
			spec.Tables = append(spec.Tables, pl.lakeTable(p, s))
		case s.Table != nil:
			spec.Tables = append(spec.Tables, &clusterv1.SnapshotTable{Name: s.Name, Table: s.Table.Def, Shares: pl.shares(p, s.Table)})
		case s.Dictionary != nil:
			pl.bindDictionary(p, s, spec, users)
		default:
			inner := pl.bind(p, s.Inner, users)
			definition := pl.markFunctions(s.Inner.SQL) + inner.Render("")
			spec.Derived = append(spec.Derived, &clusterv1.Derived{Kind: s.Kind, Name: s.Name, Definition: definition, Database: inner.Current()})
		}
	}
	for _, database := range slices.Sorted(maps.Keys(specs)) {
		b.names[database], p.snapshots = pl.name(specs[database]), append(p.snapshots, specs[database])
	}
	for _, s := range q.Sources {
		if s.Kind == resolve.ScopeKind {
			continue
		}
		if users[b.names[s.Database]] = s.Database; s.Dictionary != nil {
			users[b.names[s.Database]] = s.Dictionary.Def.Database
		}
	}
	return b
}

// bindDictionary defines a dictionary, which each node loads from whole tables.
func (pl planner) bindDictionary(p *plan, s resolve.Source, spec *clusterv1.Snapshot, users map[string]string) {
	pl.spread = false
	first, d := len(p.snapshots), s.Dictionary.Def.View.Dictionary
	sql := pl.bind(p, s.Inner, users).Render("")
	arguments := "QUERY " + sqltext.Quote(sql)
	if t := sqltext.Parse(sql); d.Table != nil { // SELECT 1 FROM database.table [WHERE condition]
		arguments = "DB " + sqltext.Quote(t.At(3).Value()) + " TABLE " + sqltext.Quote(t.At(5).Value()) + " WHERE " + sqltext.Quote(t.Slice(7, t.Len()))
	}
	definition := pl.markFunctions(d.Clauses+"\n"+s.Inner.SQL) + d.Clauses + " " + pl.source(arguments)
	spec.Derived = []*clusterv1.Derived{{Kind: s.Kind, Name: s.Name, Definition: definition, Database: engine.EmptyDatabase}}
	if s.Inner.Volatile(pl.volatile) { // The comment gives it a new name after each lifetime, and each SYSTEM RELOAD.
		spec.Derived[0].Definition += fmt.Sprintf(" COMMENT '%d %d'", s.Dictionary.Def.SchemaVersion, pl.now/cmp.Or(schema.Lifetime(d), math.MaxInt64))
	}
	for _, inner := range p.snapshots[first:] {
		spec.Reads = append(spec.Reads, pl.name(inner))
	}
	if !pl.shapeOnly {
		spec.Lineage = s.Dictionary.Def.Id
	}
}

func (pl planner) shares(p *plan, t *meta.Table) []*clusterv1.Share {
	shares, peers := pl.split(t)
	for _, peer := range peers {
		if !slices.Contains(p.peers, peer) {
			p.peers = append(p.peers, peer)
		}
	}
	switch {
	case pl.shapeOnly:
		return []*clusterv1.Share{{}}
	case len(peers) == 0:
		return []*clusterv1.Share{{Buckets: t.Buckets}}
	}
	return shares
}

// split gives each bucket to its owner, or to a stand-in for a failed one. Every bucket that has parts is
// in exactly one share, unless there are no peers.
func (pl planner) split(t *meta.Table) (shares []*clusterv1.Share, peers []*storev1.Member) {
	_, limited := schema.Setting(t.Def.Schema, "max_partitions_to_read") // Each node would count its own.
	if _, _, bytes := t.Totals(); !pl.spread || bytes < pl.splitMin || limited {
		return nil, nil
	}
	members, owners := pl.owners(len(t.Buckets))
	owned := map[string][]*clusterv1.BucketSummary{}
	for i, id := range owners {
		owned[id] = append(owned[id], t.Buckets[i])
	}
	for _, m := range members {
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

// owners returns the map for a bucket count, in which every owner is one of members; or no members.
func (pl planner) owners(buckets int) (members []*storev1.Member, owners []string) {
	var standIns []string
	for _, m := range model.Steady(meta.Fellows(pl.placement, pl.self)) {
		if !slices.Contains(pl.failed, m.Id) {
			standIns = append(standIns, m.Id)
		}
	}
	if len(standIns) == 0 {
		return nil, nil
	}
	members = slices.DeleteFunc(slices.Clone(pl.placement.Members), func(m *storev1.Member) bool {
		return m.State == storev1.MemberState_MEMBER_STATE_JOINING || slices.Contains(pl.failed, m.Id)
	})
	known := meta.Map(pl.placement, pl.self, buckets)
	if known == nil { // This is the one that metad will make.
		return members, bucketmap.Balance(nil, buckets, standIns)
	}
	present := make(map[string]string, len(members))
	for _, m := range members {
		present[m.Id] = m.Id
	}
	for _, id := range known.Owners {
		owners = append(owners, present[id])
	}
	return members, bucketmap.Cover(owners, standIns)
}
