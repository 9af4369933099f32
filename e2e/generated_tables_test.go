package e2e

import "fmt"

// Every table that generated queries read has the same columns. In each, under FINAL where it merges, id and ts
// are unique. What FINAL gives does not depend on which merges have run.
const generatedColumns = "id, k, s, ts, tags, n, v"

var (
	plainTables   = []string{"facts", "keyed", "small"}
	mergingTables = []string{"replacing", "versioned", "summing", "aggregating", "coalescing", "collapsing", "versioned_collapsing"}
)

// generatedTables returns the statements that make and fill them. Only small is under mixedBytes.
func generatedTables(seed uint64) (statements []string) {
	const (
		keys    = "id UInt32, k UInt8, s LowCardinality(String), ts UInt32, tags Array(UInt8), "
		plain   = keys + "n Nullable(Int32), v Int64"
		wideKey = " ORDER BY (k, id, s, ts, tags)"
		buckets = " /*<*/SETTINGS buckets = 6/*>*/"
	)
	// rows gives each id that meets a condition. Only n and v differ from one edition to another.
	rows := func(condition string, edition int, more string) string {
		return fmt.Sprintf(`WITH cityHash64(number, %d) AS h, cityHash64(h, %d) AS e
			SELECT number AS id, h %% 12 AS k, char(97 + intDiv(h, 12) %% 5) AS s, id * 37 %% 401 AS ts, range(intDiv(h, 60) %% 4) AS tags,
				if(e %% 5 = 0, NULL, intDiv(e, 5) %% 14) AS n, 1 + intDiv(e, 70) %% 100 AS v%s
			FROM numbers(240) WHERE %s`, seed, edition, more, condition)
	}
	table := func(name, columns, engine string, inserts ...string) {
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s (%s) ENGINE = %s", name, columns, engine))
		for _, insert := range inserts {
			statements = append(statements, "INSERT INTO "+name+" "+insert)
		}
	}
	// The tables lack different values of k, so that outer joins have rows without a partner.
	table("facts", plain, "MergeTree ORDER BY id",
		rows("k != 1 AND id % 3 = 0", 1, ""), rows("k != 1 AND id % 3 = 1", 2, ""), rows("k != 1 AND id % 3 = 2", 3, ""))
	table("keyed", plain, "MergeTree PARTITION BY id % 2 ORDER BY (k, ts) /*<*/SETTINGS buckets = 6, bucket_by = 'k'/*>*/", rows("k NOT IN (2, 3) AND id % 4 > 0", 4, ""))
	table("small", plain, "MergeTree ORDER BY tuple()", rows("id % 21 = 0", 5, ""))
	overlapping := []string{rows("k != 4 AND id < 160", 6, ""), rows("k != 4 AND id > 80", 7, "")}
	table("replacing", plain, "ReplacingMergeTree ORDER BY id"+buckets, overlapping...)
	// FINAL drops a row whose summed columns are all zero only where parts overlap, so n, which may be zero, is not summed.
	table("summing", plain, "SummingMergeTree(v)"+wideKey+buckets, overlapping...)
	table("coalescing", plain, "CoalescingMergeTree"+wideKey+buckets, overlapping...)
	table("aggregating", keys+"n SimpleAggregateFunction(max, Nullable(Int32)), v SimpleAggregateFunction(sum, Int64)", "AggregatingMergeTree"+wideKey+buckets, overlapping...)
	table("versioned", plain+", version UInt8, gone UInt8", "ReplacingMergeTree(version, gone) ORDER BY (k, id)"+buckets,
		rows("k != 5", 8, ", 2, 0"), rows("id % 2 = 0", 9, ", 1 + id % 4, id % 3 = 0"))
	table("collapsing", plain+", sign Int8", "CollapsingMergeTree(sign) ORDER BY id"+buckets,
		rows("k != 6", 10, ", 1"), rows("k != 6 AND id % 2 = 0", 10, ", -1"), rows("k != 6 AND id % 4 = 0", 11, ", 1"))
	table("versioned_collapsing", plain+", sign Int8, version UInt8", "VersionedCollapsingMergeTree(sign, version) ORDER BY id"+buckets,
		rows("k != 7 AND id % 2 = 0", 12, ", -1, 1"), rows("k != 7 AND id % 4 = 0", 13, ", 1, 2"), rows("k != 7", 12, ", 1, 1"))
	return statements
}
