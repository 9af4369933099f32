package statement

import (
	"fmt"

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

// DeduplicatesInViews reports whether that holds for the rows of its materialized views too, as it does since ClickHouse 26.2.
func (s Settings) DeduplicatesInViews() bool {
	const name = "deduplicate_blocks_in_dependent_materialized_views"
	var year, month int
	if n, _ := fmt.Sscanf(s["compatibility"], "%d.%d", &year, &month); n == 2 && year*100+month < 2602 {
		return s.On(name)
	}
	return !s.Off(name)
}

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

// InsertedColumns identifies the columns that an INSERT gives values for. The engine's hashes cover only the values.
func (q *Query) InsertedColumns(def *storev1.Table) string {
	var words []string
	if open := q.target.To; q.text.At(open).Is("(") {
		for i := open + 1; i < q.text.Skip(open)-1; i++ {
			if token := q.text.At(i); !token.Is(",") {
				words = append(words, token.Value())
			}
		}
		return fmt.Sprintf("%q", words)
	}
	for _, c := range def.Columns {
		if c.DefaultKind == "" || c.DefaultKind == "DEFAULT" {
			words = append(words, c.Name)
		}
	}
	return fmt.Sprintf("%q", words)
}
