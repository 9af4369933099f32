package query

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Explain answers with the engine's lines in the user's names. After a plan, more describe the query's stages on other nodes.
func (h Handlers) Explain(ctx context.Context, req command.Request) (command.Result, error) {
	cur := req.Cursor()
	sql, format := cutFormat(cur.Text)
	if cur.At(1).Is("ESTIMATE") || req.External != nil || req.Consumed() {
		return command.Result{Answer: req.WithSQL("SELECT * FROM (" + sql + "\n) " + format)}, nil
	}
	q, err := req.Analyze(ctx, req.WithSQL(sql).Force("readonly", "2"))
	if err != nil {
		return command.Result{}, err
	}
	var lines []string
	err = h.Runner.RunHere(ctx, req.Source, q, func(ctx context.Context, b *exec.Bound) error {
		plan, err := engine.Ask[string](ctx, h.Engine, b.Request(""))
		for _, line := range plan {
			lines = append(lines, b.Unmask(line))
		}
		return err
	})
	if err != nil {
		return command.Result{}, err
	}
	if selected := plannedQuery(sqltext.Parse(sql)); selected != "" {
		if q, err = req.Analyze(ctx, req.WithSQL(selected)); err != nil {
			return command.Result{}, err
		}
		distribution, err := h.Runner.Distribution(ctx, req.Source, q)
		if err != nil {
			return command.Result{}, err
		}
		lines = append(lines, distribution...)
	}
	return explained(req, format, lines)
}

// explained answers with the lines of a plan. That is the second query to run under the statement's id, and the engine may still
// list the first for a moment after its last packet.
func explained(req command.Request, format string, lines []string) (command.Result, error) {
	req.Scope = req.With(req.WithParam("replace_running_query", "1"))
	return req.AnswerLines(sqltext.NewCursor(format), "explain", lines)
}

// cutFormat parts an EXPLAIN from the FORMAT clause of its own result. The one after EXPLAIN AST is part of what is explained.
func cutFormat(t *sqltext.Text) (sql, format string) {
	at := t.Find(0, t.Len(), "FORMAT")
	clause := sqltext.Edit{From: at, To: at}
	if !t.At(1).Is("AST") && t.At(at+1).IsName() && (at+2 == t.Len() || t.At(at+2).Is("SETTINGS")) {
		clause.To += 2
	}
	return t.Apply([]sqltext.Edit{clause}), t.Slice(clause.From, clause.To)
}

// plannedQuery returns the query of an EXPLAIN that prints a plan or a pipeline for people to read.
func plannedQuery(t *sqltext.Text) string {
	for i := 1; i < t.Len(); i++ {
		switch {
		case t.At(i).Is("SELECT", "WITH", "FROM", "("):
			return t.Slice(i, t.Len())
		case t.At(i).Is("AST", "SYNTAX", "QUERY", "TABLE", "INSERT", "json", "graph"):
			return ""
		}
	}
	return ""
}
