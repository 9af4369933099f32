package catalog

import (
	"slices"
	"sort"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// retention is the versions that stay readable under a horizon.
type retention struct {
	horizon   uint64
	snapshots []*storev1.NamedSnapshot
}

func (v *Version) retention(horizon uint64) retention {
	return retention{horizon, slices.DeleteFunc(slices.Clone(v.Snapshots), func(s *storev1.NamedSnapshot) bool {
		return s.Dropped != 0 && s.Dropped <= horizon
	})}
}

// expired reports whether nothing retained needs what existed from one version up to another, 0 for still.
func (r retention) expired(from, until uint64) bool {
	return until != 0 && until <= r.horizon &&
		!slices.ContainsFunc(r.snapshots, func(s *storev1.NamedSnapshot) bool { return from <= s.Version && s.Version < until })
}

func (r retention) part(p *storev1.Part) bool { return r.expired(p.Added, p.Removed) }

func (r retention) definition(p *storev1.PastDefinition) bool {
	return r.expired(p.Table.SchemaVersion, p.Until)
}

func (r retention) touches(t *Table) bool {
	return slices.ContainsFunc(t.past, r.definition) || slices.ContainsFunc(t.Buckets, func(b Bucket) bool { return slices.ContainsFunc(b.Parts, r.part) })
}

// Reclaimable reports whether raising the horizon to this version would let anything go.
func (v *Version) Reclaimable(horizon uint64) bool {
	r := v.retention(horizon)
	for _, t := range v.Tables {
		if r.touches(t) {
			return true
		}
	}
	return len(r.snapshots) < len(v.Snapshots)
}

// Packs returns the name of every pack that a retained version needs, whichever tables share it.
func (v *Version) Packs() map[string]bool {
	packs := map[string]bool{}
	for _, t := range v.Tables {
		for _, b := range t.Buckets {
			for _, p := range b.Parts {
				packs[p.Location.Pack] = true
			}
		}
	}
	return packs
}

func (s *step) collect(op *storev1.Collect) {
	h := &s.head
	if !h.Switches.CollectionStopped {
		h.Horizon = max(h.Horizon, min(op.Horizon, h.Number))
	}
	// A pack may be swept once its ticket's base is below the horizon, so such a ticket must be unable to commit.
	s.floor = max(h.Horizon, min(op.TicketFloor, s.version))
	r := h.retention(h.Horizon)
	h.Snapshots = r.snapshots
	h.marks = h.marks[max(0, sort.Search(len(h.marks), func(i int) bool { return h.marks[i].Version > h.Horizon })-1):]
	for id, t := range h.Tables {
		if r.touches(t) {
			s.prune(id, r)
		}
	}
}

func (s *step) prune(id string, r retention) {
	t := s.copyOf(id)
	t.past = slices.DeleteFunc(slices.Clone(t.past), r.definition)
	for i := range t.Buckets {
		b := &t.Buckets[i]
		var kept []*storev1.Part
		for _, p := range b.Parts {
			if r.part(p) {
				b.forgotten, b.Revision = max(b.forgotten, p.Removed), s.version
			} else {
				kept = append(kept, p)
			}
		}
		b.Parts = kept
	}
	if t.Def == nil && len(t.past) == 0 { // No retained version has the table, so none has its parts.
		set(s, s.head.Tables, id, nil)
	}
}
