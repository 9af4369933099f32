package metasvc

import (
	"context"
	"errors"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	"github.com/tidehouse/tidehouse/metasvc/internal/journal"
	"github.com/tidehouse/tidehouse/metasvc/internal/testbed"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (r *rig) holdAt(version uint64) (pin, error) {
	return r.hold(func(*catalog.Version) (uint64, bool) { return version, true })
}

func TestAPackStaysUntilItsLastUserHasGone(t *testing.T) {
	// Each keeps version 2 of a table that is then dropped, and returns how to let go.
	for name, keep := range map[string]func(r *rig, table string) func(){
		"a node": func(r *rig, _ string) func() {
			r.heartbeat(1, 2)
			return func() { r.heartbeat(1, r.version.Get().Number) }
		},
		"metad": func(r *rig, _ string) func() {
			held, err := r.holdAt(2)
			check(r.t, err)
			return held.release
		},
		"a snapshot": func(r *rig, _ string) func() {
			r.do(snapshotOp())
			return func() {
				r.do(&storev1.Op{Kind: &storev1.Op_DropSnapshot{DropSnapshot: &storev1.DropSnapshot{Name: "s"}}})
			}
		},
		"a clone": func(r *rig, table string) func() {
			clone := r.create("clone")
			r.do(cloneOp(table, 2, clone, 3))
			return func() { r.do(dropOp(clone)) }
		},
		"the switch": func(r *rig, _ string) func() {
			set := func(stopped bool) {
				r.do(&storev1.Op{Kind: &storev1.Op_SetSwitch{SetSwitch: &storev1.SetSwitch{Collection: true, Stopped: stopped}}})
			}
			set(true)
			return func() { set(false) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			table := r.create("t")
			key := r.insert(table)
			release := keep(r, table)
			r.do(dropOp(table))
			r.collect()
			r.wantPacks(key)
			release()
			r.collect()
			r.wantPacks()
		})
	}
}

func TestGarbageWaitsForRetentionAndThenTheClusterFallsSilent(t *testing.T) {
	r := newRig(t)
	dropped := r.create("t")
	gone, kept := r.insert(dropped), r.insert(r.create("u"))
	r.do(dropOp(dropped))
	check(t, r.collector.pass(r.ctx, time.Now()))
	r.wantPacks(gone, kept)
	r.collect()
	r.wantPacks(kept)
	if _, err := r.holdAt(2); status.Code(err) != codes.OutOfRange {
		t.Errorf("holding a collected version: %v", err)
	}
	r.bucket.Requests("")
	version := r.version.Get().Number
	r.collect()
	if got := r.bucket.Requests(""); len(got) > 0 || r.version.Get().Number != version {
		t.Errorf("with nothing to do, it asked for %v and reached version %d from %d", got, r.version.Get().Number, version)
	}
}

func TestASweepTakesOnlyWhatCanNeverCommit(t *testing.T) {
	r := newRig(t)
	table := r.create("t")
	r.collect()
	part, dead := &storev1.Part{}, r.ticket()
	r.upload(dead, part)
	r.bucket.BeginUpload(layout.Pack(layout.PackName(dead, 2)))
	kept := r.insert(table)
	const foreign = layout.Packs + "notes.txt"
	r.bucket.Set(foreign, []byte("mine"))
	r.do(dropOp(r.create("u"))) // This brings the horizon right up to the next ticket.
	slow, slowPart := r.ticket(), &storev1.Part{}
	inFlight := r.upload(slow, slowPart)
	r.heartbeat(1, 0)
	r.heartbeat(2, slow.Base) // A restart is a loss.
	r.collect()
	if horizon := r.version.Get().Horizon; horizon != slow.Base {
		t.Errorf("the horizon is %d, want %d", horizon, slow.Base)
	}
	r.must(slow, addOp(table, slowPart))
	r.heartbeat(2, r.version.Get().Number)
	r.collect()
	r.wantPacks(kept, inFlight, foreign)
	outcome, err := r.commit(r.ctx, &storev1.Edit{Ticket: dead, Ops: []*storev1.Op{addOp(table, part)}})
	if outcome.GetRefused().GetReason() != clusterv1.Reason_REASON_EXPIRED {
		t.Errorf("the swept ticket got %v, %v", outcome, err)
	}
}

func TestGarbageOutlivesNeitherAFaultNorALeader(t *testing.T) {
	for _, request := range []string{"PUT " + layout.Segments, "HEAD ", "DELETE "} {
		for name, fault := range map[string]testbed.Fault{"fails": testbed.Fail, "is unanswered": testbed.LoseReply} {
			t.Run(request+name, func(t *testing.T) {
				r := newRig(t)
				table := r.create("t")
				gone, kept := []string{r.insert(table), r.insert(table)}, r.insert(r.create("u"))
				r.collect()
				r.do(dropOp(table))
				r.bucket.Inject(request, 0, fault)
				if err := r.collector.pass(r.ctx, later()); !errors.Is(err, testbed.ErrInjected) {
					t.Fatalf("got %v", err)
				}
				if r.ctx.Err() != nil { // The horizon is not known to be archived.
					r.wantPacks(append(gone, kept)...)
					r = r.elect("a/", false)
				}
				r.collect()
				r.wantPacks(kept)
			})
		}
	}
}

func TestAClusterThatHasLostItsPrefixDeletesNothing(t *testing.T) {
	old := newRig(t)
	table := old.create("t")
	first := old.insert(table)
	old.do(dropOp(table))
	next := old.elect("b/", true)
	undropped := next.create("t")
	next.do(cloneOp(table, 2, undropped, next.version.Get().Number))
	second := next.insert(undropped)
	if err := old.collector.pass(old.ctx, later()); !errors.Is(err, journal.ErrMismatch) {
		t.Errorf("got %v", err)
	}
	next.collect()
	next.wantPacks(first, second)
}

func TestADeposedLeaderDeletesNothing(t *testing.T) {
	old := newRig(t)
	table := old.create("t")
	key := old.insert(table)
	old.do(dropOp(table))
	next := old.elect("a/", false)
	next.do(snapshotOp())
	if err := old.collector.pass(old.ctx, later()); err == nil || !errors.Is(context.Cause(old.ctx), journal.ErrDeposed) {
		t.Errorf("got %v", err)
	}
	next.collect()
	next.wantPacks(key)
}

func TestASnapshotThatBeatsTheHorizonKeepsItsPacks(t *testing.T) {
	r := newRig(t)
	table := r.create("t")
	key := r.insert(table)
	r.do(dropOp(table))
	// With the roster locked, the collector has seen version 3 and cannot yet decide.
	passed := make(chan error)
	r.mu.Lock()
	go func() { passed <- r.collector.pass(r.ctx, later()) }()
	testbed.Await(t, "the collector", func() bool {
		free := r.holds.mu.TryLock()
		if free {
			r.holds.mu.Unlock()
		}
		return !free
	})
	r.do(snapshotOp())
	r.mu.Unlock()
	check(t, <-passed)
	if horizon := r.version.Get().Horizon; horizon != 3 {
		t.Errorf("the horizon is %d", horizon)
	}
	r.wantPacks(key)
}

func TestNothingBelowAPromisedHorizonCanBeHeld(t *testing.T) {
	r := newRig(t)
	r.insert(r.create("t"))
	r.promise(func(*clusterv1.Needs) uint64 { return 2 })
	if _, err := r.holdAt(1); status.Code(err) != codes.OutOfRange {
		t.Errorf("got %v", err)
	}
	_, err := r.holdAt(2)
	check(t, err)
}

func TestTicketsAreForgottenOnceAndNotWhileHeld(t *testing.T) {
	r := newRig(t)
	held := r.holdTickets()
	var edits []*storev1.Edit
	for range ticketsWorthForgetting {
		edits = append(edits, &storev1.Edit{Ticket: r.ticket(), Ops: []*storev1.Op{{Kind: &storev1.Op_Revoke{Revoke: &storev1.Revoke{}}}}})
	}
	_, err := r.apply(r.ctx, edits)
	check(t, err)
	r.do(&storev1.Op{Kind: &storev1.Op_SetSwitch{SetSwitch: &storev1.SetSwitch{Collection: true, Stopped: true}}})
	if r.collect(); r.version.Get().Number != 2 {
		t.Errorf("it made versions up to %d that could forget nothing", r.version.Get().Number)
	}
	held.release()
	r.collect()
	if v, left := r.version.Get(), r.collector.ticketsBelow(2); v.Number != 3 || v.Horizon != 0 || left != 0 {
		t.Errorf("version %d has horizon %d and %d old tickets", v.Number, v.Horizon, left)
	}
}

func TestANodeCannotCollect(t *testing.T) {
	r := newRig(t)
	edit := &storev1.Edit{Ticket: r.ticket(), Ops: []*storev1.Op{{Kind: &storev1.Op_Collect{Collect: &storev1.Collect{}}}}}
	if _, err := (metaServer{}).Commit(context.WithValue(r.ctx, termKey{}, r.term), &clusterv1.CommitRequest{Edit: edit}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("got %v", err)
	}
}
