package resolve

import "github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"

// position is a token at which a table's name may start.
type position struct {
	index int
	// from says that only a table can stand here. After IN, a column or an array can too.
	from bool
}

// scope is what is known inside one pair of brackets.
type scope struct {
	call      bool // the arguments of a function, in which FROM is no clause unless SELECT came first
	selecting bool
	listing   bool // in a FROM clause, where a comma leads to another table
}

// tablePositions finds where a statement may name tables. One that it misses is not mounted, so the query
// fails; one too many is only mounted in vain.
func tablePositions(t *sqltext.Text) []position {
	var found []position
	scopes, expected := []scope{{}}, false
	for i := 0; i < t.Len(); i++ {
		token, last, s := t.At(i), t.At(i-1), &scopes[len(scopes)-1]
		wanted := expected
		expected = false
		switch {
		case token.Is("(", "[", "{"):
			scopes = append(scopes, scope{call: !wanted && !t.At(i+1).Is("FROM", "WITH"), listing: wanted})
			expected = wanted
		case token.Is(")", "]", "}"):
			scopes = scopes[:max(1, len(scopes)-1)]
		case token.Is("SELECT") && !last.Is("."):
			s.selecting, s.listing = true, false
		case wanted && last.Is("(") && token.Is("WITH", "EXPLAIN", "VALUES"):
			s.listing = false
		case wanted && !t.Has(i-1, "(", "FROM"):
			found = append(found, position{index: i, from: true})
		case last.Is(".") || t.At(i+1).Is("."): // Part of a dotted name, whatever it is spelled like.
		case i == 0 && token.Is("DESC", "DESCRIBE"):
			if t.At(1).Is("TABLE") && t.Len() > 2 && !t.At(2).Is(".", ";") {
				i++
			}
			expected = true
		case token.Is("FROM"):
			if (s.selecting || !s.call) && !t.Has(i-2, "WITH", "FILL") && !t.Has(i-2, "IS", "DISTINCT") && !t.Has(i-2, "NOT", "DISTINCT") && !t.At(i+1).Is("INFILE") {
				s.listing, expected = true, true
			}
		case token.Is("JOIN"):
			s.listing = !last.Is("ARRAY")
			expected = s.listing
		case token.Is(","):
			expected = s.listing
		case token.Is("USING") && !t.At(i+1).Is("("),
			token.Is("WHERE", "PREWHERE", "GROUP", "ORDER", "HAVING", "LIMIT", "SETTINGS", "UNION", "EXCEPT", "INTERSECT", "WINDOW", "QUALIFY", "WITH"):
			s.listing = false
		case token.Is("IN", "notIn", "globalIn", "globalNotIn", "nullIn", "notNullIn"):
			found = append(found, setPositions(t, i)...)
		}
	}
	return found
}

// setPositions finds the table in `x IN t`, `x IN (t)` and `in(x, t)`, given the position of the operator.
func setPositions(t *sqltext.Text, i int) []position {
	if !t.At(i + 1).Is("(") {
		return []position{{index: i + 1}}
	}
	last := t.Skip(i+1) - 2
	if t.At(last - 1).Is(".") {
		last -= 2
	}
	if t.At(last).IsName() && t.At(last-1).Is("(", ",") {
		return []position{{index: last}}
	}
	return nil
}
