// Package dryrun tries definitions and statements on empty tables in a scratch database of the engine. The engine thereby does all
// the checking and normalizing that one server would, and nothing in the catalog changes.
package dryrun

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Service begins dry runs on one node. It is safe for concurrent use.
type Service struct {
	Engine *engine.Engine
	Runner *exec.Runner
	Meta   *meta.Client
}

// Table is one dry run: a scratch database, and the definition that is worked out in it. Its user calls Close.
type Table struct {
	// Def is brought up to date by the methods that read the engine's table back.
	Def *storev1.Table

	engine   *engine.Engine
	runner   *exec.Runner
	scope    scope.Scope
	format   uint32 // the cluster's stored format
	database string
	drop     func()
}

// helperName is for a second table in the scratch database. No user's table can have it.
const helperName = engine.Prefix + "spare"

// New begins a dry run of a definition that the engine does not have yet. It takes def over.
func (s Service) New(ctx context.Context, sc scope.Scope, def *storev1.Table) (*Table, error) {
	database, drop, err := s.Engine.NewScratch(ctx)
	if err != nil {
		return nil, err
	}
	return &Table{Def: def, engine: s.Engine, runner: s.Runner, scope: sc, format: s.Meta.Format(), database: database, drop: drop}, nil
}

// Copy begins a dry run on an empty copy of a table, as one server would have it. def is left as it is.
func (s Service) Copy(ctx context.Context, sc scope.Scope, def *storev1.Table) (*Table, error) {
	t, err := s.New(ctx, sc, proto.CloneOf(def))
	if err != nil {
		return nil, err
	}
	if err := s.Engine.Exec(ctx, "CREATE TABLE "+t.name()+" "+schema.Logical(def)); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Define returns the definition of a new MergeTree table of Tidehouse's own. clauses are what follows its name in CREATE TABLE.
// They go to the engine as they are, so they must not come from a user.
func (s Service) Define(ctx context.Context, sc scope.Scope, database, name, clauses string) (*storev1.Table, error) {
	t, err := s.New(ctx, sc, &storev1.Table{Id: layout.NewID(), Database: database, Name: name, Schema: &storev1.Schema{}})
	if err != nil {
		return nil, err
	}
	defer t.Close()
	if err := t.Create(ctx, clauses, nil); err != nil {
		return nil, err
	}
	return t.Def, t.ChooseBuckets(ctx)
}

// Close drops the scratch database. Def stays valid.
func (t *Table) Close() { t.drop() }

// name returns the table's name in the engine, as SQL.
func (t *Table) name() string { return sqltext.Name(t.database, t.Def.Name) }

// Helper returns the name, as SQL, of the table that CreateHelper makes.
func (t *Table) Helper() string { return sqltext.Name(t.database, helperName) }

// CreateHelper makes a second empty table, for statements that name two. definition is what follows its name in CREATE TABLE.
func (t *Table) CreateHelper(ctx context.Context, definition string) error {
	return t.engine.Exec(ctx, "CREATE TABLE "+t.Helper()+" "+definition)
}

// Create makes the table as the user, and reads its schema and columns back. definition is what follows its name in CREATE TABLE,
// and own are the table settings that the engine does not know.
func (t *Table) Create(ctx context.Context, definition string, own []*storev1.Setting) error {
	if err := t.runner.Exec(ctx, t.scope.Source, t.scope.WithSQL("CREATE TABLE "+t.name()+" "+definition)); err != nil {
		return err
	}
	return t.ReadBack(ctx, own)
}

// Try runs "verb TABLE name rest" on the table as the user, with only these settings and parameters. It waits for no mutation.
func (t *Table) Try(ctx context.Context, verb, rest string, params map[string]string) error {
	s := &resolve.Statement{Statement: parse.Fragment(parse.AfterName(verb, "TABLE"), rest), Database: t.Def.Database, Caller: t.scope.Caller}
	for name, value := range params {
		s = s.WithParam(name, value)
	}
	q, err := t.scope.Analyze(ctx, s.WithParam("mutations_sync", "0").WithParam("alter_sync", "0"))
	if err != nil {
		return err
	}
	if q.Personal != "" { // The work is done later, outside the session.
		return cherr.Unsupported("%s in an ALTER", q.Personal)
	}
	return t.runner.RunHere(ctx, t.scope.Head, q, func(ctx context.Context, b *exec.Bound) error {
		if err := t.runner.Expose(ctx, b, t.database, t.Def.Name); err != nil {
			return err
		}
		req := b.Request("")
		return t.engine.Run(ctx, engine.Request{SQL: verb + " TABLE " + t.name() + " " + req.SQL, Params: req.Params})
	})
}

// Mutated reports whether the engine has begun a mutation for what was tried, and so would have rewritten the table's parts.
func (t *Table) Mutated(ctx context.Context) (bool, error) {
	count, err := engine.One(engine.Select[uint64](ctx, t.engine, "SELECT count() FROM system.mutations WHERE database = '"+t.database+"'"))
	return count > 0, err
}
