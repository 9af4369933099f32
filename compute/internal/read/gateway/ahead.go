package gateway

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/pack"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// aheadBytes bounds what has been read ahead and not yet asked for. With lately, it also bounds what is read in vain.
	aheadBytes = 32 << 20
	// maxAheadFile is the size past which a file's own transfer outweighs the wait for it.
	maxAheadFile = aheadBytes / 4
	// The engine asks for a part's columns at nearly the same time. A request for a file of up to maxGathered bytes waits
	// for others, so that neighbours share a GET.
	maxGathered = 1 << 20
	gatherFor   = 2 * time.Millisecond
)

// Mounts is what the gateway must know of the engine in order to read ahead of it.
type Mounts interface {
	// Around returns the parts of a table that is being read, in the engine's order, and the place of one among them; or none.
	Around(part string) (parts []*storev1.Location, at int)
	// Has reports whether the engine's cache has any of an object.
	Has(object string) bool
}

// lookahead fetches the files that a scan is about to ask for. The engine takes one part after another in each thread, and
// would wait for S3 in each. No answer depends on it: what it lacks, or fails to read, is read on demand.
type lookahead struct {
	*indexes
	alive context.Context

	mu    sync.Mutex
	trail trail
	held  map[fileOf]*piece
	bytes uint64
	// gathering has, by part and number, the pieces whose reading has not begun.
	gathering map[string]map[int]*piece
}

// fileOf is a part's key and the number of one of its files.
type fileOf struct {
	part string
	n    int
}

// piece is a whole file. data is set before ready closes, unless it could not be read.
type piece struct {
	ready        chan struct{}
	data         []byte
	size, served uint64
	expiry       *time.Timer
}

func newLookahead(alive context.Context, x *indexes) *lookahead {
	return &lookahead{indexes: x, alive: alive, trail: newTrail(), held: map[fileOf]*piece{}, gathering: map[string]map[int]*piece{}}
}

// read notes that the engine wants bytes [from, to) of a file, and returns them if they have been read ahead.
func (l *lookahead) read(ctx context.Context, part pack.Packed, n int, from, to uint64) []byte {
	f := part.Index.Files[n]
	if len(f.Checksums) == 0 || f.Size > maxAheadFile {
		return nil
	}
	file := fileOf{Key(part.Location), n}
	if l.holding(file) != nil || 3*(to-from) >= f.Size { // A lookup takes less of a large file.
		l.follow(part, f.Name)
	}
	l.mu.Lock()
	p := l.held[file]
	if p == nil && to-from == f.Size && f.Size <= maxGathered {
		p = l.order(part, n)
	}
	l.mu.Unlock()
	if p == nil {
		return nil
	}
	select {
	case <-p.ready:
	case <-ctx.Done():
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.served += to - from; p.served >= p.size || p.data == nil {
		l.release(file, p)
	}
	if p.data == nil {
		return nil
	}
	return p.data[from:to]
}

func (l *lookahead) holding(file fileOf) *piece {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held[file]
}

// follow fetches what is likely to be wanted with a file, in its own part and then in the next ones.
func (l *lookahead) follow(part pack.Packed, name string) {
	mounts := l.mounts.Get()
	if mounts == nil {
		return
	}
	parts, at := mounts.Around(Key(part.Location))
	l.mu.Lock()
	forecasts := l.trail.step(parts, at, name, time.Now())
	here := l.trail.rest(part, time.Now())
	l.mu.Unlock()
	if len(forecasts) > 0 && forecasts[0].part == parts[at] {
		maps.Copy(here, forecasts[0].names)
		forecasts = forecasts[1:]
	}
	l.fetch(mounts, part, here)
	l.mu.Lock()
	l.trail.settle(Key(part.Location), name, time.Now())
	l.mu.Unlock()
	go func() {
		for _, next := range forecasts {
			if part, err := l.Index(l.alive, next.part); err != nil || !l.fetch(mounts, part, next.names) {
				return
			}
		}
	}()
}

// fetch begins to read files of a part, and reports whether there was room for them all.
func (l *lookahead) fetch(mounts Mounts, part pack.Packed, names map[string]bool) (room bool) {
	var wanted []int
	for n, f := range part.Index.Files {
		if names[f.Name] && len(f.Checksums) > 0 && f.Size <= maxAheadFile && !mounts.Has(ObjectKey(part, n)) {
			wanted = append(wanted, n)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	key, now, postponed := Key(part.Location), time.Now(), map[string]bool{}
	for _, n := range wanted {
		name := part.Index.Files[n].Name
		if l.held[fileOf{key, n}] == nil && !l.trail.settled(key, name, now) && l.order(part, n) == nil {
			postponed[name] = true
		}
	}
	for name := range names {
		if !postponed[name] {
			l.trail.settle(key, name, now)
		}
	}
	return len(postponed) == 0
}

// order returns a new piece that will be read shortly, or nil if there is no room for it. The caller holds l.mu.
func (l *lookahead) order(part pack.Packed, n int) *piece {
	file, p := fileOf{Key(part.Location), n}, &piece{ready: make(chan struct{}), size: part.Index.Files[n].Size}
	if l.bytes+p.size > aheadBytes || l.gathering[file.part][n] != nil {
		return nil
	}
	p.expiry = time.AfterFunc(lately, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.release(file, p)
	})
	if l.gathering[file.part] == nil {
		l.gathering[file.part] = map[int]*piece{}
		time.AfterFunc(gatherFor, func() { l.fill(part) })
	}
	l.gathering[file.part][n], l.held[file], l.bytes = p, p, l.bytes+p.size
	return p
}

// fill reads the pieces of a part that have gathered.
func (l *lookahead) fill(part pack.Packed) {
	l.mu.Lock()
	pieces := l.gathering[Key(part.Location)]
	delete(l.gathering, Key(part.Location))
	l.mu.Unlock()
	for _, run := range part.Runs(slices.Collect(maps.Keys(pieces))) {
		go func() {
			left := run
			_ = part.ReadRun(l.alive, l.source, run, func(n int, data []byte) {
				pieces[n].data, left = data, left[1:]
				close(pieces[n].ready)
			})
			for _, n := range left { // The engine's own request will meet the error, if it lasts.
				close(pieces[n].ready)
			}
		}()
	}
}

// release lets go of a piece, unless that is done. The caller holds l.mu.
func (l *lookahead) release(file fileOf, p *piece) {
	if l.held[file] == p {
		p.expiry.Stop()
		delete(l.held, file)
		l.bytes -= p.size
	}
}

// Forget empties the gateway's caches.
func (l *lookahead) Forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for file, p := range l.held {
		l.release(file, p)
	}
	l.trail = newTrail()
	l.memory.Clear()
	l.disk.Clear()
}
