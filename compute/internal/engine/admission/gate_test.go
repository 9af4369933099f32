package admission

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// client is a statement that has asked to be admitted.
type client struct {
	*Pass
	ctx      context.Context
	admitted bool
	err      error
}

func arrive(t *testing.T, g *Gate, user, id string, limits Limits) *client {
	c := &client{}
	c.ctx, c.Pass = g.Begin(t.Context(), user, id)
	go func() {
		_, c.err = c.Admit(c.ctx, limits)
		c.admitted = c.err == nil
	}()
	synctest.Wait()
	return c
}

func (c *client) wantRefused(t *testing.T, words string) {
	t.Helper()
	if synctest.Wait(); !cherr.Has(c.err, cherr.TooManyQueries) || !strings.Contains(c.err.Error(), words) {
		t.Errorf("%s: %v, want a refusal with %q", c.id, c.err, words)
	}
	c.End()
}

func wantAdmitted(t *testing.T, want string, clients ...*client) {
	t.Helper()
	synctest.Wait()
	got := ""
	for _, c := range clients {
		if c.admitted {
			got += c.id
		}
	}
	if got != want {
		t.Errorf("admitted are %q, want %q", got, want)
	}
}

func TestTheQueueIsInOrderAndBoundedInLengthAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, minute := &Gate{Slots: 1, Places: 3}, Limits{Wait: time.Minute}
		a, b, c, d := arrive(t, g, "u", "a", minute), arrive(t, g, "u", "b", minute), arrive(t, g, "v", "c", minute), arrive(t, g, "u", "d", minute)
		arrive(t, g, "w", "e", minute).wantRefused(t, "3 more are waiting")
		a.Yield()
		wantAdmitted(t, "ab", a, b, c, d)
		killed := errors.New("killed")
		c.cancel(killed)
		if synctest.Wait(); !errors.Is(c.err, killed) || g.Queued() != 1 {
			t.Errorf("a killed statement got %v, and left %d in the queue", c.err, g.Queued())
		}
		a.End() // It has no slot to give.
		time.Sleep(time.Minute)
		d.wantRefused(t, "queue_max_wait_ms of 60000")
		b.End()
		wantAdmitted(t, "f", arrive(t, g, "u", "f", Limits{}))
	})
}

func TestAUsersStatementsCountWhetherTheyRunOrWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, two := &Gate{Slots: 1, Places: 9}, Limits{ForUser: 2, Wait: time.Minute}
		a, b := arrive(t, g, "u", "a", two), arrive(t, g, "u", "b", two)
		arrive(t, g, "u", "c", two).wantRefused(t, "for user u. Current: 2, maximum: 2")
		e := arrive(t, g, "v", "e", two)
		a.End()
		f := arrive(t, g, "u", "f", two)
		b.Yield()
		wantAdmitted(t, "be", b, e, f)
		e.End()
		wantAdmitted(t, "f", f)
	})
}

func TestTimeCountsFromTheEndOfTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &Gate{Slots: 1, Places: 1}
		a, b := arrive(t, g, "u", "a", Limits{}), arrive(t, g, "u", "b", Limits{Wait: time.Hour, Time: time.Second})
		time.Sleep(time.Minute)
		a.End()
		began := time.Now()
		if <-b.ctx.Done(); time.Since(began) != time.Second || !cherr.Has(context.Cause(b.ctx), cherr.TimeoutExceeded) {
			t.Errorf("it ended after %v with %v", time.Since(began), context.Cause(b.ctx))
		}
	})
}

func TestOnlyTheLargestStatementOfAUserOverItsMemoryEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, hundred := &Gate{Slots: 9}, Limits{UserMemory: 100}
		clients := []*client{arrive(t, g, "u", "a", hundred), arrive(t, g, "u", "b", hundred), arrive(t, g, "v", "c", hundred), arrive(t, g, "w", "d", Limits{})}
		go g.LimitMemory(t.Context(), func(ctx context.Context) (map[string]uint64, error) {
			return map[string]uint64{"a": 50, "b": 51, "c": 100, "d": 999}, ctx.Err()
		})
		time.Sleep(time.Second)
		for _, c := range clients {
			if err := context.Cause(c.ctx); cherr.Has(err, cherr.MemoryLimitExceeded) != (c.id == "b") {
				t.Errorf("%s has ended with %v", c.id, err)
			}
		}
	})
}

func TestNoSlotIsLostOrDoubled(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	synctest.Test(t, func(t *testing.T) {
		g := &Gate{Slots: 3, Places: 10}
		var running atomic.Int32
		var wg sync.WaitGroup
		for i := range uint64(2000) {
			wg.Go(func() {
				r := rand.New(rand.NewPCG(seed, i))
				ticks := func(n int) time.Duration { return time.Duration(r.IntN(n)) * time.Second }
				time.Sleep(ticks(1000))
				ctx, cancel := context.WithTimeout(t.Context(), ticks(10))
				defer cancel()
				ctx, p := g.Begin(ctx, "u", "")
				defer p.End()
				for _, err := p.Admit(ctx, Limits{Wait: ticks(10)}); err == nil && r.IntN(3) > 0; err = p.Resume(ctx) {
					if n := running.Add(1); n > 3 {
						t.Errorf("%d run at once", n)
					}
					time.Sleep(ticks(3))
					running.Add(-1)
					p.Yield()
				}
			})
		}
		if wg.Wait(); g.taken+g.Queued()+len(g.passes) != 0 {
			t.Errorf("at the end the gate has %+v", g)
		}
	})
}
