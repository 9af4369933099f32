package cluster

import (
	"context"
	"fmt"
	"slices"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

func TestNewOwnersWarmWhatWasHotAndNoMore(t *testing.T) {
	t.Parallel()
	s3 := NewProxy(t, NewStorage(t))
	c := StartCluster(t, testcluster.Options{Storage: &s3.Storage, Flags: []string{"--split-min-bytes", "1MiB"}})
	PauseMaintenance(t, c.Endpoint)
	const rows, coldBytes = 240_000, 56 * 240_000
	Run(t, c.Endpoint,
		"CREATE TABLE wide (id UInt64, `a hot.one` Nullable(UInt64), noise FixedString(56) CODEC(NONE), PROJECTION p (SELECT id % 9000, sum(cityHash64(id)) GROUP BY id % 9000)) "+
			"ENGINE = MergeTree PARTITION BY id % 8 ORDER BY id SETTINGS min_bytes_for_wide_part = 0",
		"INSERT INTO wide SELECT id, cityHash64(id), noise FROM ("+NoiseRows(Seed(t), 0, rows)+")",
		"CREATE TABLE small "+NoiseTable, "INSERT INTO small "+NoiseRows(1, 0, 5000))
	hot := []string{"SELECT sum(`a hot.one`) FROM wide", "SELECT id % 9000 AS k, sum(cityHash64(id)) FROM wide GROUP BY k ORDER BY k LIMIT 1", NoiseDigest + "small"}
	var want []string
	for _, sql := range hot {
		want = append(want, Run(t, c.Endpoint, sql))
	}
	wantWarm := func(when string, nodes []testcluster.Node) {
		t.Helper()
		Equal(t, "bytes fetched by the first queries "+when, FetchedBy(s3, func() {
			for _, n := range nodes {
				for i, sql := range hot {
					WantResult(t, n.Endpoint, sql, want[i])
				}
			}
		}), 0)
	}

	var nodes []testcluster.Node
	if fetched := FetchedBy(s3, func() { nodes = Scale(t, c, 2) }); fetched == 0 || fetched > coldBytes/4 {
		t.Errorf("the new node fetched %d bytes, and its half of the cold column is %d", fetched, coldBytes/2)
	}
	Equal(t, "nodes that scan", Succeed(t, nodes[1].Endpoint, testcluster.Request{SQL: hot[0]}).Nodes(), 2)
	wantWarm("after scaling out", nodes)
	_, err := adminv1.NewAdminServiceClient(dial(t, c.Admin)).Drain(t.Context(), &adminv1.DrainRequest{NodeId: nodes[0].ID})
	Check(t, err)
	wantWarm("after scaling in", nodes[1:])

	nodes = Scale(t, c, 2)
	const partition = NoiseDigest + "wide WHERE id % 8 = 3"
	if fetched := FetchedBy(s3, func() { Run(t, c.Endpoint, "SYSTEM PREWARM TABLE wide PARTITION 3") }); fetched < coldBytes/8 || fetched > coldBytes/4 {
		t.Errorf("prewarming an eighth of %d bytes fetched %d", coldBytes, fetched)
	}
	Equal(t, "bytes fetched for a prewarmed partition", FetchedBy(s3, func() { Run(t, nodes[0].Endpoint, partition) }), 0)
	Run(t, c.Endpoint, "SYSTEM PREWARM MARK CACHE wide", "SYSTEM PREWARM default.wide")
	Equal(t, "bytes fetched for a prewarmed table", FetchedBy(s3, func() { Run(t, nodes[1].Endpoint, NoiseDigest+"wide") }), 0)
	WantError(t, Do(t, c.Endpoint, testcluster.Request{SQL: "SYSTEM PREWARM absent"}), 60, "absent")
	WantError(t, Do(t, c.Endpoint, testcluster.Request{SQL: "SYSTEM PREWARM wide PARTITION 1) FROM x"}), 62)
}

func TestDroppedCachesAreFilledAgainWithFewerGetsThanFiles(t *testing.T) {
	t.Parallel()
	s3 := NewProxy(t, NewStorage(t))
	e := StartCluster(t, testcluster.Options{Storage: &s3.Storage}).Endpoint
	PauseMaintenance(t, e)
	const parts, rows = 24, 240_000
	Run(t, e, fmt.Sprintf("CREATE TABLE t (n UInt32, a UInt64, b UInt64, c UInt64) ENGINE = MergeTree PARTITION BY n %% %d ORDER BY n SETTINGS min_bytes_for_wide_part = 0", parts),
		fmt.Sprintf("INSERT INTO t SELECT number, cityHash64(number, 1), cityHash64(number, 2), cityHash64(number, 3) FROM numbers(%d)", rows))
	want := Run(t, e, fmt.Sprintf("SELECT sum(cityHash64(number, 1) + cityHash64(number, 2) + cityHash64(number, 3)) FROM numbers(%d)", rows))
	scan := func() { WantResult(t, e, "SELECT sum(a + b + c) FROM t", want) }
	scan()
	Equal(t, "bytes fetched when warm", FetchedBy(s3, scan), 0)
	Run(t, e, "SYSTEM UNLOAD PRIMARY KEY", "SYSTEM DROP MARK CACHE", "SYSTEM DROP FILESYSTEM CACHE")
	if fetched := FetchedBy(s3, scan); fetched < 3*8*rows {
		t.Errorf("three columns of %d rows came in %d bytes", rows, fetched)
	}
	if gets := len(s3.Requests(testcluster.Reads(layout.Packs))); gets >= (1+3)*parts {
		t.Errorf("the indexes and three columns of %d parts took %d GETs", parts, gets)
	}
}

func TestWarmingIsBoundedInTime(t *testing.T) {
	t.Parallel()
	storage := NewStorage(t)
	metad, s3 := StartMetad(t, StartEtcd(t), storage), NewProxy(t, storage)
	first := StartComputed(t, "first", metad.Addr, storage, SplitAll...)
	books := FillLedger(t, first.Endpoint)
	Check(t, books.Verifier(first.Endpoint)(t.Context()))
	lift := s3.Inject(testcluster.Stall, testcluster.Reads(layout.Packs))
	second := StartComputed(t, "second", metad.Addr, s3.Storage, slices.Concat(SplitAll, []string{"--warm-timeout", "300ms"})...)
	nodes := NodesOf(t, metad.Admin, 2)
	Contains(t, "the log", second.Logs(), "without being fully warm")
	lift()
	books.WantOn(t, nodes)
}

func TestLongAScanOfFiveTimesTheCacheLeavesTheHotSet(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	const cacheBytes, hotBytes = 16 << 20, 2 << 20
	s3 := NewProxy(t, NewStorage(t))
	e := StartCluster(t, testcluster.Options{Storage: &s3.Storage, Flags: []string{"--cache-bytes", fmt.Sprint(cacheBytes)}}).Endpoint
	PauseMaintenance(t, e)
	Run(t, e, "CREATE TABLE events (id UInt64, n UInt64 CODEC(NONE)) ENGINE = MergeTree ORDER BY id",
		fmt.Sprintf("INSERT INTO events SELECT number, number FROM numbers(%d)", 5*cacheBytes/8),
		"CREATE TABLE sums (n UInt64) ENGINE = MergeTree ORDER BY ()")
	// The hot set is part of the table that is scanned, and the two queries differ only in a literal.
	const query = "SELECT sum(n) FROM events WHERE id < %d SETTINGS max_threads = 16"
	hot := func() { Run(t, e, fmt.Sprintf(query, hotBytes/8)) }
	awaitCached := func(query func()) {
		Eventually(t, func(context.Context) error {
			if fetched := FetchedBy(s3, query); fetched > 0 {
				return fmt.Errorf("%d bytes are not cached", fetched)
			}
			return nil
		})
	}
	awaitCached(hot)
	for _, scan := range []string{fmt.Sprintf(query, 5*cacheBytes), "INSERT INTO sums SELECT max(n) FROM events SETTINGS max_threads = 16"} {
		if fetched := FetchedBy(s3, func() { Run(t, e, scan) }); fetched < 4*cacheBytes {
			t.Errorf("%s fetched only %d bytes", scan, fetched)
		}
		Equal(t, "bytes fetched for the hot set after "+scan, FetchedBy(s3, hot), 0)
	}

	// This one looks like a scan, until it has run once.
	awaitCached(func() { Run(t, e, "SELECT n FROM events ORDER BY id DESC LIMIT 1 SETTINGS max_threads = 1") })
	WantError(t, Do(t, e, testcluster.Request{SQL: "SYSTEM PREWARM events"}), 243, "--cache-bytes")
}
