package door

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxFlowDepth is how many tables an inserted row may pass through.
const maxFlowDepth = 32

// flow is all the tables that an insert writes, the one that it names first, and how rows pass between them.
type flow struct {
	head   *meta.Head
	names  resolve.Catalog
	tables []*meta.Table
	feeds  []feed
	// lenient leaves out the views whose TO table does not exist.
	lenient bool
	// inserter is whom currentUser() names in the views.
	inserter auth.Principal
	// consuming says that the first table is a Kafka or Iceberg table, and the rows are its own.
	consuming bool
	// buffered has the places of the tables that rows reach through a Buffer table.
	buffered []int
}

// feed passes rows from one of a flow's tables to another: through a materialized view's query, or else as they are.
type feed struct {
	from, to int
	query    *resolve.Query
	// columns are the view's. With them the engine takes the query as it is, and reads it under the insert's settings.
	columns string
	// view is the definition of the view.
	view *storev1.Table
}

// start fills in a flow that has only its options, for a call's insert into a table.
func (f *flow) start(c *call, table *meta.Table) error {
	f.head, f.names, f.inserter = c.Head, c.CatalogAt(c.Head), c.Caller
	_, err := f.enter(table, c.Caller, false, nil)
	return err
}

// enter adds a table and all that it feeds, and returns its place. byView says that its own query brings the rows.
func (f *flow) enter(t *meta.Table, caller auth.Principal, byView bool, path []*meta.Table) (at int, err error) {
	def, views := t.Def, f.head.ViewsOf(t.Def)
	if kind := schema.KindOf(def); kind == schema.View || kind == schema.Dictionary || model.IsMerge(def) {
		return 0, cherr.New(cherr.NotImplemented, "Method write is not supported by storage %s", schema.EngineName(def))
	}
	if def.Kafka != nil && (len(path) > 0 || !f.consuming) || def.Database == model.DeadLetterDatabase {
		return 0, cherr.Unsupported("Writing to Kafka or to system.dead_letter_queue")
	}
	if def.Lake != nil && (len(path) > 0 || !f.consuming) {
		return 0, cherr.Unsupported("Writing to a table of engine %s", schema.LakeEngine)
	}
	if slices.Contains(path, t) || len(path) == maxFlowDepth {
		return 0, cherr.New(cherr.TooDeep, "Materialized views feed %s.%s in a circle, or through more than %d tables", def.Database, def.Name, maxFlowDepth)
	}
	if f.head.ByID(def.Id) == nil {
		views = nil // As on one server, the rows that a table is created with run none of the views of its name.
	}
	if path = append(slices.Clip(path), t); def.View != nil {
		views = nil // As on one server, rows that reach a materialized view run only the views of its TO table.
	}
	var target *meta.Table
	if def.Target != nil {
		if caller, err = caller.Behind(f.head, def); err != nil {
			return 0, err
		}
		if target, err = resolve.NeedTable(f.names, caller, auth.Insert, def.Target.Database, def.Target.Name); err != nil {
			return 0, err
		}
		if len(views) == 0 && (byView || resolve.SameColumns(def, target.Def)) {
			return f.enterTarget(def, target, caller, path)
		}
	}
	if at = slices.Index(f.tables, t); at >= 0 {
		return at, nil
	}
	at, f.tables = len(f.tables), append(f.tables, t)
	if target != nil {
		to, err := f.enterTarget(def, target, caller, path)
		if err != nil {
			return 0, err
		}
		f.feeds = append(f.feeds, feed{from: at, to: to})
	}
	for _, view := range views {
		if to := view.Def.Target; f.lenient && to != nil && f.head.Table(to.Database, to.Name) == nil {
			continue
		}
		next := feed{from: at, columns: schema.TypedColumns(view.Def), view: view.Def}
		if next.query, err = resolve.AnalyzeFeed(view, t, f.inserter, f.names); err == nil {
			next.to, err = f.enter(view, caller, true, path)
		}
		if err != nil {
			return 0, err
		}
		f.feeds = append(f.feeds, next)
	}
	return at, nil
}

// enterTarget is enter for the table that another passes its rows on to.
func (f *flow) enterTarget(from *storev1.Table, target *meta.Table, caller auth.Principal, path []*meta.Table) (int, error) {
	at, err := f.enter(target, caller, false, path)
	if schema.EngineName(from) == "Buffer" {
		f.buffered = append(f.buffered, at)
	}
	return at, err
}

func (f *flow) defs() (defs []*storev1.Table) {
	for _, t := range f.tables {
		defs = append(defs, t.Def)
	}
	return defs
}

func (f *flow) queries() (queries []*resolve.Query) {
	for _, feed := range f.feeds {
		if feed.query != nil {
			queries = append(queries, feed.query)
		}
	}
	return queries
}

// connect makes each feed a materialized view in the engine, between the tables' scratch copies in these databases.
// bound has one for each of the flow's queries.
func (f *flow) connect(ctx context.Context, e *engine.Engine, databases []string, bound []*exec.Bound) error {
	table := func(i int) string { return sqltext.Name(databases[i], f.tables[i].Def.Name) }
	for i, feed := range f.feeds {
		sql, current := "SELECT * FROM "+table(feed.from), engine.EmptyDatabase
		if feed.query != nil {
			bound[0].SetBlock(databases[feed.from])
			sql, current, bound = bound[0].Render(""), bound[0].Current(), bound[1:]
		}
		user, _ := e.Account(engine.Request{Outside: feed.query != nil && feed.query.Outside})
		name := sqltext.Name(databases[feed.from], fmt.Sprint(engine.Prefix, "feed_", i))
		if err := e.ExecIn(ctx, current, "CREATE MATERIALIZED VIEW "+name+" TO "+table(feed.to)+" "+feed.columns+" DEFINER = "+user+" SQL SECURITY DEFINER AS "+sql); err != nil {
			return err
		}
	}
	return nil
}
