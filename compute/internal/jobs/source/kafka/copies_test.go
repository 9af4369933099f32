package kafka

import (
	"fmt"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestCopiedColumnsAreThoseThatAViewPassesOn(t *testing.T) {
	table := &storev1.Table{Name: "q", Columns: []*storev1.Column{{Name: "a"}, {Name: "b"}}}
	for query, want := range map[string]string{
		"SELECT * FROM q": "[{a a false} {b b false}]",
		"SELECT a, `b` AS c, a + 1 AS d FROM db.q WHERE b":   "[{a a false} {b c false}]",
		"SELECT ifNull(a, now()) AS a, f(b) AS b FROM q":     "[{a a true}]",
		"SELECT ifNull(a, 0) + 1 AS c, toString(b) b FROM q": "[]",
		"SELECT q.a AS b, q.b AS a FROM q":                   "[{a b false} {b a false}]",
		"SELECT toString(a) AS a, a AS c FROM q":             "[]",
		"SELECT a, b FROM q ARRAY JOIN a WHERE b":            "[{b b false}]",
		"SELECT * FROM q LEFT ARRAY JOIN a AS e, b":          "[{a a false}]",
		"SELECT d.a AS c, s.b AS b FROM q AS s JOIN d ON b":  "[{b b false}]",
		"SELECT a FROM q WHERE b IN (SELECT 1 AS a)":         "[{a a false}]",
		"SELECT b.a AS c FROM q":                             "[]",
		"WITH toDate(b) AS a SELECT a, b FROM q":             "[{b b false}]",
		"SELECT ifNull(a, 0) AS a, a AS c FROM q":            "[{a a true}]",
		"SELECT a FROM (SELECT b AS a FROM q)":               "[]",
	} {
		if got := fmt.Sprint(CopiedColumns(query, table)); got != want {
			t.Errorf("%s: got %s, want %s", query, got, want)
		}
	}
}
