package stage

import (
	"maps"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
)

// move says how an input gets to the nodes that run its block.
type move struct {
	kind moveKind
	// column and scheme are for an exchange.
	column int
	scheme scheme
}

type moveKind uint8

const (
	// impossible is for an input that cannot get there.
	impossible moveKind = iota
	// stay leaves each row where it is.
	stay
	// exchange sends each row to one node.
	exchange
	// whole has each node read or compute all of the input, and broadcast has it sent to each.
	whole
	broadcast
)

// choice is one way to run a block on the nodes.
type choice struct {
	moves map[*input]move
	// layout is that of the joined rows.
	layout layout
	ending ending
	// cost estimates the nanoseconds of the busiest node.
	cost float64
}

// choose returns the cheapest way to run the block on the nodes, or nil if the receiving node should run it.
func (b *block) choose() *choice {
	if reason := b.needsOneNode(); reason != "" {
		b.p.note(reason)
		return nil
	}
	if c := b.obviousChoice(); c != nil {
		return c
	}
	var best *choice
	for moves := range b.candidates {
		if c := b.try(moves); c != nil {
			if c.cost = b.costOnNodes(c); best == nil || c.cost < best.cost {
				best = c
			}
		}
	}
	switch {
	case best == nil && slices.ContainsFunc(b.sources, func(in *input) bool { return in.layout.shared() }):
		b.p.note("a SELECT that no way of moving its rows lets the nodes share")
	case best != nil && b.costOnReceiver() < best.cost:
		b.p.note("a SELECT that one node is estimated to run faster")
		return nil
	}
	return best
}

// needsOneNode names what keeps the block from running on several nodes in any way, if anything does.
func (b *block) needsOneNode() string {
	mayBeRandom := len(b.sources) == 1 && len(b.allSubqueries()) == 0
	switch {
	case b.sensitivity > random, b.sensitivity == random && (!mayBeRandom || b.grouped()):
		return b.sensitive
	case slices.ContainsFunc(b.subqueries, (*input).countsOuterRows):
		return "a correlated count or sum, by other than equalities of one type"
	case b.inheritsSensitive():
		return "an outer WITH expression that must be computed once"
	case len(b.p.Workers) == 0 && b.need() == requires:
		return "a cross join, an equality of tuples or a chain of comparisons, before the cluster is upgraded"
	case slices.ContainsFunc(b.sources, func(in *input) bool { return in.query.hasTotals() }):
		return "WITH TOTALS in a subquery"
	}
	return ""
}

// obviousChoice spares the everyday query its estimates. It has one source, and leaves little for the receiving node to do.
func (b *block) obviousChoice() *choice {
	if len(b.sources) != 1 || len(b.allSubqueries()) > 0 || !b.sources[0].layout.shared() || b.p.root.SpreadBy != "" {
		return nil
	}
	c := b.try(map[*input]move{b.sources[0]: {kind: stay}})
	if c == nil || len(b.windows) > 0 && c.ending != finished || b.Distinct && !b.grouped() {
		return nil
	}
	if c.ending != finished && (b.growingCalls(c.layout) > 0 || slices.ContainsFunc(b.groupKeys(), b.mayHaveManyValues)) {
		return nil
	}
	return c
}

func (b *block) mayHaveManyValues(key parse.Span) bool {
	c, isColumn := b.columnOf(key)
	return !isColumn || !hasFewValues(b.column(c).Type)
}

// candidates yields sets of moves. In each, one source leads: it stays, or is exchanged by a column. Inputs that are compared with that
// column follow it, either all or just those for which that is cheaper, and the others go to every node.
func (b *block) candidates(yield func(map[*input]move) bool) {
	related := b.relatedColumns()
	for s, leader := range b.sources {
		if !leader.layout.shared() {
			continue
		}
		type lead struct {
			move move
			key  *key
		}
		leads := []lead{{move: move{kind: stay}}}
		for _, k := range sourceKeys(leader.layout.keys, s) {
			leads = append(leads, lead{move{kind: stay}, &k})
		}
		for _, c := range b.wantedKeys(related) {
			if c.source != s || !leader.exchangeable() {
				continue
			}
			for _, by := range b.schemesFor(c) {
				leads = append(leads, lead{move{exchange, c.index, by}, &key{[]columnID{c}, by}})
			}
		}
		for _, l := range leads {
			for _, all := range []bool{false, true} {
				moves := b.follow(l.key, related, all)
				if moves[leader] = l.move; !yield(moves) {
					return
				}
			}
		}
	}
}

// schemesFor returns those by which a column can be exchanged: a hash, and that of any subquery's buckets that it is compared with.
func (b *block) schemesFor(c columnID) (schemes []scheme) {
	if class := hashClass(b.column(c).Type); class != "" {
		schemes = append(schemes, scheme{types: class})
	}
	for _, in := range b.subqueries {
		if in.link == nil || in.link.outer != c {
			continue
		}
		for _, k := range in.link.inner.layout.keys {
			if len(k.columns) == 1 && k.scheme.accepts(b.column(c).Type) && !slices.Contains(schemes, k.scheme) {
				schemes = append(schemes, k.scheme)
			}
		}
	}
	return schemes
}

func sourceKeys(keys []key, source int) []key {
	return mapKeys(keys, func(c columnID) columnID { return columnID{source, c.index} })
}

func (in *input) exchangeable() bool { return len(in.reader.p.Workers) > 1 && in.movable() }

// relatedColumns unites all columns that some join compares.
func (b *block) relatedColumns() classes {
	related := maps.Clone(b.equal)
	for source := range b.sources {
		for _, pair := range b.joinKeys[source] {
			related.unite(pair[0], pair[1])
		}
	}
	return related
}

// wantedKeys returns the columns by which it may pay to exchange rows, in the order of their sources.
func (b *block) wantedKeys(related classes) []columnID {
	wanted := slices.Concat(slices.Collect(maps.Keys(related)), slices.Collect(maps.Values(related)))
	for _, in := range b.subqueries {
		if in.link != nil {
			wanted = append(wanted, in.link.outer)
		}
	}
	expressions := slices.Concat(b.groupKeys(), slices.Concat(b.windows...))
	if b.Distinct {
		expressions = append(expressions, b.Items...)
	}
	for _, call := range b.aggregates {
		expressions = append(expressions, b.countedValues(call)...)
	}
	wanted = append(wanted, b.columnsOf(append(expressions, b.LimitByKeys...))...)
	slices.SortFunc(wanted, func(x, y columnID) int { return (x.source-y.source)<<32 + x.index - y.index })
	const most = 32
	wanted = slices.Compact(wanted)
	return wanted[:min(len(wanted), most)]
}

// follow returns a move for each input, given the key of the leading source, which may be nil.
func (b *block) follow(lead *key, related classes, all bool) map[*input]move {
	moves := map[*input]move{}
	for s, in := range b.sources {
		moves[in] = in.toEveryNode()
		if lead == nil {
			continue
		}
		matches := func(k key) bool {
			return k.scheme == lead.scheme && slices.EqualFunc(k.columns, lead.columns, related.same)
		}
		if slices.ContainsFunc(sourceKeys(in.layout.keys, s), matches) {
			moves[in] = move{kind: stay}
			continue
		}
		for index := range in.columns {
			if len(lead.columns) == 1 && related.same(columnID{s, index}, lead.columns[0]) {
				moves[in] = in.cheaper(moves[in], in.toKey(index, lead.scheme), all)
				break
			}
		}
	}
	for _, in := range b.allSubqueries() {
		moves[in] = in.toEveryNode()
		if l := in.link; l != nil && in.reader == b && lead != nil && len(lead.columns) == 1 && related.same(l.outer, lead.columns[0]) {
			moves[in] = in.cheaper(moves[in], l.inner.toKey(l.index, lead.scheme), all)
		}
	}
	return moves
}

// toKey returns the move that places an input's rows by one of its columns.
func (in *input) toKey(column int, s scheme) move {
	placed := func(k key) bool { return k.scheme == s && slices.Equal(k.columns, []columnID{{index: column}}) }
	switch {
	case slices.ContainsFunc(in.layout.keys, placed):
		return move{kind: stay, scheme: s}
	case in.exchangeable() && s.accepts(in.columns[column].Type):
		return move{exchange, column, s}
	}
	return move{}
}

// toEveryNode returns the cheapest move that gives each node all of an input's rows.
func (in *input) toEveryNode() (m move) {
	// A correlated subquery is computed for each row, on that row's node, so it need not give the same everywhere.
	if in.stable() || in.correlated && in.query.portable() {
		m.kind = whole
	}
	if len(in.reader.p.Workers) > 0 && in.movable() && (m.kind == impossible || in.large()) {
		return in.cheaper(m, move{kind: broadcast}, false)
	}
	return m
}

// cheaper returns the cheaper of two moves. With second, it prefers that one at any cost.
func (in *input) cheaper(x, y move, second bool) move {
	if x.kind == impossible || y.kind != impossible && (second || in.cost(y) < in.cost(x)) {
		return y
	}
	return x
}

// portable reports whether any node can compute a query over whole tables.
func (q *query) portable() bool {
	b := q.block
	if b == nil {
		return !slices.ContainsFunc(q.arms, func(arm *query) bool { return !arm.portable() })
	}
	return b.sensitivity == steady && !slices.ContainsFunc(slices.Concat(b.sources, b.subqueries), func(in *input) bool {
		return !in.stable() && (!in.correlatedWithin() || !in.query.portable())
	})
}

// correlatedWithin reports whether a subquery of a correlated one is correlated too.
func (in *input) correlatedWithin() bool {
	if in.query == nil || in.source != nil {
		return false
	}
	_, err := in.query.describe()
	return err != nil
}

// try returns the choice of some moves, without its cost, or nil if the nodes' results together would not be the block's.
func (b *block) try(moves map[*input]move) *choice {
	if slices.ContainsFunc(slices.Collect(maps.Values(moves)), func(m move) bool { return m.kind == impossible }) {
		return nil
	}
	l, ok := b.joinLayout(moves)
	if !ok {
		return nil
	}
	for _, in := range b.subqueries {
		if m := moves[in]; m.kind == stay || m.kind == exchange {
			placed := func(k key) bool {
				return k.scheme == m.scheme && len(k.columns) == 1 && b.equal.same(k.columns[0], in.link.outer)
			}
			if !slices.ContainsFunc(l.keys, placed) {
				return nil
			}
		}
	}
	c := &choice{moves: moves, layout: l}
	if c.ending, ok = b.endingOn(l); !ok {
		return nil
	}
	return c
}
