package stage

import (
	"regexp"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// The engine does not optimize the tree of a query that another engine has sent it, not even within a view. A stage that needs that
// is therefore not read through Remote. Its nodes send their rows to the receiving node, as in an exchange.

// need says how much a stage depends on the optimizer. 0 is not at all.
type need uint8

const (
	// gains is for one that may read far less with it, such as only the sizes of its arrays.
	gains need = iota + 1
	// requires is for a cross join whose condition is in WHERE. Left as it is, that takes quadratic time, and compares as no join does.
	// It is also for an equality of tuples, which could use no index, and for a chain of comparisons, which should become an IN.
	requires
)

// hasSubcolumns matches the types of which the optimizer may read just a part.
var hasSubcolumns = regexp.MustCompile(`^(Array|Map|Tuple|Nullable|Variant|Dynamic|JSON)`)

// sizeFunctions can be computed from the sizes of strings.
var sizeFunctions = words("length empty notEmpty")

// need returns the most that any block in a query has.
func (q *query) need() (n need) {
	for _, arm := range q.arms {
		n = max(n, arm.need())
	}
	b := q.block
	if b == nil {
		return n
	}
	for i, s := range b.Sources {
		if i > 0 && s.Join.Kind == parse.CrossJoin && !b.Where.Empty() {
			return requires
		}
	}
	if b.comparesTuples() || b.hasChain() {
		return requires
	}
	for _, in := range slices.Concat(b.sources, b.subqueries) {
		switch {
		case in.query != nil:
			n = max(n, in.query.need())
		case in.table != nil && in.table.Inner != nil: // A view that the planner cannot see into.
			return requires
		case in.split != nil && in.roughRows() >= fewRows && b.gainsOn(in):
			n = max(n, gains)
		}
	}
	return n
}

// comparesTuples reports whether a filter may have a tuple on one side of an equality.
func (b *block) comparesTuples() bool {
	d := b.doc
	for i := range b.ownTokens(b.filterClauses()) {
		isTuple := d.At(i).Is("(") && !d.Function(i-1) && len(d.Elements(d.Inside(i))) > 1 && !b.opensNested(i)
		if (isTuple || d.Has(i-1, "tuple", "(")) && (d.At(i-1).Is("=") || d.At(d.Skip(i)).Is("=")) {
			return true
		}
	}
	return false
}

// hasChain reports whether the block may have three equalities joined by OR, or three inequalities joined by AND.
func (b *block) hasChain() bool {
	var ors, equalities, inequalities int
	for i := range b.ownTokens(b.owner.Span) {
		switch d := b.doc; {
		case d.Keyword(i, "OR"):
			ors++
		case d.Has(i, "!", "="), d.Has(i, "<", ">"):
			inequalities++
		case d.At(i).Is("=") && !d.At(i-1).Is("!", "<", ">", "="):
			equalities++
		}
	}
	return ors >= 2 && equalities >= 3 || inequalities >= 3
}

// gainsOn reports whether the block has a disjunction, or may use just a part of a table's column.
func (b *block) gainsOn(in *input) bool {
	mentioned := map[string]bool{}
	for i := range b.ownTokens(b.owner.Span) {
		name := b.doc.At(i).Value()
		if b.doc.Keyword(i, "OR") || b.doc.Function(i) && (sizeFunctions[name] || resolve.ReadsDictionary(name)) {
			return true
		}
		mentioned[name] = true
	}
	return slices.ContainsFunc(in.table.Table.Def.Columns, func(c *storev1.Column) bool {
		return mentioned[c.Name] && hasSubcolumns.MatchString(c.Type)
	})
}

// need is that of the block with the subqueries that it inherits.
func (b *block) need() need {
	n := b.owner.need()
	for _, in := range b.allSubqueries() {
		if in.query != nil {
			n = max(n, in.query.need())
		}
	}
	return n
}
