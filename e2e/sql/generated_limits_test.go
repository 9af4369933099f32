package sql

import (
	"strings"
)

// limited has limits of every kind. v and id are unique in typed.
func (m queryMaker) limited() string {
	count := func() string { return m.of("1", "2", "3", "5", "7") }
	odd := func() string {
		return m.of("-2", "-5", "0.2", "0.5", "1 - 3", "toInt8(-2)", "(SELECT -2)", "1 + 2", m.parameter("Int8", "-2"), m.parameter("UInt8",
			"3"), "0")
	}
	by := m.of("", "", " LIMIT "+count()+" BY k", " LIMIT "+count()+" OFFSET "+count()+" BY k", " LIMIT 1, 2 BY s, flag",
		" LIMIT "+odd()+" BY k")
	limit := m.of("", " LIMIT "+count(), " LIMIT "+count()+" OFFSET "+count(), " LIMIT 4, "+count(), " OFFSET "+count(),
		" LIMIT "+odd(), " LIMIT "+count()+" OFFSET "+odd())
	from := " FROM " + m.typedSource() + m.of("", "", " WHERE v > 30", " WHERE id % 3 != 1")
	rows := m.of(
		"SELECT id, k, s"+from+" ORDER BY "+m.of("v", "v DESC", "id", "k, id", "n, id")+by+limit,
		"SELECT id, k, s"+from+" ORDER BY "+m.of("v", "id")+by+limit,
		"SELECT DISTINCT k, s, flag"+from+" ORDER BY s, k, flag"+by+limit,
		"SELECT DISTINCT ON (k) k, id"+from+" ORDER BY v"+limit,
		"SELECT k, s, flag, sum(v) AS total"+from+" GROUP BY k, s, flag ORDER BY total, k, s, flag"+by+limit,
		"SELECT id, k, arrayJoin(tags) AS tag"+from+" ORDER BY id, tag"+limit,
		"SELECT k"+from+" ORDER BY k"+m.maybe(" LIMIT 9 BY k")+" LIMIT "+m.of(count(), "9, "+count(), odd())+" WITH TIES",
		"SELECT TOP "+count()+m.maybe(" WITH TIES")+" k"+from+" ORDER BY k DESC",
		"SELECT id, k"+from+" ORDER BY v OFFSET "+m.of(count(), odd())+" ROWS FETCH FIRST "+count()+" ROWS ONLY",
	)
	return m.of(rows, rows, "SELECT * FROM ("+rows+") WHERE k != 1",
		"SELECT count() FROM (SELECT k"+from+m.maybe(" LIMIT 2 OFFSET 3 BY k")+limit+")")
}

// limitedBySettings has the settings that cut a result short or refuse it.
func (m queryMaker) limitedBySettings() string {
	settings := m.of("limit = 4", "offset = 3", "limit = 4, offset = 2", "max_rows_to_read = 30", "max_rows_to_group_by = 1",
		"max_rows_to_sort = 3",
		"max_result_rows = 3", "max_rows_in_distinct = 3", "max_rows_to_read_leaf = 3", "extremes = 1",
		"max_rows_to_read = 1000, read_overflow_mode = 'break'")
	// Some limits hold for each node, so there are enough keys for every node to have too many.
	return m.of("SELECT id FROM typed ORDER BY v", "SELECT DISTINCT v FROM typed ORDER BY v LIMIT 9",
		"SELECT v, sum(k) FROM typed GROUP BY v ORDER BY v") +
		" SETTINGS " + settings
}

// aliasColumns reads the ALIAS columns of typed, also through a view and a Merge table.
func (m queryMaker) aliasColumns() string {
	a, b := m.of("twice", "same", "label", "fixed"), m.of("twice", "double", "same", "v", "fixed")
	from := " FROM " + m.of("typed", "typed", "alias_view", "typed_merge")
	return m.of(
		"SELECT id, "+a+", "+b+from+m.maybe(" ORDER BY v LIMIT 5"),
		"SELECT id, "+a+", count() OVER ()"+from,
		"SELECT "+a+", "+b+", count()"+from+" GROUP BY ALL",
		"SELECT x.id, x."+a+", y.v"+from+" AS x JOIN typed AS y ON x.id = y.id + 1",
		"SELECT sum("+b+")"+from+" WHERE twice > 50",
	)
}

// bareWindow has windows that need no column, or that reach the query in another way than by its own text.
func (m queryMaker) bareWindow() string {
	window := m.of("count() OVER ()", "row_number() OVER ()", "sum(1) OVER ()", m.database+"_place()")
	from := " FROM " + m.typedSource() + m.maybe(" WHERE v > 30")
	return m.of(
		"SELECT "+window+from, "SELECT max(n), count() FROM (SELECT id, "+window+" AS n"+from+")", "SELECT 'x'"+from+" ORDER BY "+window,
		"SELECT count() FROM numbered WHERE place > 0", "SELECT count() OVER w"+from+" WINDOW w AS ()", m.windowFunction(m.of(windowNames...)),
	)
}

// outerFilter filters a subquery or a view by conditions of which the engine can send only some to the nodes.
func (m queryMaker) outerFilter() string {
	condition := func() string {
		return m.of("id < 30", "k = 1", "s != 'b'", "n > 2", "v BETWEEN 20 AND 70", "k IN (1, 2)", "k IN (SELECT 3)",
			"arrayExists(x -> x > k, tags)",
			"arrayCount(x -> x < 2, tags) = 2", m.database+"_has_one(tags)", "has(tags, 1)", "utc > toDateTime(1792900000)", "n IS NULL")
	}
	filter := m.of("@ AND @", "@ OR @", "NOT (@ AND @)", "NOT (@ OR @)", "(@ AND @) = 0", "if(@ AND @, 0, 1)", "@ AND NOT (@ AND @)",
		"(@ AND @) OR @",
		"CASE WHEN @ AND @ THEN 0 ELSE 1 END", "NOT k BETWEEN 2 AND arraySum(x -> x + 1, tags)", "not(and(@, @))", "@ AND @ ? 0 : 1")
	for strings.Contains(filter, "@") {
		filter = strings.Replace(filter, "@", condition(), 1)
	}
	from := m.of("typed_view", "(SELECT * FROM typed)", "(SELECT * FROM typed ORDER BY v LIMIT 30)",
		"(SELECT * FROM typed ORDER BY v LIMIT 5 BY s)",
		"(SELECT * REPLACE (k + 1 AS k) FROM typed)", "(SELECT * FROM typed WHERE id < 20 UNION ALL SELECT * FROM typed_view WHERE id >= 20)")
	return m.of("SELECT id FROM "+from+" WHERE "+filter, "SELECT id FROM (SELECT id, "+filter+" AS kept FROM "+from+") WHERE NOT kept")
}

// innerTotals has WITH TOTALS where its row must travel through another query.
func (m queryMaker) innerTotals() string {
	totals := "(SELECT k, sum(v) AS total FROM typed GROUP BY k WITH TOTALS)"
	return m.of("SELECT * FROM "+totals+m.maybe(" WHERE k > 1"), "SELECT id, total FROM typed JOIN "+totals+" AS sums USING k",
		"SELECT k, max(total) FROM typed JOIN "+totals+" AS sums USING k GROUP BY k WITH TOTALS")
}

// renamed has aliases and parameters of lambdas that hide columns, and keys that are constants or the same twice.
func (m queryMaker) renamed() string {
	from := " FROM " + m.typedSource() + m.maybe(" WHERE id > "+m.of("9", "99"))
	key := func() string {
		return m.of("k", "k + 0", "k + (1 - 1)", "toString(k)", "7", "'x'", "(SELECT 2)", "lc", "n", "toDate(0) + k", "flag")
	}
	return m.of(
		"SELECT id AS v, "+m.of("s", "n", "price")+" AS k"+from+" ORDER BY v"+m.maybe(" LIMIT 5"),
		"SELECT v + 1 AS v, id"+from+" ORDER BY v DESC LIMIT 5",
		"SELECT arrayMap(id -> id + next, tags), id + 1 AS next, arrayMap(k -> arrayMap(v -> k + v, tags), tags)"+from,
		"SELECT id, k, tags"+" FROM typed ARRAY JOIN tags"+m.maybe(" AS k")+m.maybe(" WHERE k > 0"),
		"SELECT "+key()+" AS a, "+key()+" AS b, count()"+from+" GROUP BY "+m.of("a, b", "a, b WITH TOTALS", "ROLLUP(a, b)",
			"GROUPING SETS ((a), (b), ())"),
		"SELECT count() FROM (SELECT "+m.of("1", "DISTINCT 1", "DISTINCT "+key())+from+m.of("", " LIMIT 2 BY 1", " ORDER BY 'x'")+")",
	)
}

// typedShapes are the families of queries over typedTables.
func (m queryMaker) typedShapes() []shape {
	return []shape{
		{"aggregate function", m.anyAggregate}, {"collecting function", m.collected}, {"constant", m.anyConstant}, {"time", m.timeConstant},
		{"parameter", m.anyParameter}, {"time buckets", m.timeBuckets}, {"limits", m.limited}, {"limiting settings", m.limitedBySettings},
		{"ALIAS columns", m.aliasColumns}, {"bare window", m.bareWindow}, {"outer filter", m.outerFilter}, {"inner totals", m.innerTotals},
		{"names and keys", m.renamed},
	}
}
