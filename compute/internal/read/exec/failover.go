package exec

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
)

// RunHere runs a statement one time, with every table whole on this node.
func (r *Runner) RunHere(ctx context.Context, head *meta.Head, q *resolve.Query, run func(context.Context, *Bound) error) error {
	return r.Try(ctx, head, q, Once, scope.Attempt{}, run)
}

// FailOver calls try until NextAttempt says to stop. It is for work that the door cannot run again: a background job's, or a step
// of a statement that has committed something already.
func FailOver(try func(scope.Attempt) error) error {
	var attempt scope.Attempt
	for {
		err := try(attempt)
		next, again := NextAttempt(attempt, err)
		if !again {
			return err
		}
		attempt = next
	}
}
