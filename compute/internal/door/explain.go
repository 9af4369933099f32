package door

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// explain answers with the engine's lines in the user's names. After a plan, one more says whether the query would be distributed.
func (c *call) explain(ctx context.Context) error {
	cur := c.Cursor()
	format := sqltext.Edit{From: cur.Find(0, cur.Len(), "FORMAT")}
	// The FORMAT after EXPLAIN AST is part of what is explained.
	if format.To = format.From; !cur.At(1).Is("AST") && cur.At(format.From+1).IsName() && (format.From+2 == cur.Len() || cur.At(format.From+2).Is("SETTINGS")) {
		format.To += 2
	}
	sql, rest := cur.Apply([]sqltext.Edit{format}), cur.Slice(format.From, format.To)
	if cur.At(1).Is("ESTIMATE") || c.External != nil || c.Consumed() {
		return c.read(ctx, c.WithSQL("SELECT * FROM ("+sql+"\n) "+rest))
	}
	q, err := c.Analyze(c.WithSQL(sql).Force("readonly", "2"))
	if err != nil {
		return err
	}
	var lines []string
	err = c.Runner.Run(ctx, c.Source, q, exec.Once, func(ctx context.Context, b *exec.Bound) error {
		plan, err := engine.Ask[string](ctx, c.Engine, b.Request(""))
		for _, line := range plan {
			lines = append(lines, b.Unmask(line))
		}
		return err
	})
	if err != nil {
		return err
	}
	if selected := plannedQuery(sqltext.Parse(sql)); selected != "" {
		if q, err = c.Analyze(c.WithSQL(selected)); err != nil {
			return err
		}
		distribution, err := c.Runner.Distribution(ctx, q)
		if err != nil {
			return err
		}
		lines = append(lines, distribution)
	}
	return c.answerLines(ctx, sqltext.NewCursor(rest), "explain", lines)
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
