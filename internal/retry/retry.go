// Package retry holds the project's one policy for the delays between attempts. Loops are backoff.Retry, or call Wait.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tidehouse/tidehouse/internal/watched"
)

// Delays returns delays that begin at first and double up to longest. Reset starts them over.
// They have no jitter, because stated bounds on recovery times rest on longest. Callers that contend set RandomizationFactor.
func Delays(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, Multiplier: 2, MaxInterval: longest}
}

// Wait sleeps for the next of the delays. It reports false if ctx ends first.
func Wait(ctx context.Context, delays backoff.BackOff) bool {
	return ctx.Err() == nil && watched.Receive(ctx, time.After(delays.NextBackOff()))
}
