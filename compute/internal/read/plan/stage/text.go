package stage

import (
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Every query that the planner writes stands alone: its named queries are written out, and it repeats what it uses of outer WITH clauses.

// whole returns the query over whole tables, as it may stand in the block around it.
func (q *query) whole() SQL {
	if b := q.block; b != nil {
		return b.text(wholeEdits(b.sources, b.subqueries))
	}
	e := edits{}
	for _, arm := range q.arms {
		e.set(arm.Span, "(", arm.whole(), ")")
	}
	return q.doc.render(q.Span, e)
}

// alone is whole for a query that stands by itself.
func (q *query) alone() SQL {
	if b := q.block; b != nil {
		e := wholeEdits(b.sources, b.allSubqueries())
		return b.withInherited(b.text(e), e)
	}
	e := edits{}
	for _, arm := range q.arms {
		e.set(arm.Span, "(", arm.alone(), ")")
	}
	return q.doc.render(q.Span, e)
}

// describe returns the query's columns. It fails if the query is wrong, or uses a column of a block around it.
func (q *query) describe() (_ []Column, err error) {
	if q.columns != nil {
		return q.columns, nil
	}
	if err := q.checkInherited(); err != nil {
		return nil, err
	}
	sql := withSettings(q.alone(), q.settings)
	if q.outermost {
		sql = join(q.asWritten(), settingsClause(q.settings))
	}
	q.columns, err = q.p.Facts.Columns(sql)
	return q.columns, err
}

// asWritten is whole, with nothing changed that could show in the name of a column.
func (q *query) asWritten() SQL {
	e := edits{}
	for _, r := range q.doc.query.Shape.Tables {
		table, end, isTable := q.doc.query.SourceAt(r.Token)
		if !isTable {
			continue
		}
		switch name, whole := (parse.Span{From: r.Token, To: end}), (Piece{Table: &Table{Source: table}}); {
		case q.doc.named[table.Name] && name.Len() == 1:
			return q.alone()
		case r.InFrom:
			e.set(name, whole)
		case name.Len() == 1: // After IN it is part of a column's name. A splice sees to that for one with a database.
			e.set(name, "(", whole, " AS "+sqltext.Name(table.Name)+")")
		}
	}
	return q.doc.render(q.Span, e)
}

func withSettings(query SQL, entries []string) SQL {
	if len(entries) == 0 {
		return query
	}
	return join("SELECT * FROM (", query, ")", settingsClause(entries))
}

// wholeEdits make some inputs whole.
func wholeEdits(inputs ...[]*input) edits {
	e := edits{}
	for _, in := range slices.Concat(inputs...) {
		in.readWhole(e)
	}
	return e
}

func (in *input) readWhole(e edits) {
	switch {
	case in.table != nil && in.source == nil:
		in.readFrom(e, join("SELECT * FROM ", Piece{Table: &Table{Source: *in.table}}))
	case in.table != nil:
		e.set(in.span, Piece{Table: &Table{Source: *in.table}})
	case in.query != nil:
		in.readFrom(e, in.query.whole())
	}
}

// readFrom puts a query in an input's place. It stands for any FINAL and SAMPLE of a table too.
func (in *input) readFrom(e edits, query SQL) {
	switch {
	case in.source == nil && !in.bare:
		e.set(in.span, query)
	case in.source == nil:
		e.set(in.span, "(", query, ")")
	case in.source.Alias < 0 && in.name != "":
		e.set(in.source.Span, "(", query, ") AS "+sqltext.Name(in.name))
	default:
		e.set(in.source.Span, "(", query, ")")
	}
	if in.source != nil && in.query == nil && !in.source.Modifiers.Empty() {
		e.set(in.source.Modifiers)
	}
}

// text returns the block with some edits.
func (b *block) text(e edits) SQL {
	return join(b.withClause(b.With, e), b.doc.render(b.Body, e))
}

func (b *block) withClause(definitions []parse.Span, e edits) SQL {
	all := b.renderAll(definitions, e)
	for i, s := range definitions {
		if expression, name := b.doc.CutAlias(s); expression.To == name { // Elsewhere, an alias needs no AS.
			all[i] = join(b.doc.render(expression, e), " AS "+b.doc.At(name).Text)
		}
	}
	return join(list("WITH ", ", ", all), " ")
}

func (b *block) renderAll(spans []parse.Span, e edits) []SQL {
	all := make([]SQL, len(spans))
	for i, s := range spans {
		all[i] = b.doc.render(s, e)
	}
	return all
}

// keepNames adds an alias to each item that the edits would give another name. The block's query must have been described.
func (b *block) keepNames(e edits) edits {
	for i, item := range b.Items {
		if _, name := b.doc.CutAlias(item); name < 0 && b.positionOf(i) >= 0 && e.changes(item) {
			e.set(item, b.doc.render(item, e), " AS "+sqltext.Name(b.owner.columns[b.positionOf(i)].Name))
		}
	}
	return e
}

// expands reports whether an item may stand for any number of columns.
func (b *block) expands(item parse.Span) bool {
	item = b.unnamed(item)
	for i := item.From; i < item.To; i = b.doc.Skip(i) {
		if b.stars[i] {
			return true
		}
	}
	return false
}

// positionOf returns which column of the result an item is, or -1 if that is not known.
func (b *block) positionOf(item int) int {
	switch {
	case len(b.expanding) == 0 || item < b.expanding[0]:
		return item
	case item > b.expanding[len(b.expanding)-1]:
		return len(b.owner.columns) - (len(b.Items) - item)
	}
	return -1
}

// inheritance is what a block may use of the WITH clause of one around it.
type inheritance struct {
	owner       *block
	definitions []parse.Span
}

// inherited returns the expressions of outer WITH clauses that the block mentions, directly or not. The innermost come first.
func (b *block) inherited() (all []inheritance) {
	var mentioned map[string]bool
	for outer := b.outer; outer != nil; outer = outer.outer {
		if len(outer.With) > 0 && mentioned == nil {
			mentioned = map[string]bool{}
			b.owner.mentions(mentioned)
		}
		from, visible := inheritance{owner: outer}, outer.With
		// One of those expressions sees only the ones before it, so that no two need each other.
		if at := slices.IndexFunc(visible, func(e parse.Span) bool { return b.liesIn(e, outer) }); at >= 0 {
			visible = visible[:at]
		}
		for before := -1; before < len(from.definitions); {
			before = len(from.definitions)
			for _, e := range visible {
				if mentioned[b.doc.At(e.To-1).Value()] && !slices.Contains(from.definitions, e) {
					from.definitions = append(from.definitions, e)
					b.doc.mentions(e, mentioned)
				}
			}
		}
		if len(from.definitions) > 0 {
			all = append(all, from)
		}
	}
	return all
}

// checkInherited refuses a query that mentions the name of an outer WITH expression to which a nearer block gives another meaning.
func (q *query) checkInherited() error {
	for _, arm := range q.arms {
		if err := arm.checkInherited(); err != nil {
			return err
		}
	}
	if q.block == nil {
		return nil
	}
	for _, from := range q.block.inherited() {
		for inner := q.block; inner.outer != from.owner; inner = inner.outer {
			for _, e := range from.definitions {
				if name := q.doc.At(e.To - 1).Value(); inner.outer.hides(name, inner) {
					return obstacle("two meanings for %.100s around a subquery", name)
				}
			}
		}
	}
	return nil
}

// hides reports whether a name has a meaning in the block that one inside it can see, other than in the WITH clause.
func (b *block) hides(name string, inner *block) bool {
	if a, isAlias := b.aliases[name]; isAlias {
		return !slices.Contains(b.With, a.definition)
	}
	hasName := func(in *input) bool {
		_, found := in.byName[name]
		return found
	}
	return b.hasSubquery(inner) && slices.ContainsFunc(b.sources, hasName)
}

func (b *block) hasSubquery(inner *block) bool {
	return slices.ContainsFunc(b.subqueries, func(in *input) bool { return in.query.has(inner) })
}

// liesIn reports whether a block is reached through a span of one around it.
func (b *block) liesIn(s parse.Span, outer *block) bool {
	for b.outer != outer {
		b = b.outer
	}
	return slices.ContainsFunc(outer.subqueries, func(in *input) bool { return s.Holds(in.span.From) && in.query.has(b) })
}

func (q *query) has(b *block) bool {
	return q != nil && (q.block == b || slices.ContainsFunc(q.arms, func(arm *query) bool { return arm.has(b) }))
}

// mentions adds the names in a query, and in the named queries that it uses, to a set.
func (q *query) mentions(names map[string]bool) {
	q.doc.mentions(q.Span, names)
	inner := q.arms
	if q.block != nil {
		for _, in := range slices.Concat(q.block.sources, q.block.subqueries) {
			inner = append(slices.Clip(inner), in.query)
		}
	}
	for _, other := range inner {
		if other != nil && other.doc == q.doc {
			other.mentions(names)
		}
	}
}

// allSubqueries returns those in the block's expressions, and in the ones that it inherits.
func (b *block) allSubqueries() []*input {
	all := slices.Clone(b.subqueries)
	for _, from := range b.inherited() {
		for _, in := range from.owner.subqueries {
			if slices.ContainsFunc(from.definitions, func(s parse.Span) bool { return s.Holds(in.span.From) }) {
				all = append(all, in)
			}
		}
	}
	return all
}

// withInherited puts the outer WITH expressions that a block needs around a query that is made from it.
func (b *block) withInherited(query SQL, e edits) SQL {
	for _, from := range b.inherited() {
		query = join(b.withClause(from.definitions, e), "SELECT * FROM (", query, ")")
	}
	return query
}

// inheritsSensitive reports whether an inherited expression must not be computed on several nodes.
func (b *block) inheritsSensitive() bool {
	return slices.ContainsFunc(b.inherited(), func(from inheritance) bool { return slices.ContainsFunc(from.definitions, from.owner.sensitiveIn) })
}

// sensitiveIn reports whether a span calls an aggregate function or one that is not steady. It may be an unused part of WITH.
func (b *block) sensitiveIn(s parse.Span) bool {
	for i := range b.ownTokens(s) {
		name := b.doc.At(i).Value()
		if _, spliced := b.doc.splices[i]; spliced || !b.doc.Function(i) && !b.doc.Identifier(i) {
			continue
		}
		_, aggregates := b.p.Functions.aggregate(name)
		if b.doc.Function(i) && (aggregates || multipliesRows(name) || b.p.Functions.sensitivityOf(name) > steady) ||
			b.doc.isBareTime(i) || b.namesFunction(i) {
			return true
		}
	}
	return false
}
