// Package tasks gives an owner to goroutines that are started on demand, and that outlive the calls that start them.
package tasks

import (
	"context"
	"sync"
)

// Group runs tasks until it is closed. Unlike with a sync.WaitGroup, Go and Do may race with Close. It is safe for concurrent use.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc

	// mu orders the start of each task before or after the start of Close. Nothing else is locked under it.
	mu      sync.Mutex
	running sync.WaitGroup
}

// NewGroup returns a group whose context ends with parent, or at Close.
func NewGroup(parent context.Context) *Group {
	g := &Group{}
	g.ctx, g.cancel = context.WithCancel(parent)
	return g
}

// Context returns the context that the group's tasks get.
func (g *Group) Context() context.Context { return g.ctx }

// Go runs a task in a new goroutine. The task must return soon after its context ends. If that has ended already, Go runs nothing
// and reports false.
func (g *Group) Go(task func(context.Context)) bool {
	if !g.admit() {
		return false
	}
	go func() {
		defer g.running.Done()
		task(g.ctx)
	}()
	return true
}

// Do runs a task in the caller's goroutine, such as one that a library has started, and has Close wait for it. If the group's context
// has ended already, Do runs nothing and reports false.
func (g *Group) Do(task func()) bool {
	if !g.admit() {
		return false
	}
	defer g.running.Done()
	task()
	return true
}

// admit counts one more running task, unless the group's context has ended.
func (g *Group) admit() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.running.Add(1)
	return true
}

// Close ends the group's context, and waits for its tasks. It may be called more than once, but not by a task.
func (g *Group) Close() {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.running.Wait()
}
