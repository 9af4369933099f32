package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// resizeUnderLoad resizes a cluster while clients, which never retry, read and write. Any failed request fails it.
func resizeUnderLoad(ctx context.Context, c *testcluster.Cluster) (string, error) {
	const clients, batch, stayFor = 4, 100, 3 * time.Second
	log.Print("resizing under load")
	s := front(c)
	if _, err := c.Admin.Scale(ctx, 2); err != nil {
		return "", err
	}
	if _, _, err := s.query(ctx, "CREATE TABLE busy (n UInt64) ENGINE = MergeTree ORDER BY n"); err != nil {
		return "", err
	}
	var done atomic.Bool
	var next, acknowledged atomic.Int64
	var mu sync.Mutex
	var reads []time.Duration
	g, ctx := errgroup.WithContext(ctx)
	// Each row is there once, with all its batch, and no acknowledged batch is missing.
	const read = "SELECT count() = uniqExact(n) AND count() %% %d = 0 AND count() >= %d FROM busy"
	for range clients {
		g.Go(func() (err error) {
			for !done.Load() && err == nil {
				if _, _, err = s.query(ctx, fmt.Sprintf("INSERT INTO busy SELECT * FROM numbers(%d, %d)", next.Add(batch), batch)); err == nil {
					acknowledged.Add(batch)
				}
			}
			return err
		})
		g.Go(func() error {
			for !done.Load() {
				answer, took, err := s.query(ctx, fmt.Sprintf(read, batch, acknowledged.Load()))
				if err != nil || answer != "1" {
					return fmt.Errorf("a read answers %q (%w)", answer, err)
				}
				mu.Lock()
				reads = append(reads, took)
				mu.Unlock()
			}
			return nil
		})
	}
	g.Go(func() error {
		defer done.Store(true)
		for _, nodes := range []int{2, 4, 1, 3} {
			if _, err := c.Admin.Scale(ctx, nodes); err != nil {
				return err
			}
			time.Sleep(stayFor)
		}
		return nil
	})
	if err := g.Wait(); err != nil {
		return "", err
	}
	if rows, err := countRows(context.WithoutCancel(ctx), s, "busy"); err != nil || int64(rows) != acknowledged.Load() {
		return "", fmt.Errorf("%d rows were acknowledged, and there are %d (%w)", acknowledged.Load(), rows, err)
	}
	return fmt.Sprintf("Resizing from 2 to 4, 1 and 3 nodes failed none of %d inserts and %d queries. The queries took %s, and %d ms at most.\n",
		acknowledged.Load()/batch, len(reads), percentiles(reads), slices.Max(reads).Milliseconds()), nil
}
