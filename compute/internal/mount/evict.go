package mount

import (
	"maps"
	"slices"
	"time"
)

const (
	maxIdleSnapshots = 256
	maxIdleMounts    = 128
	// maxIdleParts bounds the engine's memory, and the stubs' disk space, for mounts that nothing uses.
	maxIdleParts = 20_000
	// spareFor is how long a mount stays beside a fresher one of its lineage, for queries that overlap.
	spareFor = 10 * time.Second
)

// Evict drops the idle snapshots and mounts that are of no more use, or that are over the limits.
func (m *Manager) Evict(now time.Time) {
	head := m.meta.Known()
	m.mu.Lock()
	m.evictSnapshots()
	victims := chooseVictims(m.mounts, now, func(mt *mount) bool {
		t := head.ByID(mt.def.Id)
		return mt.def.SchemaVersion <= head.Version && (t == nil || t.Def.SchemaVersion != mt.def.SchemaVersion)
	})
	m.mounts = slices.DeleteFunc(m.mounts, func(mt *mount) bool { return slices.Contains(victims, mt) })
	for _, mt := range victims {
		for s := range mt.users {
			m.retire(s)
		}
	}
	m.mu.Unlock()
	for _, mt := range victims {
		go func() {
			if err := m.drop(m.alive, mt); err != nil && m.alive.Err() == nil {
				m.log.Warn("cannot drop a mount", "error", err)
			}
		}()
	}
}

func (m *Manager) evictSnapshots() {
	idle := slices.DeleteFunc(slices.Collect(maps.Values(m.snapshots)), func(s *snapshot) bool { return s.pins > 0 || s.spoiled })
	slices.SortFunc(idle, func(a, b *snapshot) int { return b.used.Compare(a.used) })
	for _, s := range idle[min(len(idle), maxIdleSnapshots):] {
		m.retire(s)
	}
}

// chooseVictims keeps the most recently used idle mounts, and always the first of them, however large.
func chooseVictims(mounts []*mount, now time.Time, obsolete func(*mount) bool) []*mount {
	var victims []*mount
	kept, parts, lineages := 0, 0, map[string]bool{}
	for _, mt := range slices.SortedFunc(slices.Values(mounts), func(a, b *mount) int { return b.used.Compare(a.used) }) {
		switch {
		case !mt.idle():
		case mt.spoiled, obsolete(mt), lineages[mt.lineage] && now.Sub(mt.used) > spareFor,
			kept >= maxIdleMounts, kept > 0 && parts+len(mt.parts) > maxIdleParts:
			victims = append(victims, mt)
			continue
		default:
			kept, parts = kept+1, parts+len(mt.parts)
		}
		lineages[mt.lineage] = true
	}
	return victims
}
