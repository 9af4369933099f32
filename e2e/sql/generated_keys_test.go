package sql

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// keyColumn is a column of every table in keyTables.
type keyColumn struct {
	name, typeName string
	// value computes it from x, a number from -3 to 8.
	value string
	// keyed says that the table keys_by_<name> has it as its bucket key.
	keyed bool
}

// keyFamily has columns whose values can be equal although their bytes, and so their hashes, differ, or the other way round.
type keyFamily struct {
	columns  []keyColumn
	literals []string
}

var keyFamilies = []keyFamily{
	{[]keyColumn{
		{"u8", "UInt8", "x", true}, {"u32", "UInt32", "x", false}, {"u64", "UInt64", "x", true}, {"i8", "Int8", "x", true},
		{"i32", "Int32", "x", false}, {"i64", "Int64", "x", true}, {"i128", "Int128", "x", false}, {"flag", "Bool", "x > 0", false},
		{"n32", "Nullable(Int32)", "nullIf(x, 4)", true}, {"f32", "Float32", "x / 2", false},
		{"f64", "Float64", "multiIf(x = 8, nan, x = 7, -0.0, x / 2)", false},
		{"d2", "Decimal(9, 2)", "x / 2", true}, {"d4", "Decimal(18, 4)", "x", false},
	}, []string{"2", "-1", "255", "0", "'2'", "'-1'", "2.0", "1.5", "-0.0", "18446744073709551615", "toInt8(-1)", "toDecimal128(2, 3)",
		"NULL"}},
	{[]keyColumn{
		{"str", "String", "concat(char(100 + x), if(x = 2, '\\0', ''))", true}, {"lc", "LowCardinality(String)", "char(100 + x)", true},
		{"lcn", "LowCardinality(Nullable(String))", "if(x = 4, NULL, char(100 + x))", false},
		{"fs2", "FixedString(2)", "char(100 + x)", true}, {"fs4", "FixedString(4)", "char(100 + x)", false},
		{"e8", "Enum8('a' = 1, 'b' = 2, 'c' = 3, 'd' = -4)", "char(97 + (x + 3) % 4)", true},
		{"e16", "Enum16('d' = 1, 'c' = 2, 'b' = 3, 'a' = 400)", "char(97 + (x + 3) % 4)", false},
	}, []string{"'a'", "'c'", "'f'", `'f\0'`, `'b\0'`, "''", "toFixedString('b', 2)", "toLowCardinality('d')", "2", `'\x62'`}},
	{[]keyColumn{
		{"day", "Date", "toDate('2026-10-25') + x", true}, {"day32", "Date32", "toDate('2026-10-25') + x", false},
		{"at", "DateTime", "1792886400 + x * 43200", true}, {"tokyo", "DateTime('Asia/Tokyo')", "1792886400 + x * 54000", true},
		{"ms", "DateTime64(3)", "toDateTime(1792886400 + x * 43200)", false}, {"us", "DateTime64(6)",
			"toDateTime(1792886400 + x * 86400)", false},
	}, []string{"'2026-10-25'", "'2026-10-26 00:00:00'", "toDate('2026-10-26')", "toDateTime('2026-10-26 00:00:00')", "1792886400",
		"20751",
		"toDateTime64('2026-10-25 12:00:00', 3)", "toDate32('2026-10-24')"}},
	{[]keyColumn{
		{"bytes", "Array(UInt8)", "[x, 1]", false}, {"longs", "Array(Int64)", "[x, 1]", true},
	}, []string{"[2, 1]", "[-1, 1]", "[255, 1]", "[]"}},
}

// keyTables is the tableSet of keys_dealt, and of a table for each keyed column. Each lacks some values that others have.
func keyTables(seed uint64, buckets int) (statements []string) {
	columns, values := "id UInt32", "number"
	var keyed []string
	for _, family := range keyFamilies {
		for _, c := range family.columns {
			columns, values = columns+", "+c.name+" "+c.typeName, values+", "+c.value
			if c.keyed {
				keyed = append(keyed, c.name)
			}
		}
	}
	insert := func(table string, from, count int) string {
		return fmt.Sprintf("INSERT INTO %s WITH toInt64(cityHash64(number, %d, '%[1]s') %% 12) - 3 AS x SELECT %[3]s FROM numbers(%d, %d)",
			table, seed, values, from, count)
	}
	create := func(table, key string) string {
		return "CREATE TABLE " + table + " (" + columns + ") ENGINE = MergeTree ORDER BY " + key
	}
	statements = append(statements, create("keys_dealt", "id"))
	for part := range 3 {
		statements = append(statements, insert("keys_dealt", part*8, 8))
	}
	// The engine refuses some comparisons with a column of any key, which a bucket key is. So one server has it as its sorting key.
	for _, name := range keyed {
		table := "keys_by_" + name
		statements = append(statements, create(table, name)+bucketedBy(name, buckets), insert(table, 0, 24))
	}
	return statements
}

// keyOf picks a column of a family, and a table, which is mostly keyed by that column if one is.
func (m queryMaker) keyOf(family keyFamily) (table, column string) {
	c := family.columns[m.IntN(len(family.columns))]
	if c.keyed && m.IntN(4) > 0 {
		return "keys_by_" + c.name, c.name
	}
	return m.of("keys_dealt", "keys_dealt", "keys_by_u8"), c.name
}

// keyFamily picks a family, the larger ones more often.
func (m queryMaker) keyFamily() keyFamily {
	return keyFamilies[[]int{0, 0, 0, 0, 1, 1, 1, 2, 2, 3}[m.IntN(10)]]
}

var singleCapital = regexp.MustCompile(`\b[ABXY]\b`)

// withTwoKeys expands a template in which A and B are tables, and X and Y their columns of one family.
func (m queryMaker) withTwoKeys(templates ...string) string {
	family := m.keyFamily()
	a, x := m.keyOf(family)
	b, y := m.keyOf(family)
	words := map[string]string{"A": a, "B": b, "X": x, "Y": y}
	return singleCapital.ReplaceAllStringFunc(m.expand(templates...), func(word string) string { return words[word] })
}

func (m queryMaker) typedJoin() string {
	m.sometimesSet("join_use_nulls=1")
	return m.withTwoKeys(
		"SELECT a.id, b.id FROM A AS a $join B AS b ON {{a.X = b.Y|a.X = b.Y|b.Y = a.X|a.X <=> b.Y|a.X = b.Y AND a.flag = b.flag}}",
		"SELECT a.id, b.id FROM A AS a, B AS b WHERE a.X = b.Y",
		"SELECT a.id FROM A AS a LEFT {{SEMI|ANTI}} JOIN B AS b ON a.X = b.Y",
		"SELECT {{a.X|b.Y}} AS g, toTypeName(g), count() FROM A AS a $join B AS b ON a.X = b.Y GROUP BY g",
		"SELECT g, count() FROM (SELECT X AS g FROM A) AS a $join (SELECT Y AS g FROM B) AS b USING (g) GROUP BY g",
		"SELECT count(), sum(c.id) FROM A AS a $join B AS b ON a.X = b.Y $join A AS c ON c.X = b.Y",
	)
}

func (m queryMaker) typedIn() string {
	// IN casts a value to the set's type, but an index casts the set. Where a cast loses something, the answer would depend on the parts.
	m.params.Set("use_index_for_in_with_subqueries", "0")
	m.sometimesSet("transform_null_in=1")
	return m.withTwoKeys(
		"SELECT id FROM A WHERE X {{IN|NOT IN}} (SELECT Y FROM B WHERE id < 12)",
		"SELECT id FROM A WHERE (X, flag) {{IN|NOT IN}} (SELECT Y, flag FROM B)",
		"SELECT id FROM A AS a WHERE {{|NOT}} EXISTS (SELECT 1 FROM B AS b WHERE b.Y = a.X AND b.id < 12)",
		`SELECT toString(g), count() FROM (SELECT X AS g FROM A {{UNION ALL|UNION DISTINCT|INTERSECT|EXCEPT}} SELECT Y FROM B)
			GROUP BY ALL`,
	)
}

func (m queryMaker) typedGrouping() string {
	sql := m.withTwoKeys(
		"SELECT X{{|, Y AS other}}, count(), uniqExact(id) FROM A GROUP BY ALL {{|WITH TOTALS}} FORMAT TSVWithNamesAndTypes",
		"SELECT DISTINCT X FROM A",
		"SELECT uniqExact(X), count(DISTINCT Y), count() FROM A",
		"SELECT id, count() OVER (PARTITION BY X) FROM A",
		"SELECT id FROM A ORDER BY id LIMIT 1 BY X",
	)
	return strings.Replace(sql, "PARTITION BY f64", "PARTITION BY f32", 1) // Whether 0 and -0 share a partition depends on the threads.
}

func (m queryMaker) typedLookup() string {
	m.sometimesSet("session_timezone=Asia/Tokyo", "transform_null_in=1")
	family := m.keyFamily()
	family.columns = slices.DeleteFunc(slices.Clone(family.columns), func(c keyColumn) bool { return !c.keyed })
	table, column := m.keyOf(family)
	// One server's index loses the strings that a padded FixedString equals.
	family.literals = slices.DeleteFunc(slices.Clone(family.literals), func(l string) bool { return l == "toFixedString('b', 2)" })
	condition := m.of("@ = #", "@ = #", "@ IN (#)", "@ IN (#, #)", "@ = # OR @ = #")
	for strings.Contains(condition, "#") {
		condition = strings.Replace(condition, "#", m.of(family.literals...), 1)
	}
	return "SELECT count(), sum(id) FROM " + table + " WHERE " + strings.ReplaceAll(condition, "@", column)
}
