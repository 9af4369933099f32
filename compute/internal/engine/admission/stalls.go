package admission

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// A statement that mostly waits for its client is parked: it gives up its slot, and goes on whenever the client does. It keeps
// its memory, so only some can be parked. A client is cut off only if it is silent beyond its grace while others lack what it has.
const (
	sampleEvery = 100 * time.Millisecond
	// A statement's score rises with each sample that finds it waiting for its client, and falls with each that does not.
	// It is parked at parkScore, and counts as running again at 0.
	parkScore, maxScore, busyPenalty = 5, 10, 3
	// A slow reader with a large buffer can be silent for longer than stallGrace. So a client has longGrace once it has gone on
	// after a pause of leastPause, and so has a parked one that only stands in the way of others' parking.
	stallGrace, longGrace, leastPause = 10 * time.Second, time.Minute, time.Second
	// leastParkedBytes stands for a statement's buffers and threads, which the engine does not count.
	leastParkedBytes = 4 << 20
	maxParked        = 256
	// remeasureEvery is how often the engine is asked for the memory of stalled statements.
	remeasureEvery = 500 * time.Millisecond
)

// Engine is what StallWatcher needs to know of the node's engine.
type Engine struct {
	// MemoryBytes is its limit, or 0.
	MemoryBytes int64
	// Memory returns the bytes of each statement, by id.
	Memory func(context.Context) (map[string]uint64, error)
	// Starved reports whether statements wait or fail for lack of the engine's memory.
	Starved func() bool
}

// StallWatcher keeps clients that stop reading or sending from holding up others.
type StallWatcher struct {
	Gate   *Gate
	Budget *Budget
	Engine Engine

	memory   map[string]uint64
	measured time.Time
}

// Run watches until ctx ends.
func (w *StallWatcher) Run(ctx context.Context) {
	for watched.Receive(ctx, time.After(sampleEvery)) {
		w.step(ctx, time.Now())
	}
}

func (w *StallWatcher) step(ctx context.Context, now time.Time) {
	if a := w.Budget.stalledHolder(now); a != nil {
		a.cutOff()
	}
	stalled := w.Gate.sample(now)
	if len(stalled) == 0 {
		return
	}
	if now.Sub(w.measured) >= remeasureEvery || slices.ContainsFunc(stalled, func(p *Pass) bool { return !p.measured }) {
		w.measure(ctx, now, stalled)
	}
	limit := uint64(w.Engine.MemoryBytes)
	if limit == 0 {
		limit = unlimitedMemory
	}
	held, blocking := w.Gate.park(stalled, w.memory, limit/4)
	if len(stalled) > 1 && held > limit/2 || w.Engine.Starved() {
		blocking = stalled
	}
	if p := chooseCutOff(stalled, blocking, now); p != nil {
		p.cancel(cherr.New(cherr.SocketTimeout,
			"The client has stalled for over %v, and other statements need what this one holds", stallGrace))
		p.account.cutOff()
	}
}

// chooseCutOff returns the statement to end because some of the stalled ones block others, or nil. That is the one that has been
// silent for longest, if it has been for longGrace. Otherwise it is the blocking one beyond its grace that has least to lose.
func chooseCutOff(stalled, blocking []*Pass, now time.Time) (youngest *Pass) {
	if len(blocking) == 0 {
		return nil
	}
	longest := slices.MaxFunc(stalled, func(a, b *Pass) int { return cmp.Compare(a.account.stalledFor(now), b.account.stalledFor(now)) })
	if longest.account.stalledFor(now) >= longGrace {
		return longest
	}
	for _, p := range blocking {
		if p.account.stalledFor(now) >= p.account.grace() && (youngest == nil || p.began.After(youngest.began)) {
			youngest = p
		}
	}
	return youngest
}

func (w *StallWatcher) measure(ctx context.Context, now time.Time, stalled []*Pass) {
	ctx, cancel := context.WithTimeout(ctx, stallGrace)
	defer cancel()
	if memory, err := w.Engine.Memory(ctx); err == nil { // Otherwise the last figures are the best there are.
		w.memory = memory
	}
	for _, p := range stalled {
		p.measured = true
	}
	w.measured = now
}

// stalledHolder returns the account whose client has stalled for longest, beyond the grace, with memory or disk that others lack.
func (b *Budget) stalledHolder(now time.Time) (longest *Account) {
	diskFull := b.disk.refused.Swap(false)
	if !diskFull && b.Waiting() == 0 {
		return nil
	}
	var most time.Duration
	for _, a := range b.allHolders() {
		if stall := a.stalledFor(now); stall >= max(most, a.grace()) && !a.disconnected.Load() &&
			(diskFull && a.diskBytes.Load() > 0 || a.blocksOthers()) {
			longest, most = a, stall
		}
	}
	return longest
}

// sample scores the statements, and returns those that mostly wait for their clients.
func (g *Gate) sample(now time.Time) (stalled []*Pass) {
	var ended []*Account
	g.mu.Lock()
	for _, passes := range g.passes {
		for p := range passes {
			if p.account == nil || !p.hasSlot && !p.parked || p.account.disconnected.Load() {
				continue
			}
			stall := p.account.stalledFor(now)
			if stall > 0 {
				p.score = min(p.score+1, maxScore)
			} else {
				p.score = max(p.score-busyPenalty, 0)
			}
			switch {
			case stall >= stallGrace && p.ctx.Err() != nil: // It was killed, and cannot even say so.
				ended = append(ended, p.account)
			case p.parked && p.score == 0: // It has begun, so it does not wait. The next slot that is given up makes good for it.
				p.parked, p.hasSlot = false, true
				g.taken++
			case p.parked || p.score >= parkScore:
				stalled = append(stalled, p)
			}
		}
	}
	g.mu.Unlock()
	for _, a := range ended {
		a.cutOff()
	}
	return stalled
}

// park takes the slots of stalled statements while the parked ones have at most allowed bytes. It returns the bytes of all
// that are stalled, and those of them that still have a slot, if another waits for one.
func (g *Gate) park(stalled []*Pass, memory map[string]uint64, allowed uint64) (held uint64, blocking []*Pass) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var parked, parkedBytes uint64
	for _, p := range stalled {
		if held += memory[p.id]; p.parked {
			parked, parkedBytes = parked+1, parkedBytes+max(memory[p.id], leastParkedBytes)
		}
	}
	for _, p := range stalled {
		if bytes := max(memory[p.id], leastParkedBytes); p.hasSlot && parked < maxParked && parkedBytes+bytes <= allowed {
			p.yield()
			p.parked, parked, parkedBytes = true, parked+1, parkedBytes+bytes
		}
		if p.hasSlot {
			blocking = append(blocking, p)
		}
	}
	if g.queue.Len() == 0 {
		return held, nil
	}
	return held, blocking
}
