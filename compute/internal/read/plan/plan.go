// Package plan decides, for one run of a query, which snapshots it reads and which engine scans which buckets.
// It does no I/O of its own: all that it goes by, the placement and the time included, is in its Inputs.
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan/stage"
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
	// Spread lets tables of SplitMinBytes or more be read in shares on several nodes. Asker is then needed.
	Spread        bool
	SplitMinBytes uint64
	Asker         Asker
	// ExchangeDatabase is a new name for the database of the plan's exchanges. Without one, it has none.
	ExchangeDatabase string
	// MemoryBytes is what the query may take on a node, and CacheBytes the size of a node's cache. 0 is no limit.
	MemoryBytes, CacheBytes uint64
	// ShapeOnly gives the query its tables without their parts.
	ShapeOnly bool
	Now       time.Time

	Functions *stage.Functions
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
	// LimitsGroups is as in stage.Plan.
	LimitsGroups bool
	// Stages describes each of them in a line.
	Stages []string

	// obstacle is why the query has no stages, if it has none.
	obstacle error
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
	p, err := Plan{}, errNothingSplit
	if in.Spread && mayReadBytes(q, in.SplitMinBytes) {
		p, err = makeStaged(in, q, userDatabases)
	}
	if err != nil {
		root := planner{Inputs: in, userDatabases: userDatabases}
		p = Plan{Root: root.bind(q), obstacle: err}
		p.Snapshots = root.snapshots
	}
	feeds := planner{Inputs: in, userDatabases: userDatabases, snapshots: p.Local}
	for _, feed := range q.Feeds {
		p.Feeds = append(p.Feeds, feeds.bind(feed))
	}
	p.Local = feeds.snapshots
	return p
}

var errNothingSplit = errors.New("no table is split")

// mayReadBytes reports whether a query may read a table of at least this size.
func mayReadBytes(q *resolve.Query, least uint64) bool {
	return readsAny(q, func(s resolve.Source) bool {
		_, _, bytes := s.Table.Totals()
		return bytes >= least || s.Lake != nil
	})
}

// readsAny reports whether a query reads a table that matches, itself or through a view.
func readsAny(q *resolve.Query, matches func(resolve.Source) bool) bool {
	return slices.ContainsFunc(q.Sources, func(s resolve.Source) bool {
		if s.Table == nil {
			return s.Inner != nil && s.Dictionary == nil && readsAny(s.Inner, matches)
		}
		return matches(s)
	})
}

// Distribution returns the lines with which EXPLAIN ends: one for each stage, and one that says on how many nodes the plan runs, or why
// on just one.
func (p Plan) Distribution(splitMinBytes uint64) []string {
	var obstacle *stage.Obstacle
	switch {
	case p.Nodes() > 1:
		return append(slices.Clip(p.Stages), fmt.Sprintf("Distributed over %d nodes", p.Nodes()))
	case p.obstacle == nil:
		return []string{"Not distributed: this node owns all the buckets that the query needs"}
	case errors.Is(p.obstacle, errNothingSplit):
		return []string{fmt.Sprintf("Not distributed: no table has %d bytes or more and parts on another node", splitMinBytes)}
	case errors.As(p.obstacle, &obstacle):
		return []string{"Not distributed: the query uses " + obstacle.What}
	}
	reason, _, _ := strings.Cut(p.Root.Unmask(p.obstacle.Error()), " In scope ")
	return []string{fmt.Sprintf("Not distributed: a part of the query cannot run by itself: %.200s", strings.Join(strings.Fields(reason), " "))}
}

// planner gathers the snapshots that some queries need.
type planner struct {
	Inputs
	snapshots     []*clusterv1.Snapshot
	names         map[string]bool
	userDatabases map[string]string
}

// add adds a snapshot, unless it has it, and returns its name. database is the user's name for it, if there is one.
func (pl *planner) add(spec *clusterv1.Snapshot, database string) string {
	name := pl.SnapshotName(spec)
	if pl.names == nil {
		pl.names = map[string]bool{}
	}
	if !pl.names[name] {
		pl.names[name], pl.snapshots = true, append(pl.snapshots, spec)
	}
	if database != "" {
		pl.userDatabases[name] = database
	}
	return name
}

// bind adds the snapshots that a query reads whole, one for each of the user's databases, each after those that it reads itself.
func (pl *planner) bind(q *resolve.Query) Binding {
	b := Binding{Query: q, databases: map[string]string{}, userDatabases: pl.userDatabases}
	names := slices.Clone(q.Databases)
	if _, ok := pl.SystemDatabases[q]; ok {
		names = append(names, model.SystemDatabase)
	}
	for _, s := range q.Sources {
		if s.Kind != resolve.ScopeKind {
			names = append(names, s.Database)
			continue
		}
		for database, name := range pl.bind(s.Inner).databases {
			b.databases[s.Name+database] = name
		}
	}
	slices.Sort(names)
	for _, database := range slices.Compact(names) {
		b.databases[database] = pl.bindDatabase(q, database)
	}
	return b
}

// bindDatabase adds the snapshot with a query's sources in one database, and returns the engine's name for that database.
func (pl *planner) bindDatabase(q *resolve.Query, database string) string {
	sources := slices.DeleteFunc(slices.Clone(q.Sources), func(s resolve.Source) bool {
		return s.Database != database || s.Kind == resolve.ScopeKind
	})
	if name, ok := pl.SystemDatabases[q]; ok && database == model.SystemDatabase && len(sources) == 0 {
		pl.userDatabases[name] = database
		return name
	}
	if len(sources) == 0 {
		return engine.EmptyDatabase
	}
	// A snapshot is named by its contents, so the order in which the query names its tables must not show in it.
	slices.SortFunc(sources, func(a, b resolve.Source) int { return cmp.Compare(a.Name, b.Name) })
	spec := &clusterv1.Snapshot{}
	for _, s := range sources {
		pl.addSource(spec, s)
		if s.Dictionary != nil {
			database = s.Dictionary.Def.Database
		}
	}
	return pl.add(spec, database)
}

// addSource puts a whole table, a dictionary or a view into a snapshot.
func (pl *planner) addSource(spec *clusterv1.Snapshot, s resolve.Source) {
	switch {
	case s.Table != nil:
		t, share := pl.tableOf(s), &clusterv1.Share{}
		if !pl.ShapeOnly {
			share.Buckets = t.Buckets
		}
		// A share that names no engine is for every node that reads the table.
		table := &clusterv1.SnapshotTable{Name: s.Name, Table: t.Def, Shares: []*clusterv1.Share{share}, Lake: pl.Lakes[s.Lake]}
		spec.Tables = append(spec.Tables, table)
	case s.Dictionary != nil:
		pl.addDictionary(spec, s)
	default:
		pl.addView(spec, s)
	}
}
