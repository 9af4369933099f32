package sql

import (
	"fmt"
	"slices"
	"strings"
)

// groupingKey is an expression with few values, with many, with one hot value, or with NULLs. Some are bucket keys.
func (m queryMaker) groupingKey() string {
	return m.of(
		"k", "k", "k", "id", "id", "s", "n", "ts", "v", "tags", "k % 4", "intDiv(id, 2)", "(k, s)", "toString(k)", "v / 4", "n IS NULL",
		"concat(s, toString(k))", "if(v > 50, NULL, k)", "if(id % 10 = 0, id, 0)", "if(id % 10 = 0, id, NULL)", "toDate(ts * 9000)",
		"arrayMap(k -> k + 1, tags)", "CASE WHEN k < 4 THEN 'low' ELSE s END", "toInt8(k) - 6",
	)
}

// exactAggregate is an expression of aggregates whose value does not depend on the order of the rows.
func (m queryMaker) exactAggregate() string {
	return m.expand(
		"count({{|*|n|1}})", "{{sum|min|max|avg|SUM|sumOrNull|maxOrDefault}}({{v|n|v * k|ts}})", "{{min|max}}({{s|tags|(v, id)}})",
		"{{count|COUNT}}(DISTINCT {{id|k|n|s|v|k, s|tags}})", "{{uniqExact|uniqExact|uniq|countDistinct}}({{id|k|n|ts|k, n|v % 7}})",
		"uniqExactIf({{id|n|k}}, v > {{30|99}})", "{{sum|avg}}(DISTINCT {{v|n}})",
		"{{sumIf|minIf|avgIf}}({{v|n}}, {{s = 'a'|n > 5|v < 0}})",
		"{{sum|uniqExact}}(v) FILTER (WHERE k > 4)", "sum(v) / count()", "max(v) - min(n)", "round(avg(v), 2)", "uniqExact(id) + count()",
		"if(count() > 3, sum(v), -1)", "{{argMin|argMax}}({{v|n|s}}, id)", "{{quantileExact(0.9)|median|quantilesExact(0.1, 0.5)}}(v)",
		"arraySort({{groupArray|groupUniqArray}}({{n|s|v}}))", "arrayMap(x -> x + count(), [1, 2])",
		"windowFunnel(90)(ts, v > 50, v < 50)",
		"sumMap(tags, tags)", "toTypeName({{sum|max|uniqExact}}({{n|k}}))", "finalizeAggregation(sumState(v))", "sum(v IN (1, 2, 3, 50))",
	)
}

// sparseWhere is like where, but it may leave rows on one node only, or on none.
func (m queryMaker) sparseWhere() string {
	return m.expand("", "", "$where(a)", "$where(a)", " WHERE {{a.id = $id|a.v < 0|0|a.k = $k}}")
}

// grouping names its keys in each of the ways that GROUP BY allows, with every modifier.
func (m queryMaker) grouping() string {
	m.sometimesSet("group_by_use_nulls=1", "group_by_two_level_threshold=1", "count_distinct_implementation=uniq",
		"totals_mode=before_having", "aggregate_functions_null_for_empty=1")
	var keys, selected, named []string
	style := m.of("expression", "expression", "alias", "position", "all", "unselected")
	for range 1 + m.IntN(5)/2 {
		key := m.groupingKey()
		if slices.Contains(keys, key) {
			continue
		}
		keys = append(keys, key)
		switch alias := fmt.Sprint("g", len(keys)); style {
		case "alias":
			selected, named = append(selected, key+" AS "+alias), append(named, alias)
		case "position":
			selected, named = append(selected, key), append(named, fmt.Sprint(len(keys)))
		case "unselected":
			named = append(named, key)
		default:
			selected, named = append(selected, key), append(named, key)
		}
	}
	list := strings.Join(named, ", ")
	by := m.of(list, list, list, list, list, list+" WITH TOTALS", list+m.of(" WITH ROLLUP", " WITH CUBE"), m.of("ROLLUP(",
		"CUBE(")+list+")",
		"GROUPING SETS (("+list+"), ("+named[0]+")"+m.maybe(", ()")+")")
	if style == "all" {
		by = "ALL" + m.of("", "", " WITH TOTALS")
	}
	if style == "expression" && m.IntN(3) == 0 {
		selected = append(selected, m.of("toString("+keys[0]+")", "("+keys[0]+", count())", "grouping("+keys[0]+")"))
	}
	selected = append(selected, m.expand("$aggregate AS x{{||, $aggregate|, $aggregate, $aggregate}}"))
	return "SELECT " + strings.Join(selected, ", ") + " FROM " + m.source("a") + m.sparseWhere() + " GROUP BY " + by + m.expand(
		`{{||| HAVING count() > 1| HAVING uniqExact(v) < 9 AND max(ts) > 50| HAVING notEmpty(toString(x))}}
		{{||ORDER BY ALL|ORDER BY ALL LIMIT $count|ORDER BY ALL DESC LIMIT $count OFFSET 2}}`)
}

func (m queryMaker) ungrouped() string {
	m.sometimesSet("empty_result_for_aggregation_by_empty_set=1", "aggregate_functions_null_for_empty=1")
	return m.expand("SELECT {{||7, |DISTINCT }}$aggregate{{|, $aggregate|, $aggregate, $aggregate}} "+
		"FROM {{$source(a)|$table(a)|vacant AS a}}") +
		m.sparseWhere() + m.of("", "", "", " HAVING count() > 5", " GROUP BY ()", " WITH TOTALS", " GROUP BY 'x'", " LIMIT 1 OFFSET 1")
}

// shadowing has aliases with the names of columns, which the other clauses then mean.
func (m queryMaker) shadowing() string {
	m.sometimesSet("prefer_column_name_to_alias=1")
	return m.expand(
		`SELECT {{k|id|s}} AS g, sum(v) AS v, max(n) AS n FROM $source(a)
			GROUP BY g {{|HAVING v > 60}} {{|ORDER BY v DESC, g LIMIT $count}}`,
		`SELECT {{k % 3|intDiv(k, 5)|toString(k)|id % 5|n}} AS k, count(), uniqExact({{k|a.k|id}}) FROM $table(a)
			GROUP BY {{k|1|ALL|k, a.k}}`,
		"SELECT k % 3 AS k, sum(v) FROM $table(a) WHERE {{k = 1|a.k > 4|k != a.k}} GROUP BY k {{|WITH TOTALS|WITH ROLLUP}}",
		"SELECT intDiv(id, 7) AS id, $aggregate FROM $table(a) GROUP BY id {{|ORDER BY id LIMIT $count}}",
		"SELECT a.k AS id, a.id AS k, count() FROM $table(a) GROUP BY {{k, id|1, 2}}",
		"SELECT {{toDate|toStartOfMonth|toHour}}(at) AS at, count(), uniqExact(id) FROM keys_{{dealt|by_at}} GROUP BY at {{|ORDER BY at}}",
		"SELECT toDate(berlin) AS berlin, sum(v) AS v FROM typed{{|_view}} {{|WHERE berlin > '2026-10-24'}} GROUP BY berlin",
		"SELECT k, sum(v) AS total, total / count() AS mean, mean + k FROM $source(a) GROUP BY k {{|HAVING mean > 45}}",
		"SELECT (v % 5 AS r) + 1, sum(r), max(id + r AS shifted), min(shifted) FROM $source(a) {{|WHERE r > 0}} GROUP BY r",
		"SELECT count() AS k FROM $table(a) GROUP BY a.k {{|ORDER BY k}}",
		"SELECT g, count() FROM $source(a) WHERE (k % 5 AS g) > 0 GROUP BY g",
		"WITH k % 5 AS g, sum(v) AS total SELECT g, total FROM $source(a) GROUP BY g {{|HAVING total > 300}}",
		"SELECT DISTINCT k % 3 AS k FROM $table(a)",
		"SELECT id, k % 3 AS k, {{count()|sum(v)}} OVER (PARTITION BY k) FROM $table(a)",
		"SELECT id, k % 3 AS k FROM $table(a) ORDER BY id LIMIT 2 BY k",
		"SELECT k, count() FROM (SELECT {{id % 3|n|k + id % 2}} AS k, v FROM $table(a)) GROUP BY k",
		"SELECT k, count() FROM (SELECT * REPLACE (id % 3 AS k) FROM $table(a)) GROUP BY k",
		"SELECT k, COLUMNS('^(v|n)$') APPLY sum, * EXCEPT (k, tags) APPLY max FROM $table(a) GROUP BY k",
	)
}

func (m queryMaker) regrouping() string {
	return m.expand(
		"SELECT x, count(), max(g) FROM (SELECT $key AS g, $aggregate AS x FROM $source(a)$where(a) GROUP BY g) GROUP BY x",
		`SELECT count(), uniqExact(g), sum(c) FROM (SELECT $key AS g, count() AS c FROM $source(a)
			GROUP BY g {{|HAVING c > 1|WITH ROLLUP}})`,
		`SELECT {{g|h}}, count(), max(x) FROM (SELECT $key AS g, $key AS h, $aggregate AS x FROM $source(a) GROUP BY g, h
			{{||WITH CUBE|ORDER BY ALL LIMIT 30}}) GROUP BY 1`,
		"SELECT * FROM (SELECT $key AS g, count() AS c FROM $source(a) GROUP BY g {{|WITH TOTALS}}) WHERE c > 1",
		`SELECT s, uniqExactMerge(u), sumMerge(t) FROM (SELECT k, s, uniqExactState(n) AS u, sumState(v) AS t FROM $table(a)
			GROUP BY k, s) GROUP BY s`,
		"SELECT $key AS g, count() AS c, sum(c) OVER (), rank() OVER (ORDER BY sum(v)) FROM $source(a) GROUP BY g",
		"SELECT k, s, sum(sum(v)) OVER (PARTITION BY {{k|s}} ORDER BY k, s) FROM $source(a) GROUP BY k, s",
		"SELECT DISTINCT count() FROM $source(a) GROUP BY $key",
		"SELECT k, s, count() AS c FROM $source(a) GROUP BY k, s ORDER BY c DESC, k, s LIMIT 2 BY {{k|s|c}} {{|LIMIT $count}}",
		"SELECT $key AS g FROM $source(a) GROUP BY g {{|ORDER BY sum(v) DESC, min(id) LIMIT $count}}",
		"SELECT k, arrayJoin([min(v), max(v)]) FROM $source(a) GROUP BY k",
	)
}

func (m queryMaker) firstOfEach() string {
	return m.expand(
		"SELECT DISTINCT $key AS g{{|, $key AS h}} FROM $source(a)$where(a) {{|ORDER BY ALL|ORDER BY ALL DESC LIMIT $count OFFSET 1}}",
		"SELECT count(), uniqExact(g) FROM (SELECT DISTINCT $key AS g, $key AS h FROM $source(a)$where(a))",
		"SELECT count() FROM (SELECT DISTINCT {{*|* EXCEPT (id, ts, v)|$key}} FROM $source(a) {{|LIMIT $count}})",
		"SELECT DISTINCT ON ({{k|s, n|id % 9}}) id, v FROM $source(a) ORDER BY {{v DESC, id|ts}} {{|LIMIT $count}}",
		`SELECT id, $key AS g FROM $source(a)$where(a)
			ORDER BY {{ts|v, id|-id}} LIMIT {{1|2|1, 2|2 OFFSET 1}} BY {{g|2|g, s}} {{|LIMIT $count}}`,
		"SELECT count(), sum(v) FROM (SELECT v FROM $source(a) ORDER BY ts DESC LIMIT {{1|3}} BY $key)",
		"SELECT g, count() FROM (SELECT $key AS g FROM $source(a) LIMIT {{2|1 OFFSET 1}} BY g) GROUP BY g",
		"SELECT DISTINCT k, s FROM $source(a) ORDER BY s, k LIMIT 2 BY {{k|s}}",
	)
}

func (m queryMaker) windows() string {
	key := m.groupingKey()
	function := func() string {
		return m.of("row_number()", "sum(v)", "count()", "lagInFrame(n)", "leadInFrame(v, 1, -1)", "uniqExact(s)", "last_value(id)",
			"max(n)")
	}
	over := func() string {
		return m.expand("(PARTITION BY {{" + key + "|" + key + "|" + key + ", s|$key}} ORDER BY {{ts|id DESC|v, id}}" +
			"{{|| ROWS 2 PRECEDING| ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING}})")
	}
	rows := m.expand(
		"SELECT id, "+function()+" OVER "+over()+" AS x FROM $source(a)$where(a)",
		"SELECT id, "+function()+" OVER "+over()+" AS x, "+function()+" OVER "+over()+" AS y FROM $source(a)$where(a)",
		"SELECT id, "+function()+" OVER w AS x, rank() OVER {{w|u}} AS y FROM $source(a) WINDOW w AS "+over()+", u AS "+over(),
		"SELECT id, "+function()+" OVER (w ORDER BY ts) AS x, sum(v) OVER w AS y FROM $source(a) WINDOW w AS (PARTITION BY $key)",
		"SELECT id, v - avg(v) OVER (PARTITION BY $key) AS x{{|, count() OVER () AS y}} FROM $source(a)",
		"SELECT id, v AS x FROM $source(a)$where(a) QUALIFY row_number() OVER "+over()+" <= 2",
		"SELECT id, "+function()+" OVER "+over()+" AS x FROM $source(a) QUALIFY x > 1 {{|AND k > 3}}",
		"SELECT id, v AS x FROM $source(a) ORDER BY row_number() OVER "+over()+", id LIMIT 25",
	)
	return m.of(rows, rows, "SELECT * FROM ("+rows+") WHERE id % 3 = 0", "SELECT * FROM ("+rows+") ORDER BY x DESC, id LIMIT 9",
		"SELECT x, count() FROM ("+rows+") GROUP BY x")
}

func (m queryMaker) ordering() string {
	const limit = " {{LIMIT $count|LIMIT $count|LIMIT $count OFFSET $count|LIMIT $count, $count|OFFSET 100|LIMIT 0|LIMIT 500|}}"
	return m.expand(
		"SELECT {{id|id, s|*|v + 1, tags}} FROM $source(a)$where(a) "+
			"ORDER BY $key {{|DESC|NULLS FIRST|DESC NULLS FIRST}}, {{id|ts DESC}}"+limit,
		"SELECT id, $key AS g FROM $source(a) ORDER BY {{g, id|2 DESC, 1|ALL|toString(g), -id}}"+limit,
		"SELECT -v AS v, id FROM $table(a) ORDER BY {{v|a.v|v + a.id}}, id"+limit,
		// Rows that tie come in any order, so they are alike, or their order is that of a subquery.
		"SELECT $key AS g FROM $source(a) ORDER BY g {{|DESC}} LIMIT {{$count|$count, $count}} WITH TIES",
		"SELECT * FROM (SELECT id FROM $source(a) ORDER BY $key {{|DESC}} LIMIT $count WITH TIES)",
		"SELECT * FROM (SELECT k, count() AS c FROM $source(a) GROUP BY k ORDER BY intDiv(c, 3) DESC LIMIT $count WITH TIES)",
		"SELECT sum(v), count() FROM (SELECT v FROM $source(a) ORDER BY $key, id"+limit+")",
		"SELECT id FROM (SELECT id, v FROM $source(a) ORDER BY v, id LIMIT 40) WHERE id % 2 = 0 ORDER BY id DESC"+limit,
		"SELECT count() FROM (SELECT id FROM $source(a)"+limit+")",
		`SELECT k, sum(v) AS total FROM $source(a) GROUP BY k
			ORDER BY k WITH FILL {{|TO 15|FROM 0 TO 14 INTERPOLATE (total AS total + 1)}}`,
		"SELECT id, if(v % 9 = 0, nan, n / 2) AS f FROM $source(a) ORDER BY f {{|DESC}} {{|NULLS FIRST}}, id"+limit,
		"SELECT groupArray(id) FROM (SELECT id FROM $source(a) ORDER BY ts {{|DESC}} LIMIT 20)",
	)
}
