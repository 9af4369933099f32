package lifecycle

// tableKind is one MergeTree kind in the random test. Every table has a key k, a partition p that follows from
// k, a date d and a value v. Whatever is done to it is chosen by k, so no answer depends on when parts merge.
type tableKind struct {
	name, engine string
	// columns are declared after p, k and d. values fill them, from the row's number, k and the step's number n.
	columns, values string
	orderBy         string // k if empty
	// settings are for both sides, and own for Tidehouse alone.
	settings, own string
	// change is an assignment that gives the same whether it comes before a merge or after.
	change string
	// answer, if set, replaces a SELECT of all rows. %s is the table.
	answer string
	// unmerged kinds keep every row. collapsing ones need each row cancelled before its key comes again.
	unmerged, collapsing bool
	// oneBucket kinds have nothing to hash.
	oneBucket bool
}

const (
	anyValue = "1 + cityHash64(number, n) % 1000"
	doubled  = "v = v * 2"
)

var tableKinds = []tableKind{
	{name: "MergeTree", engine: "MergeTree", columns: "v UInt64", values: anyValue, change: doubled, unmerged: true},
	{name: "BucketBy", engine: "MergeTree", columns: "v UInt64", values: anyValue, change: doubled, unmerged: true, own: ", bucket_by = 'k'"},
	{name: "Replacing", engine: "ReplacingMergeTree", columns: "v UInt64", values: anyValue, change: doubled},
	{
		name: "ReplacingByVersion", engine: "ReplacingMergeTree(version, gone)", columns: "v UInt64, version UInt8, gone UInt8",
		values: anyValue + ", cityHash64(n, number) % 4, cityHash64(n, number, 1) % 6 = 0", change: doubled,
	},
	{name: "Summing", engine: "SummingMergeTree(v)", columns: "v UInt64", values: anyValue, change: doubled},
	{
		name: "Aggregating", engine: "AggregatingMergeTree", columns: "v SimpleAggregateFunction(sum, UInt64), u AggregateFunction(uniqExact, UInt64)",
		values: anyValue + ", initializeAggregation('uniqExactState', toUInt64(cityHash64(n, number) % 9))", change: doubled,
		settings: ", allow_dimensions_outside_sorting_key = 1",
		answer:   "SELECT * REPLACE (finalizeAggregation(u) AS u) FROM %s FINAL",
	},
	{name: "Coalescing", engine: "CoalescingMergeTree", columns: "v Nullable(UInt64)", values: "if(cityHash64(n, number) % 3 = 0, NULL, " + anyValue + ")", change: doubled},
	{name: "Collapsing", engine: "CollapsingMergeTree(sign)", columns: "v UInt64, sign Int8", values: anyValue + ", 1", change: doubled, collapsing: true},
	{
		name: "VersionedCollapsing", engine: "VersionedCollapsingMergeTree(sign, version)", columns: "v UInt64, sign Int8, version UInt32",
		values: anyValue + ", 1, n", change: doubled, collapsing: true,
	},
	{
		// Of two points at one time the newer stays, and of two in one minute the larger. So the newer is the larger.
		name: "Graphite", engine: "GraphiteMergeTree('rollup')", columns: "v Float64, path String, at DateTime('UTC'), version UInt32",
		values: "n, toString(k), 1000000000 + cityHash64(n, number) % 150, n", orderBy: "(path, at)", change: "v = version", oneBucket: true,
		answer: "SELECT p, k, toStartOfMinute(at) AS minute, max(v) AS v FROM %s GROUP BY ALL",
	},
}

const graphiteRollup = `<rollup>
	<path_column_name>path</path_column_name><time_column_name>at</time_column_name>
	<value_column_name>v</value_column_name><version_column_name>version</version_column_name>
	<default><function>max</function><retention><age>0</age><precision>60</precision></retention></default>
</rollup>`
