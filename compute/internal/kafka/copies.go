package kafka

import (
	"github.com/tidehouse/tidehouse/internal/sqltext"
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
	if _, name, ok := (&sqltext.Cursor{Text: t, Pos: end + 1}).TableName(""); !ok || name != table.Name {
		return nil
	}
	var items []selected
	aliases := map[string]bool{}
	for _, source := range t.List(start, end) {
		item := readSelected(sqltext.Parse(source))
		if item.To != item.From {
			aliases[item.To] = true
		}
		items = append(items, item)
	}
	for _, item := range items {
		if item.all {
			for _, c := range table.Columns {
				if !aliases[c.Name] {
					copied = append(copied, Copied{From: c.Name, To: c.Name})
				}
			}
		} else if item.From != "" && (item.qualified || !aliases[item.From]) { // An alias hides the column of its name.
			copied = append(copied, item.Copied)
		}
	}
	return copied
}

// selected is an item of a SELECT list. From is empty unless it is a column.
type selected struct {
	Copied
	all, qualified bool
}

func readSelected(t *sqltext.Text) (item selected) {
	from, to := 0, t.Len()
	if t.At(0).Is("*") {
		return selected{all: to == 1}
	}
	if to > 2 && t.At(to-2).Is("AS") {
		item.To, to = t.At(to-1).Value(), to-2
	}
	if t.At(0).Is("ifNull", "coalesce") && t.At(1).Is("(") && t.Skip(1) == to && item.To != "" {
		from, to, item.FillsNull = 2, t.Find(2, to-1, ","), true
	}
	if item.qualified = to-from == 3 && t.At(from+1).Is("."); item.qualified {
		from += 2
	}
	if to-from == 1 && t.At(from).IsName() {
		item.From = t.At(from).Value()
	}
	if item.To == "" {
		item.To = item.From
	}
	return item
}
