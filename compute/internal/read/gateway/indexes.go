package gateway

import (
	"context"
	"sync/atomic"

	"github.com/tidehouse/tidehouse/cache"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/tasks"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// indexesAhead is how many parts' indexes are fetched with one that a query misses.
const indexesAhead = 64

// indexCache caches parts' indexes, with their marks and other small files, in memory and behind that on disk.
type indexCache struct {
	tasks     *tasks.Group
	fetcher   *indexFetcher
	orders    *readOrders
	memory    *cache.Memory[string, pack.Packed]
	disk      *cache.Disk
	budget    uint64
	inventory inventory

	hits, misses atomic.Uint64
}

func newIndexCache(group *tasks.Group, source pack.Source, orders *readOrders, dir string, budget int64) (*indexCache, error) {
	inMemory := min(budget/2, 32<<20)
	disk, err := cache.NewDisk(dir, budget-inMemory)
	if err != nil {
		return nil, err
	}
	size := func(p pack.Packed) int64 { return int64(2*len(p.Sealed) + 700*len(p.Index.Files)) }
	return &indexCache{
		tasks: group, fetcher: newIndexFetcher(group, source), orders: orders,
		memory: cache.NewMemory[string](inMemory, size), disk: disk, budget: uint64(budget),
	}, nil
}

// get returns a part's index. With prefetch, a miss also fetches those of the parts that follow it.
func (x *indexCache) get(ctx context.Context, at *storev1.Location, prefetch bool) (pack.Packed, error) {
	key, counter := Key(at), &x.hits
	defer func() { counter.Add(1) }()
	return x.memory.Get(ctx, key, func(ctx context.Context) (p pack.Packed, err error) {
		defer func() {
			if err == nil {
				x.inventory.add(p)
			}
		}()
		if sealed, ok := x.disk.Get(key); ok {
			return pack.Open(at, sealed)
		}
		counter = &x.misses
		if prefetch {
			x.prefetchAfter(key)
		}
		if p, err = x.fetcher.fetch(ctx, at); err == nil {
			x.disk.Put(key, p.Sealed)
		}
		return p, err
	})
}

func (x *indexCache) put(p pack.Packed) {
	x.memory.Put(Key(p.Location), p)
	x.inventory.add(p)
}

// prefetchAfter fetches the missing indexes of the parts after one that a query has missed, unless they would crowd out others.
func (x *indexCache) prefetchAfter(key string) {
	parts, at := x.orders.around(key)
	var bytes uint64
	for _, part := range parts {
		bytes += part.Length
	}
	if len(parts) == 0 || bytes > x.budget/2 {
		return
	}
	for _, part := range parts[at+1 : min(len(parts), at+1+indexesAhead)] {
		if !x.disk.Has(Key(part)) {
			x.tasks.Go(func(ctx context.Context) { _, _ = x.get(ctx, part, false) }) // A query that needs it will meet the error.
		}
	}
}

// drop removes the indexes of these packs, and returns the keys of their objects that no other pack has.
func (x *indexCache) drop(packs []string) (objects []string) {
	parts, objects := x.inventory.take(packs)
	for _, key := range parts {
		x.disk.Remove(key) // First, or a miss in memory could bring it back.
		x.memory.Remove(key)
	}
	return objects
}

func (x *indexCache) clear() {
	x.memory.Clear()
	x.disk.Clear()
}
