// Package watched holds a value that goroutines can wait on.
package watched

import (
	"context"
	"sync"
)

// Value is a variable whose changes can be awaited. Its zero value is ready for use.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// Get returns the value.
func (v *Value[T]) Get() T {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.value
}

// Watch returns the value, and a channel that closes when it is next set.
func (v *Value[T]) Watch() (T, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.changed == nil {
		v.changed = make(chan struct{})
	}
	return v.value, v.changed
}

// Set replaces the value.
func (v *Value[T]) Set(value T) { v.Update(func(T) T { return value }) }

// Update replaces the value with f of it, atomically.
func (v *Value[T]) Update(f func(T) T) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.value = f(v.value)
	if v.changed != nil {
		close(v.changed)
		v.changed = nil
	}
}

// Await returns the value once ok accepts it, or the cause of ctx's end.
func (v *Value[T]) Await(ctx context.Context, ok func(T) bool) (T, error) {
	for {
		value, changed := v.Watch()
		if ok(value) {
			return value, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return value, context.Cause(ctx)
		}
	}
}

// Receive waits until c delivers or ctx ends, and reports whether c did.
func Receive[T any](ctx context.Context, c <-chan T) bool {
	select {
	case <-c:
		return true
	case <-ctx.Done():
		return false
	}
}
