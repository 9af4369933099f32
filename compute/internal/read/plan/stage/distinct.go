package stage

import (
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// The state of an exact count of distinct values is the set of those values, and merging such sets is most of the work. So each count
// can have an exchange of its own, by its values. Every node then counts other values, and the counts are added.

// ownColumn marks the partial groups that have the block's other aggregates, and not one of those counts.
const ownColumn = engine.Prefix + "own"

// countsApart reports whether a call is an exact count that would need an exchange of its own, if rows have a layout.
func (b *block) countsApart(call aggregateCall, l layout) bool {
	return len(b.countedValues(call)) > 0 && call.suffix.Empty() && !b.multiplies && !b.Subtotals && !b.Totals && !b.addsUp(call, l)
}

// countedRows returns the query for the keys and the arguments of such a count, in each joined row.
func (b *block) countedRows(call aggregateCall, e edits, distinct bool) SQL {
	head := "SELECT "
	if distinct {
		head = "SELECT DISTINCT "
	}
	items := slices.Concat(b.keyItems(e), b.renderAll(b.doc.Elements(call.arguments), e))
	return b.overRows(list(head, ", ", items), nil, e)
}

// countedColumns describes countedRows, and says by which column they can be exchanged. That is -1 if there is none.
func (b *block) countedColumns(call aggregateCall) (columns []Column, key int) {
	columns, err := b.p.Facts.Columns(withSettings(b.countedRows(call, wholeEdits(b.sources, b.allSubqueries()), false), b.settings))
	if _, unfit := stageColumns(columns); err != nil || unfit != nil {
		return nil, -1
	}
	for i := range b.countedValues(call) {
		if at := len(b.keys) + i; at < len(columns) && hashClass(columns[at].Type) != "" {
			return columns, at
		}
	}
	return nil, -1
}

// countCost is that of an exchange for each count, if the busiest node has a part of so many rows that cost so much to make.
func (b *block) countCost(l layout, rows, part, making float64) (cost float64, possible bool) {
	for _, call := range b.states {
		if !b.countsApart(call, l) {
			continue
		}
		columns, key := b.countedColumns(call)
		if key < 0 {
			return 0, false
		}
		cost, possible = cost+stageCost+making+rows*part*(sendCost+sendByteCost*widthOf(columns)), true
	}
	return cost, possible && len(b.p.Workers) > 1
}

// withCounts returns partial groups in which each count that is apart is a number. It unites those of the counts' exchanges with those
// of the other aggregates.
func (b *block) withCounts(partial *relation, c *choice, e edits) (*relation, error) {
	var apart []int
	for i, call := range b.states {
		if b.countsApart(call, c.layout) {
			apart, partial.columns[len(b.keys)+i].Type = append(apart, i), "UInt64"
		}
	}
	var branches []SQL
	if len(apart) < len(b.states) {
		branches = append(branches, join("SELECT *, 1 FROM ", byPosition(partial.sql, len(partial.columns))))
	}
	for _, i := range apart {
		call := b.states[i]
		columns, key := b.countedColumns(call)
		const hot = 0.1
		distinct := b.keyStats(b.formulasOf(b.countedValues(call))).hottest > hot
		rows := &relation{
			p: b.p, keepsZones: true, sql: b.countedRows(call, e, distinct), columns: columns, settings: b.settings, layout: c.layout, rows: b.rows, work: b.sourceWork(),
		}
		x, err := rows.send(nil, scheme{types: hashClass(columns[key].Type)}.shard(columnName(key), b.p.Workers), 1/b.p.nodeCount())
		if err != nil {
			return nil, err
		}
		x.Work += ", and exchanges the values of a distinct count"
		branches = append(branches, b.countBranch(partial.columns, len(b.keys)+i, x))
	}
	union := *partial
	union.sql, union.nodes = list("", " UNION ALL ", branches), c.layout.nodes.with(b.p.Workers)
	union.columns = append(slices.Clip(partial.columns), Column{ownColumn, "UInt8"})
	return &union, nil
}

// countBranch returns the partial groups that have one count, at a position, of the rows of an exchange. Their other states are empty.
func (b *block) countBranch(columns []Column, count int, x *Exchange) SQL {
	var items, keys, arguments []SQL
	for i := range x.Columns {
		if i < len(b.keys) {
			keys = append(keys, join(columnName(i)))
		} else {
			arguments = append(arguments, join(columnName(i)))
		}
	}
	for i, c := range columns {
		switch {
		case i < len(b.keys):
			items = append(items, join("CAST(", keys[i], ", "+sqltext.Quote(c.Type)+")"))
		case i == count:
			items = append(items, join(list(b.properName(b.states[i-len(b.keys)])+"(", ", ", arguments), ")"))
		default:
			items = append(items, join("defaultValueOfTypeName("+sqltext.Quote(c.Type)+")"))
		}
	}
	return join(list("SELECT ", ", ", items), ", 0 FROM ", Piece{Exchange: x}, list(" GROUP BY ", ", ", keys))
}
