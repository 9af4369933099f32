// Package dml handles the statements that change the rows of a table: INSERT, DELETE, UPDATE, OPTIMIZE and TRUNCATE.
package dml

import (
	"context"
	"net/http"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// Inserter runs INSERT.
type Inserter struct{ Pipeline *insert.Pipeline }

// Insert is the handler of INSERT, and of a statement that begins with WITH and may be one.
func (h Inserter) Insert(ctx context.Context, req command.Request) (command.Result, error) {
	q, err := req.Analyze(ctx, req.Statement)
	if err != nil {
		return command.Result{}, err
	}
	if q.Target.Table == "" { // It is a SELECT after all, in which the word INSERT stands somewhere.
		return command.Result{Answer: req.Statement}, nil
	}
	result, err := h.run(ctx, req, q)
	if err != nil {
		return command.Result{}, err
	}
	return command.Result{Header: insertHeader(result)}, nil
}

func (h Inserter) run(ctx context.Context, req command.Request, q *resolve.Query) (insert.Result, error) {
	rows := insert.Rows{Data: req.Data, Wire: req.Wire}
	switch {
	case req.ReadOnly != nil:
		return insert.Result{}, req.ReadOnly
	case req.External != nil:
		return insert.Result{}, cherr.Unsupported("INSERT with external tables")
	case q.Target.Function && req.Transaction != nil:
		return insert.Result{}, command.ErrNotStageable()
	case q.Target.Function:
		return h.Pipeline.Export(ctx, req.Scope, q, rows)
	}
	table, err := req.Table(auth.Insert, q.Target.Database, q.Target.Table)
	if err != nil {
		return insert.Result{}, err
	}
	in := insert.Input{Scope: req.Scope, Table: table, Rows: rows, Client: &insert.Client{Origin: req.Origin, Pass: req.Pass}}
	if req.Transaction != nil {
		return h.Pipeline.Stage(ctx, in, req.Transaction)
	}
	return h.Pipeline.Insert(ctx, in, q)
}

// insertHeader returns the engine's reply, with our own headers added.
func insertHeader(result insert.Result) http.Header {
	header := result.Header
	if result.Version > 0 {
		header.Set(command.VersionHeader, strconv.FormatUint(result.Version, 10))
	}
	if result.Nodes > 0 {
		header.Set(command.NodesHeader, strconv.Itoa(result.Nodes))
	}
	if result.Duplicate {
		header.Set(command.DuplicateHeader, "1")
	}
	return header
}
