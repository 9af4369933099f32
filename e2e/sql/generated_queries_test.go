package sql

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
)

// queryMaker writes queries over generatedTables and typedTables whose rows, as a multiset, ClickHouse defines.
type queryMaker struct {
	*rand.Rand
	// database starts the names of the SQL functions of typedTables.
	database string
	// params gathers the parameters and settings of the query that is being made.
	params url.Values
}

// shape is one family of queries.
type shape struct {
	name string
	make func() string
}

func (m queryMaker) shapes() []shape {
	shapes := []shape{
		{"IN", m.in}, {"IN over several tables", m.inOverSeveral}, {"scalar subquery", m.scalar}, {"FROM subquery", m.nested}, {"CTE",
			m.cte}, {"EXISTS", m.exists},
		{"correlated scalar", m.correlated}, {"window", m.window}, {"LIMIT BY", m.limitBy}, {"DISTINCT", m.distinct},
		{"ARRAY JOIN", m.arrayJoin}, {"three tables", m.threeTables}, {"PASTE JOIN", m.pasteJoin}, {"NATURAL JOIN", m.naturalJoin},
	}
	for _, grouping := range []string{"k, s", "k, s WITH TOTALS", "ROLLUP(k, s)", "CUBE(k, s)", "GROUPING SETS ((k), (s), ())",
		"k, s WITH ROLLUP WITH TOTALS"} {
		shapes = append(shapes, shape{"GROUP BY " + grouping, func() string { return m.groupBy(grouping) }})
	}
	for _, operator := range []string{"UNION ALL", "UNION DISTINCT", "INTERSECT", "INTERSECT DISTINCT", "EXCEPT", "EXCEPT DISTINCT"} {
		shapes = append(shapes, shape{operator, func() string { return m.setOperation(operator) }})
	}
	for _, table := range mergingTables {
		shapes = append(shapes, shape{table + " FINAL", func() string { return m.final(table) }})
	}
	for _, kind := range joinKinds {
		for _, settings := range []string{"", " SETTINGS join_use_nulls = 1"} {
			shapes = append(shapes, shape{kind + " JOIN" + settings, func() string { return m.join(kind) + settings }})
		}
	}
	return shapes
}

func (m queryMaker) of(choices ...string) string { return choices[m.IntN(len(choices))] }

// settings turns some of the switches that must neither change an answer nor keep a query on one node.
func (m queryMaker) settings() url.Values {
	params := url.Values{}
	for range m.IntN(4) {
		name, value, _ := strings.Cut(m.of(
			"enable_vertical_final=0", "optimize_aggregation_in_order=1", "optimize_distinct_in_order=0",
			"optimize_functions_to_subcolumns=0",
			"optimize_move_to_prewhere=0", "optimize_read_in_order=0", "optimize_trivial_count_query=0",
			"optimize_use_implicit_projections=0",
			"optimize_use_projections=0", "use_skip_indexes=0", "use_skip_indexes_on_data_read=0", "max_threads=1", "max_block_size=50",
		), "=")
		params.Set(name, value)
	}
	return params
}

// maybe returns text half of the time.
func (m queryMaker) maybe(text string) string { return m.of("", text) }

// source is a table expression with generatedColumns, in which id and ts are unique.
func (m queryMaker) source(alias string) string {
	var inner string
	switch m.IntN(12) {
	case 0:
		inner = m.rows(m.filter("r"))
	case 1:
		inner = m.rows(m.filter("r")) + fmt.Sprintf(" ORDER BY %s, id LIMIT %d", m.of("v", "ts DESC", "n", "s DESC"), 30+m.IntN(60))
	case 2:
		inner = m.rows("id % 2 = 0") + " UNION ALL " + m.rows("id % 2 = 1")
	default:
		return m.table(alias)
	}
	return "(" + inner + ") AS " + alias
}

func (m queryMaker) table(alias string) string {
	if m.IntN(4) == 0 {
		return m.of(mergingTables...) + " AS " + alias + " FINAL"
	}
	return m.of(plainTables...) + " AS " + alias
}

func (m queryMaker) rows(condition string) string {
	return "SELECT " + generatedColumns + " FROM " + m.table("r") + " WHERE " + condition
}

// filter is a condition that many rows meet.
func (m queryMaker) filter(alias string) string {
	return strings.ReplaceAll(m.of(
		fmt.Sprint("@v > ", m.IntN(50)), fmt.Sprint("@k != ", m.IntN(12)), fmt.Sprint("@id < ", 120+m.IntN(120)),
		"@n IS NOT NULL", "(@n > 3 OR @s = 'a')", "@s IN ('a', 'c', 'd')", "notEmpty(@tags)", "@k NOT BETWEEN 3 AND 5",
	), "@", alias+".")
}

func (m queryMaker) where(alias string) string { return m.maybe(" WHERE " + m.filter(alias)) }

// aggregates are of a, and exact, whatever the order of the rows.
func (m queryMaker) aggregates() string {
	return "count() AS c, " + m.of("sum(a.v)", "avg(a.v)", "min(a.ts)", "max(a.n)", "sumIf(a.v, a.n > 5)") + " AS x, " +
		m.of("uniqExact(a.n)", "count(a.n)", "quantileExact(0.5)(a.v)", "arraySort(groupUniqArray(a.k))", "argMax(a.ts, a.id)",
			"sumArray(a.tags)") + " AS y"
}

// either selects the rows of a, or what they add up to.
func (m queryMaker) either(rest string) string {
	return m.of(
		"SELECT a.id, a.n, a.v FROM "+rest+m.maybe(" ORDER BY a.v DESC, a.id"+m.maybe(" LIMIT 20")),
		"SELECT "+m.aggregates()+" FROM "+rest,
		"SELECT a.s, "+m.aggregates()+" FROM "+rest+" GROUP BY a.s"+m.maybe(" ORDER BY c"),
	)
}

func (m queryMaker) final(table string) string {
	return m.either(table + " AS a FINAL" + m.maybe(" PREWHERE a.id > 20") + m.where("a"))
}

func (m queryMaker) in() string {
	key := m.of("@k", "@id", "@n", "@k, @s")
	return m.either(fmt.Sprintf("%s WHERE (%s) %s (SELECT %s FROM %s WHERE %s)%s", m.source("a"), strings.ReplaceAll(key, "@", "a."),
		m.of("IN", "IN", "NOT IN", "GLOBAL IN", "GLOBAL NOT IN"), strings.ReplaceAll(key, "@", "b."), m.source("b"),
		m.of("b.k < 7 AND b.v > 30", "b.n < 8 AND b.k > 3"), m.maybe(" OR a.id % 7 = 0")))
}

// inOverSeveral has a filter that the engine can push into the scans of two tables.
func (m queryMaker) inOverSeveral() string {
	filtered := "SELECT a.id AS id, a.k AS k FROM " + m.of(
		"("+m.rows("id % 2 = 0")+" UNION ALL "+m.rows("id % 2 = 1")+") AS a",
		"("+m.rows("id < 90")+") AS a JOIN "+m.source("b")+" ON a.k = b.k",
	) + " WHERE a.k " + m.of("IN", "GLOBAL IN", "NOT IN") + " (SELECT k FROM " + m.source("c") + " WHERE k < 9 AND k != 3)"
	return m.of(filtered, m.either(m.source("a")+" JOIN ("+filtered+") AS f ON f.id = a.id"),
		m.either(m.source("a")+" WHERE (a.id, a.k) IN ("+filtered+")"))
}

func (m queryMaker) scalar() string {
	value := "(SELECT " + m.of("avg(b.v)", "min(b.v) + 20", "uniqExact(b.k)",
		"count() % 50") + " FROM " + m.source("b") + m.where("b") + ")"
	return m.of(
		m.either(m.source("a")+" WHERE a.v > "+value),
		"SELECT a.id, a.v - "+value+" FROM "+m.source("a"),
		"WITH "+value+" AS bar SELECT a.k, countIf(a.v > bar) FROM "+m.source("a")+" GROUP BY a.k HAVING max(a.v) > bar",
	)
}

func (m queryMaker) nested() string {
	return "SELECT c, count(), max(x) FROM (SELECT a.k, " + m.aggregates() + " FROM " + m.source("a") + m.where("a") +
		" GROUP BY a.k" + m.maybe(" ORDER BY c DESC, a.k LIMIT 6") + ") GROUP BY c"
}

func (m queryMaker) cte() string {
	return "WITH w AS (" + m.rows(m.filter("r")) + m.maybe(" ORDER BY ts LIMIT 50") + ") " + m.either(m.of(
		"w AS a WHERE a.v >= (SELECT avg(v) FROM w)",
		m.source("a")+" WHERE a.k IN (SELECT k FROM w)",
		m.source("a")+" JOIN w ON a.k = w.k",
		"w AS a LEFT JOIN w AS b ON a.n = b.k",
	))
}

func (m queryMaker) exists() string {
	return m.either(m.source("a") + " WHERE " + m.maybe("NOT ") + "EXISTS (SELECT 1 FROM " + m.table("b") + " WHERE " +
		m.of("b.k = a.k AND b.k % 3 > 0", "b.id = a.id AND b.v > 40", "b.k = a.k AND b.v > a.v + 30") + ")")
}

func (m queryMaker) correlated() string {
	return m.either(m.source("a") + " WHERE a.v " + m.of("<",
		">=") + " (SELECT avg(b.v) FROM " + m.table("b") + " WHERE " + m.of("b.k = a.k", "b.s = a.s") + ")")
}

func (m queryMaker) window() string {
	over := func(rest string) string {
		return " OVER (" + m.of("", "PARTITION BY k ", "PARTITION BY s, n ") + rest + ")"
	}
	return "SELECT id, " + m.of("row_number()", "lagInFrame(v)", "sum(v)", "first_value(ts)") + over("ORDER BY ts") + " AS place, " +
		m.of("rank()", "dense_rank()", "count()") + over("ORDER BY v DESC") + " AS standing, " +
		m.of("sum(v)", "max(n)") + over(m.of("", "ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING",
		"ORDER BY v RANGE 10 PRECEDING")) +
		" FROM " + m.source("a") + m.where("a") + m.maybe(" QUALIFY standing < 9") + m.maybe(" ORDER BY id LIMIT 40")
}

func (m queryMaker) groupBy(grouping string) string {
	having := m.maybe(" HAVING sum(a.v) > 40")
	if strings.Contains(grouping, "ROLLUP WITH TOTALS") {
		having = "" // The engine cannot do all three.
	}
	return "SELECT k, s, " + m.aggregates() + " FROM " + m.source("a") + m.where("a") + " GROUP BY " + grouping +
		having + m.of("", " ORDER BY k, s", " ORDER BY c DESC, k, s LIMIT 9")
}

func (m queryMaker) limitBy() string {
	return "SELECT id, k, s, v FROM " + m.source("a") + m.where("a") + " ORDER BY " + m.of("v DESC, id", "ts", "k, id") +
		" LIMIT " + m.of("1", "3", "2 OFFSET 1") + " BY " + m.of("k", "s", "id % 4", "n") + m.maybe(" LIMIT 7")
}

func (m queryMaker) distinct() string {
	return "SELECT DISTINCT " + m.of("k", "n, s",
		"tags, k % 2") + " FROM " + m.source("a") + m.where("a") + m.maybe(" ORDER BY ALL LIMIT 5 OFFSET 1")
}

func (m queryMaker) arrayJoin() string {
	return m.either(m.source("a") + m.maybe(" LEFT") + " ARRAY JOIN a.tags AS tag" + m.maybe(" WHERE tag != 1"))
}

func (m queryMaker) setOperation(operator string) string {
	columns := m.of("k", "k, s", "n")
	both := "SELECT " + columns + " FROM " + m.source("a") + m.where("a") + " " + operator +
		" SELECT " + columns + " FROM " + m.source("b") + " WHERE b.k < 8 AND b.n < 9"
	return m.of(both, "SELECT "+columns+", count() FROM ("+both+") GROUP BY ALL ORDER BY ALL")
}
