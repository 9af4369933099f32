package exec

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
)

// Select runs a query of Tidehouse's own on this node, with the caller's rights and query parameters and none of the caller's settings.
// T is as for engine.Select.
func Select[T any](ctx context.Context, r *Runner, head *meta.Head, s *resolve.Statement) ([]T, error) {
	return ask[T](ctx, r, head, s.WithoutSettings())
}

// Evaluate is Select for a query around an expression that the caller wrote. It keeps the settings that may give that expression
// its value or bound its cost, and drops those that would change which rows the query around it returns.
func Evaluate[T any](ctx context.Context, r *Runner, head *meta.Head, s *resolve.Statement) ([]T, error) {
	return ask[T](ctx, r, head, s.WithSettings(func(name string) bool { return !settings.Lookup(name).Is(settings.ShapesResult) }))
}

func ask[T any](ctx context.Context, r *Runner, head *meta.Head, s *resolve.Statement) (rows []T, err error) {
	err = r.once(ctx, head, s, func(ctx context.Context, req engine.Request) (err error) {
		rows, err = engine.Ask[T](ctx, r.cfg.Engine, req)
		return err
	})
	return rows, err
}

// Exec runs a statement that the caller wrote, and that has no result, on this node.
func (r *Runner) Exec(ctx context.Context, head *meta.Head, s *resolve.Statement) error {
	return r.once(ctx, head, s, r.cfg.Engine.Run)
}

func (r *Runner) once(ctx context.Context, head *meta.Head, s *resolve.Statement, run func(context.Context, engine.Request) error) error {
	q, err := r.cfg.Resolver.Analyze(ctx, s, r.cfg.Resolver.CatalogAt(head))
	if err != nil {
		return err
	}
	return r.RunHere(ctx, head, q, func(ctx context.Context, b *Bound) error {
		req := b.Request("")
		req.Params.Del("query_id")
		return run(ctx, req)
	})
}
