package schema

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const head = "CREATE TABLE `db`.`t` "

func readDefinition(t *testing.T, definition string) *storev1.Schema {
	t.Helper()
	s, err := Parse(head + definition)
	if err != nil {
		t.Fatalf("%s: %v", definition, err)
	}
	return s
}

// As the engine prints them.
var definitions = map[string]*storev1.Schema{
	"(`n` UInt8) ENGINE = MergeTree ORDER BY tuple()": {Elements: "`n` UInt8", Engine: "MergeTree", OrderBy: "tuple()"},
	"(`a` Enum8(')' = 1), INDEX i a TYPE set(0)) ENGINE = SummingMergeTree((a, b), c) PARTITION BY (a, f(b)) PRIMARY KEY a " +
		"ORDER BY (a, b DESC) SAMPLE BY a TTL d + toIntervalDay(1) GROUP BY a SET b = max(b) SETTINGS x = -1, y = 'TTL' COMMENT 'it\\'s'": {
		Elements: "`a` Enum8(')' = 1), INDEX i a TYPE set(0)", Engine: "SummingMergeTree", EngineArgs: []string{"(a, b)", "c"},
		PartitionBy: "(a, f(b))", PrimaryKey: "a", OrderBy: "(a, b DESC)", SampleBy: "a", Ttl: "d + toIntervalDay(1) GROUP BY a SET b = max(b)",
		Settings: []*storev1.Setting{{Name: "x", Value: "-1"}, {Name: "y", Value: "'TTL'"}}, Comment: "it's",
	},
	"(`TTL` Date) ENGINE = MergeTree PARTITION BY a + SAMPLE ORDER BY TTL TTL TTL WHERE COMMENT AND SETTINGS SETTINGS x = 1": {
		Elements: "`TTL` Date", Engine: "MergeTree", PartitionBy: "a + SAMPLE", OrderBy: "TTL", Ttl: "TTL WHERE COMMENT AND SETTINGS",
		Settings: []*storev1.Setting{{Name: "x", Value: "1"}},
	},
}

func TestParseSplitsClausesAndDeclaredJoinsThem(t *testing.T) {
	for definition, want := range definitions {
		got := readDefinition(t, definition)
		if !proto.Equal(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", definition, got, want)
		}
		if again := Declared(&storev1.Table{Database: "db", Name: "t", Schema: got}); again != head+definition {
			t.Errorf("%s came back as %s", definition, again)
		}
	}
}

func TestParseDropsNoClauseSilently(t *testing.T) {
	for _, definition := range []string{
		"(`n` UInt8)",
		"(`n` UInt8) ENGINE = MergeTree ORDER BY n UNIQUE KEY n",
		"(`n` UInt8) ENGINE = MergeTree ORDER BY n SETTINGS x = 1 NEW CLAUSE",
	} {
		if s, err := Parse(head + definition); err == nil {
			t.Errorf("%s gave %v", definition, s)
		}
	}
}

// A schema is stored as protobuf, whose strings must be UTF-8.
func FuzzParsedSchemaCanBeStored(f *testing.F) {
	for definition := range definitions {
		f.Add(definition)
	}
	f.Add("(`s` String DEFAULT '\xff') ENGINE = MergeTree ORDER BY s COMMENT '\\xFE'")
	f.Fuzz(func(t *testing.T, definition string) {
		if !utf8.ValidString(sqltext.Escape(definition)) {
			t.Error("Escape left bytes that are not UTF-8")
		}
		s, err := Parse(head + definition)
		if err != nil {
			return
		}
		stableKey(s)
		Physical(&storev1.Table{Schema: s, Buckets: 2, BucketKey: []string{"k"}})
		// The engine prints names of engines and settings bare.
		if _, err := proto.Marshal(s); err != nil && !strings.Contains(definition, `\`) {
			t.Error(err)
		}
	})
}

func TestEscapeKeepsTheValue(t *testing.T) {
	const value = "ü\xff'\xc3"
	escaped := sqltext.Escape(sqltext.Quote(value))
	if got := sqltext.Lex(escaped)[0].Value(); got != value || !utf8.ValidString(escaped) {
		t.Errorf("%q reads as %q", escaped, got)
	}
}

func TestStableKey(t *testing.T) {
	for rest, want := range map[string][]string{
		"ReplacingMergeTree ORDER BY tuple()":                                                  nil,
		"ReplacingMergeTree PRIMARY KEY (a, b)":                                                {"a", "b"},
		"ReplacingMergeTree PRIMARY KEY a ORDER BY (a, f(b, c) DESC)":                          {"a", "f(b, c)"},
		"ReplacingMergeTree ORDER BY (a + 1) * (b + 1)":                                        {"(a + 1) * (b + 1)"},
		"SummingMergeTree ORDER BY (a, b) TTL d":                                               {"a", "b"},
		"SummingMergeTree ORDER BY (a, b, c) TTL d GROUP BY a, b SET c = max(c)":               {"a", "b"},
		"SummingMergeTree ORDER BY (a, b, c) TTL d GROUP BY a, b SET c = max(c), e GROUP BY a": {"a"},
		"GraphiteMergeTree('rollup') ORDER BY (path, time)":                                    nil,
	} {
		if got := stableKey(readDefinition(t, "(`a` UInt8) ENGINE = "+rest)); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", rest, got, want)
		}
	}
}

func TestHashable(t *testing.T) {
	for name, want := range map[string]bool{
		"UInt8": true, "LowCardinality(Nullable(String))": true, "Decimal(9, 2)": true, "Enum8('Float64' = 1)": true,
		"Float32": false, "Array(Tuple(UInt8, Nullable(Float64)))": false, "BFloat16": false, "Point": false, "Dynamic": false,
		"Ring": false, "Polygon": false,
	} {
		if Hashable(name) != want {
			t.Errorf("Hashable(%s) is not %t", name, want)
		}
	}
}

func TestBucketCount(t *testing.T) {
	for setting, want := range map[string]uint32{
		"other = 5": 32, "buckets = 1": 1, "buckets = '8'": 8, "buckets = 1024": 1024, "buckets = 0": 0, "buckets = 1025": 0, "buckets = -1": 0, "buckets = 1.5": 0,
	} {
		got, err := BucketCount(readDefinition(t, "(`a` UInt8) ENGINE = MergeTree ORDER BY a SETTINGS "+setting))
		if got != want || (err != nil) != (want == 0) {
			t.Errorf("%s: got %d (%v), want %d", setting, got, err, want)
		}
	}
}

// Stored parts are placed by this expression, so it must never change.
func TestPhysicalLeadsThePartitionKeyWithTheBucket(t *testing.T) {
	const start = "(`a` UInt8) ENGINE = ReplacingMergeTree PARTITION BY "
	s := readDefinition(t, start+"(p, q) ORDER BY (a, b) SETTINGS buckets = 8, x = 1, y = 2, bucket_by = 'a, b'")
	def := &storev1.Table{Schema: proto.CloneOf(s), Buckets: 8, BucketKey: []string{"a", "b"}}
	got := Physical(def, &storev1.Setting{Name: "x", Value: "3"})
	if want := start + "tuple(ifNull(cityHash64(a, b) % 8, 0), p, q) ORDER BY (a, b) SETTINGS y = 2, x = 3"; got != want {
		t.Errorf("physical:\n got %s\nwant %s", got, want)
	}
	if got, want := Logical(def), start+"(p, q) ORDER BY (a, b) SETTINGS x = 1, y = 2"; got != want {
		t.Errorf("logical:\n got %s\nwant %s", got, want)
	}
	if !proto.Equal(def.Schema, s) {
		t.Errorf("rendering changed the schema to %v", def.Schema)
	}
}

func TestSplitPartition(t *testing.T) {
	for physical, want := range map[string]string{
		"7": "tuple()", "(7)": "tuple()", "(7,202401)": "202401", "(7,-1)": "-1", `(7,'a,\'b)')`: "a,'b)", "(7,'')": "", "(7,1,'x',NULL)": "(1,'x',NULL)",
	} {
		if bucket, got, err := SplitPartition(physical); bucket != 7 || got != want || err != nil {
			t.Errorf("%s: got %d and %q (%v), want %q", physical, bucket, got, err, want)
		}
	}
	for _, physical := range []string{"", "tuple()", "('a',1)", "(-1,1)"} {
		if _, _, err := SplitPartition(physical); err == nil {
			t.Errorf("%s has a bucket", physical)
		}
	}
}
