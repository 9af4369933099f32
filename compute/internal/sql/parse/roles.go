package parse

import (
	"slices"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Span is a half-open range of a statement's tokens. The zero value stands for a clause that is absent.
type Span struct{ From, To int }

// Len counts its tokens.
func (s Span) Len() int { return s.To - s.From }

// Empty reports whether it has no token.
func (s Span) Empty() bool { return s.To <= s.From }

// Holds reports whether a token is in it.
func (s Span) Holds(token int) bool { return s.From <= token && token < s.To }

// Text is a statement's tokens, with what the engine's parser took each for.
type Text struct {
	*sqltext.Text
	roles []role
}

// expressionKeywords are taken for keywords where the parser was not shown the text. No clause begins there.
var expressionKeywords = []string{
	"AND", "AS", "BETWEEN", "BY", "CASE", "DISTINCT", "ELSE", "END", "FILTER", "IGNORE", "INTERVAL", "IS", "LIKE", "NOT", "NULL", "NULLS",
	"OR", "ORDER", "OVER", "PARTITION", "RESPECT", "THEN", "WHEN", "WHERE",
}

// Roles returns a statement's tokens with their roles. The shape must be that statement's, and have a Root.
func (s Shape) Roles(t *sqltext.Text) *Text {
	roles := make([]role, t.Len())
	for token, r := range s.tree.roles {
		if at := s.skeleton.place(token); at >= 0 && at < len(roles) {
			roles[at] = r
		}
	}
	for i := 0; i < t.Len(); i++ {
		switch token := t.At(i); {
		case token.Is("{"): // A query parameter.
			clear(roles[i:min(t.Skip(i), len(roles))])
			i = t.Skip(i) - 1
		case roles[i] != unasked:
		case !token.IsName():
			roles[i] = noRole
		case token.Is(expressionKeywords...):
			roles[i] = keyword
		case t.At(i + 1).Is("("):
			roles[i] = function
		case t.At(i - 1).Is("AS"):
			roles[i] = alias
		default:
			roles[i] = identifier
		}
	}
	return &Text{Text: t, roles: roles}
}

// structureWords are those that an outline must not miss.
var structureWords = []string{
	"APPLY", "BY", "DISTINCT", "EXCEPT", "FROM", "HAVING", "INTERSECT", "JOIN", "LIMIT", "OFFSET", "OVER", "PREWHERE", "QUALIFY", "SAMPLE",
	"SELECT", "TOTALS", "UNION", "WHERE",
}

// Unread returns a word in a span that may matter to an outline and that the parser has given no role, or else "".
func (t *Text) Unread(s Span) string {
	for i := s.From; i < s.To; i++ {
		switch token := t.At(i); {
		case token.Is("{"):
			i = t.Skip(i) - 1
		case t.has(i, noRole) && token.IsName() && (token.Is(structureWords...) || t.At(i+1).Is("(")):
			return token.Text
		}
	}
	return ""
}

func (t *Text) has(i int, r role) bool { return i >= 0 && i < len(t.roles) && t.roles[i] == r }

// Keyword reports whether a token is one of these words, and no name.
func (t *Text) Keyword(i int, words ...string) bool { return t.has(i, keyword) && t.At(i).Is(words...) }

// Identifier reports whether a token names, or helps to name, a column, an alias, a table or a type.
func (t *Text) Identifier(i int) bool { return t.has(i, identifier) && t.At(i).IsName() }

// Function reports whether a token is the name in a call.
func (t *Text) Function(i int) bool { return t.has(i, function) && t.At(i+1).Is("(") }

// Alias reports whether a token gives a name to what stands before it.
func (t *Text) Alias(i int) bool { return t.has(i, alias) }

// FindKeyword returns the first of these keywords in a span, outside any brackets, or else the span's end.
func (t *Text) FindKeyword(s Span, words ...string) int {
	for i := s.From; i < s.To; i = t.Skip(i) {
		if t.Keyword(i, words...) {
			return i
		}
	}
	return s.To
}

// Inside returns what stands between the bracket at a position and its partner.
func (t *Text) Inside(open int) Span { return Span{open + 1, t.Skip(open) - 1} }

// Elements cuts a span at its commas.
func (t *Text) Elements(s Span) (elements []Span) {
	for from := s.From; from < s.To; {
		to := t.Find(from, s.To, ",")
		elements, from = append(elements, Span{from, to}), to+1
	}
	return elements
}

// CutAlias parts an expression from the alias at its end. alias is -1 if it has none.
func (t *Text) CutAlias(s Span) (expression Span, alias int) {
	if s.Len() < 2 || !t.Alias(s.To-1) {
		return s, -1
	}
	alias = s.To - 1
	if s.To--; t.Keyword(s.To-1, "AS") {
		s.To--
	}
	return s, alias
}

// Unbracketed returns an expression without the brackets around it. Those of a tuple or a subquery stay.
func (t *Text) Unbracketed(s Span) Span {
	for t.At(s.From).Is("(") && t.Skip(s.From) == s.To && s.Len() > 2 && !t.OpensQuery(s.From) {
		inside := t.Inside(s.From)
		if t.Find(inside.From, inside.To, ",") < inside.To {
			break
		}
		s = inside
	}
	return s
}

// Arrow reports whether the arrow of a lambda starts at a position.
func (t *Text) Arrow(i int) bool { return t.Has(i, "-", ">") && t.At(i).Stop() == t.At(i+1).Start }

// Conjuncts cuts a condition into the operands of its outermost ANDs.
func (t *Text) Conjuncts(s Span) (conjuncts []Span) {
	for pending := []Span{s}; len(pending) > 0 && !s.Empty(); {
		last := len(pending) - 1
		operands := t.operandsOfAnd(t.Unbracketed(pending[last]))
		if len(operands) == 1 {
			conjuncts, pending = append(conjuncts, pending[last]), pending[:last]
			continue
		}
		slices.Reverse(operands)
		pending = append(pending[:last], operands...)
	}
	return conjuncts
}

func (t *Text) operandsOfAnd(s Span) (operands []Span) {
	from, cases, ranges := s.From, 0, 0
	for i := s.From; i < s.To; i = t.Skip(i) {
		switch {
		case t.Keyword(i, "CASE"):
			cases++
		case t.Keyword(i, "END"):
			cases--
		case cases > 0:
		case t.Keyword(i, "OR"), t.At(i).Is("?"), t.Arrow(i), t.Alias(i), cases < 0: // These bind less tightly than AND.
			return []Span{s}
		case t.Keyword(i, "BETWEEN"):
			ranges++
		case t.Keyword(i, "AND") && ranges > 0:
			ranges--
		case t.Keyword(i, "AND") && i > from:
			operands, from = append(operands, Span{from, i}), i+1
		}
	}
	return append(operands, Span{from, s.To})
}

// OpensQuery reports whether a token is the bracket around a query. Of several in a row, that is the innermost.
func (t *Text) OpensQuery(i int) bool {
	if !t.At(i).Is("(") {
		return false
	}
	return t.beginsQuery(i+1) || t.At(i+1).Is("(") && t.joinsQueries(t.Skip(i+1))
}

func (t *Text) beginsQuery(i int) bool {
	return t.Keyword(i, "SELECT", "WITH", "FROM", "EXPLAIN", "VALUES")
}

// joinsQueries reports whether a token is a UNION, INTERSECT or EXCEPT between two queries. EXCEPT may also follow a star.
func (t *Text) joinsQueries(i int) bool {
	if !t.Keyword(i, "UNION", "INTERSECT", "EXCEPT") {
		return false
	}
	if t.Keyword(i+1, "ALL", "DISTINCT") {
		return true
	}
	for i++; t.At(i).Is("("); {
		i++
	}
	return t.beginsQuery(i)
}
