package door

import (
	"cmp"
	"context"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// readView returns the query of a view, and who it runs for.
func (c *call) readView(v schema.ViewClauses, materialized bool) (*storev1.View, error) {
	view := &storev1.View{Database: c.Database, Security: v.Security}
	if v.Security == "DEFINER" || materialized {
		view.Definer = cmp.Or(v.Definer, c.Client.User)
	}
	if materialized && v.Security == "INVOKER" {
		return nil, cherr.New(cherr.BadArguments, "A materialized view cannot have SQL SECURITY INVOKER")
	}
	if view.Definer != "" && view.Definer != c.Client.User {
		if _, err := auth.UserAt(c.Head, view.Definer); err != nil || !c.Caller.IsDefault() {
			if err = cmp.Or(c.Caller.Need(auth.Manage, "", ""), err); err != nil {
				return nil, err
			}
		}
	}
	if c.ReadsPast() {
		return nil, cherr.Unsupported("as_of in a view's definition")
	}
	q, err := c.Analyze(c.WithSQL(v.Query))
	if err != nil {
		return nil, err
	}
	if q.Temporary() {
		return nil, cherr.Unsupported("A view over a temporary table")
	}
	view.Query = q.Qualified()
	return view, nil
}

// defineView returns the definition of a plain view.
func (c *call) defineView(ctx context.Context, v schema.ViewClauses, database, name string) (*storev1.Table, error) {
	view, err := c.readView(v, false)
	if err != nil {
		return nil, err
	}
	if t := sqltext.Parse(v.Columns); t.Len() == 1 || t.At(1).Is(",") { // Only names.
		view.Query, v.Columns = "SELECT * FROM ("+view.Query+") AS "+sqltext.Name(name)+"("+v.Columns+")", ""
	}
	d, drop, err := c.newDraft(ctx, &storev1.Table{Id: layout.NewID(), Database: database, Name: name, Buckets: 1, View: view})
	if err != nil {
		return nil, err
	}
	defer drop()
	return d.def, d.tryView(ctx, "CREATE VIEW "+d.table(), v)
}

// tryView has the engine check the draft's query, and takes the columns from it. For a materialized view it also finds the source.
func (d *draft) tryView(ctx context.Context, create string, v schema.ViewClauses) error {
	view := d.def.View
	if v.Columns != "" {
		create += " (" + v.Columns + ")"
	}
	s := d.WithSQL(create + " AS " + view.Query)
	if view.Definer != "" {
		var err error
		if s.Caller, err = d.Caller.Behind(d.Source, d.def); err != nil {
			return err
		}
	}
	q, err := d.Analyze(s)
	if err != nil {
		return err
	}
	err = d.Runner.Run(ctx, d.Head, q, exec.ShapeOnly, func(ctx context.Context, b *exec.Bound) error {
		req := b.Request("")
		req.Params.Del("query_id")
		if err := d.Engine.Run(ctx, req); err != nil || view.Source == nil {
			return err
		}
		sources, err := engine.Select[struct {
			Database string `ch:"database"`
			Name     string `ch:"name"`
		}](ctx, d.Engine, "SELECT database, name FROM system.tables WHERE has(dependencies_database, '"+d.scratch+"')")
		for _, row := range sources {
			if database := b.UserDatabase(row.Database); d.Head.Table(database, row.Name) != nil {
				view.Source = &storev1.Reference{Database: database, Name: row.Name}
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	created, err := d.createQuery(ctx)
	if err != nil {
		return err
	}
	cur := sqltext.NewCursor(sqltext.Escape(created))
	cur.Pos = cur.Find(0, cur.Len(), ".") + 2
	made, err := schema.ReadView(cur, "")
	if err != nil {
		return err
	}
	d.def.Schema = schema.StandIn(made.Columns, "View")
	if d.def.Schema.Comment = v.Comment; strings.Contains(made.Columns, engine.Prefix) {
		return cherr.Unsupported("A view's column that names a table and has no alias")
	}
	return d.readColumns(ctx)
}

// defineDictionary returns the definition of a dictionary. As on one server, its source is not looked at before it is read.
func (c *call) defineDictionary(ctx context.Context, cur *sqltext.Cursor, database, name string) (*storev1.Table, error) {
	view, comment, err := schema.ReadDictionary(cur, database, c.Database)
	if err != nil {
		return nil, err
	}
	source, err := resolve.New(view.Query, view.Database, nil)
	if err != nil {
		return nil, err
	}
	if source.ReadsPast() || source.ReadBuckets != "" || source.ChangesSince != "" || !sqltext.IsRead([]byte(view.Query)) {
		return nil, cherr.New(cherr.BadArguments, "A dictionary's query must be a SELECT, without as_of, read_buckets or changes_since")
	}
	source.Caller, view.Definer = c.Caller, c.Client.User
	source.Caller.Temporary = "" // The dictionary outlasts the session.
	switch q, err := c.Analyze(source); {
	case err == nil && q.Outside:
		return nil, cherr.Unsupported("A dictionary over an outside source")
	case err == nil:
		view.Query = q.Qualified()
	case !cherr.Has(err, cherr.UnknownTable, cherr.UnknownDatabase):
		return nil, err
	}
	d, drop, err := c.newDraft(ctx, &storev1.Table{Id: layout.NewID(), Database: database, Name: name, Buckets: 1, View: view})
	if err != nil {
		return nil, err
	}
	defer drop()
	if err := c.Runner.Exec(ctx, c.Head, c.WithSQL("CREATE DICTIONARY "+d.table()+" "+view.Dictionary.Clauses+" SOURCE(NULL())")); err != nil {
		return nil, err
	}
	if err := d.readColumns(ctx); err != nil {
		return nil, err
	}
	columns := schema.ReadColumns(d.def)
	d.def.Schema = schema.StandIn(columns[1:len(columns)-1], "Dictionary")
	d.def.Schema.Comment = comment
	return d.def, nil
}
