package ddl

import (
	"cmp"
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/dryrun"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ViewDefiner works out the definitions of views and dictionaries.
type ViewDefiner struct{ DryRun dryrun.Service }

// planView returns the query of a view with its names qualified, and whom it runs for.
func planView(ctx context.Context, sc scope.Scope, v schema.ViewClauses, materialized bool) (*storev1.View, error) {
	view := &storev1.View{Database: sc.Database, Security: v.Security}
	if v.Security == "DEFINER" || materialized {
		view.Definer = cmp.Or(v.Definer, sc.Caller.User())
	}
	if materialized && v.Security == "INVOKER" {
		return nil, cherr.New(cherr.BadArguments, "A materialized view cannot have SQL SECURITY INVOKER")
	}
	if err := checkDefiner(sc, view.Definer); err != nil {
		return nil, err
	}
	if sc.ReadsPast() {
		return nil, cherr.Unsupported("as_of in a view's definition")
	}
	q, err := sc.Analyze(ctx, sc.WithSQL(v.Query))
	if err != nil {
		return nil, err
	}
	if q.Temporary() {
		return nil, cherr.Unsupported("A view over a temporary table")
	}
	view.Query = q.Qualified()
	return view, nil
}

// checkDefiner lets a definition run for another user only if that one exists, and the principal manages accounts.
func checkDefiner(sc scope.Scope, definer string) error {
	if definer == "" || definer == sc.Caller.User() {
		return nil
	}
	_, missing := auth.UserAt(sc.Head, definer)
	return cmp.Or(sc.Caller.Need(auth.Manage, "", ""), missing)
}

// definePlain returns the definition of a plain view. cur is after its name.
func (d ViewDefiner) definePlain(ctx context.Context, sc scope.Scope, n tableName, cur *sqltext.Cursor) (*storev1.Table, error) {
	v, err := schema.ReadView(cur, sc.Database)
	if err != nil {
		return nil, err
	}
	def := newDefinition(n)
	if def.View, err = planView(ctx, sc, v, false); err != nil {
		return nil, err
	}
	if t := sqltext.Parse(v.Columns); t.Len() == 1 || t.At(1).Is(",") { // A list of bare names renames the query's columns.
		def.View.Query = "SELECT * FROM (" + def.View.Query + ") AS " + sqltext.Name(n.name) + "(" + v.Columns + ")"
		v.Columns = ""
	}
	trial, err := d.DryRun.New(ctx, sc, def)
	if err != nil {
		return nil, err
	}
	defer trial.Close()
	return def, trial.CreateView(ctx, v.Columns, v.Comment)
}

// defineDictionary returns the definition of a dictionary. cur is after its name.
func (d ViewDefiner) defineDictionary(ctx context.Context, sc scope.Scope, n tableName, cur *sqltext.Cursor) (*storev1.Table, error) {
	def, comment, err := planDictionary(ctx, sc, n, cur)
	if err != nil {
		return nil, err
	}
	trial, err := d.DryRun.New(ctx, sc, def)
	if err != nil {
		return nil, err
	}
	defer trial.Close()
	return def, trial.CreateDictionary(ctx, comment)
}

// planDictionary returns a dictionary's definition, as yet without columns. As on one server, its source need not exist.
func planDictionary(ctx context.Context, sc scope.Scope, n tableName, cur *sqltext.Cursor) (def *storev1.Table, comment string, err error) {
	view, comment, err := schema.ReadDictionary(cur, n.database, sc.Database)
	if err != nil {
		return nil, "", err
	}
	source, err := resolve.New(view.Query, view.Database, nil)
	if err != nil {
		return nil, "", err
	}
	if source.ReadsPast() || source.ReadBuckets != "" || source.ChangesSince != "" || !source.Is(parse.Reads) {
		return nil, "", cherr.New(cherr.BadArguments, "A dictionary's query must be a SELECT, without as_of, read_buckets or changes_since")
	}
	source.Caller, view.Definer = sc.Caller, sc.Caller.User()
	source.Caller.Temporary = "" // The dictionary outlasts the session.
	switch q, err := sc.Analyze(ctx, source); {
	case err == nil && q.Outside:
		return nil, "", cherr.Unsupported("A dictionary over an outside source")
	case err == nil:
		view.Query = q.Qualified()
	case !cherr.Has(err, cherr.UnknownTable, cherr.UnknownDatabase):
		return nil, "", err
	}
	def = newDefinition(n)
	def.View = view
	return def, comment, nil
}
