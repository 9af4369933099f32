package exec

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// Run calls Try until Attempt.Next says to stop. For any mode but Repeatable, that is exactly once.
func (r *Runner) Run(ctx context.Context, head *meta.Head, q *resolve.Query, mode Mode, run func(context.Context, *Bound) error) error {
	var attempt Attempt
	for {
		err := r.Try(ctx, head, q, mode, attempt, run)
		next, again := attempt.Next(err)
		if !again {
			return err
		}
		if next.OneNode && !attempt.OneNode {
			r.cfg.Log.Info("running a query on one node, since it failed on several", "code", int(cherr.From(err).Code))
		}
		attempt = next
	}
}
