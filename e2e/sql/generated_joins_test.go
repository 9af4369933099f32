package sql

import (
	"fmt"
	"strings"
)

var joinKinds = []string{
	"INNER", "LEFT", "RIGHT", "FULL", "CROSS", "ANY INNER", "ANY LEFT", "ANY RIGHT",
	"SEMI LEFT", "SEMI RIGHT", "ANTI LEFT", "ANTI RIGHT", "ASOF INNER", "ASOF LEFT",
}

func (m queryMaker) join(kind string) string {
	left, right := []string{"a.id", "a.s", "a.v"}, []string{"b.id", "b.n", "b.tags"}
	leftKey, rightKey := m.of("a.k", "a.k", "a.n"), "b.k"
	on, filter := " ON "+leftKey+" = "+rightKey, m.where(m.of("a", "b"))
	switch strictness, side, _ := strings.Cut(kind, " "); strictness {
	case "CROSS":
		on, filter = "", " WHERE "+m.of("a.v > b.v + 60", "a.k = b.k")
	case "ASOF":
		on += " AND a.ts " + m.of(">=", ">", "<=", "<") + " b.ts"
	case "ANTI":
		on += " AND " + m.of("a.k % 3 > 0 AND b.k % 3 > 0", "a.id = b.id + 1")
		fallthrough
	case "ANY", "SEMI":
		// Which partner a row gets is not defined, so only the partner's key may show.
		filter = ""
		if side != "LEFT" {
			left = []string{leftKey}
		}
		if side != "RIGHT" {
			right = []string{rightKey}
		}
		if side != "INNER" {
			filter = m.where(map[string]string{"LEFT": "a", "RIGHT": "b"}[side])
		}
	default:
		on = m.of(on, on+" AND a.s = b.s", on+" AND b.v > 30", on+" AND a.v < b.v", " ON a.id = b.id OR a.ts = b.id", " USING (k)",
			" USING (id, k)")
	}
	if words := strings.Fields(kind); len(words) == 2 && m.IntN(2) == 0 {
		kind = words[1] + " " + words[0]
	} else if len(words) == 1 && kind != "CROSS" {
		kind = m.of("", "", "ALL ") + kind
	}
	from := " FROM " + m.source("a") + m.of(" ", " ", " ", " GLOBAL ") + kind + " JOIN " + m.source("b") + on + filter
	columns := strings.Join(append(left, right...), ", ")
	return m.of(
		"SELECT "+columns+from+m.of("", " ORDER BY ALL", " ORDER BY ALL LIMIT 30"),
		fmt.Sprintf("SELECT count(), count(%s), sum(cityHash64(toString((%s))))%s", right[0], columns, from),
		fmt.Sprintf("SELECT %s, count(), uniqExact(%s)%s GROUP BY 1%s", left[len(left)/2], right[0], from, m.maybe(" WITH TOTALS")),
	)
}

func (m queryMaker) threeTables() string {
	kind := func() string { return " " + m.of("INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL") + " JOIN " }
	return "SELECT a.s, count(), sum(b.v), uniqExact(c.id) FROM " + m.of(
		m.source("a")+kind()+m.source("b")+" ON a.k = b.k"+kind()+m.source("c")+" ON c.id = "+m.of("a.id", "b.id"),
		m.source("a")+", "+m.source("b")+", "+m.source("c")+" WHERE a.k = b.k AND b.n = c.k",
	) + " GROUP BY a.s" + m.maybe(" SETTINGS join_use_nulls = 1")
}

func (m queryMaker) pasteJoin() string {
	return "SELECT * FROM (SELECT id FROM " + m.source("a") + " ORDER BY ts) AS l PASTE JOIN (SELECT v FROM " + m.source("b") +
		" ORDER BY id) AS r"
}

func (m queryMaker) naturalJoin() string {
	return "SELECT id, k, total FROM " + m.source("a") + " NATURAL " + m.of("", "LEFT ", "RIGHT ", "FULL ") +
		"JOIN (SELECT k, sum(v) AS total FROM " + m.source("b") + " GROUP BY k) AS sums"
}

// joinCondition is an equality of a and b. Its sides are bucket keys, other columns or expressions.
func (m queryMaker) joinCondition() string {
	return m.expand("a.k = b.k", "b.k = a.k", "a.id = b.id", "a.id = b.id", "a.n = b.n", "a.n = b.k", "a.id = b.ts", "a.id + 1 = b.id",
		"a.k = b.k AND a.s = b.s", "a.k = b.k AND a.id = b.id", "(a.k, a.s) = (b.k, b.s)", "a.k % 4 = b.k % 4 AND a.v = b.v",
		"a.n <=> b.n AND a.s = b.s", "toString(a.id) = toString(b.v)", "a.tags = b.tags AND a.v = b.v", "equals(a.id, b.v)")
}

// joined selects the rows of a join of a and b, or a checksum of them.
func (m queryMaker) joined(rest string) string {
	m.sometimesSet("join_use_nulls=1", "join_use_nulls=1", "join_use_nulls=1", "query_plan_join_swap_table=true", "join_algorithm=hash")
	return m.expand(
		"SELECT a.id, a.k, b.id, b.k, b.n FROM "+rest+" {{|ORDER BY ALL LIMIT 30}}",
		"SELECT count(), count(b.id), sum(cityHash64(toString((a.id, a.k, a.s, b.id, b.k, b.n)))) FROM "+rest,
		"SELECT {{a.k|b.k|a.id|b.id|a.n|b.s}} AS g, count(), sum(b.v), uniqExact(a.id) FROM "+rest+" GROUP BY g",
	)
}

// filteredJoin has filters that may be moved below an outer join, and others that may not.
func (m queryMaker) filteredJoin() string {
	const filter = `{{$filter(a)|$filter(b)|b.id = 0|a.id = 0|b.n IS NULL|a.v > b.v|(a.v > 70 OR b.v > 70)|b.k = $k|a.k = $k|a.k IN (0, 5)|
		ifNull(b.v, 0) < 30|a.s != b.s}}`
	on := " ON " + m.joinCondition()
	return m.joined(m.of(
		"$source(a) $join $source(b)"+on+" WHERE "+filter+" {{|AND "+filter+"}}",
		"$source(a) $join $source(b)"+on+" AND "+filter+" {{|WHERE "+filter+"}}",
		"$stored AS a $join $source(b)"+on+" PREWHERE $filter(a) {{|WHERE "+filter+"}}",
		"$table(a) $join $table(b) USING {{k|(id)|(k, s)|id, k|(n, s)}} {{|WHERE "+filter+"}}",
		"$table(a){{,| CROSS JOIN}} $table(b) WHERE "+m.joinCondition()+" {{|AND "+filter+"}}",
		"$table(a) $join $table(b) ON {{a.id = b.id OR a.id = b.ts|a.v > b.v + 90|a.id = b.id AND 0|a.id = 7 AND b.k = 8}}",
		"{{vacant AS a $join $table(b)|$table(a) $join vacant AS b}}"+on,
	))
}

// singlePartnerJoin has the strictnesses that choose a partner, with keys for which there is only one to choose.
func (m queryMaker) singlePartnerJoin() string {
	const on = " $source(b) {{ON a.id = b.id|ON a.id = b.ts|ON a.ts = b.id + 1|ON a.k = b.k AND a.id = b.id|USING (id)}} "
	if m.IntN(8) == 0 {
		m.params.Set("join_default_strictness", "ANY")
		return m.joined("$source(a) {{INNER|LEFT|RIGHT}} JOIN" + on)
	}
	return m.joined(m.of(
		"$source(a) {{ANY|SEMI|ANTI}} {{LEFT|RIGHT}} JOIN"+on+"{{||WHERE $filter(a)|WHERE $filter(b)}}",
		"$source(a) ANY INNER JOIN"+on,
		"$source(a) {{ANY|SEMI|ANTI}} LEFT JOIN $source(b) ON {{a.k|a.n|a.v}} = b.id",
		"$source(a) ASOF {{|LEFT}} JOIN $source(b) {{USING (k, ts)|USING (s, id)|ON a.n = b.n AND a.id > b.ts}} {{|WHERE $filter(b)}}",
	))
}

func (m queryMaker) joinChain() string {
	m.sometimesSet("join_use_nulls=1")
	const first = "$table(a) $join $table(b) ON {{a.id = b.id|a.id = b.ts|a.k = b.k AND a.v = b.v}} "
	from := m.of(
		first+"$join $table(c) ON {{c.id = a.id|c.id = b.id|c.id = a.v|c.k = b.k AND c.id = a.id|c.k = a.k AND c.v = a.v}}",
		first+"$join $table(c) ON c.id = {{a|b}}.id $join $table(d) ON d.{{id|ts}} = {{a|b|c}}.id",
		first+"{{SEMI|ANTI|ANY}} LEFT JOIN $table(c) ON c.id = {{a.ts|b.id}}",
		first+"CROSS JOIN (SELECT max(id) AS id, sum(v) AS v FROM $table(r)) AS c",
		"$table(a) $join $table(b) USING (id) $join $table(c) USING (id)",
		"(SELECT * FROM $table(a), small AS x WHERE a.id = x.id) AS a $join $table(b) ON a.k = b.k $join $table(c) ON c.id = b.ts",
	) + " {{||WHERE $filter(a)|WHERE $filter(b)|WHERE c.v > 30}}"
	commas := `$table(a), $table(b), $table(c){{ WHERE|, $table(d) WHERE d.id = c.ts AND}}
		{{a.id = b.id AND b.ts = c.id|a.id = c.id AND b.id = c.v|a.k = b.k AND b.k = c.k AND a.v = b.v AND c.id = a.id}}
		{{|AND $filter(b)}}`
	from = m.of(from, from, commas)
	return m.expand(
		"SELECT count(), sum(cityHash64(toString((a.id, b.id, b.k, c.id, c.v)))) FROM "+from,
		"SELECT {{a.id|b.id|c.id|a.k|b.k}} AS g, count(), sum(c.v) FROM "+from+" GROUP BY g",
	)
}

// derivedJoin joins results of other stages, table functions and lists of constants.
func (m queryMaker) derivedJoin() string {
	m.sometimesSet("join_use_nulls=1")
	side := func() string {
		return m.of(
			`(SELECT {{k|id|n|v}} AS g, {{count()|sum(v)|uniqExact(s)}} AS x FROM $table(r)$where(r)
				GROUP BY g {{||HAVING x > 1|WITH ROLLUP}})`,
			"(SELECT {{k|id|id % 20}} AS g, v AS x FROM $table(r) {{|WHERE v > 60|ORDER BY ts LIMIT 30|ORDER BY id LIMIT 1 BY g}})",
			"(SELECT DISTINCT {{k|n}} AS g, v % 3 AS x FROM $table(r))",
			"(SELECT id AS g, row_number() OVER (PARTITION BY {{k|s}} ORDER BY ts) AS x FROM $table(r))",
			m.of("(SELECT number AS g, 1 AS x FROM numbers(15))", "(SELECT 3 AS g, 4 AS x)",
				"values('g UInt8, x UInt8', (1, 2), (0, 4), (200, 1))",
				"(SELECT count() % 12 AS g, max(v) AS x FROM $table(r))"),
		)
	}
	from := " FROM " + side() + " AS a $join " + side() + " AS b "
	return m.expand(
		"SELECT {{*|a.*, b.x|a.g, b.g, a.x + b.x}}"+from+"{{ON a.g = b.g|USING (g)|ON a.g = b.x}} {{|WHERE a.x > 1}}",
		"SELECT g, count(), sum(a.x), sum(b.x)"+from+"USING (g) GROUP BY g",
	)
}

// afterJoin goes by a join's key, which an outer join fills with defaults on every node.
func (m queryMaker) afterJoin() string {
	m.sometimesSet("join_use_nulls=1")
	from := " FROM $table(a) $join $table(b) ON " + m.joinCondition()
	const key = "{{a.k|b.k|a.id|b.id|a.n}}"
	return m.expand(
		"SELECT DISTINCT "+key+from,
		"SELECT uniqExact("+key+"), count(DISTINCT "+key+")"+from,
		"SELECT a.id, b.id, count() OVER (PARTITION BY "+key+")"+from+" ORDER BY ALL LIMIT 60",
		"SELECT a.id, b.id"+from+" ORDER BY a.id, b.id, a.k, b.k LIMIT 1 BY "+key,
		"SELECT count(), sum(a.v)"+from+" WHERE "+key+" {{IN|NOT IN}} (SELECT {{k|id}} FROM $table(c) WHERE v > 50)",
		"SELECT k, count(), uniqExact(a.k), uniqExact(b.k) FROM $table(a) $join $table(b) USING (k) GROUP BY k",
		"SELECT * FROM $table(a) $join $table(b) {{USING (id)|ON a.id = b.ts}} FORMAT TSVWithNamesAndTypes",
		"SELECT a.id + 1 AS id, b.v FROM $table(a) $join $table(b) {{USING (id)|ON id = b.id}}",
		"SELECT facts.id, $database.keyed.v FROM $database.facts $join keyed ON facts.{{id|ts}} = keyed.id",
	)
}

// unnesting multiplies rows before or after they are joined or grouped, and may hide a bucket key behind an element.
func (m queryMaker) unnesting() string {
	return m.expand(
		"SELECT {{tag|k|id|tag, k}}, count(), sum(v) FROM $source(a) {{|LEFT}} ARRAY JOIN tags AS tag GROUP BY ALL",
		"SELECT k, count(), uniqExact(id) FROM $table(a) {{|LEFT}} ARRAY JOIN {{tags|[1, 2]|[a.k, 3]}} AS k {{|WHERE k = 1}} GROUP BY k",
		"SELECT tags, count() FROM $table(a) ARRAY JOIN tags{{|, arrayEnumerate(tags) AS place}} GROUP BY tags",
		`SELECT arrayJoin(tags) AS tag, {{count()|sum(tag)|uniqExact(id)|sum(arrayJoin(tags))}} FROM $source(a) {{|WHERE tag > 0}}
			GROUP BY tag`,
		"SELECT id, arrayJoin(tags) AS tag FROM $source(a) ORDER BY tag DESC, id LIMIT {{$count|2 BY tag}}",
		"SELECT a.id, tag, b.id FROM $table(a) {{|LEFT}} ARRAY JOIN a.tags AS tag $join $table(b) ON {{tag|tag + a.id}} = b.id",
		`SELECT tag, count(), sum(a.v) FROM $table(a) $join $table(b) ON a.id = b.id {{|LEFT}} ARRAY JOIN {{a|b}}.tags AS tag
			GROUP BY tag`,
		"SELECT count(), sum(b.v) FROM $table(a) {{|LEFT}} JOIN $table(b) ON arrayJoin(a.tags) = b.id",
		"SELECT k, member FROM (SELECT k, groupUniqArray(s) AS members FROM $source(a) GROUP BY k) ARRAY JOIN members AS member",
	)
}
