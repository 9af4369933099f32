package rewrite

import (
	"context"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// BuildIndexes builds the skip indexes that parts were inserted without.
func (w *Worker) BuildIndexes(
	ctx context.Context, ticket *meta.Ticket, def *storev1.Table, parts []*storev1.Part,
) (changes []scratch.Change, err error) {
	var commands []string
	for _, name := range schema.Indexes(def.Schema) {
		commands = append(commands, "MATERIALIZE INDEX "+sqltext.Name(name))
	}
	if len(commands) > 0 {
		t := task{def: def, name: def.Name, parts: parts, mutation: true}
		changes, err = w.do(ctx, t, func(ctx context.Context, ws *scratch.Workspace) ([]scratch.Change, error) {
			if err := ws.Alter(ctx, strings.Join(commands, ", "), paramsOf(nil)); err != nil {
				return nil, err
			}
			return ws.Collect(ctx, ticket, def)
		})
	}
	// A part that needed nothing after all is swapped for itself, so that it is not looked at again.
	changes = withUnchanged(changes, parts)
	for _, c := range changes {
		for _, result := range c.Results {
			result.Unindexed = false
		}
	}
	return changes, err
}
