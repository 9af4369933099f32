package show

import (
	"context"
	"fmt"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/query"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// structure has the engine answer SHOW COLUMNS or SHOW INDEXES, about a copy of the table without its rows.
func (h Handlers) structure(ctx context.Context, req command.Request, cur *sqltext.Cursor) error {
	cur.Pos++
	if !cur.Accept("FROM") && !cur.Accept("IN") {
		return parse.ErrUnknownForm
	}
	opening := cur.Slice(0, cur.Pos)
	database, name, ok := req.TableName(cur)
	if ok && (cur.Accept("FROM") || cur.Accept("IN")) {
		database, ok = cur.Name()
	}
	if !ok {
		return parse.ErrUnknownForm
	}
	table, err := req.TableToRead(auth.RouteDefinition, database, name)
	if err != nil {
		return err
	}
	scratch, drop, err := h.Engine.NewScratch(ctx)
	if err != nil {
		return err
	}
	defer drop()
	empty := sqltext.Name(scratch, name)
	if err := h.Engine.Exec(ctx, emptyCopy(empty, table.Def)); err != nil {
		return err
	}
	// The clauses after the name may read tables, so they are resolved as those of a query.
	const standIn = "SELECT 1"
	q, err := req.Analyze(ctx, req.WithSQL(standIn+" "+cur.Rest()).Force("readonly", "2"))
	if err != nil {
		return err
	}
	return h.Runner.RunHere(ctx, req.Source, q, func(ctx context.Context, b *exec.Bound) error {
		run := b.Request("")
		run.Params.Set("max_query_size", fmt.Sprint(resolve.MaxSize))
		run.SQL = opening + " " + empty + run.SQL[len(standIn):]
		return query.Stream(ctx, h.Engine, req, run, 1)
	})
}

// emptyCopy returns the statement that makes something with a table's columns and indexes under another name.
func emptyCopy(name string, def *storev1.Table) string {
	if def.Schema.DeclaredEngine != "" {
		return "CREATE VIEW " + name + " " + schema.ReadColumns(def) + " AS SELECT 1"
	}
	return "CREATE TABLE " + name + " " + schema.Logical(def)
}
