package gateway

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/tidehouse/tidehouse/cache"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/watched"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// indexesAhead is how many parts' indexes are fetched with one that a query misses.
const indexesAhead = 64

// indexes caches parts' indexes, with their marks and other small files, in memory and behind that on disk.
type indexes struct {
	source pack.Source
	remote *gatherer
	memory *cache.Memory[string, pack.Packed]
	disk   *cache.Disk
	budget uint64
	mounts watched.Value[Mounts]
	served served
	// Hits and Misses count the calls of Index. A miss costs a GET, or shares one.
	Hits, Misses atomic.Uint64
}

func newIndexes(alive context.Context, source pack.Source, dir string, budget int64) (*indexes, error) {
	inMemory := min(budget/2, 32<<20)
	disk, err := cache.NewDisk(dir, budget-inMemory)
	size := func(p pack.Packed) int64 { return int64(2*len(p.Sealed) + 700*len(p.Index.Files)) }
	return &indexes{source: source, remote: newGatherer(alive, source), memory: cache.NewMemory[string](inMemory, size), disk: disk, budget: uint64(budget)}, err
}

// Key names a part by where it is stored. It is safe as a file name.
func Key(at *storev1.Location) string { return fmt.Sprintf("%s.%d.%d", at.Pack, at.Offset, at.Length) }

// Index returns a part's index, for at most one GET.
func (x *indexes) Index(ctx context.Context, at *storev1.Location) (pack.Packed, error) {
	return x.index(ctx, at, true)
}

func (x *indexes) index(ctx context.Context, at *storev1.Location, ahead bool) (pack.Packed, error) {
	key, outcome := Key(at), &x.Hits
	defer func() { outcome.Add(1) }()
	return x.memory.Get(ctx, key, func(ctx context.Context) (p pack.Packed, err error) {
		defer func() {
			if err == nil {
				x.served.note(p)
			}
		}()
		if sealed, ok := x.disk.Get(key); ok {
			return pack.Open(at, sealed)
		}
		if outcome = &x.Misses; ahead {
			x.fetchNext(ctx, key)
		}
		if p, err = x.remote.fetch(ctx, at); err == nil {
			x.disk.Put(key, p.Sealed)
		}
		return p, err
	})
}

// Remember caches the index of a part that this node has just written.
func (x *indexes) Remember(p pack.Packed) {
	x.memory.Put(Key(p.Location), p)
	x.served.note(p)
}

// fetchNext fetches the missing indexes of the parts after one that a query has missed, unless they would crowd out others.
func (x *indexes) fetchNext(ctx context.Context, key string) {
	mounts := x.mounts.Get()
	if mounts == nil {
		return
	}
	parts, at := mounts.Around(key)
	var bytes uint64
	for _, part := range parts {
		bytes += part.Length
	}
	if len(parts) == 0 || bytes > x.budget/2 {
		return
	}
	for _, part := range parts[at+1 : min(len(parts), at+1+indexesAhead)] {
		if !x.disk.Has(Key(part)) {
			go func() { _, _ = x.index(context.WithoutCancel(ctx), part, false) }() // A query that needs it will meet the error.
		}
	}
}

// Follow lets the gateway read ahead.
func (x *indexes) Follow(m Mounts) { x.mounts.Set(m) }
