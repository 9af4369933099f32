package resolve

import (
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// spans divides a text into the stretches that a SETTINGS clause can hold for: each query in brackets,
// and within that each arm of a UNION, INTERSECT or EXCEPT.
type spans struct {
	// of has, for each token, the innermost span around it.
	of []int32
	// list has each span after the one around it.
	list []span
	// query is where the first SELECT or FROM outside all brackets stands.
	query int
}

type span struct {
	from, to int
	// outer is the span around its brackets, or -1.
	outer int32
}

func spansOf(t *sqltext.Text) *spans {
	s := &spans{of: make([]int32, t.Len()), list: []span{{to: t.Len(), outer: -1}}}
	s.query = min(t.Find(0, t.Len(), "SELECT"), t.Find(0, t.Len(), "FROM"))
	current := int32(0)
	begin := func(next span) { current, s.list = int32(len(s.list)), append(s.list, next) }
	for i := range t.Len() {
		for i >= s.list[current].to {
			current = s.list[current].outer
		}
		if joinsQueries(t, i) {
			rest := s.list[current]
			s.list[current].to, rest.from = i, i
			begin(rest)
		}
		s.of[i] = current
		if t.At(i).Is("(") && (beginsQuery(t, i+1) || t.At(i+1).Is("(") && joinsQueries(t, t.Skip(i+1))) {
			begin(span{from: i + 1, to: t.Skip(i) - 1, outer: current})
		}
	}
	return s
}

// joinsQueries reports whether a token is a UNION, INTERSECT or EXCEPT between two queries.
func joinsQueries(t *sqltext.Text, i int) bool {
	if !t.At(i).Is("UNION", "INTERSECT", "EXCEPT") || t.At(i-1).Is(".", "AS", "SELECT", ",") {
		return false
	}
	if t.At(i+1).Is("ALL", "DISTINCT") {
		return true
	}
	for i++; t.At(i).Is("("); {
		i++
	}
	return beginsQuery(t, i)
}

func beginsQuery(t *sqltext.Text, i int) bool { return t.At(i).Is("SELECT", "WITH", "FROM", "EXPLAIN") }

// ofStatement reports whether a clause holds for the whole statement: outside all brackets, it is the last arm's or
// comes before the query, as an INSERT's does.
func (s *spans) ofStatement(clause parse.Setting) bool {
	in := s.list[s.of[clause.From]]
	return in.outer < 0 && (in.to == len(s.of) || clause.From < s.query)
}

// values returns what tells the value that a setting has at a token: that of the innermost of these clauses which
// holds there, or else the one outside them all.
func (s *spans) values(clauses []parse.Setting, name, outside string) func(at int) string {
	own := map[int32]string{}
	for _, c := range clauses {
		if c.Name == name {
			own[s.of[c.From]] = c.Value
		}
	}
	values := make([]string, len(s.list))
	for i, in := range s.list {
		switch value, set := own[int32(i)]; {
		case set:
			values[i] = value
		case in.outer >= 0:
			values[i] = values[in.outer]
		default:
			values[i] = outside
		}
	}
	return func(at int) string { return values[s.of[min(at, len(s.of)-1)]] }
}

// splitClauses tells the clauses that hold for the whole statement from those of a subquery or an arm.
func splitClauses(t *sqltext.Text, clauses []parse.Setting) (whole, inner []parse.Setting) {
	if len(clauses) == 0 {
		return nil, nil
	}
	if !t.Contains(func(token sqltext.Token) bool { return token.Is("(", "UNION", "INTERSECT", "EXCEPT") }) {
		return clauses, nil
	}
	s := spansOf(t)
	for _, c := range clauses {
		if s.ofStatement(c) {
			whole = append(whole, c)
		} else {
			inner = append(inner, c)
		}
	}
	return whole, inner
}
