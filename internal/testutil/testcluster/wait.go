package testcluster

import (
	"context"
	"fmt"
	"os"
	"time"
)

const (
	pollEvery = 20 * time.Millisecond
	// patience bounds every wait, so that a hang is an error that says what was awaited.
	patience = 90 * time.Second
)

// Await calls check until it returns nil. If ctx ends first, or far too long passes, it returns check's last error.
func Await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting (%w): %w", context.Cause(ctx), err)
		}
	}
}

// removeAll outlasts processes that still write there in the moment after their parent was killed.
func removeAll(dir string) error {
	return Await(context.Background(), func(context.Context) error { return os.RemoveAll(dir) })
}
