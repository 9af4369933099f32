package exec

import (
	"testing"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

func TestSelectOf(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT 1;": "SELECT 1",
		"SELECT format FROM t ORDER BY format DESC FORMAT JSON SETTINGS a = 1": "SELECT format FROM t ORDER BY format DESC",
		"INSERT INTO t (a) WITH 1 AS x SELECT x":                               "WITH 1 AS x SELECT x",
		"(SELECT 1) UNION ALL SELECT 2 FORMAT Null":                            "(SELECT 1) UNION ALL SELECT 2",
		"INSERT INTO t FORMAT CSV":                                             "",
	} {
		if got, ok := selectOf(sql); got != want || ok != (want != "") {
			t.Errorf("%s: got %q, %v; want %q", sql, got, ok, want)
		}
	}
}

func TestOnlyWhatIsLookedUpIsLeftOutOfAShape(t *testing.T) {
	const sql = "SELECT a FROM t WHERE k = 1 AND s = 'x' AND d >= 5"
	shape := shapeOf("db", sqltext.Parse(sql))
	if shapeOf("db", sqltext.Parse("SELECT a FROM t WHERE k = 22  AND s = '' AND d >= 5")) != shape {
		t.Error("other keys make another shape")
	}
	if shapeOf("db", sqltext.Parse("SELECT a FROM t WHERE k = 1 AND s = 'x' AND d >= 0")) == shape || shapeOf("other", sqltext.Parse(sql)) == shape {
		t.Error("another query has the same shape")
	}
}
