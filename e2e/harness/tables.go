package harness

import (
	"fmt"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// WithNumbers returns the 3-node cluster's front address, in a new database whose table t has the numbers below 1000.
func WithNumbers(t *testing.T) testcluster.Endpoint {
	t.Helper()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (n UInt64) ENGINE = MergeTree PARTITION BY n % 3 ORDER BY n SETTINGS buckets = 3",
		"INSERT INTO t SELECT * FROM numbers(1000)")
	return e
}

// NoiseTable stores 56 bytes a row without compression.
const NoiseTable = "(id UInt64, noise FixedString(56) CODEC(NONE)) ENGINE = MergeTree ORDER BY id"

// NoiseRows selects rows for a NoiseTable.
func NoiseRows(seed uint64, from, count int) string {
	return fmt.Sprintf("SELECT number AS id, toFixedString(repeat(reinterpretAsString(cityHash64(number, %d)), 7), 56) AS noise "+
		"FROM numbers(%d, %d)", seed, from, count)
}

// NoiseDigest begins a query for the count and checksum of a NoiseTable's rows.
const NoiseDigest = "SELECT count(), sum(cityHash64(id, noise)) FROM "

// FillNoise makes a table with a pack for each of its parts, and returns its NoiseDigest.
func FillNoise(t testing.TB, e testcluster.Endpoint, table string, parts, rowsEach int) string {
	t.Helper()
	s := Seed(t)
	Run(t, e, "CREATE TABLE "+table+" "+NoiseTable, "SYSTEM STOP MERGES "+table)
	for i := range parts {
		Run(t, e, "INSERT INTO "+table+" "+NoiseRows(s, i*rowsEach, rowsEach))
	}
	return Run(t, Reference(t), NoiseDigest+"("+NoiseRows(s, 0, parts*rowsEach)+")")
}

const (
	// ReplicatedEngine is the engine clause of a table that drops repeated inserts by default.
	ReplicatedEngine = " ENGINE = ReplicatedMergeTree('/tables/{shard}/t', '{replica}') ORDER BY tuple()"
	// WindowSetting makes a plain MergeTree drop repeated inserts.
	WindowSetting = " SETTINGS non_replicated_deduplication_window = 100"
	// WindowEngine is the engine clause of a table with WindowSetting.
	WindowEngine = " ENGINE = MergeTree ORDER BY tuple()" + WindowSetting
)
