package parse_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse/parsetest"
)

func outlineOf(t *testing.T, sql string) (*parse.Text, *parse.Query, error) {
	t.Helper()
	s := parse.New(sql)
	shape, err := parsetest.Parser.Shape(t.Context(), s, nil)
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	text := shape.Roles(s.Tokens())
	if word := text.Unread(text.QuerySpan()); word != "" {
		t.Errorf("%s: %s has no role", sql, word)
	}
	q, err := text.Outline(text.QuerySpan())
	return text, q, errors.Join(err, parse.CheckNodes(shape.Root()))
}

// sketch prints a query with a bar between its clauses, and its sources and subqueries in braces.
func sketch(t *parse.Text, q *parse.Query) string {
	var parts []string
	add := func(label string, spans ...parse.Span) {
		for _, s := range spans {
			if !s.Empty() {
				parts = append(parts, label+t.Slice(s.From, s.To))
			}
		}
	}
	for _, arm := range q.Arms {
		parts = append(parts, fmt.Sprintf("arm %t {%s}", q.UnionAll, sketch(t, arm)))
	}
	if b := q.Block; b != nil {
		add("with ", b.With...)
		for _, n := range b.Named {
			parts = append(parts, n.Name+" {"+sketch(t, n.Query)+"}")
		}
		add("", b.Items...)
		for _, s := range b.Sources {
			add(fmt.Sprint("join", s.Join.Kind, s.Join.Strictness, " "), s.Span)
			add("", s.Modifiers, s.Join.On)
			add("using ", s.Join.Using...)
		}
		add("array ", b.ArrayJoins...)
		add("", b.Prewhere, b.Where)
		add("key ", b.GroupKeys...)
		add("", b.Having, b.Window, b.Qualify)
		for _, k := range b.SortKeys {
			add("sort ", k.Expression)
		}
		add("by ", b.LimitByKeys...)
		add("", b.Limit, b.Settings)
		for _, s := range b.Subqueries {
			parts = append(parts, "{"+sketch(t, s)+"}")
		}
	}
	return strings.Join(parts, " | ")
}

func TestOutlineFindsClausesByTheParsersKeywords(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT limit, t.where FROM t WHERE limit > 1 LIMIT 1 FORMAT CSV":       "limit | t.where | join0 t | WHERE limit > 1 | LIMIT 1",
		"SELECT a IS DISTINCT FROM b, * EXCEPT (c) FROM t SETTINGS final = 1":   "a IS DISTINCT FROM b | * EXCEPT (c) | join0 t",
		"SELECT 1 FROM t x FINAL SAMPLE 0.1 OFFSET 0.2 PREWHERE a OFFSET 3":     "1 | join0 t | FINAL SAMPLE 0.1 OFFSET 0.2 | PREWHERE a | OFFSET 3",
		"SELECT 1 FROM t, u ANY LEFT JOIN d.v ON a = b, w":                      "1 | join0 t | join0 u | join2ANY d.v | a = b | join0 w",
		"SELECT 1 FROM t ARRAY JOIN a, b AS c SEMI JOIN u USING a, b":           "1 | join0 t | join2SEMI u | using a | using b | array a | array b AS c",
		"SELECT 1 FROM t GROUP BY GROUPING SETS ((a, b), (), c) HAVING 1":       "1 | join0 t | key a | key b | key c | HAVING 1",
		"SELECT 1 FROM t ORDER BY a DESC, b NULLS FIRST LIMIT 1 OFFSET 2 BY c":  "1 | join0 t | sort a | sort b | by c",
		"SELECT 1 FROM t LIMIT 1 BY c, d LIMIT 2, 3":                            "1 | join0 t | by c | by d | LIMIT 2, 3",
		"SELECT count() FILTER (WHERE a) FROM t WHERE a IN ((SELECT 1))":        "count() FILTER (WHERE a) | join0 t | WHERE a IN ((SELECT 1)) | {1}",
		"WITH 1 AS a, c AS (SELECT 2) SELECT a FROM c":                          "with 1 AS a | c {2} | a | join0 c",
		"WITH 1 AS b FROM t SELECT a WHERE b":                                   "with 1 AS b | a | join0 t | WHERE b",
		"INSERT INTO t (a) SETTINGS final = 1 SELECT a FROM u":                  "a | join0 u",
		"(SELECT 1 FROM t) UNION ALL SELECT 2 SETTINGS final = 1":               "arm true {1 | join0 t} | arm true {2}",
		"SELECT 1 FROM t SETTINGS final = 1 UNION ALL SELECT 2 EXCEPT SELECT 3": "arm false {1 | join0 t | SETTINGS final = 1} | arm false {2} | arm false {3}",
	} {
		text, q, err := outlineOf(t, sql)
		if err != nil {
			t.Errorf("%s: %v", sql, err)
		} else if got := sketch(text, q); got != want {
			t.Errorf("%s:\n got %s\nwant %s", sql, got, want)
		}
	}
}

func TestOutlineNamesWhatItDoesNotKnow(t *testing.T) {
	for sql, want := range map[string]string{
		"WITH RECURSIVE c AS (SELECT 1) SELECT * FROM c": "WITH RECURSIVE",
		"SELECT * FROM (EXPLAIN SELECT 1)":               "begins with EXPLAIN",
		"WITH 1 AS a INSERT INTO t SELECT a FROM u":      "another statement",
	} {
		if _, _, err := outlineOf(t, sql); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", sql, err, want)
		}
	}
}

func TestConjunctsRespectPrecedence(t *testing.T) {
	for condition, want := range map[string][]string{
		"a AND (b AND NOT c)":                 {"a", "b", "NOT c"},
		"a BETWEEN 1 AND 2 AND (b OR c)":      {"a BETWEEN 1 AND 2", "(b OR c)"},
		"a AND b OR c":                        {"a AND b OR c"},
		"a AND b ? c : d":                     {"a AND b ? c : d"},
		"(a AND b AS c)":                      {"(a AND b AS c)"},
		"CASE WHEN a AND b THEN c END AND d":  {"CASE WHEN a AND b THEN c END", "d"},
		"and(a, b) AND f(x -> x AND y, list)": {"and(a, b)", "f(x -> x AND y, list)"},
	} {
		text, q, err := outlineOf(t, "SELECT 1 FROM t WHERE "+condition)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, c := range text.Conjuncts(parse.Span{From: q.Block.Where.From + 1, To: q.Block.Where.To}) {
			got = append(got, text.Slice(c.From, c.To))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", condition, got, want)
		}
	}
}
