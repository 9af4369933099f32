package exec

import (
	"cmp"
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
)

// SystemTables makes the tables of the system database that describe the cluster.
type SystemTables interface {
	// Create makes a database in the engine that has the tables in q.System, as q's user may see them at head. values are the
	// settings of the outermost statement. Unless there is an error, the caller calls drop.
	Create(ctx context.Context, head *meta.Head, q *resolve.Query, values settings.Values) (database string, drop func(), err error)
}

// systemDatabases is the system tables that have been made for one attempt.
type systemDatabases struct {
	byQuery map[*resolve.Query]string
	drops   []func()
}

// create makes the system tables that a query and those inside it read. The caller calls drop even after an error.
func (d *systemDatabases) create(ctx context.Context, maker SystemTables, head *meta.Head, root *resolve.Query) error {
	for queue := []*resolve.Query{root}; len(queue) > 0; queue = queue[1:] {
		q := queue[0]
		queue = append(queue, q.Feeds...)
		for _, s := range q.Sources {
			if s.Inner != nil {
				queue = append(queue, s.Inner)
			}
		}
		if len(q.System) == 0 {
			continue
		}
		database, drop, err := maker.Create(ctx, cmp.Or(q.Head, head), q, root.Settings)
		if err != nil {
			return err
		}
		if d.byQuery == nil {
			d.byQuery = map[*resolve.Query]string{}
		}
		d.byQuery[q] = database
		d.drops = append(d.drops, drop)
	}
	return nil
}

func (d *systemDatabases) drop() {
	for _, drop := range d.drops {
		drop()
	}
}
