package exec

import (
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
)

// column is one of a table's. table is the table's id.
type column struct{ table, name string }

// footprint is what a query may read of stored tables.
type footprint struct {
	columns []column
	// tableBytes is the size of those columns' tables, with all their other columns.
	tableBytes uint64
}

// add counts what a query and those inside it may read.
func (f *footprint) add(q *resolve.Query) {
	if len(q.Sources) == 0 {
		return
	}
	mentions := q.Mentions()
	for _, s := range q.Sources {
		if s.Inner != nil {
			f.add(s.Inner)
			continue
		}
		if s.Lake != nil {
			continue
		}
		_, _, bytes := s.Table.Totals()
		f.tableBytes += bytes
		for _, c := range s.Table.Def.Columns {
			if mentions(c.Name) {
				f.columns = append(f.columns, column{s.Table.Def.Id, c.Name})
			}
		}
	}
}

func (f footprint) tableIDs() (ids []string) {
	for _, c := range f.columns {
		if !slices.Contains(ids, c.table) {
			ids = append(ids, c.table)
		}
	}
	return ids
}
