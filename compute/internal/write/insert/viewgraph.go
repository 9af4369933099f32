package insert

import (
	"context"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// viewGraph is all the tables that an insert writes, and how rows pass between them. It has no cycle.
type viewGraph struct {
	// tables begins with the one into which the engine inserts. That is the table which the statement names, or the one behind it.
	tables []*meta.Table
	edges  []edge
	// buffered has the indexes of the tables that get their rows from a Buffer table.
	buffered []int
}

// edge passes rows from one table of a graph to another: through a materialized view's query, or else as they are.
type edge struct {
	from, to int
	// view is the materialized view, and query is its analysis. Both are nil if the rows pass as they are.
	view  *storev1.Table
	query *resolve.Query
	// columns declares the view's columns. With them the engine takes the query as it is, and reads it under the insert's settings.
	columns string
}

// newViewGraph follows an insert's rows through the catalog, and checks the grants of each step.
func newViewGraph(ctx context.Context, in Input) (*viewGraph, error) {
	names := in.CatalogAt(in.Head)
	analyzeFeed := func(view, source *meta.Table) (*resolve.Query, error) {
		return in.Resolver.AnalyzeFeed(ctx, view, source, in.Caller, names)
	}
	b := graphBuilder{
		head:               in.Head,
		names:              names,
		analyzeFeed:        analyzeFeed,
		consuming:          in.Consuming,
		skipMissingTargets: in.Settings.On("ignore_materialized_views_with_dropped_target_table"),
	}
	_, err := b.add(in.Table, in.Caller, false, nil)
	return &b.graph, err
}

type graphBuilder struct {
	graph viewGraph
	head  *meta.Head
	names resolve.Catalog
	// analyzeFeed analyzes a materialized view's query for the user who inserts.
	analyzeFeed func(view, source *meta.Table) (*resolve.Query, error)
	// consuming is Input.Consuming.
	consuming bool
	// skipMissingTargets leaves out the views whose TO table does not exist.
	skipMissingTargets bool
}

// add adds a table and all that it feeds, and returns the index of the table that takes its rows. caller is whose grants count.
// fromOwnQuery says that t is a materialized view, whose query brings the rows. path has the tables that they have passed through.
func (b *graphBuilder) add(t *meta.Table, caller auth.Principal, fromOwnQuery bool, path []*meta.Table) (index int, err error) {
	def := t.Def
	if err := checkWritable(def, b.consuming && len(path) == 0); err != nil {
		return 0, err
	}
	if slices.Contains(path, t) || len(path) == scope.MaxForwards {
		const text = "Materialized views feed %s.%s in a circle, or through more than %d tables"
		return 0, cherr.New(cherr.TooDeep, text, def.Database, def.Name, scope.MaxForwards)
	}
	path = append(slices.Clip(path), t)
	views := b.viewsOf(def)
	var target *meta.Table
	if model.KindOf(def).Forwards() {
		if caller, err = caller.Behind(b.head, def); err != nil {
			return 0, err
		}
		if target, err = resolve.TableToChange(b.names, caller, auth.Insert, def.Target.Database, def.Target.Name); err != nil {
			return 0, err
		}
		// A table that only hands its rows on, and adds no defaults to them, needs no scratch copy.
		if len(views) == 0 && (fromOwnQuery || resolve.SameColumns(def, target.Def)) {
			return b.addTarget(def, target, caller, path)
		}
	}
	if index = slices.Index(b.graph.tables, t); index >= 0 {
		return index, nil
	}
	index = len(b.graph.tables)
	b.graph.tables = append(b.graph.tables, t)
	if target != nil {
		to, err := b.addTarget(def, target, caller, path)
		if err != nil {
			return 0, err
		}
		b.graph.edges = append(b.graph.edges, edge{from: index, to: to})
	}
	for _, view := range views {
		if err := b.addView(index, view, caller, path); err != nil {
			return 0, err
		}
	}
	return index, nil
}

// addTarget is add for the table to which another passes its rows on.
func (b *graphBuilder) addTarget(from *storev1.Table, target *meta.Table, caller auth.Principal, path []*meta.Table) (int, error) {
	index, err := b.add(target, caller, false, path)
	if schema.EngineName(from) == "Buffer" {
		b.graph.buffered = append(b.graph.buffered, index)
	}
	return index, err
}

// addView adds a materialized view of the table with an index.
func (b *graphBuilder) addView(from int, view *meta.Table, caller auth.Principal, path []*meta.Table) error {
	if to := view.Def.Target; b.skipMissingTargets && to != nil && b.head.Table(to.Database, to.Name) == nil {
		return nil
	}
	query, err := b.analyzeFeed(view, b.graph.tables[from])
	if err != nil {
		return err
	}
	to, err := b.add(view, caller, true, path)
	if err != nil {
		return err
	}
	b.graph.edges = append(b.graph.edges, edge{from: from, to: to, view: view.Def, query: query, columns: schema.TypedColumns(view.Def)})
	return nil
}

// viewsOf returns the materialized views that rows inserted into a table run. As on one server, the rows that a table is created
// with run none of the views that read its name, and rows that reach a materialized view run only the views of its TO table.
func (b *graphBuilder) viewsOf(def *storev1.Table) []*meta.Table {
	if b.head.ByID(def.Id) == nil || model.KindOf(def).HasQuery() {
		return nil
	}
	return b.head.ViewsOf(def)
}

// checkWritable refuses a table that takes no rows. fromOwnSource says that they come from the topic or lake that it follows.
func checkWritable(def *storev1.Table, fromOwnSource bool) error {
	kind := model.KindOf(def)
	switch {
	case kind.IsComputed() || kind == model.MergeTable:
		return cherr.New(cherr.NotImplemented, "Method write is not supported by storage %s", schema.EngineName(def))
	case kind.IsKafka() && !fromOwnSource || def.Database == model.DeadLetterDatabase:
		return cherr.Unsupported("Writing to Kafka or to system.dead_letter_queue")
	case kind == model.IcebergTable && !fromOwnSource:
		return cherr.Unsupported("Writing to a table of engine %s", schema.LakeEngine)
	}
	return nil
}

func (g *viewGraph) defs() []*storev1.Table {
	defs := make([]*storev1.Table, len(g.tables))
	for i, t := range g.tables {
		defs[i] = t.Def
	}
	return defs
}

// queries returns those of the materialized views, in the order of their edges.
func (g *viewGraph) queries() (queries []*resolve.Query) {
	for _, e := range g.edges {
		if e.query != nil {
			queries = append(queries, e.query)
		}
	}
	return queries
}

// downstream marks the tables with some indexes, and all that their rows pass on to.
func (g *viewGraph) downstream(indexes []int) []bool {
	marked := make([]bool, len(g.tables))
	var mark func(index int)
	mark = func(index int) {
		marked[index] = true
		for _, e := range g.edges {
			if e.from == index && !marked[e.to] {
				mark(e.to)
			}
		}
	}
	for _, index := range indexes {
		mark(index)
	}
	return marked
}

// behind marks the tables that rows reach by way of one of the chosen edges.
func (g *viewGraph) behind(chosen func(edge) bool) []bool {
	var indexes []int
	for _, e := range g.edges {
		if chosen(e) {
			indexes = append(indexes, e.to)
		}
	}
	return g.downstream(indexes)
}

// makesSnowflakeIDs reports whether a view or a default in the graph may make ids that are unique only on one node.
func (g *viewGraph) makesSnowflakeIDs(records *meta.Records) bool {
	inQuery := func(q *resolve.Query) bool { return resolve.MakesSnowflakeIDs(records, q.SQL) }
	return resolve.MakesSnowflakeIDs(records, "", g.defs()...) ||
		slices.ContainsFunc(g.queries(), func(q *resolve.Query) bool { return anyWithin(q, inQuery) })
}

// anyWithin reports whether a query matches, or that of any view or dictionary that it leads to.
func anyWithin(q *resolve.Query, matches func(*resolve.Query) bool) bool {
	return matches(q) || slices.ContainsFunc(q.Sources, func(s resolve.Source) bool { return s.Inner != nil && anyWithin(s.Inner, matches) })
}
