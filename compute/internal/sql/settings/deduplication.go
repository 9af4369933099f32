package settings

import "fmt"

const deduplicateInViews = "deduplicate_blocks_in_dependent_materialized_views"

// Deduplicates reports whether an insert may be dropped as a repeat. One server lets the default of deduplicate_insert
// override insert_deduplicate = 0; here only a value that is given does.
func (v Values) Deduplicates() bool {
	choice := v["deduplicate_insert"]
	return choice == "enable" || choice != "disable" && !v.Off("insert_deduplicate")
}

// DeduplicatesByContent reports whether an insert is known by its rows, and not by a token or not at all.
func (v Values) DeduplicatesByContent() bool {
	// The engine runs every insert as a synchronous one, and so cannot make this choice.
	asynchronous := !v.Off("async_insert") && v["deduplicate_insert"] == "backward_compatible_choice"
	return v[DeduplicationToken] == "" && v.Deduplicates() && (!asynchronous || v.On("async_insert_deduplicate"))
}

// DeduplicatesInViews reports whether the tables behind materialized views look for repeats, as they do since ClickHouse 26.2.
func (v Values) DeduplicatesInViews() bool {
	var year, month int
	if n, _ := fmt.Sscanf(v["compatibility"], "%d.%d", &year, &month); n == 2 && year*100+month < 2602 {
		return v.On(deduplicateInViews)
	}
	return !v.Off(deduplicateInViews)
}

// ViewsTakeRepeats reports whether the user has asked that materialized views store an insert which their source drops.
func (v Values) ViewsTakeRepeats() bool { return v.Off(deduplicateInViews) }
