package write

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestLongHugeInsertStreamsInBoundedMemoryAndDisk(t *testing.T) {
	SkipUnlessLong(t)
	const rowBytes, rows, mib = 256, 8 << 20, 1 << 20
	c := StartCluster(t, testcluster.Options{})
	PauseMaintenance(t, c.Endpoint)
	Run(t, c.Endpoint, "CREATE TABLE t (id UInt64, noise FixedString(248)) ENGINE = MergeTree ORDER BY id")
	node := NodesOf(t, c.Admin, 1)[0]

	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], Seed(t))
	noise := func() io.Reader { return io.LimitReader(rand.NewChaCha8(key), rows*rowBytes) }
	var peakDisk int64
	sampler := Repeat(t, func(context.Context) error {
		peakDisk = max(peakDisk, testcluster.DirBytes(filepath.Join(c.Dir, "nodes")))
		time.Sleep(20 * time.Millisecond)
		return nil
	})
	began := time.Now()
	reply, err := c.Do(t.Context(), testcluster.Request{SQL: "INSERT INTO t FORMAT RowBinary", Body: noise()})
	Check(t, err)
	Check(t, reply.Err())
	sampler.Stop()
	stored := QueryInt(t, c.Endpoint, "SELECT total_bytes FROM system.tables WHERE name = 't'")
	t.Logf("%d MiB became %d MiB of parts in %v; D/nodes held at most %d MiB", rows*rowBytes/mib, stored/mib, time.Since(began).Round(time.Second), peakDisk/mib)
	if stored < rows*rowBytes || peakDisk > stored/2 {
		t.Error("want parts as large as the input, and no more than half of that on disk at once")
	}
	for _, p := range []struct {
		name  string
		pid   int
		limit int64
	}{{"up", c.Process.PID(), 256}, {"computed", node.PID, 512}, {"engine", EnginePID(t, node.PID), 2048}} {
		peak, err := testcluster.PeakRSS(p.pid)
		Check(t, err)
		t.Logf("peak RSS of %s: %d MiB", p.name, peak/mib)
		if peak > p.limit*mib {
			t.Errorf("%s took over %d MiB", p.name, p.limit)
		}
	}

	// A row's first and last 8 bytes stand for it.
	var want uint64
	row, again := make([]byte, rowBytes), noise()
	for range rows {
		_, err := io.ReadFull(again, row)
		Check(t, err)
		want += binary.LittleEndian.Uint64(row) ^ binary.LittleEndian.Uint64(row[rowBytes-8:])
	}
	// The table is large by the default settings too. What a node has read is in its cache, which would hold it all.
	nodes := Scale(t, c, 3)
	Eventually(t, Answers(nodes[0].Endpoint, "SELECT uniqExact(node) FROM system.parts", "3"))
	WantResult(t, nodes[0].Endpoint, "SELECT count(), sum(bitXor(id, reinterpretAsUInt64(substring(noise, 241)))) FROM t", fmt.Sprintf("%d\t%d", rows, want))
	for _, n := range nodes {
		share := 100 * float64(testcluster.DirBytes(c.NodeDir(n.ID))) / float64(stored)
		if t.Logf("after a scan, %s caches %.1f%% of the table", n.ID, share); share > 45 {
			t.Errorf("%s has read over 45%%", n.ID)
		}
	}
}
