package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	// steadyFor is how long a measurement of latency lasts.
	steadyFor = 20 * time.Second
	writers   = 100
)

// compareStreams measures ingestion from Kafka and by single rows, with default settings and a distant S3.
func compareStreams(ctx context.Context, lab *testcluster.Lab, messages int, out io.Writer) error {
	proxy, err := distantS3(ctx, lab)
	if err != nil {
		return err
	}
	defer proxy.Close()
	systems, stop, err := startSystems(ctx, lab, testcluster.Options{Storage: &proxy.Storage})
	if err != nil {
		return err
	}
	defer stop()
	report, err := compareKafka(ctx, systems, messages)
	if err != nil {
		return err
	}
	log.Print("inserting single rows")
	proxy.Reset()
	acks, err := insertRows(ctx, systems[0])
	if err != nil {
		return err
	}
	puts := len(proxy.Requests(testcluster.S3Request.IsWrite))
	_, err = fmt.Fprintf(out, "%s\nS3 is %v away.\n\n%s- %d clients insert %.0f single rows a second, acknowledged in %s, with %.1f PUTs a second.\n",
		describeMachine(), s3Delay, report, writers, float64(len(acks))/steadyFor.Seconds(), percentiles(acks), float64(puts)/steadyFor.Seconds())
	return err
}

func percentiles(samples []time.Duration) string {
	slices.Sort(samples)
	return fmt.Sprintf("%d ms at the median and %d ms at the 99th percentile", median(samples).Milliseconds(), samples[len(samples)*99/100].Milliseconds())
}

// insertRows returns how long each insert took, of clients that send the next as soon as the last is acknowledged.
func insertRows(ctx context.Context, s system) (acks []time.Duration, err error) {
	if _, _, err := s.query(ctx, "CREATE TABLE single ("+streamColumns+") ENGINE = MergeTree ORDER BY (site, n)"); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var g errgroup.Group
	end := time.Now().Add(steadyFor)
	for writer := range writers {
		g.Go(func() error {
			for n := writer; time.Now().Before(end); n += writers {
				_, took, err := s.query(ctx, "INSERT INTO single FORMAT JSONEachRow "+string(message(n)))
				if err != nil {
					return err
				}
				mu.Lock()
				acks = append(acks, took)
				mu.Unlock()
			}
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	if rows, err := countRows(ctx, s, "single"); err != nil || rows != len(acks) {
		return nil, fmt.Errorf("%d inserts left %d rows (%w)", len(acks), rows, err)
	}
	return acks, nil
}
