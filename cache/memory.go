// Package cache has byte-bounded LRU caches, in memory and on disk, that fetch each miss once.
// A key must always stand for the same value.
package cache

import (
	"context"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Memory holds values up to a total size. It is safe for concurrent use.
type Memory[K comparable, V any] struct {
	limit  int64
	sizeOf func(V) int64

	mu      sync.Mutex
	lru     *simplelru.LRU[K, V]
	used    int64 // the sum of sizeOf over lru; never above limit between calls
	flights map[K]*flight[V]
}

type flight[V any] struct {
	done      chan struct{}
	value     V
	err       error
	abandoned bool // the fetcher's own context ended, so err says nothing about the key
}

// NewMemory returns a cache of at most limit bytes. sizeOf must give the same answer for a value each time.
func NewMemory[K comparable, V any](limit int64, sizeOf func(V) int64) *Memory[K, V] {
	return newMemory[K](limit, sizeOf, func(V) {})
}

func newMemory[K comparable, V any](limit int64, sizeOf func(V) int64, evicted func(V)) *Memory[K, V] {
	m := &Memory[K, V]{limit: limit, sizeOf: sizeOf, flights: map[K]*flight[V]{}}
	// NewLRU fails only for a count below one.
	m.lru, _ = simplelru.NewLRU(math.MaxInt, func(_ K, v V) {
		m.used -= sizeOf(v)
		evicted(v)
	})
	return m
}

// Get returns the value for key, calling fetch on a miss. Concurrent misses share one call. Errors are
// not cached, and a caller that gives up does not fail the others.
func (m *Memory[K, V]) Get(ctx context.Context, key K, fetch func(context.Context) (V, error)) (V, error) {
	for {
		m.mu.Lock()
		if v, ok := m.lru.Get(key); ok {
			m.mu.Unlock()
			return v, nil
		}
		f, joined := m.flights[key]
		if !joined {
			f = &flight[V]{done: make(chan struct{})}
			m.flights[key] = f
		}
		m.mu.Unlock()
		if !joined {
			m.fly(ctx, key, f, fetch)
			return f.value, f.err
		}
		select {
		case <-f.done:
			if !f.abandoned {
				return f.value, f.err
			}
		case <-ctx.Done():
			var none V
			return none, ctx.Err()
		}
	}
}

func (m *Memory[K, V]) fly(ctx context.Context, key K, f *flight[V], fetch func(context.Context) (V, error)) {
	f.abandoned = true // Stands if fetch panics.
	defer func() {
		m.mu.Lock()
		delete(m.flights, key)
		m.mu.Unlock()
		close(f.done)
	}()
	if f.value, f.err = fetch(ctx); f.err == nil {
		m.Put(key, f.value)
	}
	f.abandoned = f.err != nil && ctx.Err() != nil
}

// Put stores a value, unless it is larger than the whole cache.
func (m *Memory[K, V]) Put(key K, value V) {
	size := m.sizeOf(value)
	if size > m.limit {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lru.Remove(key)
	for m.used+size > m.limit {
		m.lru.RemoveOldest()
	}
	m.lru.Add(key, value)
	m.used += size
}

// Lookup returns the value for key, if it is held.
func (m *Memory[K, V]) Lookup(key K) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lru.Get(key)
}

// Remove drops the value for key, if it is held.
func (m *Memory[K, V]) Remove(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lru.Remove(key)
}

// Clear drops every value.
func (m *Memory[K, V]) Clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lru.Purge()
}
