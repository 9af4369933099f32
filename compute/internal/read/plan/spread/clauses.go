package spread

import (
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// maxBrackets bounds the memory that looking at a statement takes. The engine's parser stops at this depth too.
const maxBrackets = 1000

// clausesObstacle names a clause or a column that the engine splits wrongly between the nodes.
func (s *survey) clausesObstacle(derived bool) string {
	opaque, nestedAnd := false, false
	for n, f := range s.fragments {
		depth := 0
		for i := f.from; i < f.Len(); i++ {
			token, next := f.At(i), f.At(i+1)
			switch {
			case token.Is("(", "["):
				depth++
				if depth > maxBrackets {
					return "too many brackets within each other"
				}
			case token.Is(")", "]"):
				depth = max(0, depth-1)
			case token.Is("OVER") && f.At(i-1).Is(")", "NULLS"), token.Is("QUALIFY") && !startsOperand(f.At(i-1)):
				return "a window"
			case f.Has(i, "WITH", "TOTALS") && (depth > 0 || n > 0):
				return "WITH TOTALS in a subquery or a view"
			case token.Is("ALL", "ANY", "SOME") && next.Is("(") && comparesByOnlyValue(f.Text, i):
				return "= ALL or != ANY" // The engine computes them with singleValueOrNull.
			case token.IsName() && s.computed[token.Value()]:
				return "the ALIAS column " + token.Value()
			case token.Is("COLUMNS") && next.Is("(") && len(s.computed) > 0:
				return "COLUMNS over a table with an ALIAS column"
			}
			opaque = opaque || f.Has(i, "-", ">") && f.query != nil || next.Is("(") && s.isOpaque(token)
		}
		if obstacle := limitObstacle(f); obstacle != "" {
			return obstacle
		}
		nestedAnd = nestedAnd || hasNestedAnd(f)
	}
	// The engine hands a filter over a subquery or a view to the nodes, less the operands of AND that it cannot print.
	// Under NOT, that drops rows.
	if derived && opaque && nestedAnd {
		return "a subquery or a view, with an AND inside an expression and a lambda or the like"
	}
	return ""
}

func comparesByOnlyValue(t *sqltext.Text, quantifier int) bool {
	differs := t.Has(quantifier-2, "!", "=") || t.Has(quantifier-2, "<", ">")
	if t.At(quantifier).Is("ALL") {
		return t.At(quantifier-1).Is("=") && !t.At(quantifier-2).Is("!", "<", ">")
	}
	return differs && opensSubquery(t, quantifier+1)
}

// isOpaque reports whether the engine may be unable to print a call as part of a filter.
func (s *survey) isOpaque(name sqltext.Token) bool {
	f := s.builtin(name)
	return f.HigherOrder || f.Name == "arrayJoin" || f.Name == "sleep" || f.Name == "sleepEachRow" || resolve.ReadsDictionary(f.Name)
}

// hasNestedAnd reports whether there is a conjunction other than that of a clause's own conditions.
func hasNestedAnd(f *fragment) bool {
	type level struct {
		condition bool // in the clause itself, outside any brackets
		cases     int
	}
	levels := []level{{}}
	for i := f.from; i < f.Len(); i++ {
		switch token, l := f.At(i), &levels[len(levels)-1]; {
		case token.Is("(", "["):
			levels = append(levels, level{})
		case token.Is(")", "]"):
			levels = levels[:max(1, len(levels)-1)]
		case token.Is("WHERE", "PREWHERE", "HAVING", "ON"):
			l.condition = true
		case token.Is("SELECT", "BY", "JOIN"):
			l.condition = false
		case token.Is("CASE"):
			l.cases++
		case token.Is("END") && l.cases > 0:
			l.cases--
		case token.Is("?") && l.condition, token.Is("AND") && (!l.condition || l.cases > 0 || startsOperand(f.At(i-1))):
			return true
		case token.Is("BETWEEN") && f.At(i-1).Is("NOT"), token.Is("NOT") && l.condition && negatesRange(f.Text, i):
			return true
		}
	}
	return false
}

// negatesRange reports whether the NOT at a position may apply to a BETWEEN, which is a conjunction.
func negatesRange(t *sqltext.Text, not int) bool {
	at := not + 1
	for at < t.Len() && !t.At(at).Is("BETWEEN", "AND", "OR", "NOT", ")") {
		at = t.Skip(at)
	}
	return t.At(at).Is("BETWEEN")
}

// limits is what one SELECT has of them.
type limits struct{ plain, by, offsetBy, ties bool }

// limitObstacle names limits that give other rows when each node applies them first.
func limitObstacle(f *fragment) string {
	levels := []limits{{}}
	for i := f.from; i < f.Len(); i++ {
		l := &levels[len(levels)-1]
		switch token := f.At(i); {
		case token.Is("("):
			levels = append(levels, limits{})
		case token.Is(")"):
			levels = levels[:max(1, len(levels)-1)]
		case token.Is("SELECT"):
			*l = limits{}
		case token.Is("SAMPLE"): // Its OFFSET is a fraction.
			for f.At(i+1).Kind == sqltext.Number || f.At(i+1).Is("/", "OFFSET") {
				i++
			}
		case f.Has(i, "DISTINCT", "ON"):
			l.by = true
		case f.Has(i, "WITH", "TIES"):
			l.ties = true
		case startsLimit(f.Text, i):
			end, counts := rowCounts(f, i+1)
			if counts == 0 {
				return "a LIMIT or an OFFSET that is not a plain count of rows"
			}
			if f.At(end).Is("BY") {
				l.by, l.offsetBy = true, counts > 1
			} else {
				l.plain = true
			}
			i = end - 1
		}
		if l.offsetBy && l.plain || l.by && l.ties {
			return "LIMIT BY with an offset or with ties, and another limit"
		}
	}
	return ""
}

// startsLimit tells the keywords before a count of rows from columns of the same names.
func startsLimit(t *sqltext.Text, at int) bool {
	switch token, before := t.At(at), t.At(at-1); {
	case token.Is("TOP"):
		return before.Is("SELECT", "DISTINCT", "ALL") && (t.At(at+1).Kind == sqltext.Number || t.At(at+1).Is("(", "-"))
	case token.Is("FIRST", "NEXT"):
		return before.Is("FETCH")
	case token.Is("LIMIT", "OFFSET"):
		return (!startsOperand(before) || before.Is("*")) && !before.Is("AS") && !t.At(at+1).Is(",", ")", "FROM", "=")
	}
	return false
}

// rowCounts reads "n", "m, n" or "n OFFSET m". It counts none unless all are whole numbers that stand alone.
func rowCounts(f *fragment, at int) (end, counts int) {
	for ; ; at = end + 1 {
		text := f.At(at).Text
		if f.At(at).Is("{") && f.query != nil {
			text = f.query.Params.Get(engine.ParameterPrefix + f.At(at+1).Value())
		}
		end = f.Skip(at)
		_, err := strconv.ParseUint(text, 10, 63)
		if after := f.At(end); err != nil || after.Kind == sqltext.Punct && !after.Is(",", ")", ";", "*") || after.Is("DIV", "MOD") ||
			after.Is("*") && !f.At(at-1).Is("TOP") {
			return end, 0
		}
		counts++
		if !f.At(end).Is(",", "OFFSET") || counts == 2 {
			return end, counts
		}
	}
}
