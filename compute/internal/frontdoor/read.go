package frontdoor

import (
	"bytes"
	"context"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/query"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/internal/sqltext"
)

// Headers that say how a query was run.
const (
	versionHeader = "X-Tidehouse-Version"
	nodesHeader   = "X-Tidehouse-Nodes"
)

// read runs a SELECT or its like, and streams the result.
func (c *call) read(ctx context.Context, s *statement.Statement) error {
	if !s.Settings.ReadOnly() {
		s = s.Force("readonly", "2") // It also makes the engine cancel the query when the client leaves.
	}
	q, err := statement.Analyze(s, c.source)
	if err != nil {
		return err
	}
	mode := query.Repeatable
	if c.External != nil || c.fed() {
		mode = query.Once
	}
	if describesTable(s.SQL) {
		mode = query.ShapeOnly
	}
	return c.Runner.Run(ctx, c.source, q, mode, func(ctx context.Context, b *query.Bound) error {
		sql, params := b.Request("")
		return c.stream(ctx, engine.Request{SQL: sql, Params: params}, b.Nodes)
	})
}

func (c *call) stream(ctx context.Context, req engine.Request, nodes int) error {
	if c.Wire != nil {
		_, err := c.Wire.Read(ctx, c.Engine, req)
		if err != nil && c.Wire.Begun() {
			return query.Delivered{Err: err}
		}
		return err
	}
	if req.Header = c.Header; c.External != nil {
		req.Data = bytes.NewReader(c.External)
	}
	resp, err := c.Engine.Do(ctx, req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	resp.Header.Set(versionHeader, strconv.FormatUint(c.source.Version, 10))
	resp.Header.Set(nodesHeader, strconv.Itoa(nodes))
	if err := c.Reply(resp.Header, resp.Body); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return query.Delivered{Err: err}
	}
	return nil
}

// describesTable reports whether the statement is DESCRIBE of a plain table, which needs no rows.
func describesTable(sql string) bool {
	l := sqltext.NewLexer(sql)
	if !l.Next().Is("DESC", "DESCRIBE") {
		return false
	}
	for t := l.Next(); t.Kind != sqltext.End; t = l.Next() {
		if t.Is("(", "SELECT") {
			return false
		}
	}
	return true
}
