package write

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// residentBytes is the memory that a process has resident now. It needs Linux.
func residentBytes(t testing.TB, pid int) int64 {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	Check(t, err)
	var size, resident int64
	_, err = fmt.Sscan(string(text), &size, &resident)
	Check(t, err)
	return resident * int64(os.Getpagesize())
}

// gauge is a size that must level off. It may wander by slack bytes.
type gauge struct {
	name    string
	slack   int64
	read    func() int64
	samples []int64
}

// wantLevel compares the lowest of the last three tenths with the highest of the second to the fifth, which
// allows for a size that rises and falls. Steady growth from nothing would make it 1.6 times as much.
func (g *gauge) wantLevel(t testing.TB) {
	t.Helper()
	if early, late := slices.Max(g.samples[1:5]), slices.Min(g.samples[7:]); late > early+early/10+g.slack {
		t.Errorf("%s keeps growing: %v", g.name, g.samples)
	}
}

func TestLongSmallInsertsSettleAndSizesLevelOff(t *testing.T) {
	SkipUnlessLong(t)
	const inserts, clients, rowsEach, keyedEvery = 10_000, 4, 20, 10
	etcd, proxy := StartEtcd(t), NewProxy(t, NewStorage(t))
	metad := StartMetad(t, etcd, proxy.Storage, "--retention", "5s")
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL}, Logger: zap.NewNop()})
	Check(t, err)
	defer client.Close()
	gauges := []*gauge{{name: "etcd in use", slack: 256 << 10, read: func() int64 {
		status, err := client.Status(t.Context(), etcd.URL)
		Check(t, err)
		return status.DbSizeInUse
	}}}
	watch := func(name string, pid int) {
		gauges = append(gauges, &gauge{name: name, slack: 16 << 20, read: func() int64 { return residentBytes(t, pid) }})
	}
	watch("metad", metad.PID())
	var nodes []testcluster.Endpoint
	for _, id := range []string{"one", "two"} {
		node := StartComputed(t, id, metad.Addr, proxy.Storage)
		nodes = append(nodes, node.Endpoint)
		watch("node "+id, node.PID())
		watch("engine "+id, EnginePID(t, node.PID()))
	}
	e, s := nodes[0], Seed(t)
	Run(t, e, "CREATE TABLE plain "+NoiseTable, "CREATE TABLE keyed "+strings.Replace(NoiseTable, "MergeTree", "ReplacingMergeTree", 1)+" SETTINGS buckets = 4")

	began := time.Now()
	var sent atomic.Int64
	for range 10 {
		g, ctx := errgroup.WithContext(t.Context())
		for c := range clients {
			g.Go(func() error {
				for range inserts / 10 / clients {
					n, table := int(sent.Add(1)-1), "plain"
					if n%keyedEvery == 0 {
						table = "keyed"
					}
					ctx, cancel := context.WithTimeout(ctx, StatementTimeout)
					_, err := nodes[c%len(nodes)].Query(ctx, "INSERT INTO "+table+" "+NoiseRows(s, n*rowsEach, rowsEach))
					if cancel(); err != nil {
						return err
					}
				}
				return nil
			})
		}
		Check(t, g.Wait())
		for _, n := range nodes { // Reading makes mounts, which must not pile up either.
			WantResult(t, n, "SELECT uniqExact(id) FROM merge('^(plain|keyed)$')", fmt.Sprint(sent.Load()*rowsEach))
		}
		var sizes strings.Builder
		for _, g := range gauges {
			bytes := g.read()
			g.samples = append(g.samples, bytes)
			fmt.Fprintf(&sizes, ", %s %.2f", g.name, float64(bytes)/(1<<20))
		}
		t.Logf("%d inserts after %v: %s parts%s MiB", sent.Load(), time.Since(began).Round(time.Second), Run(t, e, "SELECT count() FROM system.parts"), &sizes)
	}
	Eventually(t, Answers(e, "SELECT table, bucket, count() AS n FROM system.parts GROUP BY table, bucket, partition HAVING n > 4", ""))
	WantResult(t, e, NoiseDigest+"merge('^(plain|keyed)$')", Run(t, Reference(t), NoiseDigest+"("+NoiseRows(s, 0, inserts*rowsEach)+")"))
	t.Log("parts by table and bucket: ", Run(t, e, "SELECT groupArray((table, bucket, n)) FROM (SELECT table, bucket, count() AS n FROM system.parts GROUP BY ALL ORDER BY ALL)"))
	for _, g := range gauges {
		g.wantLevel(t)
	}

	var written int64
	puts := proxy.Requests(testcluster.Writes(layout.Packs))
	for _, r := range puts {
		written += r.Sent
	}
	const inserted = inserts * rowsEach * 64
	t.Logf("%d writes of packs sent %d bytes for %d inserted: amplification %.1f", len(puts), written, inserted, float64(written)/inserted)
	if written > 15*inserted {
		t.Error("want each byte written at most 15 times")
	}
}
