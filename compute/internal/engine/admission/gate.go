// Package admission decides when a node runs its clients' statements, and holds each user to its limits.
//
// Only the node that received a statement admits it. Its parts on other nodes never wait, so no two nodes can wait
// for each other.
package admission

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// Gate lets Slots statements run at once, and up to Places more wait in order. It is safe for concurrent use.
type Gate struct {
	Slots, Places int

	mu sync.Mutex
	// Invariant: queue is empty unless all slots are taken. taken exceeds Slots only when parked statements go on.
	taken int
	queue list.List // of *Pass
	// passes has the statements that have entered, whether they run or wait, by user.
	passes map[string]map[*Pass]bool
}

// Limits are a statement's, from its settings. Except in Wait, 0 is none.
type Limits struct {
	// ForUser bounds the user's statements on the node, this one included.
	ForUser uint64
	// UserMemory bounds the memory of all the user's statements.
	UserMemory uint64
	// Wait is the longest time in the queue, and Time the longest after it.
	Wait, Time time.Duration
}

// Pass is one statement's way through a gate, for use by one goroutine. With a nil one, Admit, Resume and Yield do nothing.
type Pass struct {
	gate     *Gate
	user, id string
	ctx      context.Context
	cancel   context.CancelCauseFunc
	timer    *time.Timer
	account  *Account
	began    time.Time
	// measured says that the StallWatcher, which alone uses it, has asked for the statement's memory.
	measured bool

	// These are guarded by gate.mu.
	limits  Limits
	hasSlot bool
	granted chan struct{}
	// parked says that it runs without a slot, since it mostly waits for its client. score tells how much it does.
	parked bool
	score  int
}

// Begin returns a pass that counts for nothing until it is admitted, and a context that ends if it goes over a limit.
// id is the statement's in the engine. The caller calls End.
func (g *Gate) Begin(ctx context.Context, user, id string) (context.Context, *Pass) {
	p := &Pass{gate: g, user: user, id: id, began: time.Now()}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	return p.ctx, p
}

// Watch lets a StallWatcher see when the statement waits for the client of this account. It must come before Admit.
func (p *Pass) Watch(a *Account) { p.account = a }

// Queued counts the statements that wait for a slot.
func (g *Gate) Queued() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.queue.Len()
}

// Admit returns once the statement has a slot, and says whether it had to wait. Only the first call's limits count.
func (p *Pass) Admit(ctx context.Context, limits Limits) (waited bool, err error) {
	if p == nil {
		return false, nil
	}
	if err := p.enter(limits); err != nil {
		return false, err
	}
	if waited, err = p.take(ctx, true); err == nil && p.timer == nil && limits.Time > 0 {
		p.timer = time.AfterFunc(limits.Time, func() {
			p.cancel(cherr.New(cherr.TimeoutExceeded, "Timeout exceeded: the statement has outlasted the max_execution_time of user %s", p.user))
		})
	}
	return waited, err
}

func (p *Pass) enter(limits Limits) error {
	g := p.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	own := g.passes[p.user]
	switch {
	case own[p]:
		return nil
	case limits.ForUser > 0 && uint64(len(own)) >= limits.ForUser:
		return cherr.New(cherr.TooManyQueries, "Too many simultaneous queries for user %s. Current: %d, maximum: %d", p.user, len(own), limits.ForUser)
	case g.passes == nil:
		g.passes = map[string]map[*Pass]bool{}
	}
	if own == nil {
		g.passes[p.user] = map[*Pass]bool{}
	}
	g.passes[p.user][p], p.limits = true, limits
	return nil
}

// Yield gives up the slot, for a statement that will only wait for others' work. It still counts for its user.
func (p *Pass) Yield() {
	if p == nil {
		return
	}
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	p.yield()
}

// Resume takes a slot again. The statement has been admitted, so a full queue does not turn it away.
func (p *Pass) Resume(ctx context.Context) error {
	if p == nil {
		return nil
	}
	_, err := p.take(ctx, false)
	return err
}

func (p *Pass) take(ctx context.Context, bounded bool) (waited bool, err error) {
	g := p.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case p.hasSlot, p.parked:
		return false, nil
	case g.taken < g.Slots:
		p.hasSlot = true
		g.taken++
		return false, nil
	case bounded && g.queue.Len() >= g.Places:
		return false, cherr.New(cherr.TooManyQueries, "Too many simultaneous queries. Maximum: %d, and %d more are waiting", g.Slots, g.queue.Len())
	}
	p.granted = make(chan struct{})
	place := g.queue.PushBack(p)
	g.mu.Unlock()
	select {
	case <-p.granted:
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-time.After(p.limits.Wait):
		err = cherr.New(cherr.TooManyQueries, "Too many simultaneous queries. Maximum: %d, and this one has waited for its queue_max_wait_ms of %d", g.Slots, p.limits.Wait.Milliseconds())
	}
	g.mu.Lock()
	if err != nil {
		g.queue.Remove(place)
		p.yield() // It may have been given a slot meanwhile.
	}
	return true, err
}

// yield hands the slot straight to the first in the queue, so that no newcomer overtakes it.
func (p *Pass) yield() {
	p.parked = false
	if !p.hasSlot {
		return
	}
	g := p.gate
	if p.hasSlot = false; g.queue.Len() == 0 || g.taken > g.Slots {
		g.taken--
		return
	}
	next := g.queue.Remove(g.queue.Front()).(*Pass)
	next.hasSlot = true
	close(next.granted)
}

// End takes the statement out of the gate.
func (p *Pass) End() {
	if p.cancel(nil); p.timer != nil {
		p.timer.Stop()
	}
	g := p.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	p.yield()
	if delete(g.passes[p.user], p); len(g.passes[p.user]) == 0 {
		delete(g.passes, p.user)
	}
}
