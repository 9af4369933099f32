package admission

import (
	"context"
	"errors"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

const (
	// DefaultWait holds for a statement that does not set queue_max_wait_ms.
	DefaultWait = time.Minute
	// freeBytes of each use are not counted. The number of connections bounds their sum.
	freeBytes = 32 << 10
)

var errClosed = errors.New("the request has ended")

// Account is what one client's request holds of a Budget, and how long that client has kept it waiting.
// It is safe for concurrent use, except that only one goroutine at a time reserves for each Use. With a nil one,
// Reserve, Release and NewBuffer count nothing.
type Account struct {
	// Sending runs while the node waits for the client to send, and Receiving while it waits for the client to read.
	Sending, Receiving Stall

	budget       *Budget
	ctx          context.Context
	disconnect   func()
	disconnected atomic.Bool
	diskBytes    atomic.Int64
	wait         atomic.Int64 // a time.Duration

	mu               sync.Mutex
	held             [uses]holding
	buffers          map[*Buffer]bool
	loggedIn, closed bool
	// listedAt is since when the account is among the budget's holders, or zero.
	listedAt time.Time
}

// holding is an account's part of one share.
type holding struct {
	// needed is what was asked for. small and large are what was taken for it from the share's two parts.
	needed, small, large int64
	// whole says that large is all of that part, and turn that the budget's oversize turn was taken with it.
	whole, turn bool
}

func (h holding) bytes() int64 { return h.small + h.large }

// Reserve counts more bytes for a use, or fails with an error for the client. It waits for them only if that cannot
// deadlock, which is always so for the first reservation after a Release.
func (a *Account) Reserve(use Use, bytes int64) error {
	if a == nil || a.budget == nil {
		return nil
	}
	a.mu.Lock()
	had, hasTurn := a.held[use], false
	for _, h := range a.held {
		hasTurn = hasTurn || h.turn
	}
	a.mu.Unlock()
	got, err := a.take(use, had, had.needed+bytes, hasTurn)
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil && a.closed {
		err = errClosed
	}
	if err != nil {
		a.giveBack(use, got)
		return err
	}
	h := &a.held[use]
	*h = holding{h.needed + bytes, h.small + got.small, h.large + got.large, h.whole || got.whole, h.turn || got.turn}
	if h.bytes() > 0 {
		a.list()
	}
	return nil
}

// ReserveTables waits for the engine's memory for external tables that were sent as so many bytes.
func (a *Account) ReserveTables(bytes int64) error {
	return a.Reserve(Tables, 2*bytes) // Columns grow by doubling.
}

// WaitUpTo bounds each wait for memory by a value of queue_max_wait_ms, or by DefaultWait if that is no number.
func (a *Account) WaitUpTo(millis string) {
	if a == nil {
		return
	}
	wait := DefaultWait
	if n, err := strconv.ParseUint(millis, 10, 32); err == nil {
		wait = time.Duration(n) * time.Millisecond
	}
	a.wait.Store(int64(wait))
}

// take gets what a holding lacks of a total. With an error it returns what it had got until then.
func (a *Account) take(use Use, had holding, total int64, hasTurn bool) (got holding, err error) {
	s, lack := &a.budget.shares[use], total-had.bytes()
	switch {
	case s.most > 0 && total > s.most:
		return got, cherr.New(cherr.MemoryLimitExceeded,
			"The request needs %s of the node's memory for %s, and at most %s of its --memory-bytes are for that",
			humanize.IBytes(uint64(total)), useNames[use], humanize.IBytes(uint64(s.most)))
	case total <= freeBytes || lack <= 0 || had.whole:
		return got, nil
	case total <= s.smallMost:
		if err = a.acquire(use, s.small, lack, had.small == 0); err == nil {
			got.small = lack
			return got, nil
		}
		if had.small == 0 && use > buffering {
			return got, err
		}
	}
	if had.large+lack > s.largeBytes {
		got.whole, lack = true, s.largeBytes-had.large
	}
	// The oversize turn comes after Decoding and before Text in the order of waits.
	needsTurn := got.whole && !hasTurn
	if needsTurn && use == Text {
		if err := a.acquire(use, a.budget.oversize, 1, had.large == 0); err != nil {
			return got, err
		}
		got.turn = true
	}
	err = a.acquire(use, s.large, lack, had.large == 0)
	if err != nil && use == Headers {
		a.budget.dropLateLogins(a)
		err = a.acquire(use, s.large, lack, false)
	}
	if err != nil {
		return got, err
	}
	got.large = lack
	if needsTurn && use == Decoding {
		err = a.acquire(use, a.budget.oversize, 1, true)
		got.turn = err == nil
	}
	if got.turn && use == Text {
		debug.FreeOSMemory() // The last one's garbage may be as large, and the collector would find it only after this one has grown.
	}
	return got, err
}

func (a *Account) acquire(use Use, from *semaphore.Weighted, n int64, mayWait bool) error {
	if from.TryAcquire(n) {
		return nil
	}
	if !mayWait || use <= buffering {
		return cherr.New(cherr.TooManyQueries, "Too many simultaneous queries: others have the node's memory for %s", useNames[use])
	}
	waiting := &a.budget.shares[use].waiting
	waiting.Add(1)
	defer waiting.Add(-1)
	wait := time.Duration(a.wait.Load())
	ctx, cancel := context.WithTimeoutCause(a.ctx, wait, cherr.New(cherr.TooManyQueries,
		"Too many simultaneous queries: others have the node's memory for %s, and this one has waited for its queue_max_wait_ms of %d",
		useNames[use], wait.Milliseconds()))
	defer cancel()
	if from.Acquire(ctx, n) != nil {
		return context.Cause(ctx)
	}
	return nil
}

func (a *Account) giveBack(use Use, h holding) {
	if h.small > 0 {
		a.budget.shares[use].small.Release(h.small)
	}
	if h.large > 0 {
		a.budget.shares[use].large.Release(h.large)
	}
	if h.turn {
		a.budget.oversize.Release(1)
	}
}

// list makes the account known as one that may keep others waiting. The caller holds a.mu.
func (a *Account) list() {
	if a.listedAt.IsZero() && !a.closed {
		a.listedAt = time.Now()
		a.budget.setHolder(a, true)
	}
}

// Release gives back all that the account has for a use.
func (a *Account) Release(use Use) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.giveBack(use, a.held[use])
	a.held[use] = holding{}
}

// Clear gives everything back and closes the account's buffers, so that it can serve a connection's next request.
func (a *Account) Clear() {
	a.Sending.resumed.Store(false)
	a.Receiving.resumed.Store(false)
	a.mu.Lock()
	for use, h := range a.held {
		a.giveBack(Use(use), h)
	}
	buffers := a.buffers
	a.held, a.buffers, a.loggedIn = [uses]holding{}, nil, false
	if !a.listedAt.IsZero() {
		a.listedAt = time.Time{}
		a.budget.setHolder(a, false)
	}
	a.mu.Unlock()
	for b := range buffers {
		b.Close()
	}
}

// Close is Clear for good: whatever still reads for the request gets nothing more.
func (a *Account) Close() {
	a.mu.Lock()
	a.closed = true
	a.mu.Unlock()
	a.Clear()
}

// blocksOthers reports whether the account has memory for which others wait.
func (a *Account) blocksOthers() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for use, h := range a.held {
		if h.bytes() > 0 && a.budget.shares[use].waiting.Load() > 0 || h.turn && a.budget.Waiting() > 0 {
			return true
		}
	}
	return false
}

// stalledFor returns how long the client has neither sent nor read what the node waits for.
func (a *Account) stalledFor(now time.Time) time.Duration {
	return max(a.Sending.length(now), a.Receiving.length(now))
}

// cutOff disconnects the client, once.
func (a *Account) cutOff() {
	if a.disconnect != nil && !a.disconnected.Swap(true) {
		a.disconnect()
	}
}

// grace returns how long the client may be silent while others need what it holds.
func (a *Account) grace() time.Duration {
	if a.Sending.resumed.Load() || a.Receiving.resumed.Load() {
		return longGrace
	}
	return stallGrace
}

// Stall times the waits for a client. It is safe for concurrent use.
type Stall struct {
	since atomic.Int64
	// resumed says that the client has gone on after a pause, and so is slow rather than gone.
	resumed atomic.Bool
}

// epoch makes times into numbers that no change of the wall clock moves.
var epoch = time.Now().Add(-time.Second)

// Begin notes that a wait starts, and that any other is over.
func (s *Stall) Begin() { s.restart(int64(time.Since(epoch))) }

// End notes that the node no longer waits.
func (s *Stall) End() { s.restart(0) }

func (s *Stall) restart(since int64) {
	if last := s.since.Swap(since); last != 0 && time.Since(epoch)-time.Duration(last) >= leastPause {
		s.resumed.Store(true)
	}
}

func (s *Stall) length(now time.Time) time.Duration {
	since := s.since.Load()
	if since == 0 {
		return 0
	}
	return max(now.Sub(epoch)-time.Duration(since), 0)
}
