package sql

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

// autumn is 2026-10-25 00:00 UTC. Berlin's clocks show 02:00 then, and again an hour later.
const autumn = 1792886400

// constantsByColumn has constants of every type, under the column of typed that each can be compared with.
var constantsByColumn = [][]string{
	{"v", "37", "-1", "toInt8(37)", "toInt16(74)", "toInt32(10)", "toInt64(47)", "toUInt8(37)", "toUInt16(37)", "toUInt32(37)",
		"toUInt64(37)",
		"18446744073709551615", "-9223372036854775808", "toInt128('-123456789012345678901234567890')", "toInt256(37)", "toUInt128(37)",
		"toUInt256('123456789012345678901234567890123')", "6 * 7 - 5", "toNullable(37)", "NULL", "CAST(NULL AS Nullable(Int8))", "'37'::Int64",
		"CAST(37 AS SimpleAggregateFunction(sum, UInt64))", "length(range(37))", "finalizeAggregation(initializeAggregation('sumState', 37))"},
	{"f", "0.25", "1.0", "-0.0", "1e20", "5e-324", "inf", "-inf", "nan", "1 / 3", "toFloat32(0.1)", "toFloat64(9007199254740993)",
		"toBFloat16(0.3)"},
	{"price", "toDecimal32(2.25, 2)", "toDecimal64(1, 2) / 4", "toDecimal64(1000000000000000000, 0)", "'2.25'::Decimal(9, 3)",
		"toDecimal256('1.5', 30)",
		"(SELECT max(price) * 10000000000000 FROM typed)", "(SELECT avg(price) FROM typed)"},
	{"huge", "toDecimal128('12345678901234567893.123456789', 9)", "CAST('12345678901234567897.123456789' AS Decimal(38, 9))"},
	{"s", "'b'", `'a\0b\\\'\xff'`, "unhex('62')", "concat('', 'c')", "repeat('b', 300)", "toLowCardinality('b')",
		"toFixedString('b', 1)", "''"},
	{"code", "toFixedString('b', 3)", "'b'", `toFixedString('b\0c', 3)`},
	{"kind", "'b'", "CAST('b' AS Enum8('a' = 1, 'b' = 2, '1' = 3))", "CAST('1' AS Enum16('2' = 1, '1' = 2))", "2"},
	{"flag", "true", "false", "toBool(2)", "1 = 1"},
	{"uuid", "reinterpretAsUUID(MD5('1'))", "toUUID('61f0c404-5cb3-11e7-907b-a6006ad3dba0')"},
	{"ip", "toIPv4('0.0.0.2')", "toIPv6('::ffff:0.0.0.2')", "'0.0.0.1'::IPv4"},
	{"day", "toDate('2026-10-23')", "DATE '2026-10-23'", "'2026-10-23'", "toDate(0)", "toDate(65535)",
		"toStartOfMonth(toDate('2026-10-23')) + 22",
		"makeDate(2026, 10, 24)", "toDateTime('2026-10-23 00:00:00')"},
	{"far", "toDate32('1900-01-01')", "toDate32('2299-12-31')", "toDate32('2299-12-31') + 500", "toDate32('1900-01-01') - 500",
		"'2026-10-23'::Date32", "makeDate32(1950, 1, 1)", "toDate32('2026-10-23') + 200000"},
	{"ms", "toDateTime64(0.5, 3)", "toDateTime64(0, 3)", "toDateTime64(-5.5, 3)", "toDateTime64(2026.01, 3)", "toDateTime(1, 3)",
		"fromUnixTimestamp64Milli(99999999999999999)", "toDateTime64('1925-01-01 00:00:00.123', 3)", "toDateTime(0) + INTERVAL 500 MILLISECOND",
		"toDateTime64('2026-10-25 01:30:00.123456789', 9)", "'1970-01-01 00:00:00.5' + INTERVAL 0 SECOND",
		"addSeconds('1970-01-01 00:00:00.5', 0)"},
	{"tags", "[0, 1]", "[]", "range(2)", "[toUInt8(0), NULL]", "emptyArrayUInt8()", "bitmapToArray(bitmapBuild([0, 1]))"},
	{"(k, s)", "(1, 'b')", "tuple(2, 'c')", "CAST((1, 'b') AS Tuple(a UInt8, b String))"},
	{"pairs", "map('a', 1)", "map()", "CAST(map('a', 2) AS Map(String, UInt8))"},
	{"dyn", "CAST(5 AS Dynamic)", "CAST(toDate(5) AS Dynamic)", "CAST(toDate(5) AS Variant(Date, String))", "if(1, toDate(5), 'a')"},
	{"doc", `CAST('{"a": 1, "b": "2020-01-01", "c": 1.0}' AS JSON)`, `'{"a": 2}'::JSON`},
	{"id", "[toDateTime(1792891800, 'Europe/Berlin')]", "(toDateTime(1792891800, 'Europe/Berlin'), 1)", "map(1, toDateTime64(0.5, 3))",
		"[toDate(5), '2020-01-01']", "[toInt64(5), 'a']", "[1.5, toDecimal64(1, 2)]", "[[]]", "tuple()", "range(300)", "toTime('12:00:01')",
		"CAST('12:00:01.123456789' AS Time64(9))", "CAST([1, 2] AS QBit(Float32, 2))", "bitmapBuild([1, 2])", "CAST((1.5, 2) AS Point)",
		"readWKTRing('POLYGON((0 0,1 0,1 1,0 0))')", "readWKTPolygon('POLYGON((0 0,1 0,1 1,0 0))')", "readWKT('POINT(1 2)')",
		"readWKTMultiPolygon('MULTIPOLYGON(((0 0,1 0,1 1,0 0)))')", "readWKTLineString('LINESTRING(0 0,1 1)')",
		"readWKTMultiLineString('MULTILINESTRING((0 0,1 1))')", "CAST([(1, 'a')] AS Nested(a UInt8, b String))",
		"arrayReduce('singleValueOrNullState', [1])", "JSONExtract('1792891800', 'DateTime(\\'Europe/Berlin\\')')",
		"INTERVAL 3 NANOSECOND", "INTERVAL 3 MICROSECOND", "INTERVAL 3 MILLISECOND", "INTERVAL 3 SECOND", "INTERVAL 3 MINUTE", "INTERVAL 3 HOUR",
		"INTERVAL -3 DAY", "INTERVAL 3 WEEK", "INTERVAL 3 MONTH", "INTERVAL 3 QUARTER", "INTERVAL 3 YEAR"},
	{"utc", "toDateTime(1792891800)", "toDateTime(0)", "toDateTime(4294967295)", "toDateTime(1792891800, 'Europe/Berlin')",
		"toDate('2026-10-25')"},
}

// parameter returns the placeholder of a new query parameter.
func (m queryMaker) parameter(typeName, value string) string {
	name := fmt.Sprint("p", len(m.params))
	m.params.Set("param_"+name, value)
	return "{" + name + ":" + typeName + "}"
}

// instant is a constant time in or near the repeated hour, in one of the ways to write one.
func (m queryMaker) instant() string {
	seconds := autumn + 1800*m.IntN(6)
	zone := m.of("Europe/Berlin", "Europe/Berlin", "UTC", "Asia/Tokyo", "America/New_York")
	text := m.of("2026-10-25 02:30:00", "2026-10-25 01:30:00", "2026-10-25 03:00:00", "2026-10-25 00:30:00")
	fill := strings.NewReplacer("#", fmt.Sprint(seconds), "$Z", zone, "$T", text).Replace
	switch m.IntN(8) {
	case 0:
		return m.parameter(fill(m.of("DateTime", "DateTime('$Z')", "DateTime64(3)", "DateTime64(3, '$Z')", "String")), fill(m.of("#", "$T")))
	case 1:
		return "toDateTime(" + m.parameter("UInt32", fill("#")) + m.maybe(", "+m.of("'UTC'", m.parameter("String", zone))) + ")"
	case 2, 3, 4:
		return fill(m.of(
			"#", "'$T'", "toDateTime(#)", "toDateTime('$T')", "toDateTime('$T', '$Z')", "TIMESTAMP '$T'", "toDateTime64('$T', 3)",
			"toDateTime64(#, 3)",
			"toDateTime64('$T', 3, '$Z')", "fromUnixTimestamp64Milli(#000)", "fromUnixTimestamp(#)", "'$T'::DateTime('$Z')",
			"CAST('$T' AS DateTime64(6))",
			"toStartOfHour(toDateTime(#))", "toDateTime('$T') - INTERVAL 1 HOUR", "parseDateTimeBestEffort('$T')",
			"dateTrunc('hour', toDateTime(#))",
		))
	}
	return fill(m.of(
		"toDateTime(#, '$Z')", "toDateTime64(#, 3, '$Z')", "fromUnixTimestamp64Milli(#000, '$Z')", "toTimeZone(toDateTime(#), '$Z')",
		"toDateTime('$T', '$Z') + 3600", "toDateTime('$T', '$Z') + INTERVAL 1 HOUR", "addHours(toDateTime('$T', '$Z'), 1)",
		"addHours(toDateTime(#), 0, '$Z')",
		"toDate('2026-10-25') + INTERVAL 210 MINUTE", "'$T' + INTERVAL 1 HOUR", "CAST(# AS DateTime('$Z'))", "#::DateTime('$Z')", `CAST(#,
		'DateTime(\'$Z\')')`,
		"CAST(#, concat('DateTime(', char(39), '$Z', char(39), ')'))", "toDateTime(#, concat('$Z', ''))", "toDateTime(#, timezoneOf(berlin))",
		"CAST(#, toTypeName(berlin))", "defaultValueOfArgumentType(berlin) + #", "toStartOfMinute(toDateTime(#), '$Z')",
		"toTimeZone(if(1, toDateTime(#), utc), '$Z')", "parseDateTimeBestEffort('2026-10-25T01:30:00Z', '$Z')",
		"toDateTime(#) AT TIME ZONE '$Z'",
		"toStartOfInterval(toDateTime(#), INTERVAL 30 MINUTE, '$Z')", "dateTrunc('minute', toDateTime(#), '$Z')",
		"arrayMap(x -> toDateTime(x, '$Z'), [#])[1]",
		"dateAdd(MINUTE, 60, toDateTime('$T', '$Z'))", "makeDateTime(2026, 10, 25, 2, 30, 0, '$Z') + 3600", m.database+"_in_berlin(#)",
		"if(0, berlin, toDateTime(#))", "coalesce(toDateTime(#), berlin)", "CASE WHEN id IS NULL THEN berlin ELSE toDateTime(#) END",
		"(1 ? toDateTime(#) : berlin_ms)", "multiIf(1 OR id, toDateTime(#), berlin)", "if(id < 99, toDateTime(#), berlin)",
		"[toDateTime(#), berlin][1]",
		"(SELECT max(berlin) FROM typed WHERE id <= 5)", "(SELECT max(utc) FROM typed WHERE id <= 5)",
		"(SELECT ms FROM typed_view WHERE id = 5)",
		"(SELECT max(toTimeZone(utc, '$Z')) FROM typed WHERE id <= 5)", "(SELECT toDateTime(#, '$Z'))", "(SELECT * FROM moment)",
	))
}

// timeSettings sometimes gives the query a time zone, or another way of reading and writing times.
func (m queryMaker) timeSettings() string {
	switch m.IntN(12) {
	case 0:
		m.params.Set("session_timezone", m.of("Europe/Berlin", "Asia/Tokyo", "UTC"))
	case 1:
		return " SETTINGS session_timezone = 'Europe/Berlin'"
	case 2:
		name, value, _ := strings.Cut(m.of("date_time_output_format=iso", "date_time_output_format=unix_timestamp",
			"date_time_input_format=basic",
			"date_time_overflow_behavior=saturate", "output_format_decimal_trailing_zeros=1", "cast_string_to_dynamic_use_inference=1",
			"date_time_64_output_format_cut_trailing_zeros_align_to_groups_of_thousands=1"), "=")
		m.params.Set(name, value)
	}
	return ""
}

// typedSource has the columns of typed. A filter over any but the table reaches the nodes in another way.
func (m queryMaker) typedSource() string {
	return m.of("typed", "typed", "typed", "typed_view", "(SELECT * FROM typed) AS r", "(SELECT * FROM typed WHERE v > 5) AS r")
}

// withConstants uses constants in one of the places where they can stand. next gives one that suits the column.
func (m queryMaker) withConstants(column string, next func() string) string {
	c, operator, from := next(), m.of(" = ", " = ", " >= ", " < ", " != "), " FROM "+m.typedSource()
	switch m.IntN(12) {
	case 0, 1:
		return "SELECT id, materialize(" + c + ") AS x, toTypeName(x), hex(formatRow('RowBinary', x))" + from + " WHERE id < 4"
	case 2:
		return "SELECT id" + from + " WHERE " + column + m.of(" IN (", " NOT IN (") + c + m.maybe(", "+next()) + ")"
	case 3:
		link := m.of(" = @ OR ", " != @ AND ")
		chain := ""
		for _, c := range []string{c, next(), next()} {
			chain += column + strings.Replace(link, "@", c, 1)
		}
		return "SELECT id" + from + " WHERE " + chain + "id % 9 " + m.of("= 8", "< 8")
	case 4:
		return "SELECT count(), sum(id)" + from + " WHERE " + m.of(
			column+" BETWEEN "+c+" AND "+next(), column+" >= "+c+" AND "+column+" <= "+next(), c+operator+column)
	case 5:
		return "WITH " + c + " AS c SELECT id" + from + " WHERE " + column + operator + "c"
	case 6:
		return "SELECT k, " + m.of("countIf("+column+operator+c+")", "uniqExact(if(id % 2, "+column+", "+c+"))",
			"max(greatest("+column+", "+c+"))") + from + " GROUP BY k"
	case 7:
		return "SELECT " + c + " AS c, k, count()" + from + m.maybe(" WHERE v < 0") + " GROUP BY c, k" + m.of("", " WITH TOTALS", " WITH ROLLUP")
	case 8:
		return "SELECT id" + from + " WHERE " + column + m.of(operator+"(SELECT "+c+")", " IN (SELECT "+c+")",
			m.of(" >= ALL", " = ALL", " != ANY", " = ANY")+" (SELECT "+column+" FROM typed WHERE id = 5)")
	}
	return "SELECT id" + from + m.of(" WHERE ", " WHERE v > 10 AND ", " WHERE id = 1 OR ") + column + operator + c
}

func (m queryMaker) anyConstant() string {
	group := constantsByColumn[m.IntN(len(constantsByColumn))]
	return m.withConstants(group[0], func() string { return m.of(group[1:]...) }) + m.timeSettings()
}

func (m queryMaker) timeConstant() string {
	return m.withConstants(m.of("utc", "berlin", "ms", "berlin_ms"), m.instant) + m.timeSettings()
}

func (m queryMaker) anyParameter() string {
	choices := [][3]string{
		{"v", "Int64", "37"}, {"v", "Nullable(UInt8)", `\N`}, {"f", "Float32", "0.1"}, {"s", "String", `b`}, {"s", "LowCardinality(String)",
			`it's\t`},
		{"huge", "Decimal(38, 9)", "12345678901234567893.123456789"}, {"day", "Date", "2026-10-23"}, {"far", "Date32", "1900-01-01"},
		{"ms", "DateTime64(3)", "1970-01-01 00:00:00.500"}, {"tags", "Array(UInt8)", "[0,1]"}, {"pairs", "Map(String, UInt8)", "{'a':1}"},
		{"ip", "IPv4", "0.0.0.2"}, {"flag", "Bool", "true"}, {"dyn", "Dynamic", "2020-01-01"}, {"doc", "JSON", `{"a":1}`},
		{"id", "Array(DateTime('Europe/Berlin'))", "[1792891800]"},
	}
	p := choices[m.IntN(len(choices))]
	return m.withConstants(p[0], func() string { return m.parameter(p[1], p[2]) }) + m.timeSettings()
}

// timeBuckets groups by a function of a time, as dashboards do.
func (m queryMaker) timeBuckets() string {
	column, zone := m.of("utc", "berlin", "ms", "berlin_ms"), m.maybe(", '"+m.of("Europe/Berlin", "UTC", "Asia/Kolkata")+"'")
	key := m.of("toStartOfHour("+column+zone+")", "toDate("+column+zone+")", "toStartOfInterval("+column+", INTERVAL 2 HOUR"+zone+")",
		"dateTrunc('day', "+column+zone+")", "toHour("+column+zone+")", "formatDateTime("+column+", '%F %H'"+zone+")",
		"toString("+column+zone+")",
		column+" + INTERVAL 1 HOUR", "toTimeZone("+column+", 'Europe/Berlin')", "CAST("+column+" AS DateTime('Europe/Berlin'))", column)
	filter := m.of("id >= 2", "id >= 2 AND toYear("+column+") = 2026", "id >= 2 AND toDate("+column+") = '2026-10-25'",
		"id >= 2 AND "+column+" >= "+m.instant())
	return "SELECT " + key + " AS bucket, toUnixTimestamp(toDateTime(bucket)), count(), max(" + column + ") FROM " + m.typedSource() +
		" WHERE " + filter + " GROUP BY bucket" + m.timeSettings()
}

func TestEveryTypeOfConstantGivesOneServersAnswer(t *testing.T) {
	t.Parallel()
	s, plain := sampleSeed(t), Reference(t)
	r := newComparison(t, s, plain, SpreadCluster(t), typedTables)
	m := r.maker(rand.NewPCG(s, 0))
	var typeNames []string
	for _, group := range constantsByColumn {
		for _, c := range group[1:] {
			typeNames = append(typeNames, "toTypeName("+c+")")
			r.compare("constant", m.request("SELECT id, materialize("+c+") AS x, hex(toString(x)) FROM typed WHERE id < 3"))
			r.compare("constant", m.request("SELECT id FROM typed_view WHERE "+group[0]+" >= "+c))
		}
	}
	// The engine prints each of these as another type.
	spellings := byName(map[string]string{"Decimal": "Decimal32 Decimal64 Decimal128 Decimal256", "DateTime": "DateTime32", "Enum8": "Enum"})
	generated := Run(t, r.plain, "SELECT "+strings.Join(typeNames, ", "))
	for family := range strings.FieldsSeq(Run(t, plain, "SELECT name FROM system.data_type_families WHERE alias_to = ''")) {
		if spellings[family] == "" && !regexp.MustCompile(`\b`+family+`\b`).MatchString(generated) {
			t.Errorf("no constant of the type %s is generated", family)
		}
	}
	r.finish(0.7, 0.4)
}
