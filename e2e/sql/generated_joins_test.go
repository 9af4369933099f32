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
		on = m.of(on, on+" AND a.s = b.s", on+" AND b.v > 30", on+" AND a.v < b.v", " ON a.id = b.id OR a.ts = b.id", " USING (k)", " USING (id, k)")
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
	return "SELECT * FROM (SELECT id FROM " + m.source("a") + " ORDER BY ts) AS l PASTE JOIN (SELECT v FROM " + m.source("b") + " ORDER BY id) AS r"
}

func (m queryMaker) naturalJoin() string {
	return "SELECT id, k, total FROM " + m.source("a") + " NATURAL " + m.of("", "LEFT ", "RIGHT ", "FULL ") +
		"JOIN (SELECT k, sum(v) AS total FROM " + m.source("b") + " GROUP BY k) AS sums"
}
