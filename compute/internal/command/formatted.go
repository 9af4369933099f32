package command

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Formatted returns a statement as the engine prints it, from after a keyword on.
func Formatted(ctx context.Context, e *engine.Engine, sql, keyword string) (*sqltext.Cursor, error) {
	text, err := e.Format(ctx, sql)
	if err != nil {
		return nil, err
	}
	cur := sqltext.NewCursor(sqltext.Escape(text))
	if cur.Find(0, cur.Len(), "PARALLEL", "WITH") < cur.Len() {
		return nil, cherr.Unsupported("PARALLEL WITH")
	}
	cur.Pos = cur.Find(0, cur.Len(), keyword) + 1
	return cur, nil
}
