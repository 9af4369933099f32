package retry

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitsDoubleUpToTheLongestAndEndWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 13*time.Second)
		defer cancel()
		delays := Delays(time.Second, 5*time.Second)
		for i, want := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 5 * time.Second} {
			began := time.Now()
			if ok := Wait(ctx, delays); !ok || time.Since(began) != want {
				t.Errorf("wait %d reported %v after %v, want true after %v", i, ok, time.Since(began), want)
			}
		}
		began := time.Now()
		if ok := Wait(ctx, delays); ok || time.Since(began) != time.Second {
			t.Errorf("the wait that the deadline cuts short reported %v after %v, want false after 1s", ok, time.Since(began))
		}
	})
}
