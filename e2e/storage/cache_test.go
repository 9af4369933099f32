package storage

import (
	"context"
	"fmt"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestTableSeveralTimesTheCacheAnswers(t *testing.T) {
	t.Parallel()
	const cache = 16 << 20
	c := StartCluster(t, testcluster.Options{Flags: []string{"--cache-bytes", fmt.Sprint(cache)}})
	PauseMaintenance(t, c.Endpoint)
	rows := NoiseRows(Seed(t), 0, 1_500_000)
	Run(t, c.Endpoint, "CREATE TABLE t "+NoiseTable, "INSERT INTO t "+rows+" SETTINGS min_insert_block_size_rows = 200000")
	size, dir := QueryInt(t, c.Endpoint, "SELECT total_bytes FROM system.tables WHERE name = 't'"), c.NodeDir("node-1")
	if size < 5*cache {
		t.Fatalf("the table has only %d bytes", size)
	}
	// The insert's scratch files go in the background. After that, all in the node's folder counts.
	Eventually(t, func(context.Context) error {
		if used := testcluster.DirBytes(dir); used > cache {
			return fmt.Errorf("the node keeps %d bytes after the insert", used)
		}
		return nil
	})
	var peak int64
	for _, where := range []string{"", " WHERE id % 300000 < 9000", " WHERE id = 1234567", ""} {
		WantResult(t, c.Endpoint, NoiseDigest+"t"+where, Run(t, Reference(t), NoiseDigest+"("+rows+")"+where))
		peak = max(peak, testcluster.DirBytes(dir))
	}
	for from := 0; from < 600_000; from += 50_000 { // Unlike scans, these write to the cache, and twice what it holds.
		WantResult(t, c.Endpoint, fmt.Sprintf("SELECT countIf(NOT ignore(noise)) FROM t WHERE id >= %d AND id < %d", from, from+50_000), "50000")
		peak = max(peak, testcluster.DirBytes(dir))
	}
	t.Logf("a table of %d bytes, a cache of %d, at most %d in the node's folder", size, cache, peak)
	if peak > cache || peak < cache/4 {
		t.Errorf("the node's folder held %d bytes, want a good part of %d and no more", peak, cache)
	}
}

func TestFlippedByteIsAnErrorThatNamesTheObject(t *testing.T) {
	t.Parallel()
	storage := NewStorage(t)
	c := StartCluster(t, testcluster.Options{Storage: &storage})
	PauseMaintenance(t, c.Endpoint)
	// The middle of a small pack is in a part's index, and that of a large one in a column.
	packs, want, s := map[string]string{}, map[string]string{}, Seed(t)
	for table, count := range map[string]int{"small": 1, "large": 50_000} {
		rows := NoiseRows(s, 0, count)
		Run(t, c.Endpoint, "CREATE TABLE "+table+" "+NoiseTable, "INSERT INTO "+table+" "+rows)
		packs[table] = layout.Pack(Run(t, c.Endpoint, "SELECT pack FROM system.parts WHERE table = '"+table+"'"))
		want[table] = Run(t, Reference(t), NoiseDigest+"("+rows+")")
		FlipByte(t, storage, packs[table])
	}
	cold := Scale(t, c, 2)[1].Endpoint
	for table, pack := range packs {
		reply := Do(t, cold, testcluster.Request{SQL: NoiseDigest + table})
		if reply.Code == 0 {
			t.Fatalf("%s answers %q from a damaged pack", table, reply.Body)
		}
		Contains(t, "the error", reply.Body, pack, "checksum")
		FlipByte(t, storage, pack)
		WantResult(t, cold, NoiseDigest+table, want[table])
	}
}
