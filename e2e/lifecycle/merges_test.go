package lifecycle

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestTooManyPartsRefusesInsertsUntilMergesCatchUp(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (id UInt64) ENGINE = MergeTree ORDER BY id SETTINGS buckets = 1, parts_to_delay_insert = 5, parts_to_throw_insert = 6", "SYSTEM STOP MERGES t")
	for id := range 6 {
		Run(t, e, fmt.Sprintf("INSERT INTO t VALUES (%d)", id))
	}
	WantError(t, Attempt(t, e, "INSERT INTO t VALUES (100)"), CodeTooManyParts, "Too many parts (6)", e.Database+".t")
	Run(t, e, "SYSTEM START MERGES t")
	Eventually(t, Answers(e, "SELECT count() < 5 FROM system.parts"+OfTable("t"), "1"))
	Equal(t, "the rows", Run(t, e, "INSERT INTO t VALUES (6)", "SELECT count(), sum(id) FROM t"), "7\t21")
}

func TestLongDeferredSkipIndexChangesNoAnswerAndGetsUsed(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (id UInt64, v UInt64, INDEX by_v v TYPE minmax GRANULARITY 1) ENGINE = MergeTree ORDER BY id SETTINGS index_granularity = 100",
		"SYSTEM STOP MERGES t", "INSERT INTO t SELECT number, number * 3 FROM numbers(10000) SETTINGS materialize_skip_indexes_on_insert = 0")
	const sql = "SELECT count(), sum(id) FROM t WHERE v BETWEEN 3000 AND 3030"
	pending, plan := "SELECT sum(indexes_pending) FROM system.parts"+OfTable("t"), "EXPLAIN indexes = 1 "+sql+" SETTINGS use_skip_indexes_on_data_read = 0, use_query_condition_cache = 0"
	WantResult(t, e, pending, "1")
	if before := Run(t, e, plan); strings.Contains(before, "Granules: 1/100") {
		t.Errorf("the index is there already:\n%s", before)
	}
	WantResult(t, e, sql, "11\t11055")
	Run(t, e, "SYSTEM START MERGES t")
	Eventually(t, Answers(e, pending, "0"))
	WantResult(t, e, sql, "11\t11055")
	Contains(t, "the plan", Run(t, e, plan), "Name: by_v", "Granules: 1/100")
}

func TestCorruptPartSetAsideLetsTheRestAnswer(t *testing.T) {
	t.Parallel()
	storage := NewStorage(t)
	c := StartCluster(t, testcluster.Options{Storage: &storage})
	want := FillNoise(t, c.Endpoint, "t", 3, 20_000)
	rest := Run(t, c.Endpoint, NoiseDigest+"t WHERE id >= 20000")
	part, pack, _ := strings.Cut(Run(t, c.Endpoint, "SELECT name, pack FROM system.parts ORDER BY min_block_number LIMIT 1"), "\t")
	FlipByte(t, storage, layout.Pack(pack))
	cold := Scale(t, c, 2)[1].Endpoint
	for _, sql := range []string{NoiseDigest + "t", "OPTIMIZE TABLE t FINAL"} {
		Contains(t, "the reply to "+sql, Attempt(t, cold, sql).Body, "Code: ", pack, "checksum")
	}
	Run(t, cold, "ALTER TABLE t DETACH PART '"+part+"'")
	WantResult(t, cold, "SELECT name FROM system.detached_parts", part)
	WantResult(t, cold, NoiseDigest+"t", rest)
	Equal(t, "the rest, merged", Run(t, cold, "OPTIMIZE TABLE t FINAL", NoiseDigest+"t"), rest)
	FlipByte(t, storage, layout.Pack(pack))
	Run(t, cold, "ALTER TABLE t ATTACH PART '"+part+"'")
	Eventually(t, Answers(cold, NoiseDigest+"t", want)) // A node remembers a failed checksum for a moment.
}

func TestLifecycleShowsNoInternalName(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (p UInt8, id UInt64, s String) ENGINE = ReplacingMergeTree PARTITION BY p ORDER BY id SETTINGS buckets = 2",
		"CREATE TABLE other (p UInt8, id UInt64) ENGINE = ReplacingMergeTree PARTITION BY p ORDER BY id SETTINGS buckets = 2",
		"INSERT INTO t SELECT number % 2, number, 'text' FROM numbers(20)", "ALTER TABLE t DETACH PARTITION 1")
	clean := func(sql, text string) {
		t.Helper()
		if strings.Contains(text, "_th_") {
			t.Errorf("%s shows an internal name: %.700s", sql, text)
		}
	}
	for _, sql := range []string{
		"ALTER TABLE t UPDATE s = toString(throwIf(id = 2)) WHERE true", "ALTER TABLE t DELETE WHERE throwIf(id IN (SELECT id FROM t))",
		"ALTER TABLE t UPDATE s = toString(throwIf(id IN (SELECT id FROM t))) WHERE true", "DELETE FROM t WHERE id IN (SELECT absent FROM other)",
		"DELETE FROM t WHERE absent", "UPDATE t SET id = 1 WHERE true", "UPDATE t SET absent = 1 WHERE true", "ALTER TABLE t MODIFY COLUMN s UInt8",
		"ALTER TABLE t DROP COLUMN id", "ALTER TABLE t RENAME COLUMN absent TO x", "ALTER TABLE t DROP INDEX absent",
		"ALTER TABLE t MODIFY TTL s", "ALTER TABLE t MATERIALIZE TTL", "ALTER TABLE t MODIFY SETTING index_granularity = 1", "ALTER TABLE t MODIFY SETTING bucket_by = 'absent'",
		"ALTER TABLE t REPLACE PARTITION 0 FROM other", "ALTER TABLE t MOVE PARTITION 0 TO TABLE other", "ALTER TABLE t DROP PARTITION (1, 2)",
		"ALTER TABLE t DROP DETACHED PARTITION 1", "ALTER TABLE t ATTACH PART 'absent'", "OPTIMIZE TABLE t DEDUPLICATE BY s", "OPTIMIZE TABLE t FINAL CLEANUP",
	} {
		reply := Attempt(t, e, sql)
		if reply.Code == 0 {
			t.Errorf("%s succeeds", sql)
		}
		clean(sql, reply.Body)
	}
	for _, table := range []string{"parts", "detached_parts", "mutations", "tables", "columns"} {
		sql := "SELECT * FROM system." + table + " WHERE database = currentDatabase()"
		text := Run(t, e, sql)
		Contains(t, sql, text, e.Database+"\tt\t")
		clean(sql, text)
	}
	WantResult(t, e, "SELECT DISTINCT partition, partition_id FROM system.parts"+OfTable("t"), "0\t0")
}

func TestRunningMergeShowsOnEveryNodeInTheUsersNames(t *testing.T) {
	t.Parallel()
	c, proxy := StartBehindProxy(t, testcluster.Options{Nodes: 2})
	FillNoise(t, c.Endpoint, "t", 2, 10)
	nodes, parts := NodesOf(t, c.Admin, 2), Run(t, c.Endpoint, "SELECT arraySort(groupArray(name)) FROM system.parts")
	arrived, lift := StallUploads(t, proxy)
	finish := SendAsync(t, nodes[0].Endpoint, testcluster.Request{SQL: "OPTIMIZE TABLE t FINAL"})
	arrived()
	for _, n := range nodes {
		Eventually(t, Answers(n.Endpoint, "SELECT database, table, arraySort(source_part_names), node FROM system.merges", "default\tt\t"+parts+"\t"+nodes[0].ID))
	}
	lift()
	Check(t, finish().Err())
	WantResult(t, c.Endpoint, "SELECT rows FROM system.parts", "20")
}

func TestMergeBeyondTheScratchSpaceIsRefused(t *testing.T) {
	t.Parallel()
	e := StartCluster(t, testcluster.Options{Env: []string{"TIDEHOUSE_MERGE_SCRATCH_BYTES=8MiB"}}).Endpoint
	want := FillNoise(t, e, "t", 3, 20_000)
	WantError(t, Attempt(t, e, "OPTIMIZE TABLE t FINAL"), CodeNotEnoughSpace, "--merge-scratch-bytes")
	WantResult(t, e, "SELECT count() FROM system.parts", "3")
	WantResult(t, e, NoiseDigest+"t", want)
	// A mutation takes the parts one by one.
	Equal(t, "the rows left", Run(t, e, "DELETE FROM t WHERE id % 2 = 0", "SELECT count() FROM t"), "30000")
}

func TestMergeBeyondTheMemoryLimitIsRefused(t *testing.T) {
	t.Parallel()
	e := StartCluster(t, testcluster.Options{Env: []string{"TIDEHOUSE_MERGE_MEMORY_BYTES=32MiB"}}).Endpoint
	// A merge holds a row of each source at least, and these rows are 16 MiB each.
	Run(t, e, "CREATE TABLE t (id UInt64, s String) ENGINE = MergeTree ORDER BY id", "SYSTEM STOP MERGES t")
	for id := range 8 {
		Run(t, e, fmt.Sprintf("INSERT INTO t SELECT %d, repeat(repeat('x', 4096), 4096)", id))
	}
	WantError(t, Attempt(t, e, "OPTIMIZE TABLE t FINAL"), CodeMemoryLimit)
	WantResult(t, e, "SELECT count(), sum(length(s)) FROM t", fmt.Sprint("8\t", 8<<24))
	FillNoise(t, e, "small", 2, 10)
	Equal(t, "a small table's parts", Run(t, e, "OPTIMIZE TABLE small FINAL", "SELECT count() FROM system.parts"+OfTable("small")), "1")
}
