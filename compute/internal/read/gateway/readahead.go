package gateway

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/tasks"
	"github.com/tidehouse/tidehouse/internal/watched"
)

const (
	// aheadBytes bounds what has been read ahead and not yet asked for. With recentFor, it also bounds what is read in vain.
	aheadBytes = 32 << 20
	// maxAheadFile is the size past which a file's own transfer outweighs the wait for it.
	maxAheadFile = aheadBytes / 4
	// The engine asks for a part's columns at nearly the same time. A request for a file of up to maxBatchedFile bytes waits for
	// batchWindow, so that neighbours share a GET.
	maxBatchedFile = 1 << 20
	batchWindow    = 2 * time.Millisecond
)

// readAhead fetches the files that a scan is about to ask for. The engine takes one part after another in each thread, and
// would wait for S3 in each. No answer depends on it: what it lacks, or fails to read, is read on demand.
type readAhead struct {
	tasks       *tasks.Group
	source      pack.Source
	orders      *readOrders
	indexes     *indexCache
	engineCache engine.CacheFolder

	mu      sync.Mutex
	history history
	buffers map[fileID]*buffer
	// bytes is the sum of the buffers' sizes.
	bytes uint64
	// batches has, by a part's key and a file's number, the buffers whose reading has not begun.
	batches map[string]map[int]*buffer
}

// fileID is a part's key and the number of one of its files.
type fileID struct {
	part string
	n    int
}

// buffer is for a whole file. data is set before ready closes, unless it could not be read.
type buffer struct {
	ready        chan struct{}
	data         []byte
	size, served uint64
	expiry       *time.Timer
}

func newReadAhead(group *tasks.Group, source pack.Source, orders *readOrders, indexes *indexCache, cached engine.CacheFolder) *readAhead {
	return &readAhead{
		tasks: group, source: source, orders: orders, indexes: indexes, engineCache: cached,
		history: newHistory(), buffers: map[fileID]*buffer{}, batches: map[string]map[int]*buffer{},
	}
}

// read notes that the engine wants bytes [from, to) of a part's nth file, and returns them if they have been read ahead.
func (r *readAhead) read(ctx context.Context, part pack.Packed, n int, from, to uint64) []byte {
	f := part.Index.Files[n]
	if len(f.Checksums) == 0 || f.Size > maxAheadFile {
		return nil
	}
	file := fileID{Key(part.Location), n}
	if r.buffered(file) || 3*(to-from) >= f.Size { // A lookup takes less of a large file.
		r.prefetchAround(part, f.Name)
	}
	r.mu.Lock()
	b := r.buffers[file]
	if b == nil && to-from == f.Size && f.Size <= maxBatchedFile {
		b = r.schedule(part, n)
	}
	r.mu.Unlock()
	if b == nil {
		return nil
	}
	select {
	case <-b.ready:
	case <-ctx.Done():
		return nil
	case <-r.tasks.Context().Done():
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	b.served += to - from
	if b.served >= b.size || b.data == nil {
		r.release(file, b)
	}
	if b.data == nil {
		return nil
	}
	return b.data[from:to]
}

func (r *readAhead) buffered(file fileID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.buffers[file] != nil
}

// prefetchAround fetches what is likely to be wanted with a file, in its own part and then in the next ones.
func (r *readAhead) prefetchAround(part pack.Packed, name string) {
	key := Key(part.Location)
	parts, at := r.orders.around(key)
	r.mu.Lock()
	forecasts := r.history.recordRead(parts, at, name, time.Now())
	here := r.history.restOfPart(part, time.Now())
	r.mu.Unlock()
	if len(forecasts) > 0 && forecasts[0].part == parts[at] {
		maps.Copy(here, forecasts[0].names)
		forecasts = forecasts[1:]
	}
	r.prefetch(part, here)
	r.mu.Lock()
	r.history.markHandled(key, name, time.Now())
	r.mu.Unlock()
	if len(forecasts) == 0 {
		return
	}
	r.tasks.Go(func(ctx context.Context) {
		for _, next := range forecasts {
			if part, err := r.indexes.get(ctx, next.part, true); err != nil || !r.prefetch(part, next.names) {
				return
			}
		}
	})
}

// prefetch begins to read files of a part, and reports whether there was room for them all.
func (r *readAhead) prefetch(part pack.Packed, names map[string]bool) (room bool) {
	var wanted []int
	for n, f := range part.Index.Files {
		if names[f.Name] && len(f.Checksums) > 0 && f.Size <= maxAheadFile && !r.engineCache.Has(ObjectKey(part, n)) {
			wanted = append(wanted, n)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	key, now, postponed := Key(part.Location), time.Now(), map[string]bool{}
	for _, n := range wanted {
		name := part.Index.Files[n].Name
		if r.buffers[fileID{key, n}] != nil || r.history.handled(key, name, now) {
			continue
		}
		if r.schedule(part, n) == nil {
			postponed[name] = true
		}
	}
	for name := range names {
		if !postponed[name] {
			r.history.markHandled(key, name, now)
		}
	}
	return len(postponed) == 0
}

// schedule returns a new buffer that will be filled shortly, or nil if there is no room for it. The caller holds r.mu.
func (r *readAhead) schedule(part pack.Packed, n int) *buffer {
	file, b := fileID{Key(part.Location), n}, &buffer{ready: make(chan struct{}), size: part.Index.Files[n].Size}
	if r.bytes+b.size > aheadBytes || r.batches[file.part][n] != nil {
		return nil
	}
	b.expiry = time.AfterFunc(recentFor, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.release(file, b)
	})
	if r.batches[file.part] == nil {
		r.batches[file.part] = map[int]*buffer{}
		r.tasks.Go(func(ctx context.Context) {
			if watched.Receive(ctx, time.After(batchWindow)) {
				r.fillBatch(part)
			}
		})
	}
	r.batches[file.part][n] = b
	r.buffers[file] = b
	r.bytes += b.size
	return b
}

// fillBatch starts the GETs for the buffers that have been scheduled for a part.
func (r *readAhead) fillBatch(part pack.Packed) {
	r.mu.Lock()
	batch := r.batches[Key(part.Location)]
	delete(r.batches, Key(part.Location))
	r.mu.Unlock()
	for _, run := range part.Runs(slices.Collect(maps.Keys(batch))) {
		r.tasks.Go(func(ctx context.Context) {
			left := run
			_ = part.ReadRun(ctx, r.source, run, func(n int, data []byte) {
				batch[n].data = data
				close(batch[n].ready)
				left = left[1:]
			})
			for _, n := range left { // The engine's own request will meet the error, if it lasts.
				close(batch[n].ready)
			}
		})
	}
}

// release frees a buffer, unless that is done. The caller holds r.mu.
func (r *readAhead) release(file fileID, b *buffer) {
	if r.buffers[file] == b {
		b.expiry.Stop()
		delete(r.buffers, file)
		r.bytes -= b.size
	}
}

// clear frees all buffers, and forgets the history.
func (r *readAhead) clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for file, b := range r.buffers {
		r.release(file, b)
	}
	r.history = newHistory()
}
