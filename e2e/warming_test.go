package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// fetchedBy returns the bytes of packs that S3 serves while do runs.
func fetchedBy(s3 *testcluster.Proxy, do func()) (bytes int64) {
	s3.Reset()
	do()
	for _, r := range s3.Requests(testcluster.Reads(layout.Packs)) {
		bytes += r.Fetched
	}
	return bytes
}

func TestNewOwnersWarmWhatWasHotAndNoMore(t *testing.T) {
	t.Parallel()
	s3 := newProxy(t, newStorage(t))
	c := up(t, testcluster.Options{Storage: &s3.Storage, Flags: []string{"--split-min-bytes", "1MiB"}})
	pauseMaintenance(t, c.Endpoint)
	const rows, coldBytes = 240_000, 56 * 240_000
	run(t, c.Endpoint,
		"CREATE TABLE wide (id UInt64, `a hot.one` Nullable(UInt64), noise FixedString(56) CODEC(NONE), PROJECTION p (SELECT id % 9000, sum(cityHash64(id)) GROUP BY id % 9000)) "+
			"ENGINE = MergeTree PARTITION BY id % 8 ORDER BY id SETTINGS min_bytes_for_wide_part = 0",
		"INSERT INTO wide SELECT id, cityHash64(id), noise FROM ("+noiseRows(seed(t), 0, rows)+")",
		"CREATE TABLE small "+noiseTable, "INSERT INTO small "+noiseRows(1, 0, 5000))
	hot := []string{"SELECT sum(`a hot.one`) FROM wide", "SELECT id % 9000 AS k, sum(cityHash64(id)) FROM wide GROUP BY k ORDER BY k LIMIT 1", noiseDigest + "small"}
	var want []string
	for _, sql := range hot {
		want = append(want, run(t, c.Endpoint, sql))
	}
	wantWarm := func(when string, nodes []testcluster.Node) {
		t.Helper()
		equal(t, "bytes fetched by the first queries "+when, fetchedBy(s3, func() {
			for _, n := range nodes {
				for i, sql := range hot {
					wantResult(t, n.Endpoint, sql, want[i])
				}
			}
		}), 0)
	}

	var nodes []testcluster.Node
	if fetched := fetchedBy(s3, func() { nodes = scale(t, c, 2) }); fetched == 0 || fetched > coldBytes/4 {
		t.Errorf("the new node fetched %d bytes, and its half of the cold column is %d", fetched, coldBytes/2)
	}
	equal(t, "nodes that scan", succeed(t, nodes[1].Endpoint, testcluster.Request{SQL: hot[0]}).Nodes(), 2)
	wantWarm("after scaling out", nodes)
	_, err := adminv1.NewAdminServiceClient(dial(t, c.Admin)).Drain(t.Context(), &adminv1.DrainRequest{NodeId: nodes[0].ID})
	check(t, err)
	wantWarm("after scaling in", nodes[1:])

	nodes = scale(t, c, 2)
	const partition = noiseDigest + "wide WHERE id % 8 = 3"
	if fetched := fetchedBy(s3, func() { run(t, c.Endpoint, "SYSTEM PREWARM TABLE wide PARTITION 3") }); fetched < coldBytes/8 || fetched > coldBytes/4 {
		t.Errorf("prewarming an eighth of %d bytes fetched %d", coldBytes, fetched)
	}
	equal(t, "bytes fetched for a prewarmed partition", fetchedBy(s3, func() { run(t, nodes[0].Endpoint, partition) }), 0)
	run(t, c.Endpoint, "SYSTEM PREWARM MARK CACHE wide", "SYSTEM PREWARM default.wide")
	equal(t, "bytes fetched for a prewarmed table", fetchedBy(s3, func() { run(t, nodes[1].Endpoint, noiseDigest+"wide") }), 0)
	wantError(t, do(t, c.Endpoint, testcluster.Request{SQL: "SYSTEM PREWARM absent"}), 60, "absent")
	wantError(t, do(t, c.Endpoint, testcluster.Request{SQL: "SYSTEM PREWARM wide PARTITION 1) FROM x"}), 62)
}

func TestDroppedCachesAreFilledAgainWithFewerGetsThanFiles(t *testing.T) {
	t.Parallel()
	s3 := newProxy(t, newStorage(t))
	e := up(t, testcluster.Options{Storage: &s3.Storage}).Endpoint
	pauseMaintenance(t, e)
	const parts, rows = 24, 240_000
	run(t, e, fmt.Sprintf("CREATE TABLE t (n UInt32, a UInt64, b UInt64, c UInt64) ENGINE = MergeTree PARTITION BY n %% %d ORDER BY n SETTINGS min_bytes_for_wide_part = 0", parts),
		fmt.Sprintf("INSERT INTO t SELECT number, cityHash64(number, 1), cityHash64(number, 2), cityHash64(number, 3) FROM numbers(%d)", rows))
	want := run(t, e, fmt.Sprintf("SELECT sum(cityHash64(number, 1) + cityHash64(number, 2) + cityHash64(number, 3)) FROM numbers(%d)", rows))
	scan := func() { wantResult(t, e, "SELECT sum(a + b + c) FROM t", want) }
	scan()
	equal(t, "bytes fetched when warm", fetchedBy(s3, scan), 0)
	run(t, e, "SYSTEM UNLOAD PRIMARY KEY", "SYSTEM DROP MARK CACHE", "SYSTEM DROP FILESYSTEM CACHE")
	if fetched := fetchedBy(s3, scan); fetched < 3*8*rows {
		t.Errorf("three columns of %d rows came in %d bytes", rows, fetched)
	}
	if gets := len(s3.Requests(testcluster.Reads(layout.Packs))); gets >= (1+3)*parts {
		t.Errorf("the indexes and three columns of %d parts took %d GETs", parts, gets)
	}
}

func TestWarmingIsBoundedInTime(t *testing.T) {
	t.Parallel()
	storage := newStorage(t)
	metad, s3 := startMetad(t, startEtcd(t), storage), newProxy(t, storage)
	first := startComputed(t, "first", metad.Addr, storage, splitAll...)
	books := fillLedger(t, first.Endpoint)
	check(t, books.holds(first.Endpoint)(t.Context()))
	lift := s3.Inject(testcluster.Stall, testcluster.Reads(layout.Packs))
	second := startComputed(t, "second", metad.Addr, s3.Storage, slices.Concat(splitAll, []string{"--warm-timeout", "300ms"})...)
	nodes := nodesOf(t, metad.Admin, 2)
	contains(t, "the log", second.Logs(), "without being fully warm")
	lift()
	books.wantOn(t, nodes)
}

func TestLongAScanOfFiveTimesTheCacheLeavesTheHotSet(t *testing.T) {
	skipUnlessLong(t)
	t.Parallel()
	const cacheBytes, hotBytes = 16 << 20, 2 << 20
	s3 := newProxy(t, newStorage(t))
	e := up(t, testcluster.Options{Storage: &s3.Storage, Flags: []string{"--cache-bytes", fmt.Sprint(cacheBytes)}}).Endpoint
	pauseMaintenance(t, e)
	run(t, e, "CREATE TABLE events (id UInt64, n UInt64 CODEC(NONE)) ENGINE = MergeTree ORDER BY id",
		fmt.Sprintf("INSERT INTO events SELECT number, number FROM numbers(%d)", 5*cacheBytes/8),
		"CREATE TABLE sums (n UInt64) ENGINE = MergeTree ORDER BY ()")
	// The hot set is part of the table that is scanned, and the two queries differ only in a literal.
	const query = "SELECT sum(n) FROM events WHERE id < %d SETTINGS max_threads = 16"
	hot := func() { run(t, e, fmt.Sprintf(query, hotBytes/8)) }
	awaitCached := func(query func()) {
		eventually(t, func(context.Context) error {
			if fetched := fetchedBy(s3, query); fetched > 0 {
				return fmt.Errorf("%d bytes are not cached", fetched)
			}
			return nil
		})
	}
	awaitCached(hot)
	for _, scan := range []string{fmt.Sprintf(query, 5*cacheBytes), "INSERT INTO sums SELECT max(n) FROM events SETTINGS max_threads = 16"} {
		if fetched := fetchedBy(s3, func() { run(t, e, scan) }); fetched < 4*cacheBytes {
			t.Errorf("%s fetched only %d bytes", scan, fetched)
		}
		equal(t, "bytes fetched for the hot set after "+scan, fetchedBy(s3, hot), 0)
	}

	// This one looks like a scan, until it has run once.
	awaitCached(func() { run(t, e, "SELECT n FROM events ORDER BY id DESC LIMIT 1 SETTINGS max_threads = 1") })
	wantError(t, do(t, e, testcluster.Request{SQL: "SYSTEM PREWARM events"}), 243, "--cache-bytes")
}
