package ingest

import (
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/internal/load"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// formatFor returns the format of a Kafka table's messages. With kafka_strict it checks each value against its column, and against
// the columns that the table's views copy it to. The engine would cast a value to such a column's type even if that changes it.
func formatFor(head *meta.Head, def *storev1.Table, cfg kafka.Config) kafka.Format {
	if cfg.Strict == nil {
		return cfg.Format
	}
	copies := map[string][]load.Copy{}
	for _, view := range head.ViewsOf(def) {
		addCopies(copies, def, view.Def, targetOf(head, view.Def))
	}
	var columns []load.MessageColumn
	for _, c := range messageColumns(def) {
		columns = append(columns, load.MessageColumn{Name: c.Name, Type: c.Type, Copies: copies[c.Name]})
	}
	return kafka.Format{Name: cfg.Format.Name, Append: load.NewMessageEncoder(*cfg.Strict, cfg.Zone(), columns).Append}
}

// targetOf returns the table that keeps a materialized view's rows.
func targetOf(head *meta.Head, view *storev1.Table) *storev1.Table {
	if to := view.Target; to != nil {
		if t := head.Table(to.Database, to.Name); t != nil {
			return t.Def
		}
	}
	return view
}

// addCopies notes, by the name of a column of source, the columns of target that a view copies it to.
func addCopies(copies map[string][]load.Copy, source, view, target *storev1.Table) {
	types := map[string]string{}
	for _, c := range target.Columns {
		types[c.Name] = c.Type
	}
	for _, c := range kafka.CopiedColumns(view.View.Query, source) {
		if to, stored := types[c.To]; stored {
			copies[c.From] = append(copies[c.From], load.Copy{Name: c.To + " of " + target.Name, Type: to, FillsNull: c.FillsNull})
		}
	}
}
