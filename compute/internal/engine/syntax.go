package engine

import (
	"context"
	"maps"
	"net/url"
	"strconv"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// idleSyntaxConnections is how many connections stay open for questions of the parser and the planner, which most statements do not need.
const idleSyntaxConnections = 4

// Highlighted is a range of bytes of a statement, and what the engine's parser took it for: "keyword", "identifier", "function",
// "alias", "number", "string" and a few more.
type Highlighted struct {
	Begin uint64 `ch:"begin"`
	End   uint64 `ch:"end"`
	Role  string `ch:"role"`
}

// Highlight returns the ranges of a statement that the parser has a role for, in order. They stop at a syntax error, which is no failure.
func (e *Engine) Highlight(ctx context.Context, sql string, params url.Values) ([]Highlighted, error) {
	query := "SELECT r.1 AS begin, r.2 AS end, toString(r.3) AS role " +
		"FROM (SELECT arrayJoin(highlightQuery(" + sqltext.Quote(sql) + ")) AS r)"
	return ask[Highlighted](ctx, e, e.syntax, syntaxRequest(query, params))
}

// ExplainAST returns a line for each node of a statement's syntax tree, indented by its depth. The statement is not run, but the
// engine applies its SETTINGS.
func (e *Engine) ExplainAST(ctx context.Context, sql string, params url.Values) ([]string, error) {
	return ask[string](ctx, e, e.syntax, syntaxRequest("EXPLAIN AST "+sql, params))
}

// Consult is Ask for a short query that names its tables in full. It needs no new connection.
func Consult[T any](ctx context.Context, e *Engine, r Request) ([]T, error) {
	return ask[T](ctx, e, e.syntax, r)
}

func syntaxRequest(sql string, params url.Values) Request {
	all := url.Values{"log_queries": {"0"}, "max_query_size": {strconv.Itoa(len(sql) + 1024)}}
	maps.Copy(all, params)
	return Request{SQL: sql, Params: all}
}
