package resolve

import (
	"fmt"
	"slices"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// TokenSetting names an insert, so that it is known by that and not by its rows.
const TokenSetting = "insert_deduplication_token"

// Deduplicates reports whether an insert may be dropped as a repeat. One server lets the default of deduplicate_insert
// override insert_deduplicate = 0; here only a value that is given does.
func (s Settings) Deduplicates() bool {
	choice := s["deduplicate_insert"]
	return choice == "enable" || choice != "disable" && !s.Off("insert_deduplicate")
}

// DeduplicatesByContent reports whether an insert is known by its rows.
func (s Settings) DeduplicatesByContent() bool {
	// The engine runs every insert as a synchronous one, and so cannot make this choice.
	asynchronous := !s.Off("async_insert") && s["deduplicate_insert"] == "backward_compatible_choice"
	return s[TokenSetting] == "" && s.Deduplicates() && (!asynchronous || s.On("async_insert_deduplicate"))
}

const viewsSetting = "deduplicate_blocks_in_dependent_materialized_views"

// DeduplicatesInViews reports whether the tables behind materialized views look for repeats, as they do since ClickHouse 26.2.
func (s Settings) DeduplicatesInViews() bool {
	var year, month int
	if n, _ := fmt.Sscanf(s["compatibility"], "%d.%d", &year, &month); n == 2 && year*100+month < 2602 {
		return s.On(viewsSetting)
	}
	return !s.Off(viewsSetting)
}

// ViewsTakeRepeats reports whether the user has asked that materialized views store an insert which their source drops.
func (s Settings) ViewsTakeRepeats() bool { return s.Off(viewsSetting) }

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
