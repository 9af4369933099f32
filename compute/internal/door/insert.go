package door

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/dml"
)

func (c *call) insert(ctx context.Context) error {
	return c.handled(func(ctx context.Context, req command.Request) (command.Result, error) {
		if c.ReadOnlyGroup != "" {
			req.ReadOnly = c.errReadOnly()
		}
		return dml.Inserter{Pipeline: c.Inserts}.Insert(ctx, req)
	})(ctx)
}
