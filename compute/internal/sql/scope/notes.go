package scope

import (
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// NoteStart records what a statement is about to read, and on how many nodes.
func (s Scope) NoteStart(q *resolve.Query, nodes int) {
	var tables []string
	for _, t := range q.Tables {
		if !model.IsTemporary(t.Def.Database) {
			tables = append(tables, t.Def.Database+"."+t.Def.Name)
		}
	}
	rows := largestTable(q)
	s.Entry.Note(func(q *clusterv1.Query) { q.Tables, q.Nodes, q.LargestTableRows = tables, uint32(nodes), rows })
}

// largestTable returns the most rows of any table that a query reads, itself or through a view.
func largestTable(q *resolve.Query) (most uint64) {
	for _, s := range q.Sources {
		if s.Table != nil {
			_, rows, _ := s.Table.Totals()
			most = max(most, rows)
		} else if s.Dictionary == nil {
			most = max(most, largestTable(s.Inner))
		}
	}
	return most
}

// NoteSummary records what a statement has read and written.
func (s Scope) NoteSummary(sum engine.Summary) {
	s.Entry.Note(func(q *clusterv1.Query) {
		q.ReadRows, q.ReadBytes, q.WrittenRows, q.WrittenBytes = sum.ReadRows, sum.ReadBytes, sum.WrittenRows, sum.WrittenBytes
		q.ResultRows, q.ResultBytes, q.MemoryBytes = sum.ResultRows, sum.ResultBytes, sum.MemoryUsage
	})
}
