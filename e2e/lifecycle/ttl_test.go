package lifecycle

import (
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestTTLExpiresRowsAndColumnsInTheBackground(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	tables := map[string]struct{ definition, want string }{
		"rows":    {"v UInt64) ENGINE = MergeTree ORDER BY id TTL d", "50\t50"},
		"keyed":   {"v UInt64) ENGINE = ReplacingMergeTree ORDER BY id TTL d SETTINGS buckets = 3", "50\t50"},
		"chosen":  {"v UInt64) ENGINE = MergeTree ORDER BY id TTL d DELETE WHERE id < 20", "90\t90"},
		"columns": {"v UInt64 TTL d) ENGINE = MergeTree ORDER BY id", "100\t50"},
	}
	for table, c := range tables {
		Run(t, e, "CREATE TABLE "+table+" (id UInt64, d DateTime, "+c.definition, "INSERT INTO "+table+" SELECT number, now() + if(number % 2, 86400, 2), 1 FROM numbers(100)")
	}
	for table, c := range tables {
		Eventually(t, Answers(e, "SELECT count(), sum(v) FROM "+table, c.want))
	}
}

func TestWhollyExpiredPartIsDroppedUnread(t *testing.T) {
	t.Parallel()
	c, proxy := StartBehindProxy(t, testcluster.Options{})
	e := c.Endpoint
	Run(t, e, "CREATE TABLE t (p UInt8, d DateTime) ENGINE = MergeTree PARTITION BY p ORDER BY d TTL d",
		"INSERT INTO t SELECT 0, now() + 2 FROM numbers(1000)", "INSERT INTO t SELECT 1, now() + 86400 FROM numbers(10)")
	Eventually(t, Answers(e, "SELECT partition, rows FROM system.parts", "1\t10"))
	Equal(t, "GETs of packs", len(proxy.Requests(testcluster.Reads(layout.Packs))), 0)
	Equal(t, "PUTs of packs", len(proxy.Requests(testcluster.Writes(layout.Packs))), 2)
	WantResult(t, e, "SELECT count() FROM t", "10")
}

// A part's own record of when its rows expire outlives the rule that it was computed by.
func TestRemovedTTLDeletesNothing(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	const definition = " (id UInt64, d DateTime, v UInt64) ENGINE = MergeTree ORDER BY id"
	histories := map[string][]string{
		"merged":   {"ALTER TABLE %s REMOVE TTL", "OPTIMIZE TABLE %s FINAL"},
		"mutated":  {"ALTER TABLE %s REMOVE TTL", "UPDATE %s SET v = 2 WHERE true"},
		"extended": {"ALTER TABLE %s MODIFY TTL d + INTERVAL 50 YEAR SETTINGS materialize_ttl_after_modify = 0", "UPDATE %s SET v = 2 WHERE true"},
		"archived": {"CREATE TABLE archive" + definition, "ALTER TABLE %s MOVE PARTITION tuple() TO TABLE archive", "EXCHANGE TABLES %s AND archive", "OPTIMIZE TABLE %s FINAL"},
		"witness":  nil,
	}
	for table := range histories {
		Run(t, e, "CREATE TABLE "+table+definition+" TTL d SETTINGS min_bytes_for_wide_part = 0", "SYSTEM STOP MERGES "+table,
			"INSERT INTO "+table+" SELECT number, now() - 60, 1 FROM numbers(100)")
	}
	for table, history := range histories {
		for _, sql := range history {
			Run(t, e, strings.ReplaceAll(sql, "%s", table))
		}
	}
	// The witness keeps its TTL. Once it has lost its rows twice, a whole round of background work has seen the others.
	for table := range histories {
		Run(t, e, "SYSTEM START MERGES "+table)
	}
	for range 2 {
		Eventually(t, Answers(e, "SELECT count() FROM witness", "0"))
		for range 4 { // One for each node's buckets.
			Run(t, e, "INSERT INTO witness SELECT number, now() - 60, 1 FROM numbers(100)")
		}
	}
	for table, history := range histories {
		if history != nil {
			WantResult(t, e, "SELECT count() FROM "+table, "100")
		}
	}
}
