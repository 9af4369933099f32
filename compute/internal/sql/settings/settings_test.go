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

func TestTheRegistryNamesNoSettingTwice(t *testing.T) {
	seen := map[string]bool{}
	for _, row := range registry {
		if len(row.names)+len(row.prefixes) == 0 && row.infix == "" {
			t.Errorf("the row of %+v covers nothing", row.rule)
		}
		for _, name := range row.names {
			if seen[name] {
				t.Errorf("%s has two rules, and one is ignored", name)
			}
			seen[name] = true
		}
	}
}

func TestWhichSettingsAllowSpreadingAndBatching(t *testing.T) {
	for _, c := range []struct {
		params, obstacle string
		batches          bool
	}{
		{"", "", true},
		{"max_threads=1&param_p=1&output_format_json_quote_64bit_integers=0&log_comment=x", "", true},
		{"unheard_of=1", "unheard_of", false},
		{"offset=1&limit=1&max_threads=1", "", false},
		{"enable_analyzer=1", "", true},
		{"enable_analyzer=0", "enable_analyzer", false},
		{"insert_deduplication_token=a", "", false},
		{"insert_deduplication_token=", "", true},
		{"dialect=clickhouse", "dialect", false},
		{"as_of=3", "as_of", false},
		{"=1", "", true},
		{"=1&unheard_of=1", "unheard_of", false}, // A parameter without a name hides no other.
	} {
		values, err := Gather(query(t, c.params), nil)
		if err != nil {
			t.Fatalf("%s: %v", c.params, err)
		}
		changes := values.Changes(query(t, c.params), nil, nil)
		if changes.SpreadObstacle() != c.obstacle || changes.AllowBatching() != c.batches {
			t.Errorf("%s: the obstacle is %q and batching is %t, want %q and %t",
				c.params, changes.SpreadObstacle(), changes.AllowBatching(), c.obstacle, c.batches)
		}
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
		{"dialect=clickhouse&profile=", "apply_deleted_mask = 1", false},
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
