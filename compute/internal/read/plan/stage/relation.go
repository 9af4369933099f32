package stage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// relation is the planned rows of a query or a table.
type relation struct {
	p *planner
	// sql gives the rows. If the relation is shared, it gives those of the node that runs it. Otherwise it runs on the receiving node.
	sql     SQL
	columns []Column
	// settings are the entries of the SETTINGS clauses that sql needs around it as a stage.
	settings []string
	layout
	// totals says that it may have a row of WITH TOTALS, which no stage passes on.
	totals bool
	// pushed says that the nodes must run sql as a statement of their own, so that the engine optimizes it.
	pushed bool
	// limitsGroups is as in Plan.
	limitsGroups bool
	// keepsZones says that its times have the server's zone, or that nothing is computed from them after a stage.
	keepsZones bool
	// work says in a few words what sql does.
	work string

	rows  func() float64
	stats func(keys []formula) keyStats
	// everywhere is the broadcast of its rows, once there is one.
	everywhere *Exchange
}

// layout says where rows are.
type layout struct {
	// nodes may have some of the rows. It is nil for rows that are not shared among nodes.
	nodes Nodes
	// keys are all known to hold.
	keys []key
	// confined says that the SQL is right only on these nodes. Otherwise it gives no rows on any other.
	confined bool
}

func (l layout) shared() bool { return l.nodes != nil }

// key is some columns whose values decide a row's node. A relation's columns are all of source 0.
type key struct {
	columns []columnID
	scheme  scheme
}

// scheme is a function from values to nodes. Equal values that two relations place by equal schemes are on one node.
type scheme struct {
	// types is a hashClass for an exchange, and the key's base types for a table's buckets.
	types string
	// owners lists the node of each of a table's buckets. It is empty for an exchange, which hashes to the workers.
	owners  string
	buckets uint32
}

// accepts reports whether a column of a type can be placed by the scheme.
func (s scheme) accepts(typeName string) bool {
	if s.owners == "" {
		return hashClass(typeName) == s.types
	}
	return baseType(typeName) == s.types
}

// shard returns the expression for the node of a column's value.
func (s scheme) shard(column string, workers Nodes) string {
	switch {
	case s.owners != "":
		return fmt.Sprintf("toUInt32(%s[%s + 1])", s.owners, schema.BucketOf([]string{column}, s.buckets))
	case s.types == integerClass:
		return workerOf("intHash64(toUInt64("+column+"))", workers)
	}
	return workerOf("cityHash64("+column+")", workers)
}

// workerOf returns the expression for the worker that a hash chooses. The hash of a NULL is NULL.
func workerOf(hash string, workers Nodes) string {
	index := fmt.Sprintf("ifNull(%s, 0) %% %d", hash, len(workers))
	if workers[len(workers)-1] >= len(workers) {
		index = arrayOf(workers) + "[" + index + " + 1]"
	}
	return "toUInt32(" + index + ")"
}

func arrayOf(numbers []int) string { return strings.ReplaceAll(fmt.Sprint(numbers), " ", ",") }

// stage returns the relation as a stage's SQL and columns. It may leave out the rows that fail some filters.
func (r *relation) stage(filters []formula) (SQL, []Column, error) {
	if !r.keepsZones && slices.ContainsFunc(r.columns, r.p.losesZone) {
		return nil, nil, obstacle("a time without a zone between two stages, under %s", zoneSetting)
	}
	columns, err := stageColumns(r.columns)
	if r.p.hasScalars {
		filters = append(slices.Clip(filters), typeCheck(r.columns))
	}
	sql := join("SELECT * FROM ", byPosition(r.sql, len(columns)), condition(" WHERE ", filters, columnName), settingsClause(r.settings))
	if r.p.zoned { // The outermost SETTINGS of a view would hold for its declared columns too.
		sql = join("SELECT * FROM (", sql, ")")
	}
	return sql, columns, err
}

// typeCheck returns a constant condition that fails a stage unless its columns have these types. They were described over empty tables,
// and a scalar subquery's value can decide a type, as a Decimal's scale. The stage would convert its rows in silence.
func typeCheck(columns []Column) formula {
	same := []string{"1"}
	for i, c := range columns {
		same = append(same, "toTypeName("+columnName(i)+") = toTypeName(defaultValueOfTypeName("+sqltext.Quote(c.Type)+"))")
	}
	return formula{{Piece: Piece{Text: "intDiv(1, " + strings.Join(same, " AND ") + ")"}}}
}

// gather returns the stage that brings a shared relation to the receiving node.
func (r *relation) gather(filters []formula) (Piece, error) {
	if r.pushed {
		x, err := r.send(filters, "toUInt32(0)", 1)
		x.Work += toReceiver
		return Piece{Exchange: x}, err
	}
	sql, columns, err := r.stage(filters)
	return Piece{Gather: &Gather{Columns: columns, SQL: sql, Nodes: r.nodes, Work: r.work + toReceiver}}, err
}

const toReceiver = ", and sends the result to this node"

// onReceiver returns the query that gives all of a relation's rows on the receiving node.
func (r *relation) onReceiver(filters []formula) (SQL, error) {
	switch {
	case r.everywhere != nil: // So every part of the statement sees the same rows.
		return readColumns(r.columns, Piece{Exchange: r.everywhere}), nil
	case !r.shared():
		return r.sql, nil
	}
	g, err := r.gather(filters)
	return readColumns(r.columns, g), err
}

// send returns the stage that sends a relation's rows to the nodes that shard names, or to all if that is empty.
// part is how much of them one node gets.
func (r *relation) send(filters []formula, shard string, part float64) (*Exchange, error) {
	sql, columns, err := r.stage(filters)
	x := &Exchange{Columns: columns, SQL: sql, Senders: r.nodes, Shard: shard, Work: r.work}
	if !r.shared() {
		x.Senders = receiver
	}
	x.Bytes = uint64(max(1, r.rows()*part*widthOf(r.columns)))
	return x, err
}

// mapKeys returns the keys that remain when each column is at the position that a function gives, or is gone if that is -1.
func mapKeys(keys []key, position func(columnID) columnID) (mapped []key) {
	for _, k := range keys {
		columns := make([]columnID, len(k.columns))
		for i, c := range k.columns {
			columns[i] = position(c)
		}
		if !slices.ContainsFunc(columns, func(c columnID) bool { return c.index < 0 }) {
			mapped = append(mapped, key{columns, k.scheme})
		}
	}
	return mapped
}
