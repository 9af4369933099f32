package parse

import (
	"fmt"
	"slices"
	"strings"
)

// The engine's tree has no places for clauses, and leaves out the kinds of joins. An outline finds them by the tokens that the engine's
// parser took for keywords. It stops at expressions, and knows only the common forms of a query.

// Query is a SELECT, or a set operation over several queries.
type Query struct {
	// Span leaves out any brackets around it.
	Span
	Block *Block
	// Arms are the operands of a set operation, and UnionAll says that no other operator stands between them.
	Arms     []*Query
	UnionAll bool
}

// Block is one SELECT. The span of a clause includes its keywords.
type Block struct {
	// With has the expressions of its WITH clause, each with its alias, and Named the queries there.
	With  []Span
	Named []NamedQuery
	// Body is all that follows the WITH clause. It begins with Head, or with From if that comes first.
	Body Span
	// Head is SELECT with any DISTINCT or TOP. Picks says that it has DISTINCT ON or TOP.
	Head            Span
	Distinct, Picks bool
	Items           []Span

	From, Prewhere, Where, GroupBy, Having, Window, Qualify, OrderBy, LimitBy, Limit, Settings Span

	Sources []Source
	// ArrayJoins has the expressions of all its ARRAY JOIN clauses.
	ArrayJoins []Span
	// GroupKeys has those of all grouping sets, and is empty for GROUP BY ALL.
	GroupKeys []Span
	// Subtotals says that it has ROLLUP, CUBE or GROUPING SETS.
	GroupByAll, Subtotals, Totals bool
	SortKeys                      []SortKey
	// LimitByKeys follow the BY of LimitBy.
	LimitByKeys []Span
	// Subqueries are those in its expressions.
	Subqueries []*Query
}

// NamedQuery is a common table expression.
type NamedQuery struct {
	Name  string
	Query *Query
}

// SortKey is an element of ORDER BY. Order is what follows the expression, such as DESC NULLS FIRST.
type SortKey struct{ Expression, Order Span }

// UnknownError names a form of query that has no outline.
type UnknownError struct{ Form string }

func (e *UnknownError) Error() string { return e.Form }

// maxOutlineDepth bounds how deep queries may lie inside each other.
const maxOutlineDepth = 64

// knownNodes are the types of the tree's nodes that an outline accounts for.
var knownNodes = strings.Fields(`InsertQuery CreateQuery Columns ColumnDeclaration View
	SelectWithUnionQuery SelectIntersectExceptQuery SelectQuery Subquery WithElement Set
	TablesInSelectQuery TablesInSelectQueryElement TableExpression TableIdentifier TableJoin ArrayJoin SampleRatio
	ExpressionList Function Identifier Literal QueryParameter DataType TupleDataType EnumDataType NameTypePair
	OrderByElement InterpolateElement WindowDefinition WindowListElement
	Asterisk QualifiedAsterisk ColumnsRegexpMatcher ColumnsListMatcher QualifiedColumnsRegexpMatcher QualifiedColumnsListMatcher
	ColumnsTransformerList ColumnsApplyTransformer ColumnsExceptTransformer ColumnsReplaceTransformer ColumnsReplaceTransformer::Replacement`)

// CheckNodes returns an *UnknownError if the query in a syntax tree has a kind of node that no outline accounts for.
func CheckNodes(root *Node) error {
	for pending := []*Node{root}; len(pending) > 0; {
		n := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !slices.Contains(knownNodes, n.Type) {
			return &UnknownError{"the syntax " + n.Type}
		}
		if n.Type != "Columns" { // Those that a view declares are no part of its query.
			pending = append(pending, n.Children...)
		}
	}
	return nil
}

// QuerySpan finds the query in a SELECT, an INSERT or a view's definition. It leaves out the FORMAT and SETTINGS at the end.
func (t *Text) QuerySpan() Span {
	s := Span{0, t.WithoutSemicolons().Len()}
	for s.From < s.To && !t.beginsQuery(s.From) && !t.bracketsQuery(s.From) {
		s.From = t.Skip(s.From)
	}
	for i, end := s.From, s.To; i < end; i = t.Skip(i) {
		switch {
		case t.joinsQueries(i):
			s.To = end
		case t.Keyword(i, "SETTINGS", "FORMAT", "INTO"):
			s.To = min(s.To, i)
		}
	}
	return s
}

// bracketsQuery reports whether a bracket holds a query, within any more brackets.
func (t *Text) bracketsQuery(i int) bool {
	if !t.At(i).Is("(") {
		return false
	}
	for t.At(i).Is("(") {
		i++
	}
	return t.beginsQuery(i)
}

// Outline reads the query in a span. Its error is an *UnknownError.
func (t *Text) Outline(s Span) (*Query, error) {
	o := outliner{Text: t}
	q := o.query(s)
	if o.unknown != "" {
		return nil, &UnknownError{o.unknown}
	}
	return q, nil
}

// outliner keeps the first form that it does not know, and then reads no further query.
type outliner struct {
	*Text
	depth   int
	unknown string
}

func (o *outliner) refuse(format string, args ...any) {
	if o.unknown == "" {
		o.unknown = fmt.Sprintf(format, args...)
	}
}

func (o *outliner) query(s Span) *Query {
	o.depth++
	defer func() { o.depth-- }()
	if o.depth > maxOutlineDepth {
		o.refuse("queries more than %d deep", maxOutlineDepth)
	}
	q := &Query{Span: s, UnionAll: true}
	if o.unknown != "" {
		return q
	}
	from := s.From
	for i := s.From; i < s.To; i = o.Skip(i) {
		if !o.joinsQueries(i) {
			continue
		}
		q.Arms = append(q.Arms, o.query(Span{from, i}))
		q.UnionAll = q.UnionAll && o.Has(i, "UNION", "ALL")
		if from = i + 1; o.Keyword(from, "ALL", "DISTINCT") {
			from++
		}
	}
	switch {
	case len(q.Arms) > 0:
		q.Arms = append(q.Arms, o.query(Span{from, s.To}))
	case o.At(s.From).Is("(") && o.Skip(s.From) == s.To:
		return o.query(o.Inside(s.From))
	case o.Keyword(s.From, "SELECT", "WITH", "FROM"):
		q.Block = o.selectIn(s)
	default:
		o.refuse("a query that begins with %.40s", strings.ToUpper(o.At(s.From).Text))
	}
	return q
}

func (o *outliner) selectIn(s Span) *Block {
	sel := &Block{}
	start := o.FindKeyword(s, "SELECT")
	if start == s.To || o.FindKeyword(Span{s.From, start}, "INSERT") < start {
		o.refuse("WITH before another statement than SELECT")
		return sel
	}
	sel.Body = Span{o.FindKeyword(Span{s.From, start}, "FROM"), s.To}
	if sel.Body.From < start {
		sel.From = Span{sel.Body.From, start}
	}
	if sel.Body.From > s.From {
		o.with(sel, Span{s.From + 1, sel.Body.From})
	}
	o.head(sel, start)
	items := o.clauses(sel, Span{sel.Head.To, s.To})
	sel.Items = o.Elements(items)
	o.subqueries(sel, Span{start, items.To})
	if !sel.From.Empty() {
		o.from(sel)
	}
	o.subqueries(sel, Span{max(items.To, sel.From.To), s.To})
	o.groupKeys(sel)
	o.sortKeys(sel)
	if !sel.LimitBy.Empty() {
		sel.LimitByKeys = o.Elements(Span{o.FindKeyword(sel.LimitBy, "BY") + 1, sel.LimitBy.To})
	}
	return sel
}

func (o *outliner) with(sel *Block, list Span) {
	if o.Keyword(list.From, "RECURSIVE") {
		o.refuse("WITH RECURSIVE")
	}
	for _, e := range o.Elements(list) {
		switch _, alias := o.CutAlias(e); {
		case alias >= 0:
			sel.With = append(sel.With, e)
			o.subqueries(sel, e)
		case o.Keyword(e.From+1, "AS") && o.bracketsQuery(e.From+2) && o.Skip(e.From+2) == e.To:
			sel.Named = append(sel.Named, NamedQuery{o.At(e.From).Value(), o.query(o.Inside(e.From + 2))})
		default:
			o.refuse("this form of WITH")
		}
	}
}

func (o *outliner) head(sel *Block, start int) {
	end := start + 1
	if o.Keyword(end, "ALL", "DISTINCT") {
		sel.Distinct = o.Keyword(end, "DISTINCT")
		end++
	}
	if o.Keyword(end, "ON", "TOP") {
		sel.Picks, end = true, o.Skip(end+1)
	}
	if o.Keyword(end, "WITH", "TOP") {
		o.refuse("this form of TOP")
	}
	sel.Head = Span{start, end}
}

// clauses gives each clause in a span to its field, and returns what comes before the first.
func (o *outliner) clauses(sel *Block, s Span) (items Span) {
	items = s
	current, sampled := &items, false
	for i := s.From; i < s.To; i = o.Skip(i) {
		next := current
		switch {
		case !o.has(i, keyword):
		case o.Keyword(i, "FROM") && current == &items && !o.Keyword(i-1, "DISTINCT"):
			next = &sel.From
		case o.Keyword(i, "SAMPLE", "JOIN"):
			sampled = o.Keyword(i, "SAMPLE")
		case o.Keyword(i, "GROUP"), o.Keyword(i, "WITH") && o.Keyword(i+1, "TOTALS", "ROLLUP", "CUBE"):
			next = &sel.GroupBy
		case o.Keyword(i, "LIMIT"):
			next = &sel.Limit
			if rest := (Span{i + 1, s.To}); o.Keyword(o.FindKeyword(rest, "BY", "LIMIT", "SETTINGS"), "BY") {
				next = &sel.LimitBy
			}
		case o.Keyword(i, "OFFSET") && current == &sel.From && sampled:
			sampled = false
		case o.Keyword(i, "OFFSET") && current == &sel.LimitBy && o.FindKeyword(Span{current.From, i}, "BY") == i:
		case o.Keyword(i, "OFFSET", "FETCH"):
			next = &sel.Limit
		default:
			next = sel.clauseOf(o.At(i).Text, current)
		}
		if next == current {
			continue
		}
		if !next.Empty() {
			o.refuse("a second %s", strings.ToUpper(o.At(i).Text))
		}
		current.To, *next = i, Span{i, s.To}
		current = next
	}
	return items
}

// clauseOf returns the clause that a keyword always begins, or else otherwise.
func (sel *Block) clauseOf(word string, otherwise *Span) *Span {
	switch strings.ToUpper(word) {
	case "PREWHERE":
		return &sel.Prewhere
	case "WHERE":
		return &sel.Where
	case "HAVING":
		return &sel.Having
	case "WINDOW":
		return &sel.Window
	case "QUALIFY":
		return &sel.Qualify
	case "ORDER":
		return &sel.OrderBy
	case "SETTINGS":
		return &sel.Settings
	}
	return otherwise
}

// subqueries adds those in a span of expressions.
func (o *outliner) subqueries(sel *Block, s Span) {
	for i := s.From; i < s.To; i++ {
		if o.OpensQuery(i) {
			q := o.query(o.Inside(i))
			sel.Subqueries = append(sel.Subqueries, q)
			i = o.Skip(i) - 1
		}
	}
}

func (o *outliner) groupKeys(sel *Block) {
	keys := Span{sel.GroupBy.From, o.FindKeyword(sel.GroupBy, "WITH")}
	modifiers := Span{keys.To, sel.GroupBy.To}
	sel.Totals = o.FindKeyword(modifiers, "TOTALS") < modifiers.To
	sel.Subtotals = o.FindKeyword(modifiers, "ROLLUP", "CUBE") < modifiers.To
	if keys.Empty() {
		return
	}
	switch keys.From += 2; {
	case keys.Len() == 1 && o.Keyword(keys.From, "ALL"):
		sel.GroupByAll = true
	case o.Keyword(keys.From, "ROLLUP", "CUBE"):
		sel.Subtotals, sel.GroupKeys = true, o.Elements(o.Inside(keys.From+1))
	case o.Keyword(keys.From, "GROUPING"):
		sel.Subtotals = true
		for _, set := range o.Elements(o.Inside(keys.From + 2)) {
			if o.At(set.From).Is("(") && o.Skip(set.From) == set.To {
				set = o.Inside(set.From)
			}
			sel.GroupKeys = append(sel.GroupKeys, o.Elements(set)...)
		}
	default:
		sel.GroupKeys = o.Elements(keys)
	}
}

func (o *outliner) sortKeys(sel *Block) {
	if sel.OrderBy.Empty() {
		return
	}
	for _, e := range o.Elements(Span{sel.OrderBy.From + 2, sel.OrderBy.To}) {
		end := o.FindKeyword(e, "ASC", "DESC", "ASCENDING", "DESCENDING", "COLLATE", "WITH", "INTERPOLATE")
		for i := e.From; i < end; i = o.Skip(i) {
			if o.Keyword(i, "NULLS") && o.Keyword(i+1, "FIRST", "LAST") {
				end = i
			}
		}
		sel.SortKeys = append(sel.SortKeys, SortKey{Span{e.From, end}, Span{end, e.To}})
	}
}
