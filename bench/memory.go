package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// blobBytes is the size of a row of random bytes, which no codec shrinks.
const blobBytes = 256

// memory watches a new node's computed, while it takes and returns some data and then ten times as much.
func (r *rig) memory(ctx context.Context, rep *report) error {
	storage := r.minio.NewStorage()
	c, err := r.lab.Up(ctx, testcluster.Options{Storage: &storage})
	if err != nil {
		return err
	}
	defer c.Close()
	status, err := c.Admin.Status(ctx)
	if err != nil {
		return err
	}
	pid, sizes := status.Nodes[0].PID, [2]int64{200e6, 2000e6}
	idle, err := testcluster.RSS(pid)
	var peaks [2]int64
	for i, size := range sizes {
		if err = errors.Join(err, roundTrip(ctx, front(c), size)); err == nil {
			peaks[i], err = testcluster.PeakRSS(pid)
		}
	}
	rep.add("computed, idle", float64(idle)/1e6, "MB", atMost(200), "without its engine")
	rep.add("computed, peak under an insert and a result of 2 GB", float64(peaks[1])/1e6, "MB", atMost(200), "%d MB under a tenth of that", peaks[0]/1e6)
	return err
}

func roundTrip(ctx context.Context, s system, size int64) error {
	size -= size % blobBytes
	table := fmt.Sprint("blobs", size)
	if err := s.exec(ctx, fmt.Sprintf("CREATE TABLE %s (b FixedString(%d)) ENGINE = MergeTree ORDER BY ()", table, blobBytes), "SYSTEM STOP MERGES "+table); err != nil {
		return err
	}
	if _, _, err := s.do(ctx, testcluster.Request{SQL: "INSERT INTO " + table + " FORMAT RowBinary", Body: io.LimitReader(rand.NewChaCha8([32]byte{}), size)}); err != nil {
		return err
	}
	resp, err := s.endpoint.Open(ctx, testcluster.Request{SQL: "SELECT * FROM " + table + " FORMAT RowBinary"})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if n, err := io.Copy(io.Discard, resp.Body); err != nil || n != size {
		return fmt.Errorf("%d of %d bytes came back (%w)", n, size, err)
	}
	return nil
}
