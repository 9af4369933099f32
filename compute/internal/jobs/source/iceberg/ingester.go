package iceberg

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Ingester runs a follower's statements in this node's engine, and commits its batches through the insert pipeline.
// It is safe for concurrent use.
type Ingester struct {
	Engine  *engine.Engine
	Meta    *meta.Client
	Runner  *exec.Runner
	Inserts *insert.Pipeline
	// Resolver binds the names in SQL to a version of the catalog.
	Resolver *resolve.Resolver
}

// LakeColumns returns the columns that the engine gives an Iceberg table in the state r, or in its present one if r is nil.
// The table need not be committed.
func (in *Ingester) LakeColumns(ctx context.Context, def *storev1.Table, r *clusterv1.LakeReading) (columns []*storev1.Column, err error) {
	rows, err := ask[engine.Described](ctx, in, statementFor(def, r, "DESCRIBE TABLE "+sqltext.Name(def.Name)), def, exec.ShapeOnly)
	for _, row := range rows {
		columns = append(columns, &storev1.Column{Name: row.Name, Type: sqltext.Escape(row.Type)})
	}
	return columns, err
}

// LakeRows counts the rows of an Iceberg table in the state r.
func (in *Ingester) LakeRows(ctx context.Context, def *storev1.Table, r *clusterv1.LakeReading) (int64, error) {
	rows, err := engine.One(ask[uint64](ctx, in, statementFor(def, r, "SELECT count() FROM "+sqltext.Name(def.Name)), def, exec.Repeatable))
	return int64(rows), err
}

// Append commits what an Iceberg table's views make of a batch, and moves its cursor in the same edit. It does nothing if def is
// no longer the table's definition, or if it has no view left; the follower will see that for itself.
func (in *Ingester) Append(ctx context.Context, def *storev1.Table, b *Batch) error {
	name := sqltext.Name(def.Name)
	sql := "INSERT INTO " + name + " (" + schema.JoinNames(b.To) + ") SELECT " + schema.JoinNames(b.From) + " FROM " + name
	s, err := scope.Open(ctx, in.Meta, in.Resolver, statementFor(def, b.Reading, sql))
	if err != nil {
		return err
	}
	defer s.Hold.Release()
	table := s.Head.ByID(def.Id)
	if table == nil || table.Def.SchemaVersion != def.SchemaVersion || len(s.Head.ViewsOf(def)) == 0 {
		return nil
	}
	ticket := in.Meta.Begin(s.Head)
	defer ticket.Close()
	upload, err := in.Inserts.Produce(ctx, ticket, insert.Input{Scope: s, Table: table, Consuming: true})
	if err == nil {
		err = in.Inserts.Commit(ctx, ticket, s, upload, in.Meta.AdvanceTableCursor(def, &b.snapshot))
	}
	return engine.UnmaskError(err, def.Database)
}

// statementFor returns SQL in which an Iceberg table has the state r.
func statementFor(def *storev1.Table, r *clusterv1.LakeReading, sql string) *resolve.Statement {
	return &resolve.Statement{Statement: parse.New(sql), Caller: auth.Background(def), Database: def.Database, Followed: r}
}

// ask returns the rows of a statement that names only the table def.
func ask[T any](ctx context.Context, in *Ingester, s *resolve.Statement, def *storev1.Table, mode exec.Mode) (rows []T, err error) {
	head := in.Meta.Known()
	q, err := in.Resolver.Analyze(ctx, s, oneTable{head, &meta.Table{Def: def}})
	if err != nil {
		return nil, err
	}
	ask := func(ctx context.Context, b *exec.Bound) (err error) {
		req := b.Request("")
		req.Params.Set("print_pretty_type_names", "0")
		rows, err = engine.Ask[T](ctx, in.Engine, req)
		return err
	}
	err = exec.FailOver(func(attempt scope.Attempt) error { return in.Runner.Try(ctx, head, q, mode, attempt, ask) })
	return rows, err
}

// oneTable is a catalog in which every name means the same table.
type oneTable struct {
	resolve.Catalog
	table *meta.Table
}

func (c oneTable) Table(_, _ string) *meta.Table { return c.table }
