package admission

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// watchedNode has a gate of one slot, whose engine has 1,000 MiB. A statement has as many of those as its id has bytes.
type watchedNode struct {
	t       *testing.T
	gate    *Gate
	budget  *Budget
	starved atomic.Bool
}

func watch(t *testing.T) *watchedNode {
	n := &watchedNode{t: t, gate: &Gate{Slots: 1, Places: 10}, budget: NewBudget(gibibyte, t.TempDir(), 0)}
	go (&StallWatcher{Gate: n.gate, Budget: n.budget, Engine: Engine{
		MemoryBytes: 1000 << 20, Starved: n.starved.Load,
		Memory: func(context.Context) (map[string]uint64, error) {
			memory := map[string]uint64{}
			for size := range 1000 {
				memory[string(make([]byte, size))] = uint64(size) << 20
			}
			return memory, nil
		},
	}}).Run(t.Context())
	return n
}

// reader is a statement whose client reads only when the test says so.
type reader struct {
	*Pass
	admitted, cutOff atomic.Bool
}

func (n *watchedNode) stalledReader(mebibytes int) *reader {
	r := &reader{}
	ctx, pass := n.gate.Begin(n.t.Context(), "", string(make([]byte, mebibytes)))
	r.Pass = pass
	r.Watch(n.budget.Open(ctx, func() { r.cutOff.Store(true); go r.End() }))
	go func() {
		if _, err := r.Admit(ctx, Limits{Wait: time.Hour}); err == nil {
			r.admitted.Store(true)
			r.account.Receiving.Begin()
		}
	}()
	wait(time.Second)
	return r
}

func wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestStalledStatementsGiveUpTheirSlotsAndGoOnWithoutWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := watch(t)
		first, second, running := n.stalledReader(100), n.stalledReader(100), arrive(t, n.gate, "", "running", Limits{Wait: time.Hour})
		queued := arrive(t, n.gate, "", "queued", Limits{Wait: time.Hour})
		wait(time.Minute)
		if !running.admitted || queued.admitted || first.cutOff.Load() || second.cutOff.Load() {
			t.Fatalf("running %t, queued %t; cut off %t and %t", running.admitted, queued.admitted, first.cutOff.Load(), second.cutOff.Load())
		}
		first.account.Receiving.End()
		wait(time.Second)
		running.End()
		if synctest.Wait(); queued.admitted {
			t.Error("the slot went to the queue while a statement ran that had been parked")
		}
		first.End()
		if synctest.Wait(); !queued.admitted {
			t.Error("the slot is lost")
		}
	})
}

func TestOnlyTheLongestStalledIsCutOffAndOnlyForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := watch(t)
		slow, stalled, third := n.stalledReader(100), n.stalledReader(100), n.stalledReader(100) // The third finds no room to park.
		readSlowly := func(seconds int) {
			for range seconds {
				slow.account.Receiving.Begin()
				wait(time.Second)
			}
		}
		if readSlowly(60); stalled.cutOff.Load() {
			t.Fatal("a client was cut off while nobody waited")
		}
		other := arrive(t, n.gate, "", "other", Limits{Wait: time.Hour})
		if readSlowly(60); !other.admitted || !stalled.cutOff.Load() || slow.cutOff.Load() || third.cutOff.Load() {
			t.Fatalf("admitted %t; cut off: %t, %t, %t", other.admitted, slow.cutOff.Load(), stalled.cutOff.Load(), third.cutOff.Load())
		}
		n.starved.Store(true)
		if readSlowly(60); !third.cutOff.Load() || slow.cutOff.Load() {
			t.Errorf("for the engine's memory, cut off: the stalled one %t, the slow one %t", third.cutOff.Load(), slow.cutOff.Load())
		}
	})
}

func TestAStalledSenderGivesWayToOneThatWaitsForItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := watch(t)
		var stalled *Account
		stalled = n.budget.Open(t.Context(), func() { stalled.Close() })
		if err := stalled.Reserve(Decoding, gibibyte.Heap/2); err != nil {
			t.Fatal(err)
		}
		stalled.Sending.Begin()
		began := time.Now()
		if err := n.budget.Open(t.Context(), nil).Reserve(Decoding, gibibyte.Heap/8); err != nil || time.Since(began) < stallGrace {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

func TestAClientThatIsSilentForAWhileOutlastsThoseThatBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := watch(t)
		parked, resumed := n.stalledReader(200), n.stalledReader(100)
		arrive(t, n.gate, "", "waiting", Limits{Wait: 20 * time.Second})
		wait(2 * leastPause)
		resumed.account.Receiving.Begin()
		if wait(20 * time.Second); parked.cutOff.Load() || resumed.cutOff.Load() {
			t.Fatalf("cut off: the parked one %t, the one that has gone on %t", parked.cutOff.Load(), resumed.cutOff.Load())
		}
		resumed.End()
		silent, other := n.stalledReader(100), arrive(t, n.gate, "", "other", Limits{Wait: time.Hour})
		if wait(stallGrace); parked.cutOff.Load() || !silent.cutOff.Load() || !other.admitted {
			t.Errorf("cut off: the parked one %t, the one with the slot %t", parked.cutOff.Load(), silent.cutOff.Load())
		}
	})
}
