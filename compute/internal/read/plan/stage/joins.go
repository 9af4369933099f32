package stage

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
)

// joinLayout returns where the block's joined rows are if each node joins what some moves give it. ok is false if a row of the
// result would then be missing, or be made twice.
func (b *block) joinLayout(moves map[*input]move) (l layout, ok bool) {
	layouts, shared := make([]layout, len(b.sources)), []layout(nil)
	for s, in := range b.sources {
		switch m := moves[in]; m.kind {
		case stay:
			layouts[s] = layout{nodes: in.layout.nodes, keys: sourceKeys(in.layout.keys, s), confined: in.layout.confined}
		case exchange:
			layouts[s] = layout{nodes: b.p.Workers, keys: []key{{[]columnID{{s, m.column}}, m.scheme}}}
			if m.scheme.owners != "" {
				layouts[s].nodes = b.bucketOwners(m.scheme)
			}
		default:
			continue
		}
		shared = append(shared, layouts[s])
	}
	l, ok = layouts[0], true
	for s := 1; s < len(layouts) && ok; s++ {
		l, ok = b.joinOne(l, layouts[s], s)
	}
	if !ok && len(shared) == 1 && len(shared[0].nodes) == 1 { // One node has everything.
		return layout{nodes: shared[0].nodes, confined: true}, true
	}
	return l, ok && l.shared()
}

// bucketOwners returns the nodes to which a table's scheme may send a row.
func (b *block) bucketOwners(s scheme) (nodes Nodes) {
	for text := range strings.SplitSeq(strings.Trim(s.owners, "[]"), ",") {
		node, _ := strconv.Atoi(text) // arrayOf has written it.
		nodes = append(nodes, node)
	}
	return nodes.with(nil)
}

// joinOne is joinLayout for one source and the rows of those before it. A side that is not shared is whole on each node.
func (b *block) joinOne(left, right layout, source int) (layout, bool) {
	j := b.Sources[source].Join
	switch {
	case j.Kind == parse.PasteJoin || j.Kind == parse.NaturalJoin:
		return layout{}, false
	case !left.shared() && !right.shared(): // Each node must come to the same rows.
		return left, b.joinsAll(source)
	case !right.shared(): // What becomes of a left row must depend on no other.
		return left, j.Kind == parse.LeftJoin || b.inner(source) || j.Kind == parse.InnerJoin && j.Strictness == "ASOF"
	case !left.shared():
		return right, b.keepsRight(source) || b.inner(source)
	case !b.meet(left.keys, right.keys, source):
		return layout{}, false
	}
	// A side's key holds no longer if the join fills in its columns for the other's rows.
	switch j.Kind {
	case parse.LeftJoin:
		return left, true
	case parse.RightJoin:
		return right, true
	case parse.FullJoin:
		return layout{nodes: left.nodes.with(right.nodes)}, true
	}
	if len(right.nodes) < len(left.nodes) {
		left.nodes = right.nodes
	}
	return layout{nodes: left.nodes, keys: slices.Concat(left.keys, right.keys)}, true
}

// meet reports whether any two rows that a source's join matches are on one node.
func (b *block) meet(left, right []key, source int) bool {
	compared := func(l, r columnID) bool {
		return b.inner(source) && b.equal.same(l, r) ||
			slices.ContainsFunc(b.joinKeys[source], func(pair [2]columnID) bool { return b.sameBefore(source, pair[0], l) && pair[1] == r })
	}
	for _, l := range left {
		for _, r := range right {
			if l.scheme == r.scheme && slices.EqualFunc(l.columns, r.columns, compared) {
				return true
			}
		}
	}
	return false
}

// sameBefore reports whether two columns may be taken as equal in the rows that reach a source's join. WHERE may be what makes them so,
// and that comes later, which does no harm as long as the join treats each left row by itself.
func (b *block) sameBefore(source int, x, y columnID) bool {
	return x == y || b.equal.same(x, y) && (b.inner(source) || b.Sources[source].Join.Kind == parse.LeftJoin)
}

// together reports whether joined rows are on one node if they are equal in some expressions.
func (b *block) together(l layout, expressions []parse.Span) bool {
	if len(l.nodes) == 1 {
		return true
	}
	columns := b.columnsOf(expressions)
	missing := func(c columnID) bool {
		return !slices.ContainsFunc(columns, func(other columnID) bool { return b.equal.same(c, other) })
	}
	return slices.ContainsFunc(l.keys, func(k key) bool { return !slices.ContainsFunc(k.columns, missing) })
}
