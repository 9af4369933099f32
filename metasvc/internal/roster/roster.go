// Package roster decides who is in the cluster and who owns which bucket. It does no I/O and reads no clock.
package roster

import (
	"errors"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/bucketmap"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ErrSuperseded means that a process that started later uses the same node id.
var ErrSuperseded = errors.New("a newer process has joined with this node id")

// Roster is the members as their heartbeats show them. It is not safe for concurrent use.
type Roster struct {
	// Losses counts the processes that went without saying so, and may have left uploads behind.
	Losses int

	patience  int
	members   map[string]*member
	placement *storev1.Placement
	stale     bool // members have changed since placement was made
}

type member struct {
	*storev1.Member
	silent int // ticks since its last heartbeat
	loaded uint64
	// oldestNeeded is 0 until the member's first heartbeat of this term, which keeps every version.
	oldestNeeded uint64
	merges       []*clusterv1.Merge
}

// New continues from a placement. A member is dropped once it has been silent for patience ticks.
func New(p *storev1.Placement, patience int) *Roster {
	r := &Roster{patience: patience, members: map[string]*member{}, placement: p}
	for _, m := range p.Members {
		r.members[m.Id] = &member{Member: m}
	}
	return r
}

// Heartbeat adds, updates or removes the sender, and takes ownership of the request.
func (r *Roster) Heartbeat(req *clusterv1.HeartbeatRequest) error {
	m, old := req.Member, r.members[req.Member.Id]
	if old != nil && old.Started > m.Started {
		return ErrSuperseded
	}
	if req.Leaving {
		delete(r.members, m.Id)
		r.stale = true
		return nil
	}
	if old != nil && old.Started == m.Started {
		m.State = max(m.State, old.State) // A process only moves on: joining, ready, draining.
	}
	if old != nil && old.Started != m.Started {
		r.Losses++
	}
	r.stale = r.stale || old == nil || !proto.Equal(old.Member, m)
	r.members[m.Id] = &member{Member: m, loaded: req.LoadedEpoch, oldestNeeded: req.OldestNeeded, merges: req.Merges}
	return nil
}

// Tick drops the members that have been silent too long. Counting ticks instead of time means that a
// pause of metad itself drops nobody.
func (r *Roster) Tick() {
	for id, m := range r.members {
		if m.silent++; m.silent > r.patience {
			delete(r.members, id)
			r.Losses++
			r.stale = true
		}
	}
}

// Drain marks a member as leaving. It learns so from the next placement.
func (r *Roster) Drain(id string) {
	if m := r.members[id]; m != nil {
		m.Member = proto.CloneOf(m.Member)
		m.State = storev1.MemberState_MEMBER_STATE_DRAINING
		r.stale = true
	}
}

// Place returns the placement for these ascending bucket counts, and whether it is a new one.
func (r *Roster) Place(counts []int) (*storev1.Placement, bool) {
	previous := map[int][]string{}
	for _, m := range r.placement.Maps {
		previous[len(m.Owners)] = m.Owners
	}
	if !r.stale && slices.Equal(counts, slices.Sorted(maps.Keys(previous))) {
		return r.placement, false
	}
	next := &storev1.Placement{Epoch: r.placement.Epoch + 1}
	var ready []string
	for _, id := range slices.Sorted(maps.Keys(r.members)) {
		m := r.members[id].Member
		next.Members = append(next.Members, m)
		if m.State == storev1.MemberState_MEMBER_STATE_READY {
			ready = append(ready, id)
		}
	}
	for _, n := range counts {
		next.Maps = append(next.Maps, &storev1.Owners{Owners: bucketmap.Balance(previous[n], n, ready)})
	}
	r.placement, r.stale = next, false
	return next, true
}

// Settled reports whether every member is ready and has loaded its buckets of the last placement.
func (r *Roster) Settled() bool {
	for _, m := range r.members {
		if m.State != storev1.MemberState_MEMBER_STATE_READY || m.loaded != r.placement.Epoch {
			return false
		}
	}
	return true
}

// OldestNeeded returns the lowest version that a member's queries and tickets may need.
func (r *Roster) OldestNeeded() uint64 {
	oldest := uint64(math.MaxUint64)
	for _, m := range r.members {
		oldest = min(oldest, m.oldestNeeded)
	}
	return oldest
}

// Merges returns what the members last said that they were rewriting.
func (r *Roster) Merges() []*clusterv1.Merge {
	var merges []*clusterv1.Merge
	for _, m := range r.members {
		merges = append(merges, m.merges...)
	}
	return merges
}
