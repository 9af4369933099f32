package mount

import (
	"maps"
	"slices"
	"time"
)

const (
	maxIdleSnapshots = 256
	maxIdleMounts    = 128
	// Idle mounts may have this many stubs, or one for each 32 KiB of cache if that is more. A stub takes a
	// block of the disk, and its part some of the engine's memory.
	minIdleFiles = 10_000
	// spareFor is how long a mount stays beside a fresher one of its lineage, for queries that overlap.
	spareFor = 10 * time.Second
	// awaitFor is how long a mount that was made ahead stays, whatever the limits. Other nodes may be slower to prepare.
	awaitFor = 2 * time.Minute
)

// Evict drops the idle snapshots and mounts that are of no more use, or that are over the limits.
func (m *Manager) Evict(now time.Time) {
	head := m.meta.Known()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.evictSnapshots()
	victims := chooseVictims(m.mounts, now, max(minIdleFiles, int(m.cacheBytes>>15)), func(mt *mount) bool {
		t := head.ByID(mt.def.Id)
		return mt.def.SchemaVersion <= head.Version && (t == nil || t.Def.SchemaVersion != mt.def.SchemaVersion)
	})
	m.discard(victims)
	m.discard(idleBeyond(m.mounts, int64(m.share)/2))
}

func (m *Manager) evictSnapshots() {
	idle := slices.DeleteFunc(slices.Collect(maps.Values(m.snapshots)), func(s *snapshot) bool { return s.pins > 0 || s.spoiled })
	slices.SortFunc(idle, func(a, b *snapshot) int { return b.used.Compare(a.used) })
	lineages := map[string]bool{}
	for i, s := range idle {
		if i >= maxIdleSnapshots || lineages[s.lineage] {
			m.retire(s)
		}
		lineages[s.lineage] = s.lineage != ""
	}
}

// chooseVictims keeps the most recently used idle mounts, and always the first of them, however large.
func chooseVictims(mounts []*mount, now time.Time, maxFiles int, obsolete func(*mount) bool) []*mount {
	var victims []*mount
	kept, files, lineages := 0, 0, map[string]bool{}
	for _, mt := range latestFirst(mounts) {
		switch {
		case !mt.idle(), mt.awaited && now.Sub(mt.used) < awaitFor && !mt.spoiled && !obsolete(mt):
		case mt.spoiled, obsolete(mt), lineages[mt.lineage] && now.Sub(mt.used) > spareFor,
			kept >= maxIdleMounts, kept > 0 && files+mt.files > maxFiles:
			victims = append(victims, mt)
			continue
		default:
			kept, files = kept+1, files+mt.files
		}
		lineages[mt.lineage] = true
	}
	return victims
}

// idleBeyond returns the idle mounts that, after the more recently used ones, take more than so much memory, which queries could use.
// It always spares the first, and any that was made ahead. 0 is no limit.
func idleBeyond(mounts []*mount, most int64) (victims []*mount) {
	var kept int64
	for _, mt := range latestFirst(mounts) {
		switch {
		case !mt.idle():
		case most > 0 && kept > 0 && kept+mt.bytes > most && !mt.awaited:
			victims = append(victims, mt)
		default:
			kept += mt.bytes
		}
	}
	return victims
}

func latestFirst(mounts []*mount) []*mount {
	return slices.SortedFunc(slices.Values(mounts), func(a, b *mount) int { return b.used.Compare(a.used) })
}
