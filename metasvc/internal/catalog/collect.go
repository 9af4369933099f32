package catalog

import (
	"maps"
	"slices"
	"sort"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// retention is the versions that stay readable under a horizon.
type retention struct {
	horizon   uint64
	snapshots []*storev1.NamedSnapshot
	kept      []*storev1.Kept
}

func (v *Version) retention(horizon uint64) retention {
	return retention{horizon: horizon, snapshots: slices.DeleteFunc(slices.Clone(v.Snapshots), func(s *storev1.NamedSnapshot) bool {
		return s.Dropped != 0 && s.Dropped <= horizon
	})}
}

// of returns the retention of one table, for which running work may keep more.
func (r retention) of(tableID string, kept []*storev1.Kept) retention {
	for _, k := range kept {
		if k.TableId == "" || k.TableId == tableID {
			r.kept = append(r.kept, k)
		}
	}
	return r
}

// expired reports whether nothing retained needs what existed from one version up to another, 0 for still.
func (r retention) expired(from, until uint64) bool {
	return until != 0 && until <= r.horizon &&
		!slices.ContainsFunc(r.snapshots, func(s *storev1.NamedSnapshot) bool { return from <= s.Version && s.Version < until }) &&
		!slices.ContainsFunc(r.kept, func(k *storev1.Kept) bool { return from <= k.Last && k.First < until })
}

// Expires returns a test of whether a part is needed neither by a snapshot nor by any version from this one on.
func (v *Version) Expires(horizon uint64) func(*storev1.Part) bool { return v.retention(horizon).part }

func (r retention) part(p *storev1.Part) bool { return r.expired(p.Added, p.Removed) }

func (r retention) definition(p *storev1.PastDefinition) bool {
	return r.expired(p.Table.SchemaVersion, p.Until)
}

func (r retention) touches(t *Table) bool {
	return slices.ContainsFunc(t.past, r.definition) || slices.ContainsFunc(t.Buckets, func(b Bucket) bool { return slices.ContainsFunc(b.Parts, r.part) })
}

// Reclaimable reports whether raising the horizon to this version, and keeping just this below it, would let anything go.
func (v *Version) Reclaimable(horizon uint64, kept []*storev1.Kept) bool {
	r := v.retention(horizon)
	for id, t := range v.Tables {
		if r.of(id, kept).touches(t) {
			return true
		}
	}
	return len(r.snapshots) < len(v.Snapshots)
}

// Packs returns the name of every pack that a retained version needs, whichever tables share it, and of the retired ones.
func (v *Version) Packs() map[string]bool {
	packs := map[string]bool{}
	for name := range v.Retired {
		packs[name] = true
	}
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
		s.letGo(op)
	}
	// A pack may be swept once its ticket's base is settled, so such a ticket must be unable to commit.
	s.floor = max(h.Settled, min(op.TicketFloor, s.version))
	r := h.retention(h.Horizon)
	h.Snapshots = r.snapshots
	h.marks = h.marks[max(0, sort.Search(len(h.marks), func(i int) bool { return h.marks[i].Version > h.Horizon })-1):]
	for id, t := range h.Tables {
		if r := r.of(id, h.Kept); r.touches(t) {
			s.prune(id, r)
		}
	}
}

// letGo sets the bounds of what is retained.
func (s *step) letGo(op *storev1.Collect) {
	h := &s.head
	var kept []*storev1.Kept
	for _, k := range op.Kept {
		// A node that was out of the cluster for a while may ask for what has lost parts since.
		kept = append(kept, &storev1.Kept{TableId: k.TableId, First: k.First, Last: k.Last, Whole: h.keeps(k.TableId, k.First, k.Last)})
	}
	h.Horizon, h.Kept, h.Collected = max(h.Horizon, min(op.Horizon, h.Number)), kept, s.version
	if op.Settled == nil {
		h.Settled = h.Horizon
	} else {
		h.Settled = max(h.Settled, min(op.GetSettled(), h.Horizon))
	}
	h.Retired = maps.Clone(h.Retired)
	for _, name := range op.Released {
		delete(h.Retired, name)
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
