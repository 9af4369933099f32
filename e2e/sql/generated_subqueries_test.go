package sql

// membership has IN with a subquery in every clause, and with NULLs on either side.
func (m queryMaker) membership() string {
	m.sometimesSet("transform_null_in=1")
	in := func() string {
		return m.of(
			"{{k|id|n|ts|v + 1}} {{IN|IN|NOT IN|GLOBAL IN}} (SELECT {{k|id|n|v}} FROM $source(b) WHERE {{b.v > 80|b.k < 4|b.v < 0}})",
			"(k, n) {{IN|NOT IN}} (SELECT k, n FROM $table(b)$where(b))",
			"{{k|id}} {{IN|NOT IN}} (SELECT {{k|id}} AS g FROM $table(b) GROUP BY g {{HAVING sum(v) % 2 = 0|ORDER BY sum(v), g LIMIT 5}})",
			"id {{IN|NOT IN}} (SELECT id FROM $table(b) WHERE k {{IN|NOT IN}} (SELECT n FROM $table(c) WHERE v > 90))",
			"{{in|notIn|nullIn}}({{k|n}}, (SELECT n FROM $table(b) WHERE v > 85))",
			"k IN (SELECT k FROM $table(b) WHERE v > 95 {{UNION ALL|EXCEPT|UNION DISTINCT}} SELECT {{3|n FROM small}})",
			"k {{IN|NOT IN}} {{few_keys|$database.few_keys}}",
		)
	}
	return m.expand(
		"SELECT id FROM $source(a) WHERE "+in(),
		"SELECT $key AS g, count() FROM $source(a) WHERE "+in()+" {{AND|OR|AND NOT}} "+in()+" GROUP BY g",
		"SELECT id, "+in()+" AS found FROM $source(a) {{|WHERE found|ORDER BY found, id LIMIT 20}}",
		"SELECT "+in()+" AS found, count() FROM $source(a) GROUP BY found",
		"SELECT s, countIf("+in()+") FROM $source(a) GROUP BY s",
		"SELECT count(), sum(v) FROM $stored PREWHERE "+in(),
		"SELECT k, count() FROM $source(a) GROUP BY k HAVING {{k|count()}} {{IN|NOT IN}} (SELECT n FROM $table(b) WHERE v > 70)",
		"SELECT count(), sum(b.v) FROM $table(a) $join $table(b) ON a.id = b.id AND {{a|b}}.k IN (SELECT n FROM $table(c) WHERE v > 80)",
		"SELECT id FROM $table(a) WHERE arrayExists(x -> x IN (SELECT k FROM $table(b) WHERE k > 1), tags)",
		"SELECT number FROM numbers(20) WHERE number {{IN|NOT IN}} (SELECT {{k|id|n}} FROM $source(b))",
	)
}

// dependent has subqueries that give one value, and subqueries that name a column of the query around them.
func (m queryMaker) dependent() string {
	const related = " FROM $table(b) WHERE " +
		"{{b.k = a.k|b.id = a.id|b.id = a.ts|b.n = a.n|b.k = a.k AND b.v > a.v|b.id = a.id + 1 AND b.v > 40}})"
	return m.expand(
		"SELECT {{id|count(), sum(v)}} FROM $table(a) WHERE {{|NOT}} EXISTS (SELECT {{1|*}}"+related+" {{||AND $filter(a)|OR k = 3}}",
		"SELECT $key AS g, count() FROM $table(a) WHERE EXISTS (SELECT 1"+related+" AND NOT EXISTS (SELECT 1"+related+" GROUP BY g",
		"SELECT id, (SELECT {{max(b.v)|min(b.n)|uniqExact(b.s)}}"+related+" FROM $table(a)",
		// The engine may count an inner row again for each outer row with the same key, so here that key is unique.
		"SELECT id, (SELECT {{count()|sum(b.n)}} FROM $table(b) WHERE {{b.id = a.id|b.k = a.id|b.v = a.ts}}) FROM $table(a)",
		"SELECT count(), sum(v) FROM $table(a) WHERE v {{<|>=|=}} (SELECT {{max|min|avg}}(b.v)"+related,
		"SELECT id FROM $table(a) WHERE EXISTS (SELECT 1 FROM (SELECT id AS other FROM $table(b) WHERE v > 50) WHERE other = {{ts|id}})",
		"SELECT count() FROM $source(a) WHERE {{|NOT}} EXISTS (SELECT 1 FROM $source(b) WHERE {{b.id = $id|b.v < 0|b.v > 9}})",
		"SELECT (SELECT $aggregate FROM $source(a)), (SELECT $aggregate FROM $source(b)$where(b))",
		"SELECT id, (SELECT {{v|s|tags|(k, n)|v, s}} FROM $table(b) WHERE id = $id) AS x, toTypeName(x) FROM $source(a) WHERE id < 30",
		`SELECT id FROM $source(a) WHERE k = (SELECT k FROM $source(b) {{ORDER BY ts LIMIT 1|GROUP BY k
			ORDER BY count(), k LIMIT 1|WHERE v > 9}})`,
		`SELECT k, sum(v) / (SELECT sum(v) FROM $source(b)) FROM $source(a) GROUP BY k HAVING count() > (SELECT count() / 20
			FROM $table(c))`,
		"SELECT id % (SELECT uniqExact(s) FROM $table(b)) AS g, count() FROM $source(a) GROUP BY g",
		"WITH (SELECT groupUniqArray(k) FROM $table(b) WHERE v > 90) AS found SELECT id FROM $source(a) WHERE has(found, k)",
		"WITH (SELECT (min(v), max(v)) FROM $table(b)) AS ends SELECT k, max(v - ends.1), ends.2 FROM $source(a) GROUP BY k",
		"SELECT id FROM $table(a) WHERE v > (SELECT avg(v) FROM $table(b) WHERE v > (SELECT avg(v) FROM $table(c)))",
		"SELECT id FROM $table(a) WHERE v {{> ALL|= ANY|<= ANY|!= ALL}} (SELECT v FROM $table(b) WHERE k = $k)",
	)
}

func (m queryMaker) commonTables() string {
	return m.expand(
		"WITH w AS ($rows), u AS (SELECT $key AS g, $aggregate AS x FROM w GROUP BY g) SELECT {{*|count(), max(x)}} FROM u",
		"WITH w AS (WITH {{w2|facts}} AS ($rows) SELECT * FROM {{facts|keyed}} WHERE v > 20) SELECT $key AS g, count() FROM w GROUP BY g",
		`WITH facts AS (SELECT * FROM {{facts|keyed|hot}} WHERE v > 50) SELECT k, count() FROM {{facts|$database.facts|plain_view}}
			GROUP BY k`,
		"WITH keyed AS (SELECT id, id % 3 AS k, v FROM $table(r)) SELECT k, sum(v) FROM keyed {{|WHERE k = 1}} GROUP BY k",
		`WITH keyed AS ($rows) SELECT count(), sum(b.v) FROM keyed AS a $join $database.keyed AS b ON a.{{k = b.k|id = b.id}}`,
		"WITH w AS ($rows) SELECT a.k, count(), sum(b.v) FROM w AS a $join w AS b ON a.{{id|ts|v}} = b.id GROUP BY a.k",
		"WITH w AS (SELECT {{k|id}} AS g, sum(v) AS x FROM $table(r) GROUP BY g) SELECT g FROM w WHERE x {{=|<}} (SELECT max(x) FROM w)",
		"WITH w AS (SELECT {{k|id|n}} FROM $table(r) WHERE v > 80) SELECT id FROM $source(a) WHERE {{k|id}} {{IN|NOT IN}} w",
		"WITH w AS ($rows) SELECT k, count() FROM (SELECT k FROM w UNION ALL SELECT n FROM w) GROUP BY k",
		"WITH w AS ($rows) SELECT count() FROM w UNION ALL SELECT sum(id) FROM w",
		"WITH w AS ($rows) SELECT count(), sum(v) FROM w WHERE id IN (WITH w AS ($rows) SELECT ts FROM w)",
		"WITH w (g, x) AS (SELECT {{k|id|n}}, v FROM $table(r)) SELECT g, sum(x) FROM w GROUP BY g",
		"WITH $count AS step, w AS (SELECT id % step AS g, v FROM $table(r)) SELECT g, sum(v) + step FROM w GROUP BY g",
		"WITH $count AS step SELECT g, count() FROM (SELECT intDiv(id, step) AS g FROM $source(a) WHERE v > step) GROUP BY g",
		"WITH {{3|id % 3|v}} AS k SELECT k, count() FROM {{$table(a)|(SELECT k, id, v FROM $keyed)}} GROUP BY k",
		"WITH x -> x % 4 AS quarter, [1, 5, 7] AS wanted SELECT quarter(id) AS g, sum(v) FROM $source(a) WHERE k IN wanted GROUP BY g",
		`WITH (SELECT avg(v) FROM $table(b)) AS mean, w AS (SELECT * FROM $table(r) WHERE v > mean) SELECT k, count(), mean FROM w
			GROUP BY k`,
		"WITH unused AS (SELECT throwIf(v > 0) FROM $table(r)) SELECT $aggregate FROM $source(a)",
		`WITH RECURSIVE w AS (SELECT toUInt64(min(id)) AS at FROM $stored UNION ALL SELECT at + 40 FROM w WHERE at < 200)
			SELECT at, v FROM w JOIN $table(a) ON at = a.id`,
	)
}

func (m queryMaker) views() string {
	const view = `{{plain_view|nested_view|declared_view|final_view|joined_view|union_view|top_view|merged|
		ranged_view(least = $k, letter = 'a')|ranged_view(least = 1 + $count, letter = 'c')}} AS a`
	return m.expand(
		"SELECT id, k, n, toTypeName(k) FROM "+view+" WHERE {{$filter(a)|k = $k|id IN ($id, $id, $id)}}",
		"SELECT $key AS g, $aggregate FROM "+view+"$where(a) GROUP BY g",
		m.joined(view+" $join $table(b) ON "+m.joinCondition()+"$where(a)"),
		m.joined("$table(b) $join "+view+" ON "+m.joinCondition()+"$where(a)"),
		"SELECT id FROM $table(b) WHERE {{k|id}} IN (SELECT {{k|id}} FROM "+view+" WHERE v > 80)",
		"SELECT {{*|count(), sum(total)}} FROM totals_view {{|WHERE k = $k|WHERE total > 200|WHERE s = 'a' AND total % 2 = 0}}",
		"SELECT id, place FROM ranked_view WHERE {{place = 1|k = $k|v > 50|id = $id}}",
		"SELECT k, count(), max(v) FROM narrowed_view {{|WHERE k = 0|WHERE v = '7'}} GROUP BY k",
		"SELECT $key AS g, count() FROM view($rows) GROUP BY g",
	)
}

// innerSets has set operations whose sides are keyed alike, keyed differently, whole, or of different types.
func (m queryMaker) innerSets() string {
	side := func() string {
		return m.of("SELECT {{k|k|id|n}} AS g, {{s|s|toString(v % 3)}} AS x FROM $table(r)$where(r)",
			"SELECT k AS g, s AS x FROM $keyed",
			m.of("SELECT k AS g, max(s) AS x FROM $table(r) GROUP BY k", "SELECT 3 AS g, 'a' AS x",
				"SELECT toUInt8(count()) AS g, 'b' AS x FROM $table(r)",
				"(SELECT k AS g, s AS x FROM $table(r) ORDER BY ts LIMIT 9)", "SELECT DISTINCT k AS g, s AS x FROM $table(r)"))
	}
	const operator = " {{UNION ALL|UNION ALL|UNION ALL|UNION DISTINCT|INTERSECT|EXCEPT|INTERSECT DISTINCT|EXCEPT DISTINCT}} "
	set := "(" + side() + operator + m.of(side(), side(), side()+operator+side(), "("+side()+operator+side()+")") + ")"
	return m.expand(
		"SELECT g, count(), uniqExact(x) FROM "+set+" GROUP BY g",
		"SELECT {{|DISTINCT}} g, x, toTypeName(g) FROM "+set+" {{|WHERE g = $k|WHERE x != 'a'|ORDER BY ALL LIMIT $count}}",
		"SELECT count(), sum(a.v), uniqExact(u.g) FROM {{$table(a) $join "+set+" AS u|"+set+" AS u $join $table(a)}} ON a.{{k|id}} = u.g",
		"SELECT id FROM $table(a) WHERE (k, s) {{IN|NOT IN}} "+set,
		"SELECT g, count() OVER (PARTITION BY g) FROM "+set,
	)
}

// lookup has conditions that confine a query to some buckets, and others that only seem to.
func (m queryMaker) lookup() string {
	condition := m.of(
		"{{k = $k|$k = k|id = $id|n = $k|k = $k AND s = 'b'|(k, s) = ($k, 'c')|k % 4 = 1|k = $parameter(UInt8)|id = $parameter(Int64)}}",
		`{{k IN ($k, $k)|k IN [$k]|id IN ($id, $id, $id)|(k, s) IN (($k, 'a'), ($k, 'b'))|n IN (NULL, $k)|k IN ($k, 300, -1)|k IN ('5',
			'7')}}`,
		"k = {{'$k'|$k.0|$k.5|toInt64($k)|256 + $k|-1|NULL|$k + 1|toNullable($k)|toDecimal32($k, 2)|true|0x0A|n|(SELECT $k)}}",
		"{{k = $k OR k = $k|k = $k OR id = $id|k = $k AND v > 50 OR v < 9|NOT k = $k|k != $k|k NOT IN ($k, $k)|(k = $k) = 0|n IS NULL}}",
		`{{k = $k AND k = $k|k BETWEEN $k AND 9|k = $k + id % 2|v BETWEEN 1 AND k = 1|if(k = $k, 0, 1)|k = 5 ? v > 50 : v < 9|n <=>
			NULL}}`,
	)
	const table = "{{$keyed AS a|$keyed AS a|$table(a)}}"
	return m.expand(
		"SELECT {{id, v|count(), sum(v)|$aggregate}} FROM "+table+" WHERE "+condition,
		"SELECT s, count() FROM "+table+" WHERE $filter(a) AND ("+condition+") GROUP BY s",
		"SELECT id FROM $keyed PREWHERE "+condition,
		"SELECT id, {{a.k + 1|a.id % 12}} AS k FROM "+table+" WHERE "+condition,
		"SELECT id FROM (SELECT {{*|* REPLACE (11 - k AS k)}} FROM "+table+" {{|ORDER BY ts LIMIT 50}}) WHERE "+condition,
		"SELECT id, (SELECT count() FROM keyed) FROM keyed WHERE "+condition,
		"SELECT count(), sum(b.v) FROM (SELECT * FROM "+table+" WHERE "+condition+") AS a $join $table(b) ON a.{{k = b.k|id = b.id}}",
		"SELECT id FROM keyed WHERE "+condition+" UNION ALL SELECT id FROM keyed WHERE k = $k",
	)
}

func (m queryMaker) parameterized() string {
	table, column := m.parameter("Identifier", m.of(plainTables...)), m.parameter("Identifier", m.of("k", "id", "n"))
	return m.expand(
		"SELECT id % $parameter(UInt8) AS g, sum(v * $parameter(Int32)) FROM $source(a) WHERE v > $parameter(Float64) GROUP BY g",
		"SELECT "+column+", count() FROM "+table+" GROUP BY "+column+" HAVING count() < $parameter(UInt64) * 3",
		"SELECT count(), sum(b.v) FROM "+m.parameter("Identifier",
			m.database)+"."+table+" AS a $join $table(b) ON a.id = b.id + $parameter(UInt8)",
		"SELECT id FROM $source(a) WHERE k IN "+m.parameter("Array(UInt8)", "[0,5,9]")+" ORDER BY ts LIMIT $parameter(UInt8)",
		"SELECT id FROM $table(a) WHERE id IN (SELECT ts FROM $table(b) WHERE s != "+m.parameter("String", m.of("a", `it's \\ {x:y}`))+")",
		"SELECT k, quantileExact("+m.parameter("Float64", "0.25")+")(v), $parameter(String) FROM $source(a) GROUP BY k",
		"SELECT k, count() FROM ranged_view(least = $parameter(UInt8), letter = 'b') GROUP BY k",
	)
}

// volatile has functions whose values differ from run to run, in queries whose answers do not.
func (m queryMaker) volatile() string {
	const moment = "{{now()|now64(6)|now64(9, 'Asia/Tokyo')|today()|randConstant()|UTCTimestamp()}}"
	return m.expand(
		"SELECT uniqExact(materialize("+moment+")), count() FROM $source(a)",
		"SELECT count(), sum(c) FROM (SELECT materialize("+moment+") AS at, count() AS c FROM $source(a) GROUP BY at)",
		"SELECT uniqExact(at) FROM (SELECT id, max(materialize("+moment+")) AS at FROM $source(a) GROUP BY id)",
		"WITH "+moment+" AS at SELECT k, max(materialize(at)) = at FROM $source(a) GROUP BY k",
		"SELECT $key AS g, count() FROM $source(a) WHERE toDateTime(ts) < {{now() - INTERVAL 1 DAY|yesterday()|now64()}} GROUP BY g",
		"SELECT count() = uniqExact(g), sum(c) FROM (SELECT rand() % 9 AS g, count() AS c FROM $source(a) GROUP BY g)",
		`SELECT max(draws) FROM (SELECT b.id, uniqExact(b.draw) AS draws FROM $table(a)
			JOIN (SELECT id, k, {{rand64()|generateUUIDv4()}} AS draw FROM {{small|$table(r)}}) AS b ON a.k = b.k GROUP BY b.id)`,
		"SELECT count() FROM $table(a) JOIN (SELECT number AS g FROM numbers(240)) AS b ON b.g = (a.id + rand()) % 240",
		"SELECT uniqExact(rowNumberInAllBlocks()) = count() FROM $source(a)",
		"SELECT k, currentDatabase(), uniqExact(materialize(currentUser())), uniqExact(materialize(queryID())) FROM $source(a) GROUP BY k",
	)
}
