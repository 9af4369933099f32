package stage

import (
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
)

// conditions is what a block's WHERE, ON and USING say about its sources together.
type conditions struct {
	// joinKeys has, for each source, the pairs of columns that its join compares: one of an earlier source, and one of its own.
	joinKeys map[int][][2]columnID
	// equal has the columns that are equal in every row that passes WHERE.
	equal classes
	// opaquePrewhere says that there is a PREWHERE whose table is not known.
	opaquePrewhere bool
}

// classes is a partition of columns. Each leads to another of its class, or to none if it is the class's representative.
type classes map[columnID]columnID

func (c classes) representative(column columnID) columnID {
	for {
		next, found := c[column]
		if !found {
			return column
		}
		column = next
	}
}

func (c classes) unite(a, b columnID) {
	if a, b = c.representative(a), c.representative(b); a != b {
		c[a] = b
	}
}

func (c classes) same(a, b columnID) bool { return c.representative(a) == c.representative(b) }

// inner reports whether a source is joined to those before it by a plain inner or cross join.
func (b *block) inner(source int) bool {
	return b.Sources[source].Join.Kind <= parse.InnerJoin && b.joinsAll(source)
}

// keepsRight reports whether a source is joined by a RIGHT JOIN in which each of its rows has a fate of its own. Under the old rules
// for ANY, only one row for each key is kept.
func (b *block) keepsRight(source int) bool {
	return b.Sources[source].Join.Kind == parse.RightJoin && (b.joinsAll(source) || !b.p.changed("any_join_distinct_right_table_keys"))
}

// filterable reports whether a condition on a source's columns can be applied to it before the joins, in place of after them.
// The joins must then neither fill in its columns, nor choose among its rows.
func (b *block) filterable(source int) bool {
	if !b.inner(source) && !b.keepsRight(source) {
		return false
	}
	for later := source + 1; later < len(b.Sources); later++ {
		if !b.inner(later) && b.Sources[later].Join.Kind != parse.LeftJoin {
			return false
		}
	}
	return true
}

func (b *block) readConditions() {
	b.joinKeys, b.equal = map[int][][2]columnID{}, classes{}
	for _, c := range b.doc.Conjuncts(body(b.Where)) {
		b.readFilter(c, b.filterable)
		if pair, ok := b.equalColumns(c); ok && b.filterable(pair[0].source) && b.filterable(pair[1].source) {
			b.equal.unite(pair[0], pair[1])
		}
	}
	for i := range b.Sources {
		b.readJoin(i)
	}
	if b.Prewhere.Empty() {
		return
	}
	f := b.formulaOf(body(b.Prewhere))
	source, ok := b.filterSource(f)
	if b.opaquePrewhere = !ok || source > 0 || b.definesAlias(b.Prewhere); !b.opaquePrewhere {
		b.sources[0].prewhere = f
	}
}

func (b *block) readJoin(source int) {
	j := b.Sources[source].Join
	var pairs [][2]columnID
	for _, c := range b.doc.Conjuncts(j.On) {
		b.readFilter(c, func(other int) bool {
			ownSide := other == source && (j.Kind == parse.InnerJoin || j.Kind == parse.LeftJoin) && j.Strictness != "ANTI"
			return ownSide || other < source && b.inner(source) && b.filterable(other)
		})
		if pair, ok := b.equalColumns(c); ok && pair[1].source == source {
			pairs = append(pairs, pair)
		}
	}
	for n, name := range j.Using {
		if pair, ok := b.usingColumns(name, source); ok && (j.Strictness != "ASOF" || n < len(j.Using)-1) {
			pairs = append(pairs, pair)
		}
	}
	b.joinKeys[source] = pairs
	for _, pair := range pairs {
		if b.inner(source) && b.filterable(pair[0].source) && b.filterable(source) {
			b.equal.unite(pair[0], pair[1])
		}
	}
}

// readFilter gives a condition to its source, if it has just one and that allows it.
func (b *block) readFilter(condition parse.Span, allowed func(source int) bool) {
	f := b.formulaOf(condition)
	source, ok := b.filterSource(f)
	if !ok || !allowed(source) {
		return
	}
	in := b.sources[source]
	in.filters = append(in.filters, f)
	if !b.definesAlias(condition) {
		in.consumed = append(in.consumed, condition)
	}
}

func (b *block) definesAlias(s parse.Span) bool {
	for i := s.From; i < s.To; i++ {
		if b.doc.Alias(i) {
			return true
		}
	}
	return false
}

// equality returns the sides of a condition that is one name equal to another.
func (b *block) equality(condition parse.Span) (left, right parse.Span, ok bool) {
	c := b.doc.Unbracketed(condition)
	left = parse.Span{From: c.From, To: b.pathEnd(c.From)}
	right = parse.Span{From: left.To + 1, To: c.To}
	if b.doc.At(right.From).Is("=") {
		right.From++
	}
	return left, right, b.doc.At(left.To).Is("=") && b.pathEnd(right.From) == c.To
}

// equalColumns returns the columns of two sources that a condition makes equal, the earlier source's first.
func (b *block) equalColumns(condition parse.Span) (pair [2]columnID, ok bool) {
	left, right, ok := b.equality(condition)
	if !ok {
		return pair, false
	}
	columns := b.columnsOf([]parse.Span{left, right})
	if len(columns) < 2 || columns[0].source == columns[1].source {
		return pair, false
	}
	if columns[0].source > columns[1].source {
		slices.Reverse(columns)
	}
	return [2]columnID(columns), b.comparable(columns[0], columns[1])
}

// usingColumns returns the two columns that a name in a source's USING compares.
func (b *block) usingColumns(name parse.Span, source int) (pair [2]columnID, ok bool) {
	value := b.doc.At(name.From).Value()
	if _, isAlias := b.aliases[value]; isAlias || name.Len() != 1 || b.unclear[value] {
		return pair, false
	}
	columns, _ := b.columnsAt(name.From)
	own := slices.IndexFunc(columns, func(c columnID) bool { return c.source == source })
	if own < 1 {
		return pair, false
	}
	earlier, ok := b.merged(columns[:own])
	return [2]columnID{earlier, columns[own]}, ok && !b.inArrayJoin(earlier) && b.comparable(earlier, columns[own])
}

func (b *block) comparable(x, y columnID) bool {
	class := hashClass(b.column(x).Type)
	return class != "" && class == hashClass(b.column(y).Type)
}

// outputs returns the formula of each column of the block's result, or nil for one that has none.
func (b *block) outputs() []formula {
	formulas := make([]formula, len(b.owner.columns))
	taken := map[int]bool{}
	for i, item := range b.Items {
		if at := b.positionOf(i); at >= 0 && at < len(formulas) {
			formulas[at], taken[at] = b.formulaOf(item), true
		}
	}
	plainStars := len(b.sources) == 1 && len(b.ArrayJoins) == 0
	for i, item := range b.Items {
		isPlain := b.doc.At(item.From).Is("*") && b.doc.FindKeyword(item, "REPLACE", "APPLY") == item.To
		plainStars = plainStars && (b.positionOf(i) >= 0 || isPlain)
	}
	for at, c := range b.owner.columns {
		if !plainStars || taken[at] {
			continue
		}
		_, isAlias := b.aliases[c.Name]
		if index, found := b.sources[0].byName[c.Name]; found && index >= 0 && !isAlias {
			formulas[at] = columnFormula(columnID{index: index})
		}
	}
	return formulas
}

// filtersEarly reports whether a condition on the block's result, by columns that have formulas, can be applied to its sources' rows.
func (b *block) filtersEarly() bool {
	return b.Limit.Empty() && b.LimitBy.Empty() && !b.Picks && !b.fills() && len(b.windows) == 0 && !b.Totals && !b.Subtotals &&
		b.sensitivity < ofBlocks
}

// fills reports whether the block has WITH FILL.
func (b *block) fills() bool {
	return b.doc.FindKeyword(b.OrderBy, "FILL", "INTERPOLATE") < b.OrderBy.To
}

// filterSource returns the source that a condition could be computed over by itself.
func (b *block) filterSource(f formula) (source int, ok bool) {
	source, ok = f.soleSource()
	return source, ok && !slices.ContainsFunc(f, func(t term) bool { return t.column != nil && b.retypes(b.column(*t.column)) })
}

// retypes reports whether USING may give a column another type: the one that it has in common with its namesakes.
func (b *block) retypes(c Column) bool {
	listed := slices.ContainsFunc(b.Sources, func(s parse.Source) bool {
		return slices.ContainsFunc(s.Join.Using, func(e parse.Span) bool { return e.Len() > 1 || b.doc.At(e.From).Value() == c.Name })
	})
	_, isAlias := b.aliases[c.Name]
	return listed && (isAlias || slices.ContainsFunc(b.sources, func(in *input) bool {
		at, found := in.byName[c.Name]
		return found && (at < 0 || in.columns[at].Type != c.Type)
	})) || slices.ContainsFunc(b.Sources, func(s parse.Source) bool { return s.Join.Kind == parse.NaturalJoin })
}

// takeFilters hands conditions on the block's result to its sources.
func (b *block) takeFilters(filters []formula) {
	if len(filters) == 0 || !b.filtersEarly() {
		return
	}
	for _, f := range allOver(filters, b.outputs()) {
		if source, ok := b.filterSource(f); ok && b.filterable(source) {
			b.sources[source].filters = append(b.sources[source].filters, f)
		}
	}
}
