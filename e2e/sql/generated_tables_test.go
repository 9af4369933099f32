package sql

import (
	"fmt"
)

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
	table("keyed", plain, "MergeTree PARTITION BY id % 2 ORDER BY (k, ts) /*<*/SETTINGS buckets = 6, bucket_by = 'k'/*>*/",
		rows("k NOT IN (2, 3) AND id % 4 > 0", 4, ""))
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

// typedTables returns the statements that make the table typed, which has a column of each usual type, and what reads it.
// Its id and v are unique. Its times are half an hour apart around Berlin's repeated hour, but two lie in 1970. The names of
// the SQL functions start with $DB.
func typedTables(seed uint64) []string {
	const stored = `id UInt32, k UInt8, v Int64, n Nullable(Int32), f Float64, s String, lc LowCardinality(String), code FixedString(3),
		kind Enum8('a' = 1, 'b' = 2, '1' = 3), flag Bool, price Decimal(18, 4), huge Decimal(38, 9), uuid UUID, ip IPv4, day Date, far Date32,
		utc DateTime, berlin DateTime('Europe/Berlin'), ms DateTime64(3), berlin_ms DateTime64(3, 'Europe/Berlin'),
		tags Array(UInt8), pairs Map(String, UInt8), dyn Dynamic, doc JSON`
	statements := []string{
		"CREATE TABLE typed (" + stored + ", twice Int64 ALIAS v * 2, double Int64 ALIAS v * 2, same Int64 ALIAS v, " +
			"label String ALIAS concat('#', s), " +
			"fixed UInt8 ALIAS 7) ENGINE = MergeTree ORDER BY id",
		"SYSTEM STOP MERGES typed",
	}
	for part := range 3 {
		statements = append(statements, fmt.Sprintf(`INSERT INTO typed WITH cityHash64(number, %d) AS h, toUInt32(%d + (number - 2) * 1800) AS at
			SELECT number, intDiv(number, 2) %% 4, number * 37 %% 101, if(h %% 4 = 0, NULL, intDiv(h, 4) %% 7), intDiv(h, 28) %% 9 / 4,
				char(97 + intDiv(h, 252) %% 3), char(97 + number %% 2), char(97 + number %% 4), 1 + number %% 3, intDiv(h, 756) %% 2, number / 4,
				toDecimal128('12345678901234567890.123456789', 9) + number, reinterpretAsUUID(MD5(toString(number %% 4))), number %% 4,
				toDate('2026-10-20') + number %% 9, toDate32(['1900-01-01', '1950-01-01', '2026-10-23', '2299-12-31'][1 + number %% 4]),
				at, at, toDateTime64(if(number < 2, number / 2, at), 3), toDateTime64(at, 3), range(intDiv(h, 1512) %% 4), map('a', number %% 3),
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
