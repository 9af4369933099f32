package stage

import (
	"iter"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
)

// The engine resolves every name in a stage. The planner needs to know only some: which are certain to mean one column of one source.

// names is what a block's text says about the names in it.
type names struct {
	aliases map[string]alias
	// unclear has the names that may mean something else than they seem to, such as those in an ARRAY JOIN.
	unclear map[string]bool
	// redefines says that an alias has such a name, so that one name may have two meanings.
	redefines bool
	// inert has the identifiers that are no values of the block's: the names in types, and the parameters of lambdas, which are true.
	inert map[int]bool
	// stars has the tokens that stand for several columns.
	stars map[int]bool
	// expanding has the positions of the items that are such stars.
	expanding []int
}

// alias is a named expression. Its definition is the expression with the name.
type alias struct{ expression, definition parse.Span }

// columnID is a column of a block's source, both by their positions.
type columnID struct{ source, index int }

// ownTokens yields those in a span that are in no query inside the block.
func (b *block) ownTokens(s parse.Span) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := s.From; i < s.To; i++ {
			if end, isNested := b.nested[i]; isNested {
				i = end - 1
			} else if !yield(i) {
				return
			}
		}
	}
}

// body returns a clause without its one keyword.
func body(clause parse.Span) parse.Span {
	if clause.Empty() {
		return parse.Span{}
	}
	return parse.Span{From: clause.From + 1, To: clause.To}
}

// rowExpressions are those that the engine computes before any grouping, apart from keys and the arguments of aggregates.
func (b *block) rowExpressions() []parse.Span {
	spans := append([]parse.Span{body(b.Prewhere), body(b.Where)}, b.ArrayJoins...)
	for _, s := range b.Sources {
		spans = append(append(spans, s.Join.On), s.Join.Using...)
	}
	return spans
}

// resultExpressions are those that it computes after any grouping.
func (b *block) resultExpressions() []parse.Span {
	spans := slices.Concat(b.Items, []parse.Span{body(b.Having), body(b.Window), body(b.Qualify)}, b.LimitByKeys)
	for _, k := range b.SortKeys {
		spans = append(spans, k.Expression, k.Order)
	}
	return spans
}

func (b *block) readNames() {
	b.aliases, b.unclear, b.inert, b.stars = map[string]alias{}, map[string]bool{}, map[int]bool{}, map[int]bool{}
	for _, e := range slices.Concat(b.With, b.rowExpressions(), b.GroupKeys, b.resultExpressions()) {
		b.readElement(e, false)
	}
	for i, item := range b.Items {
		if b.expands(item) {
			b.expanding = append(b.expanding, i)
		}
	}
	for _, e := range b.ArrayJoins {
		expression, name := b.doc.CutAlias(e)
		if name >= 0 {
			b.unclear[b.doc.At(name).Value()] = true
		} else {
			b.doc.mentions(expression, b.unclear)
		}
	}
	for _, e := range slices.Concat(b.With, []parse.Span{body(b.Prewhere), body(b.Where)}, b.GroupKeys, b.resultExpressions()) {
		for i := range b.ownTokens(e) {
			b.redefines = b.redefines || b.doc.Alias(i) && b.unclear[b.doc.At(i).Value()]
		}
	}
}

// readElement notes the aliases, lambdas, types and stars in an element of a list. inCast says that it is an argument of CAST.
func (b *block) readElement(e parse.Span, inCast bool) {
	d := b.doc
	if d.Keyword(e.From, "DISTINCT", "ALL") {
		e.From++
	}
	expression, name := d.CutAlias(e)
	// In some calls, such as trim(BOTH 'a' FROM s AS t), an alias covers less than the element.
	plain := d.FindKeyword(expression, "FROM", "FOR", "BY", "WHERE", "PLACING") == expression.To
	for i := e.From; i < e.To; i = d.Skip(i) {
		switch {
		case d.Arrow(i):
			b.bindParameters(i, e)
			plain = false
		case d.Alias(i) && i != name:
			b.unclear[d.At(i).Value()] = true
		case d.Keyword(i, "REPLACE"):
			d.mentions(parse.Span{From: i, To: e.To}, b.unclear)
		case d.Has(i, ":", ":"):
			b.markInert(parse.Span{From: i + 2, To: b.callEnd(i + 2)})
		case inCast && d.Keyword(i, "AS") && !d.Alias(i+1):
			b.markInert(parse.Span{From: i, To: e.To})
		case d.At(i).Is("*") && (i == e.From || d.At(i-1).Is(".")), d.At(i).Is("COLUMNS", "untuple") && d.At(i+1).Is("("):
			b.stars[i] = true
		case d.At(i).Is("(", "[") && !b.opensNested(i):
			for _, inner := range d.Elements(d.Inside(i)) {
				if !d.At(i-1).Is("count", "countIf") || !d.At(inner.From).Is("*") {
					b.readElement(inner, d.At(i-1).Is("CAST"))
				}
			}
		}
	}
	if name < 0 {
		return
	}
	value := d.At(name).Value()
	earlier, repeated := b.aliases[value]
	if !plain || repeated && d.Slice(earlier.expression.From, earlier.expression.To) != d.Slice(expression.From, expression.To) ||
		repeated && b.mentionsName(expression, value) {
		b.unclear[value] = true
	}
	if !repeated {
		b.aliases[value] = alias{expression, e}
	}
}

func (b *block) opensNested(bracket int) bool {
	end, isNested := b.nested[bracket+1]
	return isNested && end == b.doc.Skip(bracket)-1
}

func (b *block) mentionsName(s parse.Span, name string) bool {
	names := map[string]bool{}
	b.doc.mentions(s, names)
	return names[name]
}

// callEnd returns the position after a name and the bracket that may follow it.
func (b *block) callEnd(name int) int {
	if b.doc.At(name + 1).Is("(") {
		return b.doc.Skip(name + 1)
	}
	return name + 1
}

func (b *block) markInert(s parse.Span) {
	for i := s.From; i < s.To; i++ {
		b.inert[i] = false
	}
}

// bindParameters marks the uses of a lambda's parameters. The lambda is an element, and has its arrow at a position.
func (b *block) bindParameters(arrow int, lambda parse.Span) {
	parameters := map[string]bool{}
	b.doc.mentions(parse.Span{From: lambda.From, To: arrow}, parameters)
	// Several parameters need no brackets, as in arrayMap(x, y -> x + y, a, b).
	for at := lambda.From; b.doc.At(at-1).Is(",") && b.doc.Identifier(at-2) && b.doc.At(at-3).Is(",", "("); at -= 2 {
		b.unclear[b.doc.At(at-2).Value()] = true
	}
	for i := lambda.From; i < lambda.To; i++ {
		if b.doc.Identifier(i) && parameters[b.doc.At(i).Value()] && !b.doc.At(i-1).Is(".") {
			b.inert[i] = true
		}
	}
}

// pathEnd returns the position after the dotted name that starts at a token.
func (b *block) pathEnd(i int) int {
	for b.doc.At(i+1).Is(".") && b.doc.At(i+2).IsName() {
		i += 2
	}
	return i + 1
}

// startsValue reports whether a token is the first name of a column or an alias.
func (b *block) startsValue(i int) bool {
	_, isInert := b.inert[i]
	return b.doc.Identifier(i) && !isInert && (!b.doc.At(i-1).Is(".") || b.droppedDatabase(i-2))
}

func (b *block) droppedDatabase(i int) bool {
	splice, found := b.doc.splices[i]
	return found && len(splice.with) == 0
}

// meaning is what a name stands for. The zero value is for a name that the planner cannot be sure of.
type meaning struct {
	// end is where the name ends. More may follow, as the name of a tuple's element does.
	end    int
	column *columnID
	// alias is one of owner's, which is this block or one around it.
	alias *alias
	owner *block
}

// resolve returns the meaning of the name that starts at a token. The sources must have their columns.
func (b *block) resolve(i int) meaning {
	first := b.doc.At(i).Value()
	if b.unclear[first] {
		return meaning{}
	}
	columns, end := b.columnsAt(i)
	if a, found := b.aliases[first]; found && !a.definition.Holds(i) {
		isSource := slices.ContainsFunc(b.sources, func(in *input) bool { return in.name == first })
		if isSource && b.pathEnd(i) > i+1 || len(columns) > 0 && (end > i+1 || b.p.changed("prefer_column_name_to_alias")) {
			return meaning{}
		}
		return meaning{end: i + 1, alias: &a, owner: b}
	}
	if len(columns) > 0 {
		if column, ok := b.merged(columns); ok && !b.unclear[b.doc.At(end-1).Value()] && !b.inArrayJoin(column) {
			return meaning{end: end, column: &column}
		}
		return meaning{}
	}
	if owner := b.inheritsFrom(first); owner != nil && !owner.unclear[first] && b.pathEnd(i) == i+1 && !strings.HasPrefix(first, "_") {
		a := owner.aliases[first]
		return meaning{end: i + 1, alias: &a, owner: owner}
	}
	return meaning{}
}

// inArrayJoin reports whether a column may be one of a Nested structure that an ARRAY JOIN unfolds.
func (b *block) inArrayJoin(c columnID) bool {
	nested, _, _ := strings.Cut(b.column(c).Name, ".")
	return b.unclear[nested]
}

// inheritsFrom returns the block around this one whose WITH clause gives a name its meaning here, unless a column does.
func (b *block) inheritsFrom(name string) *block {
	for outer := b.outer; outer != nil; outer = outer.outer {
		a, found := outer.aliases[name]
		if !found || a.definition.Holds(b.owner.From) {
			continue
		}
		if slices.Contains(outer.With, a.definition) {
			return outer
		}
		return nil
	}
	return nil
}

// columnsAt returns every column that the name at a token could mean, and where the last of those names ends.
func (b *block) columnsAt(i int) (columns []columnID, end int) {
	const longest = 8
	path := min(b.pathEnd(i), i+2*longest)
	for s, in := range b.sources {
		starts := []int{i}
		if in.name == b.doc.At(i).Value() {
			starts = append(starts, i+2)
		}
		for _, start := range starts {
			name := ""
			for at := start; at < path; at += 2 {
				name += b.doc.At(at).Value()
				if index, found := in.byName[name]; found {
					columns, end = append(columns, columnID{s, index}), at+1
				}
				name += "."
			}
		}
	}
	return columns, end
}

// merged returns the one column that stands for several of one name, if USING makes it so without changing its values.
func (b *block) merged(columns []columnID) (columnID, bool) {
	chosen := columns[0]
	for _, c := range columns[1:] {
		j := b.Sources[c.source].Join
		listed := slices.ContainsFunc(j.Using, func(s parse.Span) bool { return s.Len() == 1 && b.doc.At(s.From).Value() == b.column(c).Name })
		switch {
		case !listed || c.source == chosen.source || b.column(c) != b.column(chosen) || j.Kind == parse.FullJoin || j.Strictness == "ASOF":
			return chosen, false
		case j.Kind == parse.RightJoin:
			chosen = c
		}
	}
	return chosen, chosen.index >= 0
}

func (b *block) column(c columnID) Column {
	if c.index < 0 {
		return Column{}
	}
	return b.sources[c.source].columns[c.index]
}
