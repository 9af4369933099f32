package resolve

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// mayShareSet reports whether a GLOBAL IN may filter the rows of several tables. The engine pushes such a filter
// into each table's scan, but fills the set for only one of them. An IN within a subquery counts too, since the
// engine may make it GLOBAL.
func mayShareSet(t *sqltext.Text) bool {
	var tables, selects []int
	for _, p := range tablePositions(t) {
		if p.from {
			tables = append(tables, p.index)
		}
	}
	named := false // A named subquery may bring any table into any other.
	for i := range t.Len() {
		if t.At(i).Is("SELECT") {
			selects = append(selects, i)
		}
		named = named || t.At(i).Is("AS", "MATERIALIZED") && t.At(i+1).Is("(")
	}
	var open []int // the brackets of the subqueries around i
	for i := range t.Len() {
		if len(open) > 0 && i >= t.Skip(open[len(open)-1]) {
			open = open[:len(open)-1]
		}
		if t.At(i).Is("(") && t.At(i+1).Is("SELECT", "WITH", "FROM") {
			open = append(open, i)
		}
		operator := strings.ToLower(t.At(i).Value())
		if !t.At(i).IsName() || !slices.Contains(setOperators, operator) {
			continue
		}
		global := t.At(i-1).Is("GLOBAL") || t.Has(i-2, "GLOBAL", "NOT") || strings.HasPrefix(operator, "global")
		end := t.Skip(i + 1)
		computed := countBetween(selects, i, end) > 0 || slices.ContainsFunc(setPositions(t, i), func(p position) bool { return t.At(p.index).IsName() })
		filtered := len(tables)
		if len(open) > 0 && !named {
			from := open[len(open)-1]
			filtered = countBetween(tables, from, t.Skip(from))
		}
		if (global || len(open) > 0) && computed && filtered-countBetween(tables, i, end) > 1 {
			return true
		}
	}
	return false
}

// withViews returns the query after its views, as if they were its named subqueries.
func (q *Query) withViews() *sqltext.Text {
	if !slices.ContainsFunc(q.Sources, func(s Source) bool { return s.Kind == "VIEW" }) {
		return q.text
	}
	return sqltext.Parse(string(q.appendWithViews(nil)))
}

func (q *Query) appendWithViews(sql []byte) []byte {
	for _, s := range q.Sources {
		if s.Kind == "VIEW" {
			sql = append(s.Inner.appendWithViews(append(sql, "WITH _ AS ("...)), "\n) "...)
		}
	}
	return append(sql, q.SQL...)
}

var setOperators = []string{"in", "notin", "nullin", "notnullin", "globalin", "globalnotin", "globalnullin", "globalnotnullin"}

// countBetween counts the sorted positions in a half-open range.
func countBetween(positions []int, from, to int) int {
	first, _ := slices.BinarySearch(positions, from)
	end, _ := slices.BinarySearch(positions, to)
	return end - first
}
