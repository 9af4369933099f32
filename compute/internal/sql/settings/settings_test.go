package settings

import (
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// entries reads a list such as "a = 1, b = 2".
func entries(list string) []parse.Setting { return parse.New("SELECT 1 SETTINGS " + list).Clauses() }

func query(t *testing.T, text string) url.Values {
	t.Helper()
	params, err := url.ParseQuery(text)
	if err != nil {
		t.Fatal(err)
	}
	return params
}

func TestWhichSettingsAllowSpreadingAndBatching(t *testing.T) {
	const stars = "asterisk_include_alias_columns"
	for _, c := range []struct {
		params, inner, whole, obstacle string
		batches                        bool
	}{
		{batches: true},
		{params: "max_threads=1&param_p=1&output_format_json_quote_64bit_integers=0&log_comment=x&dialect=clickhouse", batches: true},
		{params: "unheard_of=1", obstacle: "unheard_of"},
		{params: "as_of=3", obstacle: "as_of"},
		{params: "=1", batches: true},
		{params: "=1&unheard_of=1", obstacle: "unheard_of"}, // A parameter without a name hides no other.
		{params: "offset=1&limit=1"},
		{params: "limit=0&offset=0&extremes=false&totals_auto_threshold=.50&max_partitions_to_read=-1&compatibility=", batches: true},
		{params: "enable_analyzer=TRUE&allow_experimental_analyzer=1", batches: true},
		{params: "enable_analyzer=1&allow_experimental_analyzer=0", obstacle: "allow_experimental_analyzer", batches: true},
		{params: "compatibility=24.1", obstacle: "compatibility"},
		{params: "insert_deduplication_token=", batches: true},
		{params: "insert_deduplication_token=a"},
		{whole: "insert_deduplication_token = 'default'"},
		{params: "max_rows_to_read=5&max_rows_in_set=5&set_overflow_mode=throw&skip_unavailable_shards=1&final=1", batches: true},
		{params: "set_overflow_mode=break", obstacle: "set_overflow_mode"},
		{params: "output_format_native_write_json_as_string=1", obstacle: "output_format_native_write_json_as_string", batches: true},
		{params: "parallel_replicas_count=2&parallel_replicas_local_plan=0", obstacle: "parallel_replicas_count"},

		// A statement's clause overrides its parameters, and a subquery's clause overrides neither for the rest of the statement.
		{params: stars + "=1", whole: stars + " = 0", batches: true},
		{params: stars + "=1", whole: stars + " = DEFAULT", batches: true},
		{params: stars + "=1", inner: stars + " = 0", obstacle: stars, batches: true},
		{inner: stars, whole: stars + " = 0", obstacle: stars, batches: true},
		{inner: stars + " = 1, " + stars + " = 0", obstacle: stars, batches: true},
		{whole: stars + " = {p:UInt8}", obstacle: stars, batches: true},
	} {
		params, inner, whole := query(t, c.params), entries(c.inner), entries(c.whole)
		values, err := Gather(params, slices.Concat(inner, whole))
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		changes := values.Changes(params, whole, inner)
		if changes.SpreadObstacle() != c.obstacle || changes.AllowBatching() != c.batches {
			t.Errorf("%+v: the obstacle is %q and batching is %t", c, changes.SpreadObstacle(), changes.AllowBatching())
		}
	}
}

func TestNeutralizeTakesOutWhatSteersOtherNodes(t *testing.T) {
	const text = "SELECT 'skip_unavailable_shards = 1' FROM (SELECT 1 SETTINGS %s) SETTINGS max_threads = 2, %s FORMAT CSV"
	params := query(t, "skip_unavailable_shards=1&distributed_product_mode=local&max_rows_to_read=5")
	asked := params.Encode()
	sql, neutral := Neutralize(fmt.Sprintf(text, "distributed_group_by_no_merge", "load_balancing = 'in_order'"), params)
	if want := fmt.Sprintf(text, Placeholder+" = 1", Placeholder+" = 1"); sql != want {
		t.Errorf("got %s, want %s", sql, want)
	}
	want := maps.Clone(whenSpread)
	want.Set("max_rows_to_read", "5")
	if neutral.Encode() != want.Encode() || params.Encode() != asked {
		t.Errorf("got %v, want %v, and the caller's are now %v", neutral, want, params)
	}
}

func TestGatherRefusesWhatCannotBeHonoured(t *testing.T) {
	for _, c := range []struct {
		params, clause string
		refused        bool
	}{
		{"dialect=prql", "", true},
		{"", "dialect = 'prql'", true},
		{"dialect=prql&dialect=clickhouse", "dialect = 'clickhouse'", true},
		{"dialect=clickhouse&profile=", "apply_deleted_mask = 1, apply_patch_parts = true", false},
		{"", "format_template_row = '/etc/passwd'", true}, // Its own row comes before that of the prefix format_.
		{"", "format_template_row_format = 'x'", false},
		{"format_schema=a.proto:M", "", true},
		{"format_schema=syntax", "format_schema_source = 'string'", false},
		{"role=admin", "", true},
		{"query=", "", true},
		{"database=d", "role = 1", false},
	} {
		if _, err := Gather(query(t, c.params), entries(c.clause)); cherr.Has(err, cherr.NotImplemented) != c.refused {
			t.Errorf("%q and %q: got %v, want refused to be %t", c.params, c.clause, err, c.refused)
		}
	}
}

func TestWhichValueAStatementGets(t *testing.T) {
	const partitions, onFly = "max_partitions_per_insert_block", "apply_mutations_on_fly"
	for _, c := range []struct {
		params, inner, whole string
		want                 Values
	}{
		{"max_threads=1", "", "max_threads = 2", Values{"max_threads": "2"}},
		{"max_threads=1", "max_threads = 3", "", Values{"max_threads": "3"}},
		{"readonly=2", "readonly = 0", "readonly = 0", Values{"readonly": "2"}},
		{"readonly=0", "", "readonly = 1", Values{"readonly": "1"}},
		{"", "log_comment = 'inner'", "", Values{}},
		{"log_comment=own", "log_comment = 'inner'", "", Values{"log_comment": "own"}},
		{"", partitions + " = 3", "", Values{partitions: "3"}},
		{partitions + "=1", partitions + " = 3", "", Values{partitions: "1"}},
		{"", onFly + " = 1, " + onFly + " = 0", onFly + " = 0", Values{onFly: "1"}},
		{onFly + "=1", onFly + " = 0", "", Values{onFly: "1"}},
		{"", onFly + " = 0", "", Values{onFly: "0"}},
	} {
		params, inner, whole := query(t, c.params), entries(c.inner), entries(c.whole)
		got, err := Gather(params, slices.Concat(inner, whole))
		if err != nil {
			t.Fatal(err)
		}
		got.ApplyPrecedence(params, whole, inner)
		if !maps.Equal(got, c.want) {
			t.Errorf("%q, %q in a subquery, and %q: got %v, want %v", c.params, c.inner, c.whole, got, c.want)
		}
	}
}

func TestHowAnInsertIsKnown(t *testing.T) {
	for params, want := range map[string]string{
		"":                             "by content, in views",
		"insert_deduplication_token=a": "by token, in views",
		"insert_deduplicate=0":         "not at all, in views",
		"insert_deduplicate=0&deduplicate_insert=enable":               "by content, in views",
		"deduplicate_insert=disable":                                   "not at all, in views",
		"deduplicate_insert=backward_compatible_choice&async_insert=0": "by content, in views",
		"compatibility=25.8":                                           "by content",
		"compatibility=25.8&" + deduplicateInViews + "=1":              "by content, in views",
		deduplicateInViews + "=0":                                      "by content",
	} {
		values, err := Gather(query(t, params), nil)
		if err != nil {
			t.Fatal(err)
		}
		got := "not at all"
		if values.DeduplicatesByContent() {
			got = "by content"
		} else if values.Deduplicates() {
			got = "by token"
		}
		if values.DeduplicatesInViews() {
			got += ", in views"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", params, got, want)
		}
	}
}

func TestAmount(t *testing.T) {
	for value, want := range map[string]float64{
		"7": 7, "0.5": 0.5, "2k": 2000, "2Ki": 2048, "1G": 1e9, "true": 1, "": math.NaN(), "inf": math.NaN(), "1 G": math.NaN(),
	} {
		if got := Amount(value); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("Amount(%q) = %v, want %v", value, got, want)
		}
	}
}

func TestWhatASessionMayKeep(t *testing.T) {
	defaults := Defaults{"max_threads": {Value: "8"}}
	for name, storable := range map[string]bool{
		"max_threads": true, AsOf: true, AllowStaleReads: true, "param_p": true,
		ReadBuckets: false, ChangesSince: false, "unheard_of": false,
	} {
		if err := defaults.CheckStorable(name); cherr.Has(err, cherr.UnknownSetting) == storable {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
