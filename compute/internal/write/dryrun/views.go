package dryrun

import (
	"context"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// CreateView makes the view that Def describes, for its definer if it has one, and reads its schema and columns back. columns is the
// user's list of them, or empty. A materialized view writes to the helper table, and gets its source set.
func (t *Table) CreateView(ctx context.Context, columns, comment string) error {
	materialized := model.KindOf(t.Def).IsMaterialized()
	create := "CREATE VIEW " + t.name()
	if materialized {
		create = "CREATE MATERIALIZED VIEW " + t.name() + " TO " + t.Helper()
	}
	if columns != "" {
		create += " (" + columns + ")"
	}
	s := t.scope.WithSQL(create + " AS " + t.Def.View.Query)
	if t.Def.View.Definer != "" {
		var err error
		if s.Caller, err = t.scope.Caller.Behind(t.scope.Source, t.Def); err != nil {
			return err
		}
	}
	q, err := t.scope.Analyze(ctx, s)
	if err != nil {
		return err
	}
	err = t.runner.Try(ctx, t.scope.Head, q, exec.ShapeOnly, t.scope.Attempt, func(ctx context.Context, b *exec.Bound) error {
		req := b.Request("")
		req.Params.Del("query_id")
		if err := t.engine.Run(ctx, req); err != nil || !materialized {
			return err
		}
		return t.readSource(ctx, b)
	})
	if err != nil {
		return err
	}
	return t.readViewBack(ctx, comment)
}

// readSource sets the source of a materialized view to the table whose inserts would run it in the engine, if the catalog has that.
func (t *Table) readSource(ctx context.Context, b *exec.Bound) error {
	sources, err := engine.Select[struct {
		Database string `ch:"database"`
		Name     string `ch:"name"`
	}](ctx, t.engine, "SELECT database, name FROM system.tables WHERE has(dependencies_database, '"+t.database+"')")
	for _, row := range sources {
		if database := b.UserDatabase(row.Database); t.scope.Head.Table(database, row.Name) != nil {
			t.Def.View.Source = &storev1.Reference{Database: database, Name: row.Name}
		}
	}
	return err
}

func (t *Table) readViewBack(ctx context.Context, comment string) error {
	created, err := t.createQuery(ctx)
	if err != nil {
		return err
	}
	cur := sqltext.NewCursor(sqltext.Escape(created))
	cur.Pos = cur.Find(0, cur.Len(), ".") + 2 // Past the view's name.
	made, err := schema.ReadView(cur, "")
	if err != nil {
		return err
	}
	if strings.Contains(made.Columns, engine.Prefix) {
		return cherr.Unsupported("A view's column that names a table and has no alias")
	}
	t.Def.Schema = schema.StandIn(made.Columns, "View")
	t.Def.Schema.Comment = comment
	return t.readColumns(ctx)
}

// CreateDictionary makes the dictionary that Def describes, without a source, and reads its schema and columns back.
func (t *Table) CreateDictionary(ctx context.Context, comment string) error {
	create := "CREATE DICTIONARY " + t.name() + " " + t.Def.View.Dictionary.Clauses + " SOURCE(NULL())"
	if err := t.runner.Exec(ctx, t.scope.Head, t.scope.WithSQL(create)); err != nil {
		return err
	}
	if err := t.readColumns(ctx); err != nil {
		return err
	}
	columns := schema.ReadColumns(t.Def)
	t.Def.Schema = schema.StandIn(columns[1:len(columns)-1], "Dictionary")
	t.Def.Schema.Comment = comment
	return nil
}

// CheckViews refuses the altered copy of a table if it lacks a column that a materialized view reads, since no insert could run then.
func (t *Table) CheckViews(ctx context.Context, old *meta.Table) error {
	for _, view := range t.scope.Head.ViewsOf(old.Def) {
		q, err := t.scope.Resolver.AnalyzeFeed(ctx, view, old, t.scope.Caller, t.scope.Catalog())
		if err != nil {
			continue // The view is broken already.
		}
		err = t.runner.Try(ctx, t.scope.Head, q, exec.ShapeOnly, t.scope.Attempt, func(ctx context.Context, b *exec.Bound) error {
			b.SetBlock(t.database)
			req := b.Request("")
			req.SQL = "DESCRIBE (" + req.SQL + "\n)"
			return t.engine.Run(ctx, req)
		})
		if !cherr.Has(err, cherr.UnknownIdentifier) {
			continue
		}
		name := "a materialized view"
		if t.scope.Caller.Need(auth.Show, view.Def.Database, view.Def.Name) == nil {
			name = "materialized view " + view.Def.Database + "." + view.Def.Name
		}
		return cherr.New(cherr.ColumnInUse, "Cannot drop a column of %s.%s that %s reads", old.Def.Database, old.Def.Name, name)
	}
	return nil
}
