package door

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/dml"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (c *call) insert(ctx context.Context) error {
	return c.handled(func(ctx context.Context, req command.Request) (command.Result, error) {
		if c.ReadOnlyGroup != "" {
			req.ReadOnly = c.errReadOnly()
		}
		return dml.Inserter{Pipeline: c.Inserts}.Insert(ctx, req)
	})(ctx)
}

// fill gives a new table or view its first rows, in one edit after the steps that define it.
func (c *call) fill(ctx context.Context, s *resolve.Statement, table *meta.Table, define ...*storev1.Op) error {
	return c.Inserts.Fill(ctx, insert.Input{Scope: c.With(s), Table: table, Rows: insert.Rows{Data: c.Data, Wire: c.Wire}}, define...)
}
