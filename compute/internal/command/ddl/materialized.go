package ddl

import (
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// defining returns the scope in which a materialized view's query is looked at only for its columns. It may name a Kafka table there.
func defining(sc scope.Scope) scope.Scope {
	statement := *sc.Statement
	statement.Defining = true
	return sc.With(&statement)
}

// materialized commits a new materialized view. cur is after its name.
func (h Create) materialized(ctx context.Context, req command.Request, c *creation, cur *sqltext.Cursor) (command.Result, error) {
	sc := defining(req.Scope)
	v, err := schema.ReadView(cur, sc.Database)
	if err != nil {
		return command.Result{}, err
	}
	view, err := planView(ctx, sc, v, true)
	if err != nil {
		return command.Result{}, err
	}
	def, err := h.viewStorage(ctx, sc, c.tableName, v)
	if err != nil {
		return command.Result{}, err
	}
	def.View = view
	selected, err := h.Views.completeMaterialized(ctx, sc, def, v)
	if err != nil {
		return command.Result{}, err
	}
	if v.Populate {
		return h.populate(ctx, req, def, selected, c.drops)
	}
	return command.Result{}, alter.CommitViews(ctx, h.Meta, sc.Head, append(c.drops, model.CreateStep(def))...)
}

// viewStorage returns a materialized view's definition as far as it says where the rows go: to its TO table, or to parts of its own.
func (h Create) viewStorage(ctx context.Context, sc scope.Scope, n tableName, v schema.ViewClauses) (*storev1.Table, error) {
	if v.To != nil {
		def := newDefinition(n)
		def.Target = v.To
		return def, nil
	}
	spec, err := readViewSpec(sc, v, h.Meta.Format())
	if err != nil {
		return nil, err
	}
	def, err := h.Tables.define(ctx, sc, n, spec)
	if err != nil {
		return nil, err
	}
	def.Schema.Comment = v.Comment
	return def, nil
}

// readViewSpec returns the table that a materialized view without TO fills. Its engine may not reach beyond the view itself.
func readViewSpec(sc scope.Scope, v schema.ViewClauses, format uint32) (*tableSpec, error) {
	text := v.Storage + " EMPTY AS " + v.Query
	if v.Columns != "" {
		text = "(" + v.Columns + ") " + text
	}
	spec, err := readTableSpec(sc, sqltext.NewCursor(text), format)
	if err != nil {
		return nil, err
	}
	if name, _, _ := strings.Cut(spec.declaredEngine, "("); name != "" {
		return nil, cherr.Unsupported("Engine %s in a materialized view", name)
	}
	return spec, nil
}

// completeMaterialized has the engine check a materialized view's query against the table that it fills. It sets the view's source,
// and with TO its schema and columns, and returns the columns of the query.
func (d ViewDefiner) completeMaterialized(
	ctx context.Context, sc scope.Scope, def *storev1.Table, v schema.ViewClauses,
) ([]*storev1.Column, error) {
	def.View.Source = &storev1.Reference{} // It stays empty unless the query begins at a table of the catalog.
	filled, err := filledTable(sc, def)
	if err != nil {
		return nil, err
	}
	trial, err := d.DryRun.New(ctx, sc, &storev1.Table{Database: def.Database, Name: def.Name, View: def.View})
	if err != nil {
		return nil, err
	}
	defer trial.Close()
	if filled != nil {
		if err := trial.CreateHelper(ctx, schema.ReadColumns(filled)+" ENGINE = Null"); err != nil {
			return nil, err
		}
	}
	forwards := model.KindOf(def).Forwards()
	if !forwards {
		v.Columns = "" // The list is that of the view's own table, which the helper has.
	}
	if err := trial.CreateView(ctx, v.Columns, v.Comment); err != nil {
		return nil, err
	}
	if forwards {
		def.Schema, def.Columns = trial.Def.Schema, trial.Def.Columns
	}
	return trial.Def.Columns, checkSource(ctx, sc, def, v.Populate)
}

// allowBadSelect is the setting with which one server takes a materialized view whose tables do not exist.
const allowBadSelect = "allow_materialized_view_with_bad_select"

// filledTable returns the table that a materialized view inserts into, or nil if that may be missing and is.
func filledTable(sc scope.Scope, def *storev1.Table) (*storev1.Table, error) {
	query := sqltext.Parse(def.View.Query)
	for i := range query.Len() {
		if query.At(i).Is("{") && query.At(i+1).IsName() && query.At(i+2).Is(":") {
			return nil, cherr.Unsupported("A parameter in a materialized view's query")
		}
	}
	if !model.KindOf(def).Forwards() {
		return def, nil
	}
	target, err := sc.Table(auth.Insert, def.Target.Database, def.Target.Name)
	if err != nil {
		return nil, command.IgnoreIf(sc.Settings.On(allowBadSelect), err, cherr.UnknownTable)
	}
	return target.Def, nil
}

// sourceOf returns the table whose inserts run a materialized view, or nil.
func sourceOf(head *meta.Head, view *storev1.Table) *meta.Table {
	return head.Table(view.View.Source.Database, view.View.Source.Name)
}

// neverRuns is the refusal of a materialized view that no insert would run.
const neverRuns = "A materialized view of %s, which would never run since %s,"

// checkSource refuses a materialized view that its source would never run, or would give some rows twice.
func checkSource(ctx context.Context, sc scope.Scope, view *storev1.Table, populate bool) error {
	source := sourceOf(sc.Head, view)
	if source == nil {
		return errNoSource(ctx, sc, view)
	}
	if _, err := sc.Resolver.AnalyzeFeed(ctx, &meta.Table{Def: view}, source, sc.Caller, sc.Catalog()); err != nil {
		return err
	}
	kind, name := model.KindOf(source.Def), source.Def.Name
	switch {
	case populate && kind.IsKafka():
		return cherr.Unsupported("POPULATE from a Kafka table")
	case populate && kind == model.IcebergTable:
		return cherr.Unsupported("POPULATE from an Iceberg table, whose first views begin with all its rows anyway,")
	case kind == model.IcebergTable:
		return nil
	}
	q, err := sc.Analyze(ctx, sc.WithSQL(view.View.Query))
	if err != nil {
		return err
	}
	leadsToIceberg := func(s resolve.Source) bool {
		return s.Database == source.Def.Database && s.Name == name && len(s.Lakes()) > 0
	}
	switch {
	case slices.ContainsFunc(q.Sources, leadsToIceberg):
		return cherr.Unsupported("A materialized view that reads Iceberg through %s, which would never feed it, "+
			"in place of a table of engine %s,", name, schema.LakeEngine)
	case source.Def.Database == model.DeadLetterDatabase:
		return errSystemSource()
	case kind.IsMaterialized():
		return cherr.Unsupported(neverRuns, "materialized view "+name, "that one's rows run only the views of its TO table")
	case kind.IsComputed() || kind == model.MergeTable:
		return cherr.Unsupported(neverRuns, name, "nothing is inserted into a table of engine "+schema.EngineName(source.Def))
	}
	return nil
}

// errNoSource says why a materialized view is refused whose query begins at no table of the catalog.
func errNoSource(ctx context.Context, sc scope.Scope, view *storev1.Table) error {
	query := sc.WithSQL(view.View.Query)
	if t := query.Tokens(); sc.Settings.On(allowBadSelect) && t.Find(0, t.Len(), "FROM") < t.Len() {
		return cherr.Unsupported("A materialized view whose source does not exist")
	}
	q, err := sc.Analyze(ctx, query)
	switch {
	case err != nil:
		return err
	case len(q.Lakes()) > 0:
		return cherr.Unsupported("A materialized view of icebergS3() or of a %s, in place of a table of engine %s,",
			schema.CatalogEngine, schema.LakeEngine)
	}
	return errSystemSource()
}

func errSystemSource() error {
	return cherr.Unsupported(neverRuns, "a system table or of no table", "only an INSERT into the first table after FROM runs it")
}
