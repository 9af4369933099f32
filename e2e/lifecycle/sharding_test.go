package lifecycle

import (
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	shardedColumns = " (id UInt64, k UInt32, p UInt8, d Date) "
	shardedTable   = shardedColumns + "ENGINE = MergeTree PARTITION BY p ORDER BY id"
	shardedRows    = " SELECT number % 500, number % 97, number % 2, '2100-01-01' FROM numbers(2000)"
)

func distributedOver(local, key string) string {
	return fmt.Sprintf("CREATE TABLE %s_all AS %[1]s ENGINE = Distributed(c, currentDatabase(), %[1]s, %s)", local, key)
}

func wantBucketKey(t *testing.T, e testcluster.Endpoint, table, want string) {
	t.Helper()
	got := Run(t, e, "SELECT bucket_key FROM system.tables WHERE database = currentDatabase() AND name = '"+table+"'")
	Equal(t, "the bucket key of "+table, got, want)
}

// wantHashedByK checks that a table's rows are in the buckets that its key k asks for.
func wantHashedByK(t *testing.T, e testcluster.Endpoint, table string) {
	t.Helper()
	wantBucketKey(t, e, table, "k")
	WantResult(t, e, "SELECT count() FROM "+table+" SETTINGS read_buckets = '0-9'",
		Run(t, e, "SELECT countIf(cityHash64(k) % 32 < 10) FROM "+table))
	WantResult(t, e, "SELECT max(cityHash64(k) % 32) FROM "+table+" SETTINGS read_buckets = '0-9'", "9")
}

func TestAnEmptyTableAdoptsItsShardingKeyWhereThatIsSafe(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	const replacing = shardedColumns + "ENGINE = ReplacingMergeTree ORDER BY (id, k)"
	for i, c := range []struct{ definition, key, want string }{
		{shardedTable, "cityHash64(k)", "k"},
		{shardedTable, "sipHash64(k, id) % 4", "k, id"},
		{shardedTable, "rand()", ""},
		{shardedTable + " SETTINGS bucket_by = 'id'", "k", "id"},
		{shardedTable + " AS" + shardedRows, "k", ""},
		{replacing, "intHash32(k)", "k"},
		{replacing, "cityHash64(id, p)", "id, k"},
		{" (`null` UInt64) ENGINE = MergeTree ORDER BY ()", "`null`", "`null`"},
		{shardedColumns + "ENGINE = Memory", "k", ""},
	} {
		table := fmt.Sprint("t", i)
		shown := Run(t, e, "CREATE TABLE "+table+c.definition, "SHOW CREATE "+table)
		Run(t, e, distributedOver(table, c.key))
		wantBucketKey(t, e, table, c.want)
		WantResult(t, e, "SHOW CREATE "+table, shown)
	}
	Run(t, e, "INSERT INTO t0_all"+shardedRows, "INSERT INTO t5_all"+shardedRows, "INSERT INTO t5"+shardedRows)
	wantHashedByK(t, e, "t0")
	WantResult(t, e, "SELECT count() FROM t5_all FINAL", "2000")

	Run(t, e, "CREATE TABLE theirs"+shardedTable)
	Run(t, NewUser(t, e, "writer", "", "SELECT, INSERT, CREATE TABLE ON $DB.*"), distributedOver("theirs", "k"))
	wantBucketKey(t, e, "theirs", "")
}

func TestAShardingKeyCostsAQueryNoRow(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ column, value, condition string }{
		{"String", "toString(number)", "k = toFixedString('5', 3)"},
		{"String", "toString(number)", "k = CAST('5' AS Enum8('5' = 1))"},
		{"FixedString(2)", "toString(number)", `k = '5\0\0'`},
		{"Decimal(9, 2)", "number / 2", "k IN (SELECT toInt32(2))"},
		{"Enum8('a' = 0, 'b' = 1)", "number % 2", "k = 'c'"},
	} {
		e, one := InNewDatabase(t, SpreadCluster(t).Endpoint), InNewDatabase(t, Reference(t))
		create := "CREATE TABLE t (id UInt64, n UInt64, k " + c.column + ") ENGINE = MergeTree ORDER BY id"
		Run(t, e, create, distributedOver("t", "cityHash64(n, k)"))
		Run(t, one, create)
		statements := []string{"INSERT INTO t SELECT 0, number, " + c.value + " FROM numbers(8)", "SELECT count() FROM t WHERE " + c.condition}
		Equal(t, c.column+": "+c.condition, Run(t, e, statements...), Run(t, one, statements...))
	}
}

func TestAnInsertAndAChangeFeedFromBeforeAnAdoptionGoOn(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	before := VersionAfter(t, e, "CREATE TABLE t"+shardedTable)
	body, feed := io.Pipe()
	params := url.Values{"query_id": {e.Database}, "max_query_size": {"100"}, "max_threads": {"1"}}
	finish := SendAsync(t, e, testcluster.Request{SQL: "INSERT INTO t FORMAT CSV", Params: params, Body: body})
	var rows strings.Builder
	for i := range 100_000 { // Too many for a batch, which would be made only once they have all come.
		fmt.Fprintf(&rows, "%d,%d,1,2100-01-01\n", i, i%97)
	}
	_, err := io.WriteString(feed, rows.String())
	Check(t, err)
	Eventually(t, Answers(e, "SELECT count() FROM system.processes WHERE read_bytes + memory_usage > 0 AND query_id = '"+e.Database+"'", "1"))
	Run(t, e, distributedOver("t", "k"))
	feed.Close()
	Check(t, finish().Err())
	wantHashedByK(t, e, "t")
	WantResult(t, e, fmt.Sprint("SELECT count() FROM t SETTINGS changes_since = ", before), "100000")
	WantResult(t, e, fmt.Sprint("SELECT count() FROM t SETTINGS as_of = ", before), "0")
}

func TestAnAdoptedKeyStandsInTheWayOfNoStatement(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ sql, key string }{
		{"ALTER TABLE t ADD COLUMN more String, MODIFY COLUMN k CODEC(ZSTD), MODIFY COLUMN d Date32", "k"},
		{"ALTER TABLE t UPDATE d = d + k WHERE k < 9", "k"},
		{"OPTIMIZE TABLE t FINAL DEDUPLICATE", "k"},
		{"ALTER TABLE t UPDATE k = 1 WHERE k < 9", ""},
		{"ALTER TABLE t RENAME COLUMN k TO j", ""},
		{"ALTER TABLE t MODIFY COLUMN k Nullable(String)", ""},
		{"ALTER TABLE t DROP COLUMN k", ""},
		{"ALTER TABLE t MODIFY COLUMN k UInt32 TTL d - INTERVAL 99 YEAR", ""},
		{"ALTER TABLE t DELETE WHERE _partition_id = '1'", ""},
		{"ALTER TABLE t MODIFY SETTING max_partitions_to_read = 2", ""},
		{"OPTIMIZE TABLE t FINAL DEDUPLICATE BY id, p", ""},
	} {
		e, one := InNewDatabase(t, SpreadCluster(t).Endpoint), InNewDatabase(t, Reference(t))
		Run(t, e, "CREATE TABLE t"+shardedTable, distributedOver("t", "k"))
		Run(t, one, "CREATE TABLE t"+shardedTable)
		read := "SELECT * FROM t ORDER BY ALL"
		if strings.Contains(c.sql, "DEDUPLICATE BY") { // Which of the equal rows stays is not defined.
			read = "SELECT id, p FROM t ORDER BY ALL"
		}
		const unmet = "ALTER TABLE t ADD CONSTRAINT later CHECK id > 100" // It does not concern the rows that are there.
		statements := []string{"INSERT INTO t" + shardedRows, unmet, c.sql + " SETTINGS mutations_sync = 2", read}
		Equal(t, c.sql, Run(t, e, statements...), Run(t, one, statements...))
		wantBucketKey(t, e, "t", c.key)
	}
}

func TestPartitionsMoveBetweenTablesThatDifferByAnAdoptedKey(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	e, one := InNewDatabase(t, nodes[0].Endpoint), InNewDatabase(t, Reference(t))
	Run(t, e, "CREATE TABLE t"+shardedTable, "CREATE TABLE dealt AS t", distributedOver("t", "k"), "CREATE TABLE twin AS t")
	Run(t, one, "CREATE TABLE t"+shardedTable, "CREATE TABLE dealt AS t", "CREATE TABLE twin AS t")
	const read = "SELECT * FROM (SELECT 1, * FROM t UNION ALL SELECT 2, * FROM dealt UNION ALL SELECT 3, * FROM twin) ORDER BY ALL"
	for _, sql := range []string{
		"INSERT INTO dealt" + shardedRows, "ALTER TABLE t ATTACH PARTITION 0 FROM dealt", "ALTER TABLE dealt MOVE PARTITION 1 TO TABLE t",
		"ALTER TABLE t REPLACE PARTITION 0 FROM dealt", "ALTER TABLE dealt REPLACE PARTITION 1 FROM t",
		"ALTER TABLE t ATTACH PARTITION 5 FROM dealt", "ALTER TABLE twin ATTACH PARTITION 1 FROM t",
		"ALTER TABLE t MOVE PARTITION 0 TO TABLE dealt",
	} {
		Equal(t, sql, Run(t, e, sql, read), Run(t, one, sql, read))
	}
	const replace = "ALTER TABLE t REPLACE PARTITION 0 FROM dealt"
	NewRoamingSession(t, nodes, e.Database).Run("BEGIN TRANSACTION", replace, "COMMIT")
	Equal(t, "after a transaction", Run(t, e, read), Run(t, one, replace, read))
	wantHashedByK(t, e, "t")
	wantHashedByK(t, e, "twin")

	Equal(t, "without the key", Run(t, e, "ALTER TABLE t RESET SETTING bucket_by", read), Run(t, one, read))
	wantBucketKey(t, e, "t", "")
}
