package sql

import (
	"fmt"
	"strings"
)

// Every table that generated queries read has the same columns. In each, under FINAL where it merges, id and ts
// are unique. What FINAL gives does not depend on which merges have run.
const generatedColumns = "id, k, s, ts, tags, n, v"

var (
	// keyedTables have a bucket_by. Only keyed and keyed_alike agree in the key, its type and the number of buckets.
	keyedTables   = []string{"keyed", "keyed", "keyed_alike", "keyed_finer", "keyed_wider", "by_id", "by_n", "by_pair", "by_expression"}
	plainTables   = append([]string{"facts", "facts", "facts", "facts", "hot", "hot", "small", "small"}, keyedTables...)
	mergingTables = []string{"replacing", "versioned", "summing", "aggregating", "coalescing", "collapsing", "versioned_collapsing"}
)

// usualBuckets is the number of buckets of the keyed tables, unless a test varies it.
const usualBuckets = 6

// tableSet returns the statements that make and fill some tables.
type tableSet func(seed uint64, buckets int) []string

// bucketedBy returns the settings of a keyed table. One server does not get those for buckets.
func bucketedBy(key string, buckets int) string {
	return fmt.Sprintf(" SETTINGS allow_nullable_key = 1/*<*/, buckets = %d, bucket_by = '%s'/*>*/", buckets, key)
}

// generatedTables is the tableSet of those tables. Only small and vacant, which is empty, are under mixedBytes.
func generatedTables(seed uint64, bucketCount int) (statements []string) {
	const (
		keys    = "id UInt32, k UInt8, s LowCardinality(String), ts UInt32, tags Array(UInt8), "
		plain   = keys + "n Nullable(Int32), v Int64"
		wideKey = " ORDER BY (k, id, s, ts, tags)"
	)
	buckets := fmt.Sprintf(" /*<*/SETTINGS buckets = %d/*>*/", bucketCount)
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
	table("keyed", plain, "MergeTree PARTITION BY id % 2 ORDER BY (k, ts)"+bucketedBy("k", bucketCount),
		rows("k NOT IN (2, 3) AND id % 4 > 0", 4, ""))
	const byID = "MergeTree ORDER BY id"
	table("keyed_alike", plain, byID+bucketedBy("k", bucketCount), rows("k NOT IN (0, 8) AND id % 5 > 0", 14, ""))
	table("keyed_finer", plain, byID+bucketedBy("k", bucketCount+1), rows("k != 9 AND id % 3 > 0", 15, ""))
	table("keyed_wider", strings.Replace(plain, "k UInt8", "k Int64", 1), byID+bucketedBy("k", bucketCount), rows("k != 10", 16, ""))
	table("by_id", plain, byID+bucketedBy("id", bucketCount), rows("id % 7 > 0", 17, ""))
	table("by_n", plain, byID+bucketedBy("n", bucketCount), rows("id < 200", 18, ""))
	table("by_pair", plain, byID+bucketedBy("(k, s)", bucketCount), rows("id > 30", 19, ""))
	table("by_expression", plain, byID+bucketedBy("k % 4", bucketCount), rows("k != 11", 20, ""))
	// Most rows of hot have one k, and no n.
	table("hot", plain, byID+buckets)
	for part := range 5 {
		statements = append(statements,
			"INSERT INTO hot SELECT * REPLACE (if(id % 4 = 0, k, 7) AS k, if(id % 3 = 0, n, NULL) AS n) FROM ("+
				rows(fmt.Sprint("id < 150 AND id % 5 = ", part), 21, "")+")")
	}
	table("vacant", plain, byID)
	table("small", plain, "MergeTree ORDER BY tuple()", rows("id % 21 = 0", 5, ""))
	overlapping := []string{rows("k != 4 AND id < 160", 6, ""), rows("k != 4 AND id > 80", 7, "")}
	table("replacing", plain, "ReplacingMergeTree ORDER BY id"+buckets, overlapping...)
	// FINAL drops a row whose summed columns are all zero only where parts overlap, so n, which may be zero, is not summed.
	table("summing", plain, "SummingMergeTree(v)"+wideKey+buckets, overlapping...)
	table("coalescing", plain, "CoalescingMergeTree"+wideKey+buckets, overlapping...)
	table("aggregating", keys+"n SimpleAggregateFunction(max, Nullable(Int32)), v SimpleAggregateFunction(sum, Int64)",
		"AggregatingMergeTree"+wideKey+buckets, overlapping...)
	table("versioned", plain+", version UInt8, gone UInt8", "ReplacingMergeTree(version, gone) ORDER BY (k, id)"+buckets,
		rows("k != 5", 8, ", 2, 0"), rows("id % 2 = 0", 9, ", 1 + id % 4, id % 3 = 0"))
	table("collapsing", plain+", sign Int8", "CollapsingMergeTree(sign) ORDER BY id"+buckets,
		rows("k != 6", 10, ", 1"), rows("k != 6 AND id % 2 = 0", 10, ", -1"), rows("k != 6 AND id % 4 = 0", 11, ", 1"))
	table("versioned_collapsing", plain+", sign Int8, version UInt8", "VersionedCollapsingMergeTree(sign, version) ORDER BY id"+buckets,
		rows("k != 7 AND id % 2 = 0", 12, ", -1, 1"), rows("k != 7 AND id % 4 = 0", 13, ", 1, 2"), rows("k != 7", 12, ", 1, 1"))
	return statements
}

// viewsOfGenerated is the tableSet of what reads generatedTables. Those up to merged have generatedColumns too.
func viewsOfGenerated(uint64, int) []string {
	return []string{
		"CREATE VIEW plain_view AS SELECT * FROM facts WHERE v > 5",
		"CREATE VIEW nested_view AS WITH 2 AS step SELECT * REPLACE (v * step AS v) FROM plain_view WHERE k IN (SELECT k FROM keyed)",
		"CREATE VIEW declared_view (id Int64, k Nullable(Int16), s String, ts UInt32, tags Array(UInt16), n Nullable(Int64), v Int32) " +
			"AS SELECT * FROM keyed",
		"CREATE VIEW final_view AS SELECT * FROM replacing FINAL",
		"CREATE VIEW joined_view AS SELECT a.id AS id, b.k AS k, a.s AS s, a.ts AS ts, a.tags AS tags, b.n AS n, a.v AS v " +
			"FROM facts AS a LEFT JOIN keyed AS b ON a.id = b.id SETTINGS join_use_nulls = 1",
		"CREATE VIEW union_view AS SELECT * FROM keyed WHERE id < 100 UNION ALL SELECT * FROM by_id WHERE id >= 100",
		"CREATE VIEW top_view AS SELECT * FROM keyed_alike ORDER BY v DESC, id LIMIT 70",
		"CREATE VIEW ranged_view AS SELECT * FROM keyed WHERE k >= {least:UInt8} AND s != {letter:String}",
		"CREATE TABLE merged AS facts ENGINE = Merge('$DB', '^by_id$')",
		"CREATE VIEW totals_view AS SELECT k, s, sum(v) AS total FROM facts GROUP BY k, s",
		"CREATE VIEW ranked_view AS SELECT id, k, v, row_number() OVER (PARTITION BY s ORDER BY ts) AS place FROM keyed",
		// The declared type makes one value of keys that lie in different buckets.
		"CREATE VIEW narrowed_view (k Bool, v String) AS SELECT k, v FROM keyed_alike",
		"CREATE VIEW few_keys AS SELECT k FROM facts WHERE v > 95",
	}
}

// typedTables is the tableSet of the table typed, which has a column of each usual type, and what reads it.
// Its id and v are unique. Its times are half an hour apart around Berlin's repeated hour, but two lie in 1970. The names of
// the SQL functions start with $DB.
func typedTables(seed uint64, _ int) []string {
	const stored = `id UInt32, k UInt8, v Int64, n Nullable(Int32), f Float64, s String, lc LowCardinality(String), code FixedString(3),
		kind Enum8('a' = 1, 'b' = 2, '1' = 3), flag Bool, price Decimal(18, 4), huge Decimal(38, 9),
			uuid UUID, ip IPv4, day Date, far Date32,
		utc DateTime, berlin DateTime('Europe/Berlin'), ms DateTime64(3), berlin_ms DateTime64(3, 'Europe/Berlin'),
		tags Array(UInt8), pairs Map(String, UInt8), dyn Dynamic, doc JSON`
	statements := []string{
		"CREATE TABLE typed (" + stored + ", twice Int64 ALIAS v * 2, double Int64 ALIAS v * 2, same Int64 ALIAS v, " +
			"label String ALIAS concat('#', s), " +
			"fixed UInt8 ALIAS 7) ENGINE = MergeTree ORDER BY id",
		"SYSTEM STOP MERGES typed",
	}
	for part := range 3 {
		statements = append(statements,
			fmt.Sprintf(`INSERT INTO typed WITH cityHash64(number, %d) AS h, toUInt32(%d + (number - 2) * 1800) AS at
			SELECT number, intDiv(number, 2) %% 4, number * 37 %% 101, if(h %% 4 = 0, NULL, intDiv(h, 4) %% 7), intDiv(h, 28) %% 9 / 4,
				char(97 + intDiv(h, 252) %% 3), char(97 + number %% 2), char(97 + number %% 4),
					1 + number %% 3, intDiv(h, 756) %% 2, number / 4,
				toDecimal128('12345678901234567890.123456789', 9) + number, reinterpretAsUUID(MD5(toString(number %% 4))), number %% 4,
				toDate('2026-10-20') + number %% 9, toDate32(['1900-01-01', '1950-01-01', '2026-10-23', '2299-12-31'][1 + number %% 4]),
				at, at, toDateTime64(if(number < 2, number / 2, at), 3), toDateTime64(at, 3), range(intDiv(h, 1512) %% 4),
					map('a', number %% 3),
				number %% 7, concat('{"a":', toString(number %% 3), '}')
			FROM numbers(48) WHERE number %% 3 = %d`, seed, autumn, part))
	}
	return append(statements,
		"CREATE VIEW typed_view AS SELECT * FROM typed",
		"CREATE VIEW alias_view AS SELECT id, v, twice, double, same, label, fixed FROM typed",
		"CREATE VIEW numbered AS SELECT id, row_number() OVER () AS place FROM typed",
		"CREATE VIEW moment AS SELECT max(berlin) AS at FROM typed WHERE id <= 5",
		"CREATE TABLE typed_merge AS typed ENGINE = Merge('$DB', '^typed$')",
		"CREATE FUNCTION $DB_in_berlin AS (seconds) -> toDateTime(seconds, 'Europe/Berlin')",
		"CREATE FUNCTION $DB_place AS () -> row_number() OVER ()",
		"CREATE FUNCTION $DB_has_one AS (xs) -> arrayExists(x -> x > 0, xs)",
	)
}
