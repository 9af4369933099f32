package spread

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// mayShareSet reports whether a GLOBAL IN may filter the rows of several tables. The engine pushes such a filter
// into each table's scan, but fills the set for only one of them. An IN within a subquery counts too, since the
// engine may make it GLOBAL.
func mayShareSet(t *sqltext.Text, references []parse.Reference) bool {
	var tables, sets, selects []int
	for _, r := range references {
		if r.InFrom {
			tables = append(tables, r.Token)
		} else {
			sets = append(sets, r.Token)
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
		if !t.At(i).IsName() || !parse.IsSetFunction(operator) {
			continue
		}
		global := t.At(i-1).Is("GLOBAL") || t.Has(i-2, "GLOBAL", "NOT") || strings.HasPrefix(operator, "global")
		end := t.Skip(i + 1)
		computed := countBetween(selects, i, end)+countBetween(sets, i, end) > 0 || t.At(i+1).IsName()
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

// withViews returns the query after its views, as if they were its named subqueries, and where that text names tables.
func withViews(q *resolve.Query) (*sqltext.Text, []parse.Reference) {
	if !slices.ContainsFunc(q.Sources, func(s resolve.Source) bool { return s.Kind == "VIEW" }) {
		return q.Tokens(), q.Shape.Tables
	}
	var joined joinedText
	joined.add(q)
	return sqltext.Parse(joined.sql.String()), joined.tables
}

type joinedText struct {
	sql    strings.Builder
	tokens int
	tables []parse.Reference
}

func (j *joinedText) add(q *resolve.Query) {
	for _, s := range q.Sources {
		if s.Kind == "VIEW" {
			j.write("WITH _ AS (", 4)
			j.add(s.Inner)
			j.write("\n) ", 1)
		}
	}
	for _, r := range q.Shape.Tables {
		j.tables = append(j.tables, parse.Reference{Token: j.tokens + r.Token, InFrom: r.InFrom})
	}
	j.write(q.SQL, q.Tokens().Len())
}

func (j *joinedText) write(sql string, tokens int) {
	j.sql.WriteString(sql)
	j.tokens += tokens
}

// countBetween counts the sorted positions in a half-open range.
func countBetween(positions []int, from, to int) int {
	first, _ := slices.BinarySearch(positions, from)
	end, _ := slices.BinarySearch(positions, to)
	return end - first
}
