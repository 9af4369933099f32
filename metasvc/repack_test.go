package metasvc

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/journal"
	"github.com/tidehouse/tidehouse/metasvc/internal/roster"
	"github.com/tidehouse/tidehouse/metasvc/internal/testbed"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// passes runs the collector once an hour until all that is due must be done, and returns the errors.
func (r *rig) passes() (err error) {
	for after := time.Duration(0); after < 8*time.Hour && r.ctx.Err() == nil; after += time.Hour {
		err = errors.Join(err, r.collector.pass(r.ctx, later().Add(after)))
	}
	return err
}

// copies returns how many packs the collector has written during a call.
func (r *rig) copies(during func() error) int {
	r.t.Helper()
	r.bucket.Requests("")
	check(r.t, during())
	return len(r.bucket.Requests("PUT " + layout.Packs))
}

// wantStored checks that S3 has just these of some contents, and that all retained parts are sound.
func (r *rig) wantStored(contents [][]byte, want ...int) {
	r.t.Helper()
	for i, content := range contents {
		if got := stores(r.bucket, content); got != slices.Contains(want, i) {
			r.t.Errorf("part %d is stored: %v", i, got)
		}
	}
	resp, err := r.fsck(r.ctx, false)
	if err != nil || resp.Missing+resp.Corrupt+resp.Orphaned > 0 {
		r.t.Errorf("fsck: %v, %v", resp, err)
	}
}

// need sends a heartbeat that keeps only this below the present.
func (r *rig) need(kept ...*storev1.Kept) {
	r.t.Helper()
	needs := &clusterv1.Needs{AllFrom: math.MaxUint64, TicketsFrom: math.MaxUint64, Kept: kept}
	check(r.t, r.change(func(roster *roster.Roster) error {
		return roster.Heartbeat(&clusterv1.HeartbeatRequest{Member: &storev1.Member{Id: "node", NewestFormat: seal.Newest}, Needs: needs})
	}))
}

// merge replaces one part of the table t by one with so many rows.
func (r *rig) merge(id, rows uint64) {
	r.t.Helper()
	parts := r.partsOf("default.t")
	source := parts[slices.IndexFunc(parts, func(p *storev1.Part) bool { return p.Id == id })]
	ticket, result := r.ticket(), &storev1.Part{Rows: rows, MinSequence: source.MinSequence, MaxSequence: source.MaxSequence, Level: 1}
	r.upload(ticket, result)
	for _, t := range r.version.Get().Tables {
		if t.Def.GetName() == "t" {
			swap := &storev1.SwapParts{TableId: t.Def.Id, SchemaVersion: t.Def.SchemaVersion, Removed: []uint64{id}, Added: []*storev1.Part{result}}
			r.must(ticket, &storev1.Op{Kind: &storev1.Op_SwapParts{SwapParts: swap}})
		}
	}
}

func dropPartOp(table string, id uint64) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_MoveParts{MoveParts: &storev1.MoveParts{TableId: table, SchemaVersion: 1, PartId: &id}}}
}

func TestADeadPartLeavesItsPackOnceAndThenTheClusterFallsSilent(t *testing.T) {
	for _, counted := range []bool{true, false} {
		r := newRig(t)
		table, dropped, past := r.create("t"), r.create("dropped"), r.create("past")
		contents := r.share(counted, table, dropped, past)
		r.do(cloneOp(table, 4, r.create("clone"), 5), dropOp(dropped))
		r.do(&storev1.Op{Kind: &storev1.Op_CreateSnapshot{CreateSnapshot: &storev1.NamedSnapshot{Name: "s", Version: 6}}}, dropOp(past))
		before := r.partsOf("default.t")[0]
		if n := r.copies(r.passes); n != 1 {
			t.Errorf("%d copies were made", n)
		}
		r.wantStored(contents, 0, 2)
		after, clone := r.partsOf("default.t")[0], r.partsOf("default.clone")[0]
		if !bytes.Equal(r.content(after), contents[0]) || clone.Location.Pack != after.Location.Pack ||
			after.Id != before.Id || after.Added != before.Added {
			t.Errorf("%v has become %v, and its clone %v", before, after, clone)
		}
		version := r.version.Get().Number
		if r.copies(r.passes); len(r.bucket.Requests("")) > 0 || r.version.Get().Number != version {
			t.Errorf("with nothing to do, it reached version %d from %d", r.version.Get().Number, version)
		}
	}
}

func TestOnlyDeletedRowsOrMuchWasteAreWorthACopy(t *testing.T) {
	for name, c := range map[string]struct {
		change func(r *rig, table string)
		copies int
		stored []int
	}{
		"a merge":                    {func(r *rig, _ string) { r.merge(1, 1) }, 0, []int{0, 1, 2, 3}},
		"a merge that replaces rows": {func(r *rig, _ string) { r.merge(1, 0) }, 1, []int{1, 2, 3}},
		"merges of most":             {func(r *rig, _ string) { r.merge(1, 1); r.merge(2, 1); r.merge(3, 1) }, 1, []int{3}},
		"a merge, and long after the deletion of its rows": {func(r *rig, table string) {
			r.merge(1, 1)
			check(r.t, r.passes())
			r.do(dropPartOp(table, 5))
		}, 1, []int{1, 2, 3}},
		"a merge, and a deletion elsewhere": {func(r *rig, _ string) {
			r.merge(1, 1)
			other := r.create("other")
			r.insert(other)
			r.do(dropOp(other))
		}, 0, []int{0, 1, 2, 3}},
		"a merge that a snapshot keeps past the deletion of its rows": {func(r *rig, table string) {
			r.do(snapshotOp())
			r.merge(1, 1)
			r.do(dropPartOp(table, 5))
			check(r.t, r.passes())
			r.do(&storev1.Op{Kind: &storev1.Op_DropSnapshot{DropSnapshot: &storev1.DropSnapshot{Name: "s"}}})
		}, 1, []int{1, 2, 3}},
		"a deletion, and soon after that of the rest": {func(r *rig, table string) {
			r.do(dropPartOp(table, 1))
			check(r.t, r.collector.pass(r.ctx, later()))
			r.do(dropOp(table))
		}, 0, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			table := r.create("t")
			contents := r.share(true, table, table, table, table)
			c.change(r, table)
			if n := r.copies(r.passes); n != c.copies {
				t.Errorf("%d copies were made, want %d", n, c.copies)
			}
			r.wantStored(contents, c.stored...)
		})
	}
}

func TestAPartThatWasNeverCommittedLeavesItsPack(t *testing.T) {
	r := newRig(t)
	table, ticket, parts := r.create("t"), r.ticket(), []*storev1.Part{{}, {}}
	r.upload(ticket, parts...)
	contents := [][]byte{r.content(parts[0]), r.content(parts[1])}
	r.must(ticket, addOp(table, parts[1]))
	check(t, r.passes())
	r.wantStored(contents, 1)
}

func TestRepackingOutlivesAFaultAtAnyRequestAndItsLeader(t *testing.T) {
	requests := map[string]int{
		"HEAD " + layout.Packs: 2, "GET " + layout.Packs: 3, "PUT " + layout.Packs: 1, "PUT " + layout.Segments: 4, "DELETE " + layout.Packs: 1,
	}
	for request, times := range requests {
		for skip := range times {
			for name, fault := range map[string]testbed.Fault{"fails": testbed.Fail, "is unanswered": testbed.LoseReply} {
				t.Run(request+name, func(t *testing.T) {
					r := newRig(t)
					dropped := r.create("dropped")
					contents := r.share(false, r.create("t"), dropped)
					r.do(dropOp(dropped))
					r.bucket.Inject(request, skip, fault)
					if err := r.passes(); !errors.Is(errors.Join(err, context.Cause(r.ctx)), testbed.ErrInjected) {
						t.Fatalf("request %d: got %v", skip, err)
					}
					r = r.elect("a/", false)
					check(t, r.passes())
					r.wantStored(contents, 0)
					r.wantPacks(layout.Pack(r.partsOf("default.t")[0].Location.Pack))
				})
			}
		}
	}
}

func TestALeaderThatIsDeposedWhileItRepacksChangesNothing(t *testing.T) {
	old := newRig(t)
	dropped := old.create("dropped")
	contents := old.share(true, old.create("t"), dropped)
	old.do(dropOp(dropped))
	var next *rig
	old.bucket.Inject("PUT "+layout.Packs, 0, testbed.Before(func() { next = old.elect("a/", false) }))
	if err := old.passes(); err == nil || !errors.Is(context.Cause(old.ctx), journal.ErrDeposed) {
		t.Errorf("got %v", err)
	}
	check(t, next.passes())
	next.wantStored(contents, 0)
	next.wantPacks(layout.Pack(next.partsOf("default.t")[0].Location.Pack))
}

func TestLeadersThatEachLastLessThanTheWaitStillRepack(t *testing.T) {
	r := newRig(t)
	dropped := r.create("dropped")
	contents := r.share(true, r.create("t"), dropped)
	r.do(dropOp(dropped))
	for range 3 { // One collects the part, one copies the rest, and one deletes the pack.
		check(t, r.collector.pass(r.ctx, later()))
		r = r.elect("a/", false)
	}
	r.wantStored(contents, 0)
}

func TestAStoreThatCannotBeListedIsRepackedAllTheSame(t *testing.T) {
	r := newRig(t)
	dropped := r.create("dropped")
	contents := r.share(true, r.create("t"), dropped)
	r.do(dropOp(dropped))
	for skip := range 8 {
		r.bucket.Inject("LIST uploads", skip, testbed.Fail)
	}
	if err := r.passes(); !errors.Is(err, testbed.ErrInjected) {
		t.Errorf("got %v", err)
	}
	r.wantStored(contents, 0)
}

// minutes runs the collector once a minute over a span of those after later, and returns the errors.
func (r *rig) minutes(from, to int) (err error) {
	for minute := from; minute < to; minute++ {
		err = errors.Join(err, r.collector.pass(r.ctx, later().Add(time.Duration(minute)*time.Minute)))
	}
	return err
}

func TestAPackThatOnlySeemedDamagedIsSoonTriedAgain(t *testing.T) {
	r := newRig(t)
	dropped := r.create("dropped")
	contents := r.share(true, r.create("t"), dropped)
	key := r.bucket.Keys(layout.Packs)[0]
	r.bucket.Flip(key, 100)
	r.do(dropOp(dropped))
	if err := r.minutes(0, 13); !errors.Is(err, seal.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
	r.bucket.Flip(key, 100)
	check(t, r.minutes(13, 20))
	r.wantStored(contents, 0)
}

func TestADamagedPackIsNotCopiedAndTriedEverLessOftenUntilItsBadPartIsDropped(t *testing.T) {
	r := newRig(t)
	table, dropped := r.create("t"), r.create("dropped")
	contents := r.share(true, table, dropped, table)
	key := r.bucket.Keys(layout.Packs)[0]
	r.bucket.Flip(key, 100)
	r.do(dropOp(dropped))
	const day = 24 * 60
	if err := r.minutes(0, day); !errors.Is(err, seal.ErrCorrupt) || strings.Count(err.Error(), "repack ") > 12 {
		t.Errorf("got %v", err)
	}
	r.wantPacks(key)
	r.do(dropPartOp(table, 1))
	check(t, r.minutes(day, day+15))
	r.wantStored(contents, 2)
}

func TestNothingIsRepackedWhileCollectionIsStopped(t *testing.T) {
	r := newRig(t)
	dropped := r.create("dropped")
	contents := r.share(true, r.create("t"), dropped)
	set := func(stopped bool) {
		r.do(&storev1.Op{Kind: &storev1.Op_SetSwitch{SetSwitch: &storev1.SetSwitch{Collection: true, Stopped: stopped}}})
	}
	r.do(dropOp(dropped))
	check(t, r.collector.pass(r.ctx, later()))
	if set(true); r.copies(r.passes) != 0 {
		t.Error("a pack was copied")
	}
	set(false)
	check(t, r.passes())
	r.wantStored(contents, 0)
}

func TestARetiredPackStaysForJustThoseWhoMayReadIt(t *testing.T) {
	r := newRig(t)
	table, dropped, other := r.create("t"), r.create("dropped"), r.create("other")
	contents := r.share(true, table, dropped)
	began := r.do(dropOp(dropped))
	r.need(&storev1.Kept{TableId: table, First: began, Last: began, Seen: began})
	check(t, r.passes())
	r.wantStored(contents, 0, 1)
	r = r.elect("a/", false)
	check(t, r.passes())
	r.wantStored(contents, 0, 1)
	r.need(&storev1.Kept{TableId: other, First: began, Last: began, Seen: began},
		&storev1.Kept{TableId: table, First: began, Last: began, Seen: r.version.Get().Number})
	check(t, r.passes())
	r.wantStored(contents, 0)
}

func TestWhatIsKeptForOneTableOutlastsALeaderAndTakesNoNewReaders(t *testing.T) {
	r := newRig(t)
	table, other := r.create("t"), r.create("other")
	read, _ := r.insert(table), r.insert(other)
	began := r.version.Get().Number
	r.need(&storev1.Kept{TableId: table, First: began, Last: began, Seen: began})
	r.insert(table)
	r.do(dropOp(table), dropOp(other))
	check(t, r.passes())
	r.wantPacks(read)
	r = r.elect("a/", false) // It has yet to hear from the node.
	check(t, r.passes())
	r.wantPacks(read)
	if _, err := r.holdAt(began); err == nil {
		t.Error("a version that is whole for only one table can be read")
	}
	clone := r.create("clone")
	late := cloneOp(other, began, clone, r.version.Get().Number)
	outcome, err := r.commit(r.ctx, &storev1.Edit{Ticket: r.ticket(), Ops: []*storev1.Op{late}})
	if outcome.GetRefused().GetReason() != clusterv1.Reason_REASON_TOO_OLD {
		t.Errorf("copying from the table that was not kept: %v, %v", outcome, err)
	}
	r.need()
	check(t, r.passes())
	r.wantPacks()
}

func TestReadersInTurnDoNotKeepAVersionPastRetention(t *testing.T) {
	r := newRig(t)
	table := r.create("t")
	key := r.insert(table)
	r.do(dropOp(table))
	held, err := r.holdAt(2)
	check(t, err)
	check(t, r.passes())
	r.wantPacks(key)
	if _, err := r.holdAt(2); err == nil {
		t.Error("another reader was let in")
	}
	held.release()
	check(t, r.passes())
	r.wantPacks()
}

func TestFormat1NeitherRepacksNorKeepsByTable(t *testing.T) {
	r := newRig(t)
	r.etcd.Format = &seal.Format{}
	table, dropped, late := r.create("t"), r.create("dropped"), r.create("late")
	contents, key := r.share(true, table, dropped), r.insert(late)
	began := r.do(dropOp(dropped))
	r.need(&storev1.Kept{TableId: table, First: began, Last: began, Seen: began})
	r.do(dropOp(late))
	n, v := r.copies(r.passes), r.version.Get()
	if n != 0 || v.Horizon != began || v.Settled != began || v.Kept != nil || r.bucket.Get(key) == nil {
		t.Errorf("%d copies; the horizon is %d, with %d settled and %v kept", n, v.Horizon, v.Settled, v.Kept)
	}
	r.etcd.Format.Raise(2)
	r.need()
	check(t, r.passes())
	r.wantStored(contents, 0)
}
