package door

import (
	"context"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// formatted returns the statement as the engine prints it, from after a keyword on.
func (c *call) formatted(ctx context.Context, keyword string) (*sqltext.Cursor, error) {
	text, err := c.Engine.Format(ctx, c.SQL)
	cur := sqltext.NewCursor(sqltext.Escape(text))
	cur.Pos = cur.Find(0, cur.Len(), keyword) + 1
	if err == nil && cur.Find(0, cur.Len(), "PARALLEL", "WITH") < cur.Len() {
		err = cherr.Unsupported("PARALLEL WITH")
	}
	return cur, err
}
