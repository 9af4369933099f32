package scratch

import (
	"context"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// The backlog of a running insert is its finished parts that are still on the local disk. They are uploaded and deleted once they
// reach uploadBytes. If S3 lags and they reach pauseBytes, the insert is paused. One that reads no data from the client can only be
// slowed down, and fails at giveUpBytes.
const (
	backlogInterval = 200 * time.Millisecond
	uploadBytes     = 32 << 20
	pauseBytes      = 256 << 20
	giveUpBytes     = 4 << 30
)

// uploadUntil moves finished parts to S3 while the insert runs, and holds the insert back while S3 lags. Once finished is closed,
// it returns as soon as no upload is under way.
func (in *insertion) uploadUntil(ctx context.Context, finished <-chan struct{}) error {
	var outcome chan error // nil unless an upload is under way
	ctx, stop := context.WithCancel(ctx)
	var uploader sync.WaitGroup
	defer uploader.Wait()
	defer stop()
	ticker := time.NewTicker(backlogInterval)
	defer ticker.Stop()
	for {
		select {
		case <-finished:
			if outcome != nil {
				return <-outcome
			}
			return nil
		case err := <-outcome:
			if err != nil {
				return err
			}
			outcome = nil
		case <-ticker.C:
		}
		parts, backlog, err := in.list(ctx)
		if err == nil {
			err = in.pace(ctx, backlog)
		}
		if err != nil {
			return err
		}
		if outcome == nil && backlog >= uploadBytes {
			done := make(chan error, 1)
			outcome = done
			uploader.Go(func() { done <- in.uploadAndDrop(ctx, parts) })
		}
	}
}

// pace pauses, resumes or fails the insert, according to the bytes of its backlog.
func (in *insertion) pace(ctx context.Context, backlog uint64) error {
	if backlog >= giveUpBytes {
		return cherr.New(cherr.NotEnoughSpace, "The insert is %d bytes ahead of its upload to S3", backlog)
	}
	pause := backlog >= pauseBytes
	if pause == in.paused.Get() {
		return nil
	}
	in.paused.Set(pause)
	if in.fromClient {
		return nil
	}
	for _, s := range in.scratches {
		if err := s.slowDown(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}
