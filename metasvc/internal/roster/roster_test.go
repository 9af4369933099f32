package roster

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/tidehouse/tidehouse/internal/storage/seal"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	joining  = storev1.MemberState_MEMBER_STATE_JOINING
	ready    = storev1.MemberState_MEMBER_STATE_READY
	draining = storev1.MemberState_MEMBER_STATE_DRAINING
)

// beat is from a node that is prepared for anything.
func beat(id string, started int64, state storev1.MemberState) *clusterv1.HeartbeatRequest {
	member := &storev1.Member{Id: id, Started: started, State: state, NewestFormat: 1}
	return &clusterv1.HeartbeatRequest{Member: member, PreparedEpoch: math.MaxUint64}
}

func settled(r *Roster) bool { return len(r.Unsettled()) == 0 }

func hear(t *testing.T, r *Roster, beats ...*clusterv1.HeartbeatRequest) {
	t.Helper()
	for _, b := range beats {
		if err := r.Heartbeat(b); err != nil {
			t.Fatal(err)
		}
	}
}

func wantOwners(t *testing.T, r *Roster, epoch uint64, want ...string) *storev1.Placement {
	t.Helper()
	p, _ := r.Place([]int{2})
	if got := slices.Sorted(slices.Values(p.Maps[0].Owners)); p.Epoch != epoch || !slices.Equal(got, want) {
		t.Fatalf("epoch %d has owners %q, want epoch %d with %q", p.Epoch, got, epoch, want)
	}
	return p
}

func TestOnlyReadyMembersOwnBucketsAndNoneGoesBack(t *testing.T) {
	r := New(&storev1.Placement{}, 2)
	hear(t, r, beat("a", 1, ready), beat("b", 1, joining))
	wantOwners(t, r, 1, "a", "a")
	hear(t, r, beat("b", 1, ready))
	both := wantOwners(t, r, 2, "a", "b")
	hear(t, r, beat("b", 1, joining)) // A delayed one.
	wantOwners(t, r, 2, "a", "b")
	r.Drain("a")
	hear(t, r, beat("a", 1, ready))
	if p := wantOwners(t, r, 3, "b", "b"); p.Members[0].State != draining || both.Members[0].State != ready {
		t.Errorf("a is %v, and was %v", p.Members[0].State, both.Members[0].State)
	}
	if p, changed := r.Place([]int{2, 3}); !changed || !slices.Equal(p.Maps[1].Owners, []string{"b", "b", "b"}) {
		t.Errorf("a new bucket count gave %v", p)
	}
}

func TestSilenceAndRestartsAreLossesButLeavingIsNot(t *testing.T) {
	r := New(&storev1.Placement{}, 2)
	hear(t, r, beat("a", 1, ready), beat("b", 1, ready))
	r.Tick()
	r.Tick()
	wantOwners(t, r, 1, "a", "b")
	hear(t, r, beat("a", 1, ready))
	r.Tick()
	wantOwners(t, r, 2, "a", "a")
	hear(t, r, beat("a", 2, ready))
	farewell := beat("a", 1, draining)
	farewell.Leaving = true
	if err := r.Heartbeat(farewell); !errors.Is(err, ErrSuperseded) {
		t.Errorf("the former process got %v", err)
	}
	wantOwners(t, r, 3, "a", "a")
	farewell.Member.Started = 2
	hear(t, r, farewell)
	if p, _ := r.Place([]int{2}); r.Losses != 2 || len(p.Members) != 0 {
		t.Errorf("%d losses, members %v; want 2 and none", r.Losses, p.Members)
	}
}

func TestANewTermKeepsEveryVersionUntilEachMemberHasSpokenOrGone(t *testing.T) {
	old := New(&storev1.Placement{}, 1)
	if got := old.Needs().AllFrom; got != math.MaxUint64 {
		t.Errorf("nobody needs version %d", got)
	}
	hear(t, old, beat("a", 1, ready), beat("b", 1, ready))
	r := New(wantOwners(t, old, 1, "a", "b"), 1)
	speak := func(loaded uint64) {
		b := beat("a", 1, ready)
		b.OldestNeeded, b.LoadedEpoch = 7, loaded
		hear(t, r, b)
	}
	for range 2 {
		if speak(1); r.Needs().AllFrom != 0 || settled(r) {
			t.Fatalf("with b silent, version %d is needed, and settled is %v", r.Needs().AllFrom, settled(r))
		}
		wantOwners(t, r, 1, "a", "b")
		r.Tick()
	}
	wantOwners(t, r, 2, "a", "a")
	if r.Needs().AllFrom != 7 || settled(r) {
		t.Errorf("with b gone, version %d is needed, and settled is %v", r.Needs().AllFrom, settled(r))
	}
	if speak(2); !settled(r) {
		t.Error("not settled once a has loaded the placement")
	}
}

func TestNodeTooOldForTheFormatNeitherJoinsNorTakesAnIdOver(t *testing.T) {
	r := New(&storev1.Placement{}, 3)
	r.Format = 2
	fit := beat("a", 1, ready)
	fit.Member.NewestFormat = 2
	hear(t, r, fit)
	for _, id := range []string{"a", "b"} {
		if err := r.Heartbeat(beat(id, 2, ready)); !errors.Is(err, seal.ErrNewer) {
			t.Errorf("%s: %v", id, err)
		}
	}
	if p, _ := r.Place([]int{2}); len(p.Members) != 1 || p.Members[0].Started != 1 {
		t.Errorf("the members are %v", p.Members)
	}
}
