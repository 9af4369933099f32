package door

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// createMaterialized commits a materialized view after other steps. One with an ENGINE holds its own parts.
func (c *call) createMaterialized(ctx context.Context, v schema.ViewClauses, database, name string, ops []*storev1.Op) error {
	c.Defining = true
	view, err := c.readView(v, true)
	if err != nil {
		return err
	}
	def := &storev1.Table{Id: layout.NewID(), Database: database, Name: name, Buckets: 1, Target: v.To}
	if v.To == nil {
		if def, err = c.defineInner(ctx, v, database, name); err != nil {
			return err
		}
	}
	def.View = view
	selected, err := c.checkFeed(ctx, def, v)
	if err != nil {
		return err
	}
	if source := c.Head.Table(view.Source.Database, view.Source.Name); v.Populate && source != nil && source.Def.Kafka != nil {
		return cherr.Unsupported("POPULATE from a Kafka table")
	}
	if err := cmp.Or(c.checkFollower(def, v.Populate), c.checkFires(view)); err != nil {
		return err
	}
	if !v.Populate {
		return c.commitViews(ctx, append(ops, createOp(def))...)
	}
	return c.populate(ctx, def, selected, ops)
}

func (c *call) defineInner(ctx context.Context, v schema.ViewClauses, database, name string) (*storev1.Table, error) {
	text := v.Storage + " EMPTY AS " + v.Query
	if v.Columns != "" {
		text = "(" + v.Columns + ") " + text
	}
	spec, err := c.readTableSpec(sqltext.NewCursor(text))
	if err != nil {
		return nil, err
	}
	def, err := c.define(ctx, database, name, spec)
	if err != nil {
		return nil, err
	}
	if def.Schema.Comment = v.Comment; def.Target != nil || def.Lake != nil {
		return nil, cherr.Unsupported("Engine %s in a materialized view", schema.EngineName(def))
	}
	return def, nil
}

// checkFeed has the engine check a materialized view's query against the table that it fills. It sets the
// view's source, and with TO its columns, and returns the columns of the query.
func (c *call) checkFeed(ctx context.Context, def *storev1.Table, v schema.ViewClauses) ([]*storev1.Column, error) {
	t, filled, lenient := sqltext.Parse(def.View.Query), def, c.Settings.On("allow_materialized_view_with_bad_select")
	for i := range t.Len() {
		if t.At(i).Is("{") && t.At(i+1).IsName() && t.At(i+2).Is(":") {
			return nil, cherr.Unsupported("A parameter in a materialized view's query")
		}
	}
	if def.Target != nil {
		target, err := c.Table(auth.Insert, def.Target.Database, def.Target.Name)
		if filled = nil; err == nil {
			filled = target.Def
		} else if !lenient || !cherr.Has(err, cherr.UnknownTable) {
			return nil, err
		}
	} else {
		v.Columns = ""
	}
	def.View.Source = &storev1.Reference{}
	d, drop, err := c.newDraft(ctx, &storev1.Table{Database: def.Database, Name: def.Name, View: def.View})
	if err != nil {
		return nil, err
	}
	defer drop()
	spare := sqltext.Name(d.scratch, spareName)
	if filled != nil {
		if err := c.Engine.Exec(ctx, "CREATE TABLE "+spare+" "+schema.ReadColumns(filled)+" ENGINE = Null"); err != nil {
			return nil, err
		}
	}
	if err := d.tryView(ctx, "CREATE MATERIALIZED VIEW "+d.table()+" TO "+spare, v); err != nil {
		return nil, err
	}
	if def.Target != nil {
		def.Schema, def.Columns = d.def.Schema, d.def.Columns
	}
	if source := c.Head.Table(def.View.Source.Database, def.View.Source.Name); source != nil {
		_, err = resolve.AnalyzeFeed(&meta.Table{Def: def}, source, c.Caller, c.Catalog())
	} else if lenient && t.Find(0, t.Len(), "FROM") < t.Len() {
		err = cherr.Unsupported("A materialized view whose source does not exist")
	}
	return d.def.Columns, err
}

// checkFires refuses a materialized view that no insert could run.
func (c *call) checkFires(view *storev1.View) error {
	const never = "A materialized view of %s, which would never run since %s,"
	source := c.Head.Table(view.Source.Database, view.Source.Name)
	switch {
	case source == nil || source.Def.Database == model.DeadLetterDatabase:
		return cherr.Unsupported(never, "a system table or of no table", "only an INSERT into the first table after FROM runs it")
	case schema.KindOf(source.Def) == schema.MaterializedView:
		return cherr.Unsupported(never, "materialized view "+source.Def.Name, "that one's rows run only the views of its TO table")
	case source.Def.View != nil || model.IsMerge(source.Def):
		return cherr.Unsupported(never, source.Def.Name, "nothing is inserted into a table of engine "+schema.EngineName(source.Def))
	}
	return nil
}

// populate commits a view, and then the rows that its source had at that version. Later inserts feed the
// view, and earlier ones that have not committed are refused, so each row counts once.
// The steps that drop what it replaces wait for the second commit, and it has another name until then.
func (c *call) populate(ctx context.Context, def *storev1.Table, selected []*storev1.Column, replaced []*storev1.Op) error {
	name := def.Name
	if def.View.Filling = true; len(replaced) > 0 {
		def.Name = ".tmp_replace_" + def.Id
	}
	ops := []*storev1.Op{createOp(def)}
	if source := c.storeOf(c.Head.Table(def.View.Source.Database, def.View.Source.Name)); source != nil {
		fenced := proto.CloneOf(source.Def)
		fenced.FedFrom++
		fence, err := c.alterBeside(ctx, source, fenced)
		if err != nil {
			return err
		}
		ops = append(ops, fence)
	}
	ticket := c.Meta.Begin(c.Head)
	if err := ticket.Commit(ctx, ops...); err != nil {
		return err
	}
	settable := map[string]bool{}
	for _, c := range def.Columns {
		settable[c.Name] = c.DefaultKind == "" || c.DefaultKind == "DEFAULT"
	}
	var names []string
	for _, column := range selected {
		if settable[column.Name] {
			names = append(names, sqltext.Name(column.Name))
		}
	}
	list := strings.Join(names, ", ")
	head, err := c.Hold.At(ctx, ticket.Committed)
	if err == nil && head.ByID(def.Id) == nil {
		return cherr.New(cherr.UnknownTable, "Materialized view %s.%s was dropped", def.Database, def.Name)
	}
	if err == nil {
		c.Head, c.Source, c.Defining = head, head, false
		ready := proto.CloneOf(head.ByID(def.Id).Def)
		ready.Name, ready.View.Filling = name, false
		s := c.WithSQL("INSERT INTO " + sqltext.Name(def.Database, def.Name) + " (" + list + ") SELECT " + list + " FROM (" + def.View.Query + ")")
		err = c.fill(ctx, s, head.ByID(def.Id), append(replaced, alterOp(ready))...)
	}
	if err != nil && !cherr.Has(err, cherr.UnknownStatusOfInsert) {
		return errors.Join(err, c.Meta.Commit(context.WithoutCancel(ctx), c.Head, dropTable(def, false)))
	}
	return err
}

// storeOf returns the table that holds another's parts, or nil if there is no single one.
func (c *call) storeOf(t *meta.Table) *meta.Table {
	for hops := 0; t != nil && !model.Stores(t.Def); hops++ {
		if t.Def.Target == nil || model.IsMerge(t.Def) || hops == scope.MaxForwards {
			return nil
		}
		t = c.Head.Table(t.Def.Target.Database, t.Def.Target.Name)
	}
	return t
}

// modifyQuery gives a materialized view another query. It runs for whoever wrote it.
func (a *alteration) modifyQuery(ctx context.Context, sql string) error {
	def := proto.CloneOf(a.table.Def)
	if schema.KindOf(def) != schema.MaterializedView {
		return cherr.Unsupported("MODIFY QUERY of anything but a materialized view")
	}
	if def.View.Filling {
		return scope.ErrRace
	}
	v := schema.ViewClauses{Query: sql, Security: def.View.Security, Comment: def.Schema.Comment}
	var err error
	a.Defining = true
	if def.View, err = a.readView(v, true); err != nil {
		return err
	}
	if _, err := a.checkFeed(ctx, def, v); err != nil {
		return err
	}
	if err := cmp.Or(a.checkFollower(def, false), a.checkFires(def.View)); err != nil {
		return err
	}
	// In the queue, nothing would keep the columns that the query reads, or its definer, from being dropped.
	op, err := a.alterBeside(ctx, a.table, def)
	if err != nil {
		return err
	}
	return a.commitViews(ctx, op)
}

// checkViews refuses a table's new definition if it lacks a column that a materialized view reads, since no insert could run then.
func (d *draft) checkViews(ctx context.Context, old *meta.Table) error {
	for _, view := range d.Head.ViewsOf(old.Def) {
		q, err := resolve.AnalyzeFeed(view, old, d.Caller, d.Catalog())
		if err != nil {
			continue // It is broken already.
		}
		err = d.Runner.Run(ctx, d.Head, q, exec.ShapeOnly, func(ctx context.Context, b *exec.Bound) error {
			b.SetBlock(d.scratch)
			req := b.Request("")
			req.SQL = "DESCRIBE (" + req.SQL + "\n)"
			return d.Engine.Run(ctx, req)
		})
		if !cherr.Has(err, cherr.UnknownIdentifier) {
			continue
		}
		name := "a materialized view"
		if d.Caller.Need(auth.Show, view.Def.Database, view.Def.Name) == nil {
			name = "materialized view " + view.Def.Database + "." + view.Def.Name
		}
		return cherr.New(cherr.ColumnInUse, "Cannot drop a column of %s.%s that %s reads", old.Def.Database, old.Def.Name, name)
	}
	return nil
}
