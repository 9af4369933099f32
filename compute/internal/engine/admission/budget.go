package admission

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/tidehouse/tidehouse/internal/memlimit"
)

// Use is what a request needs memory for. Each use has its own share of a Budget. A request waits for them in the order below,
// and for its slot just before Frames, so that requests do not wait for each other in a circle.
type Use int

// The uses of memory.
const (
	// Headers is what a client sends before it has logged in. Nothing waits for it.
	Headers Use = iota
	// buffering is the memory of Buffers, which go on to the disk when there is none.
	buffering
	// Decoding is a decompressor's window, and a request's settings and parameters.
	Decoding
	// Text is a statement with its tokens and copies, and a small insert's data.
	Text
	// Analysis is what the engine makes of a long statement, in its own memory.
	Analysis
	// Tables is external tables, in the engine's memory.
	Tables
	// Frames is one compressed block of the native protocol, and its content.
	Frames
	uses
)

var useNames = [uses]string{
	"headers", "buffers", "decompression and parameters", "statements",
	"the analysis of long statements", "external tables", "compressed blocks",
}

// share is the memory for one use. Small needs have a part to themselves, so that they never wait behind a large one.
type share struct {
	small, large          *semaphore.Weighted
	smallMost, largeBytes int64
	// most is the largest need that is ever met. One above largeBytes takes all of large. If most is 0, any need is met.
	most    int64
	waiting atomic.Int64
}

func (s *share) divide(bytes, most int64) {
	s.small, s.smallMost = semaphore.NewWeighted(bytes/3), bytes/3/16
	s.largeBytes, s.most = bytes-bytes/3, most
	s.large = semaphore.NewWeighted(s.largeBytes)
}

// Budget bounds the memory and the disk space that a node holds for requests. A nil Budget bounds nothing.
// It is safe for concurrent use.
type Budget struct {
	shares [uses]share
	// oversize lets one request at a time have more than the share for Decoding or for Text. Frames cannot wait for it:
	// they are read with a slot, for which the one that has it may be waiting.
	oversize *semaphore.Weighted
	disk     disk

	mu      sync.Mutex
	holders map[*Account]bool
}

// unlimitedMemory is taken for the memory of a node that knows no limit.
const unlimitedMemory = 1 << 40

// NewBudget divides a node's memory. Buffers go to files in dir, which with the engine's temporary files have at most diskBytes.
func NewBudget(memory memlimit.Budget, dir string, diskBytes int64) *Budget {
	if memory.Heap == 0 {
		memory = memlimit.Divide(unlimitedMemory)
	}
	b := &Budget{oversize: semaphore.NewWeighted(1), holders: map[*Account]bool{}}
	b.disk.dir, b.disk.most = dir, diskBytes
	heap := memory.Heap
	b.shares[Headers].divide(heap/8, heap/12)
	b.shares[buffering].divide(heap/8, 0) // Only its large part is used.
	b.shares[Decoding].divide(heap/5, heap/8*5)
	b.shares[Text].divide(heap/3, heap)
	b.shares[Analysis].divide(memory.Engine/2, 0)
	b.shares[Tables].divide(memory.Engine/2, 0)
	b.shares[Frames].divide(heap/5, heap/8*5)
	return b
}

// Open returns an account that holds nothing yet. Its waits end with ctx. disconnect, if set, makes all reading from the client
// and writing to it fail at once. The caller closes the account.
func (b *Budget) Open(ctx context.Context, disconnect func()) *Account {
	a := &Account{budget: b, ctx: ctx, disconnect: disconnect}
	a.wait.Store(int64(DefaultWait))
	return a
}

// Waiting counts the requests that wait for memory.
func (b *Budget) Waiting() (n int) {
	for use := range b.shares {
		n += int(b.shares[use].waiting.Load())
	}
	return n
}

func (b *Budget) allHolders() []*Account {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.holders))
}

func (b *Budget) setHolder(a *Account, holds bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if holds {
		b.holders[a] = true
	} else {
		delete(b.holders, a)
	}
}
