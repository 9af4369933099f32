package cluster

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func columnList(n int) string {
	columns := make([]string, n)
	for i := range columns {
		columns[i] = fmt.Sprint("c", i, " UInt8")
	}
	return strings.Join(columns, ",")
}

func TestStatementsPastALimitAreRefused(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n")
	nested := func(open, inner string, depth int) string {
		return strings.Repeat(open, depth) + inner + strings.Repeat(")", depth)
	}
	for _, c := range []struct {
		sql, maxSize string
		code         int
		words        string
	}{
		{"SELECT '" + strings.Repeat("x", 256<<10) + "'", "", 62, "Max query size"},
		{"SELECT '" + strings.Repeat("x", 16<<20) + "'", "1000000000", 62, "Max query size"},
		{"SELECT " + nested("abs(", "1", 10_000), "", 167, "TOO_DEEP_AST"},
		{nested("SELECT * FROM (", "SELECT 1", 10_000), "", 306, "TOO_DEEP_RECURSION"},
		{"SELECT n" + strings.Repeat(",n", 50_000) + " FROM t", "", 168, "TOO_BIG_AST"},
		{"CREATE TABLE wide (" + columnList(10_001) + ") ENGINE = MergeTree ORDER BY c0", "", 161, "TOO_MANY_COLUMNS"},
		{"CREATE TABLE many (n UInt8) ENGINE = MergeTree ORDER BY n SETTINGS buckets = 1025", "", 36, "1024"},
		{"CREATE DATABASE " + strings.Repeat("x", 256), "", 36, "255 bytes"},
		{"SELECT 1 SETTINGS " + strings.Repeat("iceberg_snapshot_id = 1, ", 101) + "max_threads = 1", "", 290, "100 times"},
	} {
		r := testcluster.Request{SQL: c.sql, Params: url.Values{}}
		if c.maxSize != "" {
			r.Params.Set("max_query_size", c.maxSize)
		}
		WantError(t, Do(t, e, r), c.code, c.words)
	}
	WantResult(t, e, "SHOW TABLES", "t")
}
