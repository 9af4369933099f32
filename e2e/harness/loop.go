package harness

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
)

// Loop repeats a step in the background. Its first error fails the test.
type Loop struct {
	t      testing.TB
	Rounds atomic.Int64
	failed atomic.Bool
	// Stop lets the step under way finish.
	Stop func()
}

// Advance waits for that many more steps that begin after now.
func (l *Loop) Advance(steps int64) {
	l.t.Helper()
	goal := l.Rounds.Load() + steps + 1
	Eventually(l.t, func(context.Context) error {
		if at := l.Rounds.Load(); at < goal && !l.failed.Load() {
			return fmt.Errorf("the background loop is at round %d of %d", at, goal)
		}
		return nil
	})
	if l.failed.Load() {
		l.t.FailNow()
	}
}

// Repeat starts a Loop, which stops when the test ends.
func Repeat(t testing.TB, step func(context.Context) error) *Loop {
	l := &Loop{t: t}
	var stopping atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		for ; !stopping.Load(); l.Rounds.Add(1) {
			ctx, cancel := context.WithTimeout(t.Context(), StatementTimeout)
			err := step(ctx)
			cancel()
			if err != nil {
				l.failed.Store(true)
				if t.Context().Err() == nil {
					t.Errorf("in the background, round %d: %v", l.Rounds.Load()+1, err)
				}
				return
			}
		}
	})
	l.Stop = func() {
		stopping.Store(true)
		wg.Wait()
	}
	t.Cleanup(l.Stop)
	return l
}
