package resolve

import (
	"slices"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// MayBeHashed is false for an INSERT whose blocks the engine will certainly not hash: that of a SELECT whose order may vary.
func (q *Query) MayBeHashed() bool {
	choice, selects := q.Settings["deduplicate_insert_select"], false
	for i := range q.text.Len() {
		if q.text.Has(i, "ORDER", "BY", "ALL") {
			return true
		}
		selects = selects || q.text.At(i).Is("SELECT")
	}
	return !selects || choice == "force_enable" || choice == "enable_even_for_bad_queries"
}

// InsertedColumns returns the names in an INSERT's list of columns, or without a list those that it gives values for.
func (q *Query) InsertedColumns(def *storev1.Table) (names []string) {
	if open := q.target.To; q.text.At(open).Is("(") {
		for i := open + 1; i < q.text.Skip(open)-1; i++ {
			if token := q.text.At(i); !token.Is(",") {
				names = append(names, token.Value())
			}
		}
		return names
	}
	for _, c := range def.Columns {
		if c.DefaultKind == "" || c.DefaultKind == "DEFAULT" {
			names = append(names, c.Name)
		}
	}
	return names
}

// ReadsMore reports whether a materialized view's query reads anything but the inserted rows.
func (q *Query) ReadsMore() bool { return len(q.Sources)+len(q.System)+len(q.functions) > 0 }

// FiltersByBlock reports whether a materialized view's query may leave out rows because of the others in their block.
func (q *Query) FiltersByBlock() bool {
	return q.hasWord("HAVING", "QUALIFY", "LIMIT", "OFFSET", "TOP", "INTERSECT")
}

// Filters reports whether a materialized view's query may give no row for a block.
func (q *Query) Filters() bool {
	return q.FiltersByBlock() || q.hasWord("WHERE", "PREWHERE", "JOIN", "EXCEPT", "arrayJoin", "unnest") || len(q.functions) > 0 ||
		slices.ContainsFunc(q.Sources, func(s Source) bool { return s.Dictionary == nil })
}

func (q *Query) hasWord(words ...string) bool {
	for i := range q.text.Len() {
		if q.text.At(i).Is(words...) {
			return true
		}
	}
	return false
}
