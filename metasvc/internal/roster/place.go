package roster

import (
	"maps"
	"slices"

	"github.com/tidehouse/tidehouse/bucketmap"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// group is how far a compute group has come with a handover. Its buckets move in two steps: a placement names their next
// owners, and once all of those have prepared, another makes them the owners. Only a lost node's buckets move at once.
type group struct {
	// takers are the ids of the members that are to have buckets, in order, and since the epoch that first showed them.
	takers  []string
	since   uint64
	pending bool
	seats   map[int]*seats // by bucket count
}

func (g *group) waiting() bool { return g != nil && g.pending }

// Place returns the placement for these ascending bucket counts, and whether it is a new one.
func (r *Roster) Place(counts []int) (*storev1.Placement, bool) {
	if !r.stale && !r.handoverDue() && slices.Equal(counts, countsOf(r.placement)) {
		return r.placement, false
	}
	next, byGroup := &storev1.Placement{Epoch: r.placement.Epoch + 1}, map[string][]*member{model.DefaultGroup: nil}
	ids := slices.Sorted(maps.Keys(r.members))
	for _, id := range ids {
		m := r.members[id]
		byGroup[model.Group(m)] = append(byGroup[model.Group(m)], m)
	}
	maps.DeleteFunc(r.groups, func(name string, _ *group) bool { return byGroup[name] == nil })
	for _, name := range slices.SortedFunc(maps.Keys(byGroup), model.CompareGroups) {
		next.Maps = append(next.Maps, r.placeGroup(name, byGroup[name], counts)...)
	}
	for _, id := range ids {
		next.Members = append(next.Members, r.members[id].Member)
	}
	r.placement, r.stale = next, false
	return next, true
}

func countsOf(p *storev1.Placement) (counts []int) {
	for _, m := range p.Maps {
		if model.Group(m) == model.DefaultGroup {
			counts = append(counts, len(m.Owners))
		}
	}
	return counts
}

func (r *Roster) handoverDue() bool {
	for _, g := range r.groups {
		if g.pending && r.prepared(g) {
			return true
		}
	}
	return false
}

func (r *Roster) prepared(g *group) bool {
	return !slices.ContainsFunc(g.takers, func(id string) bool { return r.members[id].prepared < g.since })
}

// placeGroup returns a group's maps, and makes its joining members ready when their time has come.
func (r *Roster) placeGroup(name string, members []*member, counts []int) (list []*storev1.Owners) {
	g := r.groups[name]
	if g == nil {
		g = &group{seats: map[int]*seats{}}
		r.groups[name] = g
	}
	if takers := takersOf(members); !slices.Equal(takers, g.takers) {
		g.takers, g.since = takers, r.placement.Epoch+1
	}
	done := r.prepared(g)
	g.pending = false
	var standIns []string
	for _, m := range members {
		_, takes := slices.BinarySearch(g.takers, m.Id)
		if warming(m.Member) && (done || !takes) {
			m.change(func(m *storev1.Member) { m.State = storev1.MemberState_MEMBER_STATE_READY })
		}
		if g.pending = g.pending || warming(m.Member); takes && model.Ready(m.Member) {
			standIns = append(standIns, m.Id)
		}
	}
	for _, n := range counts {
		if g.seats[n] == nil {
			g.seats[n] = &seats{}
		}
		last := mapOf(r.placement, name, n)
		m := &storev1.Owners{Group: name, Owners: g.seats[n].aim(model.Target(last), n, g.takers)}
		if meanwhile := r.meanwhile(name, last.GetOwners(), m.Owners, standIns); !done && !slices.Equal(meanwhile, m.Owners) {
			m.Owners, m.Next, g.pending = meanwhile, m.Owners, true
		}
		list = append(list, m)
	}
	return list
}

// warming reports whether a member lacks only buckets to be ready.
func warming(m *storev1.Member) bool {
	return m.State == storev1.MemberState_MEMBER_STATE_JOINING && m.Engine != ""
}

func takersOf(members []*member) (ids []string) {
	var able []*storev1.Member
	for _, m := range members {
		if warming(m.Member) || model.Ready(m.Member) {
			able = append(able, m.Member)
		}
	}
	for _, m := range model.Steady(able) {
		ids = append(ids, m.Id)
	}
	return ids
}

func mapOf(p *storev1.Placement, group string, buckets int) *storev1.Owners {
	for _, m := range p.Maps {
		if len(m.Owners) == buckets && model.Group(m) == group {
			return m
		}
	}
	return nil
}

// meanwhile returns the owners until a handover: the present ones where they can still serve, or else ready ones.
func (r *Roster) meanwhile(group string, present, target, standIns []string) []string {
	serves := func(id string) bool {
		m := r.members[id]
		return m != nil && model.Group(m) == group && m.State != storev1.MemberState_MEMBER_STATE_JOINING
	}
	owners := make([]string, len(target))
	for b := range owners {
		if b < len(present) && serves(present[b]) {
			owners[b] = present[b]
		} else if serves(target[b]) {
			owners[b] = target[b]
		}
	}
	return bucketmap.Cover(owners, standIns)
}
