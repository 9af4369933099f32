// Package roster decides who is in the cluster and who owns which bucket. It does no I/O and reads no clock.
package roster

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ErrSuperseded means that a process that started later uses the same node id.
var ErrSuperseded = errors.New("a newer process has joined with this node id")

// Roster is the members as their heartbeats show them. It is not safe for concurrent use.
type Roster struct {
	// Losses counts the times that uploads may have been left behind: by a process that went without saying so, or that could not delete them.
	Losses int
	// Format is the one that the cluster has agreed on. A node that cannot read it is refused.
	Format uint32

	patience  int
	members   map[string]*member
	groups    map[string]*group
	placement *storev1.Placement
	stale     bool // members have changed since placement was made
	flaps     flaps
}

type member struct {
	*storev1.Member
	silent           int // ticks since its last heartbeat
	loaded, prepared uint64
	failedDeletions  uint64
	// needs is nil until the member's first heartbeat of this term, which keeps every version.
	needs  *clusterv1.Needs
	merges []*clusterv1.Merge
	load   *clusterv1.Load
}

// change edits a copy, since placements share the original.
func (m *member) change(edit func(*storev1.Member)) {
	m.Member = proto.CloneOf(m.Member)
	edit(m.Member)
}

// New continues from a placement. A member is dropped once it has been silent for patience ticks.
func New(p *storev1.Placement, patience int) *Roster {
	r := &Roster{patience: patience, members: map[string]*member{}, groups: map[string]*group{}, placement: p, flaps: flaps{}}
	for _, m := range p.Members {
		r.members[m.Id] = &member{Member: m}
		r.stale = r.stale || m.Benched || m.State == storev1.MemberState_MEMBER_STATE_JOINING
	}
	r.stale = r.stale || slices.ContainsFunc(p.Maps, func(m *storev1.Owners) bool { return len(m.Next) > 0 })
	return r
}

// Heartbeat adds, updates or removes the sender, and takes ownership of the request.
func (r *Roster) Heartbeat(req *clusterv1.HeartbeatRequest) error {
	m, old := req.Member, r.members[req.Member.Id]
	if err := seal.Admit(m.NewestFormat, r.Format); err != nil {
		return err
	}
	if old != nil && old.Started > m.Started {
		return ErrSuperseded
	}
	if old != nil && req.FailedDeletions > old.failedDeletions {
		r.Losses++
	}
	if req.Leaving {
		delete(r.members, m.Id)
		r.stale = true
		return nil
	}
	if model.Ready(m) && m.Engine != "" { // That is for the roster to find. One that it has dropped joins anew.
		m.State = storev1.MemberState_MEMBER_STATE_JOINING
	}
	if old != nil && old.Started == m.Started {
		m.State = max(m.State, old.State) // A process only moves on: joining, ready, draining.
	}
	if old != nil && old.Started != m.Started {
		r.lose(m.Id)
	}
	m.Benched = r.flaps.benched(m.Id)
	r.stale = r.stale || old == nil || !proto.Equal(old.Member, m)
	r.members[m.Id] = &member{
		Member: m, loaded: req.LoadedEpoch, prepared: max(req.PreparedEpoch, req.LoadedEpoch), merges: req.Merges, load: req.Load,
		needs: cmp.Or(req.Needs, model.AllFrom(req.OldestNeeded)), failedDeletions: req.FailedDeletions,
	}
	return nil
}

func (r *Roster) lose(id string) {
	delete(r.members, id)
	r.Losses++
	r.flaps.note(id, r.patience)
	r.stale = true
}

// Tick drops the members that have been silent too long. Counting ticks instead of time means that a
// pause of metad itself drops nobody.
func (r *Roster) Tick() {
	for id, m := range r.members {
		if m.silent++; m.silent > r.patience {
			r.lose(id)
		}
	}
	r.flaps.tick(func(id string) bool { return r.members[id] != nil })
}

// Drain marks a member as leaving. It learns so from the next placement.
func (r *Roster) Drain(id string) {
	if m := r.members[id]; m != nil {
		m.change(func(m *storev1.Member) { m.State = storev1.MemberState_MEMBER_STATE_DRAINING })
		r.stale = true
	}
}

// Unsettled returns, in order, the groups in which a member is not ready, or has not loaded the buckets that it is to have.
func (r *Roster) Unsettled() []string {
	var names []string
	for _, m := range r.members {
		name := model.Group(m)
		if (m.State != storev1.MemberState_MEMBER_STATE_READY || m.Benched || m.loaded != r.placement.Epoch || r.groups[name].waiting()) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Loads returns what the members last said of their load, by id.
func (r *Roster) Loads() map[string]*clusterv1.Load {
	loads := make(map[string]*clusterv1.Load, len(r.members))
	for id, m := range r.members {
		loads[id] = m.load
	}
	return loads
}

// Needs returns all that the members' queries and tickets may need. It is the caller's to change.
func (r *Roster) Needs() *clusterv1.Needs {
	sum := model.AllFrom(math.MaxUint64)
	for _, m := range r.members {
		model.AddNeeds(sum, m.needs)
	}
	return sum
}

// Merges returns what the members last said that they were rewriting.
func (r *Roster) Merges() []*clusterv1.Merge {
	var merges []*clusterv1.Merge
	for _, m := range r.members {
		merges = append(merges, m.merges...)
	}
	return merges
}
