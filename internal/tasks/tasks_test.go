package tasks

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestCloseWaitsForEveryTaskThatWasAccepted(t *testing.T) {
	g := NewGroup(t.Context())
	var accepted, ended atomic.Int64
	task := func(ctx context.Context) {
		<-ctx.Done()
		ended.Add(1)
	}
	var starters, started sync.WaitGroup
	for range 4 {
		started.Add(1)
		starters.Go(func() {
			for i := 0; i < 1000 && g.Go(task); i++ {
				accepted.Add(1)
				if i == 0 {
					started.Done()
				}
			}
		})
	}
	started.Wait()
	g.Close()
	atClose := ended.Load()
	starters.Wait()
	if atClose != accepted.Load() {
		t.Errorf("%d tasks were accepted, and %d had ended when Close returned", accepted.Load(), atClose)
	}
	if g.Go(task) {
		t.Error("a closed group accepted a task")
	}
}

// An HTTP handler aborts its reply by a panic, which the server recovers from.
func TestATaskThatPanicsInDoHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGroup(t.Context())
		func() {
			defer func() { _ = recover() }()
			g.Do(func() { panic("abort") })
		}()
		g.Close() // If it waits, synctest reports a deadlock.
		if g.Do(func() {}) {
			t.Error("a closed group accepted a task")
		}
	})
}
