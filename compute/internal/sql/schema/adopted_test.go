package schema

import (
	"slices"
	"strings"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestAShardingKeyCountsOnlyIfItHashesColumns(t *testing.T) {
	for key, want := range map[string]string{
		"":                                       "",
		", k":                                    "k",
		", `a b`, 'policy'":                      "a b",
		", cityHash64(k)":                        "k",
		", sipHash64(b, a, b)":                   "b a",
		", intHash32(k) % 4":                     "k",
		", k /* shards */ % 3":                   "k",
		", CRC32(toString(k))":                   "k",
		", xxHash64((a, \"b\"))":                 "a b",
		", jumpConsistentHash(cityHash64(k), 8)": "k",
		", 1":                                    "",
		", rand()":                               "",
		", cityHash64(k, rand())":                "",
		", cityHash64(k, now())":                 "",
		", toYYYYMM(day)":                        "",
		", intDiv(k, 1000)":                      "",
		", cityHash64(lower(s))":                 "",
		", cityHash64(m['k'])":                   "",
		", cityHash64(t.k)":                      "",
		", k > 5":                                "",
		", dictGet('d', 's', k)":                 "",
	} {
		def := &storev1.Table{Schema: &storev1.Schema{DeclaredEngine: "Distributed('c', 'db', 't'" + key + ")"}}
		if got := strings.Join(ShardingColumns(def), " "); got != want {
			t.Errorf("%s: got %q, want %q", def.Schema.DeclaredEngine, got, want)
		}
	}
	if got := ShardingColumns(&storev1.Table{Schema: &storev1.Schema{DeclaredEngine: "Buffer('db', 't', 1, k)"}}); got != nil {
		t.Errorf("a Buffer table is sharded by %v", got)
	}
}

// adopter returns a new table with columns of many sorts. clauses follow ENGINE.
func adopter(t *testing.T, clauses string) *storev1.Table {
	def := &storev1.Table{Buckets: 32, Columns: []*storev1.Column{
		{Name: "a", Type: "UInt64", InSortingKey: true}, {Name: "b", Type: "LowCardinality(String)", InSortingKey: true},
		{Name: "plain", Type: "UUID"}, {Name: "filled", Type: "UInt32", DefaultKind: "DEFAULT"}, {Name: "expiring", Type: "UInt32"},
		{Name: "computed", Type: "UInt32", DefaultKind: "MATERIALIZED"}, {Name: "alias", Type: "UInt32", DefaultKind: "ALIAS"},
		{Name: "float", Type: "Float64"}, {Name: "optional", Type: "Nullable(UInt64)"}, {Name: "day", Type: "Date"},
		{Name: "kind", Type: "Enum8('x' = 1)"}, {Name: "small", Type: "UInt8"}, {Name: "code", Type: "FixedString(2)"},
		{Name: "price", Type: "Decimal(9, 2)"},
	}}
	def.Schema = readDefinition(t, "(`a` UInt64, `expiring` UInt32 TTL day + toIntervalDay(1), `plain` UUID) ENGINE = "+clauses)
	if Merging(def.Schema) {
		def.BucketKey = KeyColumns(def)
	}
	return def
}

func TestATableAdoptsOnlyAKeyThatIsSafe(t *testing.T) {
	const plain, replacing = "MergeTree ORDER BY (a, b)", "ReplacingMergeTree ORDER BY (a, b)"
	for _, c := range []struct {
		clauses, columns string
		want             bool
	}{
		{plain, "a", true},
		{plain, "plain filled", true},
		{plain, "small a", true},
		{plain, "small", false},
		{plain, "b", false},
		{plain, "kind a", false},
		{plain, "code", false},
		{plain, "price", false},
		{plain, "", false},
		{plain, "a absent", false},
		{plain, "expiring", false},
		{plain, "computed", false},
		{plain, "alias", false},
		{plain, "float", false},
		{plain, "optional", false},
		{plain, "kind day", false},
		{plain + " TTL day", "plain", true},
		{plain + " TTL day GROUP BY a", "plain", false},
		{plain + " SETTINGS buckets = 32", "a", false},
		{plain + " SETTINGS max_partitions_to_read = 3", "a", false},
		{plain + " SETTINGS bucket_by = 'b'", "a", false},
		{replacing, "b", true},
		{replacing, "a plain", false},
		{replacing + " TTL day GROUP BY a", "a", true},
		{replacing + " TTL day GROUP BY a", "b", false},
		{"ReplacingMergeTree ORDER BY (a, cityHash64(b))", "b", false},
		{"GraphiteMergeTree('rollup') ORDER BY (a, b)", "a", false},
	} {
		if got := CanAdopt(adopter(t, c.clauses), strings.Fields(c.columns)); got != c.want {
			t.Errorf("%s, sharded by %q: got %t", c.clauses, c.columns, got)
		}
	}
}

func TestAKeyIsAdoptedIfNothingElseExplainsIt(t *testing.T) {
	for _, c := range []struct {
		clauses   string
		key, want []string
	}{
		{"MergeTree ORDER BY a", nil, nil},
		{"MergeTree ORDER BY a", []string{"a", "`b`"}, []string{"a", "b"}},
		{"MergeTree ORDER BY a SETTINGS bucket_by = 'a'", []string{"a"}, nil},
		{"ReplacingMergeTree ORDER BY (a, b)", []string{"a", "b"}, nil},
		{"ReplacingMergeTree ORDER BY (a, b)", []string{"b"}, []string{"b"}},
	} {
		def := adopter(t, c.clauses)
		def.BucketKey = c.key
		if got := AdoptedColumns(def); !slices.Equal(got, c.want) || got != nil && CanAdopt(def, []string{"a"}) {
			t.Errorf("%s, hashed by %v: got %v, want %v and no second adoption", c.clauses, c.key, got, c.want)
		}
	}
}
