package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const shortRetention = 2 * time.Second

var forgetful = testcluster.Options{Flags: []string{"--retention", shortRetention.String()}, Env: checkpointsOften}

// outlastRetention returns once collection has had its chance at all that is dead by now. Where something
// rightly holds it back, there is nothing but the clock to show that.
func outlastRetention(t testing.TB) {
	t.Helper()
	end := time.Now().Add(3 * shortRetention)
	eventually(t, func(context.Context) error {
		if time.Now().Before(end) {
			return errors.New("retention has not passed")
		}
		return nil
	})
}

// fillNoise makes a table with a pack for each of its parts, and returns its noiseDigest.
func fillNoise(t testing.TB, e testcluster.Endpoint, table string, parts, rowsEach int) string {
	t.Helper()
	s := seed(t)
	run(t, e, "CREATE TABLE "+table+" "+noiseTable, "SYSTEM STOP MERGES "+table)
	for i := range parts {
		run(t, e, "INSERT INTO "+table+" "+noiseRows(s, i*rowsEach, rowsEach))
	}
	return run(t, reference(t), noiseDigest+"("+noiseRows(s, 0, parts*rowsEach)+")")
}

func TestQueryOutlastsRetentionOfItsDroppedTable(t *testing.T) {
	t.Parallel()
	const parts, rowsEach = 8, 80_000
	c, proxy := upBehindProxy(t, forgetful)
	fillNoise(t, c.Endpoint, "t", parts, rowsEach)
	packs, want := packsOf(t, c.Endpoint, "t"), run(t, c.Endpoint, "SELECT count(), sum(cityHash64(noise)) FROM t SETTINGS enable_filesystem_cache = 0") // A new node would warm what is cached.
	nodes := scale(t, c, 2)

	// The client reads no further than the header, which holds the query up on a node with an empty cache.
	resp, err := nodes[1].Open(t.Context(), testcluster.Request{SQL: "SELECT cityHash64(noise), hex(noise) FROM t SETTINGS max_threads = 1, max_block_size = 8192"})
	check(t, err)
	defer resp.Body.Close()
	run(t, nodes[0].Endpoint, fmt.Sprintf("DELETE FROM t WHERE id %% %d != 0", rowsEach), "DROP TABLE t")
	outlastRetention(t)
	check(t, packsStored(proxy.Storage, packs, parts)(t.Context()))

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
	check(t, rows.Err())
	equal(t, "the rows and their hashes", fmt.Sprintf("%d\t%d", count, sum), want)
	cold := len(proxy.Requests(testcluster.Reads(layout.Packs)))
	if t.Logf("%d GETs of packs after retention had passed", cold); cold == 0 {
		t.Error("the query had nothing left to read from S3")
	}
	eventually(t, packsStored(proxy.Storage, packs, 0))
}

func TestCloneOutlivesItsMutatedAndDroppedSource(t *testing.T) {
	t.Parallel()
	c, proxy := upBehindProxy(t, forgetful)
	e := c.Endpoint
	want := fillNoise(t, e, "source", 2, 1000)
	shared := packsOf(t, e, "source")
	run(t, e, "CREATE TABLE copy CLONE AS source", "SYSTEM STOP MERGES copy", "DELETE FROM source WHERE id % 2 = 0")
	mutated := packsOf(t, e, "source")
	run(t, e, "DROP TABLE source")
	eventually(t, packsStored(proxy.Storage, mutated, 0))
	wantResult(t, scale(t, c, 2)[1].Endpoint, noiseDigest+"copy", want)
	run(t, e, "DROP TABLE copy")
	eventually(t, packsStored(proxy.Storage, shared, 0))
}

func TestSnapshotKeepsItsVersionUntilItIsDropped(t *testing.T) {
	t.Parallel()
	c, proxy := upBehindProxy(t, forgetful)
	e := c.Endpoint
	want := fillNoise(t, e, "t", 2, 1000)
	kept := packsOf(t, e, "t")
	run(t, e, "CREATE SNAPSHOT before", "CREATE SNAPSHOT IF NOT EXISTS before", "DELETE FROM t WHERE id % 2 = 0")
	mutated, later := packsOf(t, e, "t"), succeed(t, e, testcluster.Request{SQL: noiseDigest + "t"}).Version()
	run(t, e, "DROP TABLE t")
	eventually(t, packsStored(proxy.Storage, mutated, 0))

	wantResult(t, scale(t, c, 2)[1].Endpoint, noiseDigest+"t SETTINGS as_of = 'before'", want)
	wantResult(t, e, "SELECT name FROM system.snapshots", "before")
	for _, sql := range []string{noiseDigest + "t", "CREATE TABLE copy CLONE AS t", "CREATE SNAPSHOT late"} {
		wantError(t, attempt(t, e, fmt.Sprint(sql, " SETTINGS as_of = ", later)), codeBadArguments, "not retained")
	}
	wantError(t, attempt(t, e, noiseDigest+"t SETTINGS as_of = '2001-01-01 00:00:00'"), codeBadArguments, "not retained")
	wantError(t, attempt(t, e, "UNDROP TABLE t"), codeUnknownTable, "retention")

	run(t, e, "DROP SNAPSHOT before")
	wantError(t, attempt(t, e, noiseDigest+"t SETTINGS as_of = 'before'"), codeBadArguments, "before")
	eventually(t, packsStored(proxy.Storage, kept, 0))
}

func TestStoppedCollectionKeepsEveryPack(t *testing.T) {
	t.Parallel()
	c, proxy := upBehindProxy(t, forgetful)
	e := c.Endpoint
	want := fillNoise(t, e, "t", 2, 1000)
	packs := packsOf(t, e, "t")
	run(t, e, "SYSTEM STOP COLLECTION", "DROP TABLE t")
	outlastRetention(t)
	check(t, packsStored(proxy.Storage, packs, 2)(t.Context()))
	equal(t, "the table, undropped", run(t, e, "UNDROP TABLE t", noiseDigest+"t"), want)
	run(t, e, "DROP TABLE t", "SYSTEM START COLLECTION")
	eventually(t, packsStored(proxy.Storage, packs, 0))
}

func TestPastVersionsAnswerAsTheyDid(t *testing.T) {
	t.Parallel()
	e := inNewDatabase(t, spreadCluster(t).Endpoint)
	fillFourParts(t, e)
	const sql = "SELECT count(), sum(cityHash64(*)) FROM t"
	past := map[string]string{}
	for _, change := range []string{
		"UPDATE t SET v = id WHERE p = 1", "ALTER TABLE t RENAME COLUMN v TO w", "ALTER TABLE t DROP PARTITION 2",
		"ALTER TABLE t MODIFY SETTING buckets = 2", "TRUNCATE TABLE t", "DROP TABLE t",
	} {
		reply := succeed(t, e, testcluster.Request{SQL: sql})
		past[fmt.Sprint(reply.Version())], past["'"+time.Now().UTC().Format(time.RFC3339Nano)+"'"] = reply.Body, reply.Body
		run(t, e, "SELECT sleep(0.002)", change) // A commit's time is kept to the millisecond.
	}
	for asOf, want := range past {
		equal(t, "as of "+asOf, run(t, e, sql+" SETTINGS as_of = "+asOf)+"\n", want)
	}
}

func TestUndropBringsBackRowsAndDetachedParts(t *testing.T) {
	t.Parallel()
	e := inNewDatabase(t, spreadCluster(t).Endpoint)
	fillFourParts(t, e)
	run(t, e, "ALTER TABLE t DETACH PARTITION 3", "DROP TABLE t")
	wantError(t, attempt(t, e, "SELECT count() FROM t"), codeUnknownTable)
	equal(t, "the rows after UNDROP", run(t, e, "UNDROP TABLE t", "SELECT count(), max(id) FROM t"), "750\t749")
	equal(t, "the rows after ATTACH", run(t, e, "ALTER TABLE t ATTACH PARTITION 3", "SELECT count(), max(id) FROM t"), "1000\t999")
	wantError(t, attempt(t, e, "UNDROP TABLE never"), codeUnknownTable, "never")
}

func TestClonesAndPartitionCommandsWriteNoData(t *testing.T) {
	t.Parallel()
	c, proxy := upBehindProxy(t, testcluster.Options{})
	e := c.Endpoint
	pauseMaintenance(t, e)
	fillFourParts(t, e)
	proxy.Reset()
	run(t, e, "CREATE SNAPSHOT whole", "CREATE TABLE u CLONE AS t", "ALTER TABLE u DROP PARTITION 0", "ALTER TABLE t MOVE PARTITION 1 TO TABLE u",
		"ALTER TABLE u ATTACH PARTITION 2 FROM t", "ALTER TABLE t REPLACE PARTITION 2 FROM u", "ALTER TABLE t DETACH PARTITION 3",
		"ALTER TABLE t ATTACH PARTITION 3", "EXCHANGE TABLES t AND u", "RENAME TABLE u TO v", "DROP TABLE v", "UNDROP TABLE v",
		"CREATE TABLE old CLONE AS t SETTINGS as_of = 'whole'", "ALTER TABLE old ADD COLUMN x UInt8", "ALTER TABLE old MODIFY SETTING buckets = 2")
	for table, want := range map[string]string{"t": "[0,500,500,250]", "v": "[250,0,500,250]", "old": "[250,250,250,250]"} {
		wantResult(t, e, "SELECT countResample(0, 4, 1)(p) FROM "+table, want)
	}
	equal(t, "writes of packs", len(proxy.Requests(testcluster.Writes(layout.Packs))), 0)
}
