package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tidehouse/tidehouse/internal/retry"
)

// RetryDrop calls drop once a second until it succeeds or ctx ends, and logs the warning once a minute. A drop may fail while the
// engine is short of memory, and what was left in it then would keep it so.
func RetryDrop(ctx context.Context, log *slog.Logger, warning string, drop func() error) {
	for tries := 0; ; tries++ {
		err := drop()
		if err == nil || !retry.Wait(ctx, backoff.NewConstantBackOff(time.Second)) {
			return
		}
		if tries%60 == 0 {
			log.Warn(warning, "error", err)
		}
	}
}
