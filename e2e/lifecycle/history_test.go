package lifecycle

import (
	"bufio"
	"fmt"
	"testing"
	"time"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestQueryOutlastsRetentionOfItsDroppedTable(t *testing.T) {
	t.Parallel()
	const parts, rowsEach = 8, 80_000
	c, proxy := StartBehindProxy(t, WithShortRetention)
	FillNoise(t, c.Endpoint, "t", parts, rowsEach)
	packs, want := PacksOf(t, c.Endpoint, "t"), Run(t, c.Endpoint, "SELECT count(), sum(cityHash64(noise)) FROM t SETTINGS enable_filesystem_cache = 0") // A new node would warm what is cached.
	nodes := Scale(t, c, 2)

	// The client reads no further than the header, which holds the query up on a node with an empty cache.
	resp, err := nodes[1].Open(t.Context(), testcluster.Request{SQL: "SELECT cityHash64(noise), hex(noise) FROM t SETTINGS max_threads = 1, max_block_size = 8192"})
	Check(t, err)
	defer resp.Body.Close()
	Run(t, nodes[0].Endpoint, fmt.Sprintf("DELETE FROM t WHERE id %% %d != 0", rowsEach), "DROP TABLE t")
	OutlastRetention(t)
	Check(t, PacksStored(proxy.Storage, packs, parts)(t.Context()))

	proxy.Reset()
	var count, sum uint64
	rows := bufio.NewScanner(resp.Body)
	for ; rows.Scan(); count++ {
		var hash uint64
		if _, err := fmt.Sscan(rows.Text(), &hash); err != nil {
			t.Fatalf("row %d is %q", count, rows.Text())
		}
		sum += hash
	}
	Check(t, rows.Err())
	Equal(t, "the rows and their hashes", fmt.Sprintf("%d\t%d", count, sum), want)
	cold := len(proxy.Requests(testcluster.Reads(layout.Packs)))
	if t.Logf("%d GETs of packs after retention had passed", cold); cold == 0 {
		t.Error("the query had nothing left to read from S3")
	}
	Eventually(t, PacksStored(proxy.Storage, packs, 0))
}

func TestCloneOutlivesItsMutatedAndDroppedSource(t *testing.T) {
	t.Parallel()
	c, proxy := StartBehindProxy(t, WithShortRetention)
	e := c.Endpoint
	want := FillNoise(t, e, "source", 2, 1000)
	shared := PacksOf(t, e, "source")
	Run(t, e, "CREATE TABLE copy CLONE AS source", "SYSTEM STOP MERGES copy", "DELETE FROM source WHERE id % 2 = 0")
	mutated := PacksOf(t, e, "source")
	Run(t, e, "DROP TABLE source")
	Eventually(t, PacksStored(proxy.Storage, mutated, 0))
	WantResult(t, Scale(t, c, 2)[1].Endpoint, NoiseDigest+"copy", want)
	Run(t, e, "DROP TABLE copy")
	Eventually(t, PacksStored(proxy.Storage, shared, 0))
}

func TestSnapshotKeepsItsVersionUntilItIsDropped(t *testing.T) {
	t.Parallel()
	c, proxy := StartBehindProxy(t, WithShortRetention)
	e := c.Endpoint
	want := FillNoise(t, e, "t", 2, 1000)
	kept := PacksOf(t, e, "t")
	Run(t, e, "CREATE SNAPSHOT before", "CREATE SNAPSHOT IF NOT EXISTS before", "DELETE FROM t WHERE id % 2 = 0")
	mutated, later := PacksOf(t, e, "t"), Succeed(t, e, testcluster.Request{SQL: NoiseDigest + "t"}).Version()
	Run(t, e, "DROP TABLE t")
	Eventually(t, PacksStored(proxy.Storage, mutated, 0))

	WantResult(t, Scale(t, c, 2)[1].Endpoint, NoiseDigest+"t SETTINGS as_of = 'before'", want)
	WantResult(t, e, "SELECT name FROM system.snapshots", "before")
	for _, sql := range []string{NoiseDigest + "t", "CREATE TABLE copy CLONE AS t", "CREATE SNAPSHOT late"} {
		WantError(t, Attempt(t, e, fmt.Sprint(sql, " SETTINGS as_of = ", later)), CodeBadArguments, "not retained")
	}
	WantError(t, Attempt(t, e, NoiseDigest+"t SETTINGS as_of = '2001-01-01 00:00:00'"), CodeBadArguments, "not retained")
	WantError(t, Attempt(t, e, "UNDROP TABLE t"), CodeUnknownTable, "retention")

	Run(t, e, "DROP SNAPSHOT before")
	WantError(t, Attempt(t, e, NoiseDigest+"t SETTINGS as_of = 'before'"), CodeBadArguments, "before")
	Eventually(t, PacksStored(proxy.Storage, kept, 0))
}

func TestStoppedCollectionKeepsEveryPack(t *testing.T) {
	t.Parallel()
	c, proxy := StartBehindProxy(t, WithShortRetention)
	e := c.Endpoint
	want := FillNoise(t, e, "t", 2, 1000)
	packs := PacksOf(t, e, "t")
	Run(t, e, "SYSTEM STOP COLLECTION", "DROP TABLE t")
	OutlastRetention(t)
	Check(t, PacksStored(proxy.Storage, packs, 2)(t.Context()))
	Equal(t, "the table, undropped", Run(t, e, "UNDROP TABLE t", NoiseDigest+"t"), want)
	Run(t, e, "DROP TABLE t", "SYSTEM START COLLECTION")
	Eventually(t, PacksStored(proxy.Storage, packs, 0))
}

func TestPastVersionsAnswerAsTheyDid(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	fillFourParts(t, e)
	const sql = "SELECT count(), sum(cityHash64(*)) FROM t"
	past := map[string]string{}
	for _, change := range []string{
		"UPDATE t SET v = id WHERE p = 1", "ALTER TABLE t RENAME COLUMN v TO w", "ALTER TABLE t DROP PARTITION 2",
		"ALTER TABLE t MODIFY SETTING buckets = 2", "TRUNCATE TABLE t", "DROP TABLE t",
	} {
		reply := Succeed(t, e, testcluster.Request{SQL: sql})
		past[fmt.Sprint(reply.Version())], past["'"+time.Now().UTC().Format(time.RFC3339Nano)+"'"] = reply.Body, reply.Body
		Run(t, e, "SELECT sleep(0.002)", change) // A commit's time is kept to the millisecond.
	}
	for asOf, want := range past {
		Equal(t, "as of "+asOf, Run(t, e, sql+" SETTINGS as_of = "+asOf)+"\n", want)
	}
}

func TestUndropBringsBackRowsAndDetachedParts(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	fillFourParts(t, e)
	Run(t, e, "ALTER TABLE t DETACH PARTITION 3", "DROP TABLE t")
	WantError(t, Attempt(t, e, "SELECT count() FROM t"), CodeUnknownTable)
	Equal(t, "the rows after UNDROP", Run(t, e, "UNDROP TABLE t", "SELECT count(), max(id) FROM t"), "750\t749")
	Equal(t, "the rows after ATTACH", Run(t, e, "ALTER TABLE t ATTACH PARTITION 3", "SELECT count(), max(id) FROM t"), "1000\t999")
	WantError(t, Attempt(t, e, "UNDROP TABLE never"), CodeUnknownTable, "never")
}

func TestClonesAndPartitionCommandsWriteNoData(t *testing.T) {
	t.Parallel()
	c, proxy := StartBehindProxy(t, testcluster.Options{})
	e := c.Endpoint
	PauseMaintenance(t, e)
	fillFourParts(t, e)
	proxy.Reset()
	Run(t, e, "CREATE SNAPSHOT whole", "CREATE TABLE u CLONE AS t", "ALTER TABLE u DROP PARTITION 0", "ALTER TABLE t MOVE PARTITION 1 TO TABLE u",
		"ALTER TABLE u ATTACH PARTITION 2 FROM t", "ALTER TABLE t REPLACE PARTITION 2 FROM u", "ALTER TABLE t DETACH PARTITION 3",
		"ALTER TABLE t ATTACH PARTITION 3", "EXCHANGE TABLES t AND u", "RENAME TABLE u TO v", "DROP TABLE v", "UNDROP TABLE v",
		"CREATE TABLE old CLONE AS t SETTINGS as_of = 'whole'", "ALTER TABLE old ADD COLUMN x UInt8", "ALTER TABLE old MODIFY SETTING buckets = 2")
	for table, want := range map[string]string{"t": "[0,500,500,250]", "v": "[250,0,500,250]", "old": "[250,250,250,250]"} {
		WantResult(t, e, "SELECT countResample(0, 4, 1)(p) FROM "+table, want)
	}
	Equal(t, "writes of packs", len(proxy.Requests(testcluster.Writes(layout.Packs))), 0)
}
