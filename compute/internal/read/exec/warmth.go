package exec

import (
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
)

// rememberedColumns bounds those that a node takes to be in its cache.
const rememberedColumns = 1 << 16

// column is one of a table's.
type column struct{ table, name string }

// columnsOf returns the columns that a query and those inside it may read, and the size of their tables.
func columnsOf(q *resolve.Query) (columns []column, bytes uint64) {
	if len(q.Sources) == 0 {
		return nil, 0
	}
	mentions := q.Mentions()
	for _, s := range q.Sources {
		if s.Inner != nil {
			more, size := columnsOf(s.Inner)
			columns, bytes = append(columns, more...), bytes+size
			continue
		}
		if s.Lake != nil {
			continue
		}
		_, _, size := s.Table.Totals()
		bytes += size
		for _, c := range s.Table.Def.Columns {
			if mentions(c.Name) {
				columns = append(columns, column{s.Table.Def.Id, c.Name})
			}
		}
	}
	return columns, bytes
}

// warm guesses whether a query's columns are cached: they have all been read before, and their tables fit.
func (r *Runner) warm(columns []column, bytes uint64, nodes int) bool {
	return len(columns) > 0 && bytes <= r.cfg.CacheBytes*uint64(nodes) && !slices.ContainsFunc(columns, func(c column) bool { return !r.read.Contains(c) })
}

// DropCache empties the node's caches of table data.
func (r *Runner) DropCache() error {
	r.read.Purge()
	return r.cfg.Mounts.DropCache()
}
