package engine

import (
	"context"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// killTimeout bounds KillQuery.
const killTimeout = 5 * time.Second

// KillQuery asks the engine to end a query, even if ctx has ended. The engine notices a closed connection only in some queries.
func (e *Engine) KillQuery(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
	defer cancel()
	_ = e.Exec(ctx, "KILL QUERY WHERE query_id = "+sqltext.Quote(id)+" ASYNC") // This fails only if the engine is gone, and the query too.
}
