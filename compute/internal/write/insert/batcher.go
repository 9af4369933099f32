package insert

import (
	"context"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/internal/tasks"
	"github.com/tidehouse/tidehouse/internal/watched"
)

const (
	// batchInterval is the least time between the starts of two commits for one key, once inserts have to wait.
	batchInterval = 100 * time.Millisecond
	// maxBatchBytes bounds the data of the inserts in a batch.
	maxBatchBytes = 32 << 20
)

// batcher lets small inserts with the same key commit one after another. The first runs at once and alone, so a lone client never
// waits. All that arrive meanwhile join a batch, which commits next.
type batcher struct {
	interval time.Duration
	// queued counts the statements that wait for a slot on the node.
	queued func() int
	// draining has the goroutines that commit batches. Their context belongs to none of the inserts, and ends with close.
	draining *tasks.Group

	mu sync.Mutex
	// next has an entry for each key that is committing: the batch that follows, or nil if no insert has joined one yet.
	next map[string]*batch
}

// batch is inserts that share their parts and their commit.
type batch struct {
	// staging returns the table in which the inserts' rows gather, or nil if they cannot share one. The first call makes it.
	staging func() *stagingTable
	// commit is called once, after every insert has called adding.Done.
	commit func(context.Context) batchOutcome
	// adding counts the inserts that are still adding their rows.
	adding sync.WaitGroup
	bytes  int // guarded by batcher.mu

	// done is closed once outcome is set.
	done    chan struct{}
	outcome batchOutcome
}

// batchOutcome is what became of a batch. Exactly one field is set.
type batchOutcome struct {
	// version is one that has the rows.
	version uint64
	// dissolved says that nothing was committed, and that each insert must run alone.
	dissolved bool
	// err is the failure of every insert.
	err error
}

func newBatcher(interval time.Duration, queued func() int) *batcher {
	return &batcher{interval: interval, queued: queued, draining: tasks.NewGroup(context.Background()), next: map[string]*batch{}}
}

// join returns the batch for an insert, which must then call adding.Done. If there is none, the insert runs alone, and then calls
// finished. newBatch is called under a lock, so it does no I/O.
func (b *batcher) join(key string, bytes int, newBatch func(context.Context) *batch) (_ *batch, finished func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	next, committing := b.next[key]
	switch {
	case !committing:
		b.next[key] = nil
		began := time.Now()
		return nil, func() { b.finishFirst(key, began) }
	case next == nil:
		next = newBatch(b.draining.Context())
		next.done = make(chan struct{})
		b.next[key] = next
	case next.bytes+bytes > maxBatchBytes:
		return nil, func() {}
	}
	next.bytes += bytes
	next.adding.Add(1)
	return next, nil
}

// finishFirst has the batches committed that follow the first insert with a key.
func (b *batcher) finishFirst(key string, began time.Time) {
	if b.queued() > 0 {
		// Inserts with this key may be among the waiting statements. They could not join yet, so they get a whole interval to do so.
		began = time.Now()
	} else if b.forgetIfIdle(key) {
		return
	}
	drain := func(ctx context.Context) { b.drain(ctx, key, began) }
	if !b.draining.Go(drain) { // The batcher is closed, but a batch must still get its outcome.
		drain(b.draining.Context())
	}
}

// drain commits the batches of a key, until an interval passes in which no insert joins one. began is when the last commit did.
func (b *batcher) drain(ctx context.Context, key string, began time.Time) {
	for {
		watched.Receive(ctx, time.After(time.Until(began.Add(b.interval))))
		if b.forgetIfIdle(key) {
			return
		}
		b.mu.Lock()
		next := b.next[key]
		b.next[key] = nil
		b.mu.Unlock()
		began = time.Now()
		next.adding.Wait()
		next.outcome = next.commit(ctx)
		close(next.done)
	}
}

// forgetIfIdle lets the next insert with a key run at once, unless a batch is waiting. It reports whether it did.
func (b *batcher) forgetIfIdle(key string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next[key] != nil {
		return false
	}
	delete(b.next, key)
	return true
}

// close cancels the batches' work, and waits for the goroutines that do it.
func (b *batcher) close() { b.draining.Close() }
