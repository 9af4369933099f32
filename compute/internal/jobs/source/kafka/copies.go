package kafka

import (
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Copied is a column of a Kafka table that a view passes on as it is.
type Copied struct {
	From, To string
	// FillsNull says that the view puts something else in place of a NULL.
	FillsNull bool
}

// CopiedColumns returns the columns that a view's query selects from its table: by name, by *, or as the first argument of ifNull.
// It returns none if the query selects from a subquery.
func CopiedColumns(query string, table *storev1.Table) (copied []Copied) {
	t := sqltext.Parse(query)
	start := t.Find(0, t.Len(), "SELECT") + 1
	if t.At(start).Is("DISTINCT") {
		start++
	}
	end := t.Find(start, t.Len(), "FROM")
	from := &sqltext.Cursor{Text: t, Pos: end + 1}
	if _, name, ok := from.TableName(""); !ok || name != table.Name {
		return nil
	}
	own := table.Name
	if from.Accept("AS") {
		own = t.At(from.Pos).Value()
	}
	aliases, unfolded := countAliases(t), arrayJoined(t, end)
	for _, source := range t.List(start, end) {
		item := readSelected(sqltext.Parse(source))
		candidates := []Copied{item.Copied}
		if item.all {
			candidates = nil
			for _, c := range table.Columns {
				candidates = append(candidates, Copied{From: c.Name, To: c.Name})
			}
		}
		for _, c := range candidates {
			hiding := aliases[c.From] // An alias hides the column of its name, except from its own expression.
			if item.aliased && c.To == c.From {
				hiding--
			}
			if c.From != "" && !unfolded[c.From] && (item.qualifier == "" && hiding == 0 || item.qualifier == own) {
				copied = append(copied, c)
			}
		}
	}
	return copied
}

// countAliases returns how often a query gives each name with AS, outside its subqueries.
func countAliases(t *sqltext.Text) map[string]int {
	counts := map[string]int{}
	for i := 0; i < t.Len(); i++ {
		if t.At(i).Is("(") && t.At(i+1).Is("SELECT", "WITH") {
			i = t.Skip(i) - 1
		} else if t.At(i).Is("AS") {
			counts[t.At(i+1).Value()]++
		}
	}
	return counts
}

// arrayJoined returns the names that an ARRAY JOIN after from makes stand for an array's elements.
func arrayJoined(t *sqltext.Text, from int) map[string]bool {
	names, within := map[string]bool{}, false
	for i := from; i < t.Len(); i = t.Skip(i) {
		switch token := t.At(i); {
		case token.Is("JOIN", "PREWHERE", "WHERE", "GROUP", "ORDER", "LIMIT", "SETTINGS"):
			within = token.Is("JOIN") && t.At(i-1).Is("ARRAY")
		case within && token.IsName() && !t.At(i+1).Is("AS"):
			names[token.Value()] = true
		}
	}
	return names
}

// selected is an item of a SELECT list. From is empty unless it is a column.
type selected struct {
	Copied
	all, aliased bool
	// qualifier is what stands before the column's name and a dot.
	qualifier string
}

func readSelected(t *sqltext.Text) (item selected) {
	from, to := 0, t.Len()
	if t.At(0).Is("*") {
		return selected{all: to == 1}
	}
	if to > 2 && t.At(to-2).Is("AS") {
		item.To, item.aliased, to = t.At(to-1).Value(), true, to-2
	}
	if t.At(0).Is("ifNull", "coalesce") && t.At(1).Is("(") && t.Skip(1) == to && item.To != "" {
		from, to, item.FillsNull = 2, t.Find(2, to-1, ","), true
	}
	if to-from == 3 && t.At(from+1).Is(".") {
		item.qualifier, from = t.At(from).Value(), from+2
	}
	if to-from == 1 && t.At(from).IsName() {
		item.From = t.At(from).Value()
	}
	if item.To == "" {
		item.To = item.From
	}
	return item
}
