// Package plan decides, for one run of a query, which snapshots it reads and which engine scans which buckets.
// It is pure: it does no I/O, and all that it goes by, the placement and the time included, is in its Inputs.
package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan/spread"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Inputs is all that decides a plan, beside the query.
type Inputs struct {
	// Node is the id of the node that has the query. Engine is that of its engine, which Placement may not know yet.
	Node, Engine string
	Placement    *storev1.Placement
	// Avoid has the ids of nodes to do without.
	Avoid []string
	// Spread lets tables of SplitMinBytes or more be read in shares on several nodes. Set it only if the query is Spreadable.
	Spread        bool
	SplitMinBytes uint64
	// ShapeOnly gives the query its tables without their parts.
	ShapeOnly bool
	Now       time.Time

	// Volatile has the functions that are not deterministic, by their names in lower case.
	Volatile map[string]bool
	// SQLFunctions has the SQL functions that the engine has, or is nil.
	SQLFunctions *meta.Records
	// SystemDatabases has, for each query that reads system tables, the engine's database in which they have been made.
	SystemDatabases map[*resolve.Query]string
	// Lakes has the state in which each of the query's Iceberg tables is read.
	Lakes map[*resolve.Lake]*clusterv1.LakeReading

	// SnapshotName returns the engine's name for a snapshot, and DictionarySource the SOURCE clause of a dictionary with these
	// arguments. Both are pure. They are handed in because they use the cluster's key.
	SnapshotName     func(*clusterv1.Snapshot) string
	DictionarySource func(arguments string) string
}

// Plan is how a query is run once.
type Plan struct {
	// Root is for the query itself, and Feeds has one for each of its feeds.
	Root  Binding
	Feeds []Binding
	// Snapshots are pinned in their order on every node that takes part. Local ones follow, on this node alone.
	Snapshots, Local []*clusterv1.Snapshot
	// Peers are the other nodes that scan something.
	Peers []*storev1.Member
	// Exchanges, if not nil, are run once all snapshots are pinned. Their engines are this node's and those of Peers.
	Exchanges *clusterv1.Exchanges
	// Output is set for an INSERT … SELECT whose rows are complete on each node, with no last step on this one.
	Output *Output
}

// Output is a view with a query's columns, in their order, that each of some engines has. The union of their rows is the result.
type Output struct {
	Database, View string
	Engines        []string
}

// Nodes counts those that take part, this one included.
func (p Plan) Nodes() int { return 1 + len(p.Peers) }

// Make plans a query. The feeds of an insert's views are never spread.
func Make(in Inputs, q *resolve.Query) Plan {
	userDatabases := map[string]string{}
	root := planner{Inputs: in, userDatabases: userDatabases}
	p := Plan{Root: root.bind(q, in.Spread)}
	p.Snapshots, p.Peers = root.snapshots, root.peers
	feeds := planner{Inputs: in, userDatabases: userDatabases}
	for _, feed := range q.Feeds {
		p.Feeds = append(p.Feeds, feeds.bind(feed, false))
	}
	p.Local = feeds.snapshots
	return p
}

// Spreadable reports whether a query gives the same answer on several nodes, and reads a table large enough for that to matter.
func Spreadable(q *resolve.Query, splitMinBytes uint64, functions *spread.Functions) bool {
	return mayReadBytes(q, splitMinBytes) && spread.Allowed(q, functions) // In this order, so that a small query's shape is not looked at.
}

// mayReadBytes reports whether a query may read a table of at least this size.
func mayReadBytes(q *resolve.Query, least uint64) bool {
	return slices.ContainsFunc(q.Sources, func(s resolve.Source) bool {
		if s.Table == nil {
			return s.Inner != nil && mayReadBytes(s.Inner, least)
		}
		_, _, bytes := s.Table.Totals()
		return bytes >= least || s.Lake != nil
	})
}

// Distribution says in a line, for EXPLAIN, on how many nodes the plan runs, and why.
func (p Plan) Distribution(splitMinBytes uint64, functions *spread.Functions) string {
	if p.Nodes() > 1 {
		return fmt.Sprintf("Distributed over %d nodes, each scanning the buckets that it owns", p.Nodes())
	}
	if obstacle := spread.Obstacle(p.Root.Query, functions); obstacle != "" {
		return "Not distributed: the query uses " + obstacle
	}
	return fmt.Sprintf("Not distributed: no table has %d bytes or more and parts on another node", splitMinBytes)
}

// planner gathers the snapshots and the peers that some queries need.
type planner struct {
	Inputs
	snapshots     []*clusterv1.Snapshot
	peers         []*storev1.Member
	userDatabases map[string]string
}

// bind adds the snapshots that a query reads, one for each of the user's databases, each after those that it reads itself.
func (pl *planner) bind(q *resolve.Query, spread bool) Binding {
	b := Binding{Query: q, databases: map[string]string{}, userDatabases: pl.userDatabases}
	for _, database := range q.Databases {
		b.databases[database] = engine.EmptyDatabase
	}
	if name, ok := pl.SystemDatabases[q]; ok {
		b.databases[model.SystemDatabase] = name
		pl.userDatabases[name] = model.SystemDatabase
	}
	specs := map[string]*clusterv1.Snapshot{}
	// A snapshot is named by its contents, so the order in which the query names its tables must not show in it.
	for _, s := range slices.SortedFunc(slices.Values(q.Sources), func(a, b resolve.Source) int { return cmp.Compare(a.Name, b.Name) }) {
		if s.Kind == resolve.ScopeKind {
			for database, name := range pl.bind(s.Inner, spread).databases {
				b.databases[s.Name+database] = name
			}
			continue
		}
		if specs[s.Database] == nil {
			specs[s.Database] = &clusterv1.Snapshot{}
		}
		pl.addSource(specs[s.Database], s, spread)
	}
	for _, database := range slices.Sorted(maps.Keys(specs)) {
		b.databases[database] = pl.SnapshotName(specs[database])
		pl.snapshots = append(pl.snapshots, specs[database])
	}
	for _, s := range q.Sources {
		switch {
		case s.Kind == resolve.ScopeKind:
		case s.Dictionary != nil:
			pl.userDatabases[b.databases[s.Database]] = s.Dictionary.Def.Database
		default:
			pl.userDatabases[b.databases[s.Database]] = s.Database
		}
	}
	return b
}

// addSource puts a table, a dictionary or a view into a snapshot.
func (pl *planner) addSource(spec *clusterv1.Snapshot, s resolve.Source, spread bool) {
	switch {
	case s.Lake != nil:
		reading := pl.Lakes[s.Lake]
		t := lakeAsBuckets(reading)
		spec.Tables = append(spec.Tables, &clusterv1.SnapshotTable{Name: s.Name, Table: t.Def, Shares: pl.shares(t, spread),
			Lake: reading})
	case s.Table != nil:
		spec.Tables = append(spec.Tables, &clusterv1.SnapshotTable{Name: s.Name, Table: s.Table.Def, Shares: pl.shares(s.Table, spread)})
	case s.Dictionary != nil:
		pl.addDictionary(spec, s)
	default:
		pl.addView(spec, s, spread)
	}
}
