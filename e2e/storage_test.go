package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestTableSeveralTimesTheCacheAnswers(t *testing.T) {
	t.Parallel()
	const cache = 16 << 20
	c := up(t, testcluster.Options{Flags: []string{"--cache-bytes", fmt.Sprint(cache)}})
	pauseMaintenance(t, c.Endpoint)
	rows := noiseRows(seed(t), 0, 1_500_000)
	run(t, c.Endpoint, "CREATE TABLE t "+noiseTable, "INSERT INTO t "+rows+" SETTINGS min_insert_block_size_rows = 200000")
	size, dir := number(t, c.Endpoint, "SELECT total_bytes FROM system.tables WHERE name = 't'"), c.NodeDir("node-1")
	if size < 5*cache {
		t.Fatalf("the table has only %d bytes", size)
	}
	// The insert's scratch files go in the background. After that, all in the node's folder counts.
	eventually(t, func(context.Context) error {
		if used := testcluster.DirBytes(dir); used > cache {
			return fmt.Errorf("the node keeps %d bytes after the insert", used)
		}
		return nil
	})
	var peak int64
	for _, where := range []string{"", " WHERE id % 300000 < 9000", " WHERE id = 1234567", ""} {
		wantResult(t, c.Endpoint, noiseDigest+"t"+where, run(t, reference(t), noiseDigest+"("+rows+")"+where))
		peak = max(peak, testcluster.DirBytes(dir))
	}
	for from := 0; from < 600_000; from += 50_000 { // Unlike scans, these write to the cache, and twice what it holds.
		wantResult(t, c.Endpoint, fmt.Sprintf("SELECT countIf(NOT ignore(noise)) FROM t WHERE id >= %d AND id < %d", from, from+50_000), "50000")
		peak = max(peak, testcluster.DirBytes(dir))
	}
	t.Logf("a table of %d bytes, a cache of %d, at most %d in the node's folder", size, cache, peak)
	if peak > cache || peak < cache/4 {
		t.Errorf("the node's folder held %d bytes, want a good part of %d and no more", peak, cache)
	}
}

// flipByte inverts one byte of an object, or restores it.
func flipByte(t testing.TB, s testcluster.Storage, name string) {
	t.Helper()
	client, err := s.Client()
	check(t, err)
	object, err := client.GetObject(t.Context(), s.Bucket, s.Key(name), minio.GetObjectOptions{})
	check(t, err)
	defer object.Close()
	data, err := io.ReadAll(object)
	check(t, err)
	data[len(data)/2] ^= 0xFF
	_, err = client.PutObject(t.Context(), s.Bucket, s.Key(name), bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
	check(t, err)
}

func TestFlippedByteIsAnErrorThatNamesTheObject(t *testing.T) {
	t.Parallel()
	storage := newStorage(t)
	c := up(t, testcluster.Options{Storage: &storage})
	pauseMaintenance(t, c.Endpoint)
	// The middle of a small pack is in a part's index, and that of a large one in a column.
	packs, want, s := map[string]string{}, map[string]string{}, seed(t)
	for table, count := range map[string]int{"small": 1, "large": 50_000} {
		rows := noiseRows(s, 0, count)
		run(t, c.Endpoint, "CREATE TABLE "+table+" "+noiseTable, "INSERT INTO "+table+" "+rows)
		packs[table] = layout.Pack(run(t, c.Endpoint, "SELECT pack FROM system.parts WHERE table = '"+table+"'"))
		want[table] = run(t, reference(t), noiseDigest+"("+rows+")")
		flipByte(t, storage, packs[table])
	}
	cold := scale(t, c, 2)[1].Endpoint
	for table, pack := range packs {
		reply := do(t, cold, testcluster.Request{SQL: noiseDigest + table})
		if reply.Code == 0 {
			t.Fatalf("%s answers %q from a damaged pack", table, reply.Body)
		}
		contains(t, "the error", reply.Body, pack, "checksum")
		flipByte(t, storage, pack)
		wantResult(t, cold, noiseDigest+table, want[table])
	}
}
