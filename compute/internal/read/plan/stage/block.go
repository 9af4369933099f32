package stage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
)

// ending says how a block goes on from its joined rows.
type ending uint8

const (
	// finished has each node make whole groups, if there are any.
	finished ending = iota
	// The others have each make partial aggregates.
	mergedOnReceiver
	mergedOnNodes
	// countedOnNodes is mergedOnReceiver with an exchange for each exact count of distinct values.
	countedOnNodes
)

func (b *block) plan(filters []formula) (r *relation, err error) {
	if err := b.readColumns(); err != nil {
		return nil, err
	}
	if err := b.checkNames(); err != nil {
		return nil, err
	}
	// The engine leaves a constant out of the keys of subtotals, and a column that has passed through a stage is no constant.
	if b.Subtotals && slices.ContainsFunc(b.sources, func(in *input) bool { return in.table == nil && in.query.hasConstant() }) {
		return nil, obstacle("subtotals over a subquery with a constant")
	}
	b.readConditions()
	b.takeFilters(filters)
	if err := b.planSources(); err != nil {
		return nil, err
	}
	for _, in := range b.subqueries {
		if err := cmp.Or(in.planSubquery(b), b.linkSubquery(in)); err != nil {
			return nil, err
		}
	}
	if err := b.planInherited(); err != nil {
		return nil, err
	}
	if !b.filtersEarly() {
		filters = nil
	}
	if c := b.choose(); c != nil {
		r, err = b.onNodes(c, filters)
	} else {
		r, err = b.onReceiver()
	}
	if err != nil {
		return nil, err
	}
	r.rows = sync.OnceValue(func() float64 { return b.resultRows(b.rows(), b.groups) })
	r.stats = b.resultStats
	return r, nil
}

// checkNames refuses a result whose columns cannot be told from the items. It also refuses one in which a name may stand for two values,
// since a stage's columns get their names back as aliases.
func (b *block) checkNames() error {
	if plain := len(b.Items) - len(b.expanding); len(b.owner.columns) < plain || len(b.expanding) == 0 && len(b.owner.columns) > plain {
		return obstacle("an expression that gives several columns")
	}
	if len(repeatedNames(b.owner.columns)) == 0 {
		return nil
	}
	// A star over one source gives its columns as they are, which is what their bare names mean too.
	identities, outputs := make([]string, len(b.owner.columns)), b.outputs()
	for i, item := range b.Items {
		if at := b.positionOf(i); at >= 0 {
			identities[at] = b.itemIdentity(i, item)
		}
	}
	first := map[string]int{}
	for at, c := range b.owner.columns {
		if column, isColumn := outputs[at].soleColumn(); isColumn {
			identities[at] = fmt.Sprint(column)
		}
		if earlier, repeated := first[c.Name]; !repeated {
			first[c.Name] = at
		} else if identities[at] == "" || identities[at] != identities[earlier] {
			return obstacle("two columns called %.100s", c.Name)
		}
	}
	return nil
}

// hasConstant reports whether a query's result may have a constant column.
func (q *query) hasConstant() bool {
	if q == nil || q.block == nil {
		return q != nil && slices.ContainsFunc(q.arms, (*query).hasConstant)
	}
	b := q.block
	return slices.ContainsFunc(b.Items, func(item parse.Span) bool { return !b.expands(item) && b.identity(item)[0] == '#' }) ||
		slices.ContainsFunc(b.sources, func(in *input) bool { return in.query.hasConstant() })
}

func repeatedNames(columns []Column) (names []string) {
	seen := map[string]bool{}
	for _, c := range columns {
		if seen[c.Name] {
			names = append(names, c.Name)
		}
		seen[c.Name] = true
	}
	return names
}

// planInherited plans the subqueries of the outer WITH expressions that the block uses.
func (b *block) planInherited() error {
	all := b.allSubqueries()
	for outer := b.outer; outer != nil; outer = outer.outer {
		for _, in := range outer.subqueries {
			if !slices.Contains(all, in) {
				continue
			}
			if err := in.planSubquery(outer); err != nil {
				return err
			}
		}
	}
	return nil
}

// resultStats describes some expressions over the block's result.
func (b *block) resultStats(keys []formula) keyStats {
	translated := allOver(keys, b.outputs())
	if len(translated) < len(keys) {
		return unknownKeys
	}
	stats := b.keyStats(translated)
	if b.grouped() || b.Distinct {
		stats.hottest = min(stats.hottest, 1/stats.distinct)
	}
	return stats
}

// endingOn returns how the block can go on from joined rows with a layout. ok is false if it cannot do so on the nodes.
func (b *block) endingOn(l layout) (_ ending, ok bool) {
	if slices.Equal(l.nodes, receiver) {
		return finished, true
	}
	apart := func(partition []parse.Span) bool { return !b.together(l, partition) }
	wholeGroups := !b.grouped() || !b.Subtotals && !b.Totals && b.together(l, b.groupKeys())
	if wholeGroups && !slices.ContainsFunc(b.windows, apart) && b.hasPlainTail() {
		return finished, true
	}
	return mergedOnReceiver, b.grouped() && b.splits()
}

// onNodes returns the block's rows as a choice makes them.
func (b *block) onNodes(c *choice, filters []formula) (*relation, error) {
	e := edits{}
	for _, in := range slices.Concat(b.sources, b.allSubqueries()) {
		if err := in.apply(c.moves[in], e); err != nil {
			return nil, err
		}
	}
	l := c.layout
	if len(l.nodes) == 1 {
		l.confined = true
	}
	switch {
	case slices.Equal(l.nodes, receiver):
		return &relation{sql: b.withInherited(b.text(b.keepNames(e)), e), work: b.work()}, nil
	case c.ending == finished:
		return b.tail(e, l, filters)
	}
	return b.merge(c, e, filters)
}

// apply adds the edits that make a move.
func (in *input) apply(m move, e edits) error {
	switch {
	case m.kind == whole:
		in.readWhole(e)
	case in.correlated:
		inner := in.query.block
		own := wholeEdits(inner.subqueries)
		if err := in.link.inner.apply(m, own); err != nil {
			return err
		}
		in.readFrom(e, inner.text(own))
	case m.kind == stay && in.isTable():
		e.set(in.span, Piece{Table: &Table{*in.table, true}})
	case m.kind == stay:
		in.readFrom(e, in.planned.sql)
	default:
		return in.send(m, e)
	}
	return nil
}

// send makes an exchange or a broadcast.
func (in *input) send(m move, e edits) (err error) {
	if m.kind == broadcast {
		m.column = -1
	}
	r, filters, position := in.extract(e, m.column)
	x := r.everywhere
	switch {
	case m.kind == exchange:
		x, err = r.send(filters, m.scheme.shard(columnName(position), in.reader.p.Workers), in.partAfter(m))
		x.Work += ", and exchanges the rows by " + in.columns[m.column].Name
	case x == nil:
		x, err = r.send(filters, "", 1)
		x.Work += ", and sends the rows to every node"
		r.everywhere = x
	}
	in.readFrom(e, readColumns(r.columns, Piece{Exchange: x}))
	return err
}

// onReceiver returns the block's rows as the receiving node makes them, from those of its inputs.
func (b *block) onReceiver() (*relation, error) {
	e := edits{}
	if err := gatherInputs(e, slices.Concat(b.sources, b.allSubqueries())); err != nil {
		return nil, err
	}
	return &relation{sql: b.withInherited(b.text(b.keepNames(e)), e), work: b.work()}, nil
}

// gatherInputs adds the edits that bring some inputs to the receiving node.
func gatherInputs(e edits, inputs []*input) error {
	for _, in := range inputs {
		switch {
		case in.isTable() && slices.Equal(in.layout.nodes, receiver):
			e.set(in.span, Piece{Table: &Table{*in.table, true}})
			continue
		case in.isTable() && !in.gathers(), !in.isTable() && (in.planned == nil || !in.large() && in.planned.everywhere == nil):
			in.readWhole(e)
			continue
		}
		r, filters, _ := in.extract(e, -1)
		sql, err := r.onReceiver(filters)
		if err != nil {
			return err
		}
		in.readFrom(e, sql)
	}
	return nil
}

// sourceWork says in a few words what the block does before any grouping.
func (b *block) sourceWork() string {
	var names []string
	for _, in := range b.sources {
		names = append(names, cmp.Or(in.name, "a subquery"))
	}
	if len(names) > 1 {
		return "joins " + strings.Join(names, ", ")
	}
	return "reads " + cmp.Or(strings.Join(names, ""), "no table")
}

// work says what it does in all.
func (b *block) work() string {
	work := b.sourceWork()
	if b.grouped() {
		work += ", groups"
	}
	if len(b.windows) > 0 {
		work += ", computes windows"
	}
	return work
}
