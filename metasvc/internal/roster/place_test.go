package roster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// sim plays the nodes of a roster. An id of the form "group/name" is in that group.
type sim struct {
	*testing.T
	*Roster
	buckets int
	started map[string]int64 // of the nodes that run
	clock   int64
}

func newSim(t *testing.T, buckets int, ids ...string) *sim {
	s := &sim{T: t, Roster: New(&storev1.Placement{}, 2), buckets: buckets, started: map[string]int64{}}
	s.start(ids...)
	s.settle()
	return s
}

func (s *sim) say(id string, prepared uint64, leaving bool) {
	m := &storev1.Member{Id: id, Started: s.started[id], State: joining, Engine: "engine of " + id}
	if group, _, ok := strings.Cut(id, "/"); ok {
		m.Group = group
	}
	hear(s.T, s.Roster, &clusterv1.HeartbeatRequest{Member: m, LoadedEpoch: prepared, Leaving: leaving})
}

func (s *sim) place() *storev1.Placement {
	p, _ := s.Place([]int{s.buckets})
	return p
}

func (s *sim) start(ids ...string) {
	for _, id := range ids {
		s.clock++
		s.started[id] = s.clock
		s.say(id, 0, false)
	}
}

func (s *sim) prepare(ids ...string) *storev1.Owners {
	epoch := s.place().Epoch
	for _, id := range ids {
		s.say(id, epoch, false)
	}
	return s.place().Maps[0]
}

// settle has every node prepare and load, and returns the default group's owners.
func (s *sim) settle() []string {
	all := slices.Collect(maps.Keys(s.started))
	s.prepare(all...)
	return s.prepare(all...).Owners
}

func (s *sim) stop(ids ...string) {
	for _, id := range ids {
		s.Drain(id)
	}
	s.settle()
	for _, id := range ids {
		s.say(id, 0, true)
		delete(s.started, id)
	}
}

func (s *sim) want(m *storev1.Owners, owners, next string) {
	s.Helper()
	sorted := func(ids []string) string { return strings.Join(slices.Sorted(slices.Values(ids)), "") }
	if sorted(m.Owners) != owners || sorted(m.Next) != next {
		s.Fatalf("the owners are %q and next %q; want %q and %q", m.Owners, m.Next, owners, next)
	}
}

func TestBucketsMoveOnceAllHavePrepared(t *testing.T) {
	s := newSim(t, 4, "a")
	s.start("b")
	s.want(s.prepare(), "aaaa", "aabb")
	s.want(s.prepare("b"), "aaaa", "aabb")
	if s.place().Members[1].State != joining || settled(s.Roster) {
		t.Error("b is ready before it has buckets")
	}
	s.Roster = New(s.place(), 2) // A new leader carries on.
	s.want(s.prepare("a"), "aaaa", "aabb")
	s.want(s.prepare("b"), "aabb", "")
	if s.place().Members[1].State != ready {
		t.Error("b has buckets and is not ready")
	}
	s.Drain("a")
	s.want(s.prepare("a"), "aabb", "bbbb")
	s.want(s.prepare("b"), "bbbb", "")
	s.Drain("b")
	s.want(s.prepare(), "", "")
}

func TestALostNodesBucketsMoveAtOnceAndOnlyToReadyNodes(t *testing.T) {
	s := newSim(t, 6, "a", "b", "c")
	s.lose("c")
	s.want(s.prepare(), "aaabbb", "")
	s.start("d")
	s.lose("b")
	s.want(s.prepare(), "aaaaaa", "aaaddd")
}

func TestAWokenNodeIsReadyOnlyOnceItHasBucketsAgain(t *testing.T) {
	s := newSim(t, 2, "a", "b")
	woken := proto.CloneOf(s.place().Members[1])
	s.lose("b")
	s.want(s.prepare(), "aa", "")
	hear(t, s.Roster, &clusterv1.HeartbeatRequest{Member: woken})
	if s.want(s.prepare(), "aa", "ab"); s.place().Members[1].State != joining {
		t.Error("b is ready before it has buckets")
	}
	s.want(s.prepare("a", "b"), "ab", "")
}

func TestGroupsHaveMapsOfTheirOwn(t *testing.T) {
	s := newSim(t, 2, "a", "b", "ad/x")
	before := s.place().Maps[0].Owners
	s.start("ad/y")
	s.prepare()
	if got := s.Unsettled(); !slices.Contains(got, "ad") {
		t.Errorf("the unsettled groups are %q", got)
	}
	s.prepare("ad/x", "ad/y") // The default group's nodes have no say.
	s.want(s.place().Maps[1], "ad/xad/y", "")
	s.stop("ad/x", "ad/y")
	if p := s.place(); len(p.Maps) != 1 || model.Group(p.Maps[0]) != "default" || !slices.Equal(p.Maps[0].Owners, before) {
		t.Errorf("the maps are %v, and the default group's was %q", p.Maps, before)
	}
}

func TestARollingRestartMovesOnlyEachNodesOwnBuckets(t *testing.T) {
	for nodes := 2; nodes <= 12; nodes++ {
		for _, suffix := range []string{"", "'"} { // A node may come back under another name.
			ids := strings.Split("abcdefghijkl"[:nodes], "")
			s := newSim(t, 32, ids...)
			for _, id := range ids {
				before := s.settle()
				s.stop(id)
				without := s.settle()
				s.start(id + suffix)
				after := s.settle()
				for b, owner := range before {
					if owner != id && (without[b] != owner || after[b] != owner) {
						t.Errorf("of %d nodes, %s restarted, and bucket %d went from %s to %s to %s", nodes, id, b, owner, without[b], after[b])
					}
				}
				if got := moves(without, after); got != 32/nodes {
					t.Errorf("of %d nodes, %s came back to %d buckets", nodes, id, got)
				}
			}
		}
	}
}

func TestAFlappingNodeIsBenchedUntilItStaysUp(t *testing.T) {
	s := newSim(t, 4, "a", "b")
	last, changes := s.settle(), 0
	watch := func() {
		if owners := s.settle(); !slices.Equal(owners, last) {
			last, changes = owners, changes+1
		}
	}
	for range 50 {
		s.lose("b")
		delete(s.started, "b")
		watch()
		s.start("b")
		for range 2 * s.patience {
			watch()
			s.Tick()
		}
	}
	if b := s.place().Members[1]; changes != 2*freeLosses+1 || !b.Benched || b.State != ready || settled(s.Roster) {
		t.Fatalf("50 failures changed the map %d times, and left %v", changes, b)
	}
	s.stop("a")
	if watch(); last[0] != "b" {
		t.Errorf("with only a benched node, the owners are %q", last)
	}
	s.start("a")
	for range longestBench * s.patience {
		watch()
		s.Tick()
	}
	s.want(s.prepare("a", "b"), "aabb", "")
}

// fewestMoves is what any balanced map over nodes must move.
func fewestMoves(previous []string, nodes []string) int {
	held := map[string]int{}
	for _, id := range previous {
		held[id]++
	}
	quota, odd, stay := len(previous)/len(nodes), len(previous)%len(nodes), 0
	for _, id := range nodes {
		if stay += min(held[id], quota); held[id] > quota && odd > 0 {
			stay, odd = stay+1, odd-1
		}
	}
	return len(previous) - stay
}

func TestAThousandNodesStayBalancedAndMoveTheMinimum(t *testing.T) {
	seed := uint64(time.Now().UnixNano())
	t.Log("seed", seed)
	r, s, made := rand.New(rand.NewPCG(seed, 0)), newSim(t, 1024, "first"), 0
	last := s.settle()
	for _, size := range append([]int{1000, 999, 1000, 1001, 500, 1000, 1100, 3, 1000}, r.Perm(1000)[:30]...) {
		size = max(size, 1)
		running := slices.Sorted(maps.Keys(s.started))
		r.Shuffle(len(running), func(i, j int) { running[i], running[j] = running[j], running[i] })
		s.stop(running[min(size, len(running)):]...)
		for ; len(s.started) < size; made++ {
			s.start(fmt.Sprint("n", made))
		}
		owners, nodes, held := s.settle(), slices.Collect(maps.Keys(s.started)), map[string]int{}
		for _, id := range owners {
			held[id]++
		}
		for _, id := range nodes {
			if held[id] != 1024/size && held[id] != (1024+size-1)/size {
				t.Fatalf("of %d nodes, %s has %d buckets", size, id, held[id])
			}
		}
		if got, want := moves(last, owners), fewestMoves(last, nodes); got != want || len(held) != min(size, 1024) || !settled(s.Roster) {
			t.Fatalf("going to %d nodes moved %d buckets, want %d; %d nodes own any", size, got, want, len(held))
		}
		last = owners
	}
}
