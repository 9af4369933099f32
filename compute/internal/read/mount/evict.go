package mount

import (
	"maps"
	"slices"
	"time"
)

const (
	maxIdleMounts = 128
	// Idle mounts may have this many stubs, or one for each 32 KiB of cache if that is more. A stub takes a
	// block of the disk, and its part some of the engine's memory.
	minIdleFiles = 10_000
	// spareFor is how long a mount stays beside a fresher one of its lineage, for queries that overlap.
	spareFor = 10 * time.Second
	// preparedFor is how long a mount that was made for coming queries stays, whatever the limits. Other nodes may be slower to prepare.
	preparedFor = 2 * time.Minute
)

// Evict drops the idle mounts that are of no more use, or that are over the limits.
func (m *Manager) Evict(now time.Time) {
	head := m.cfg.Meta.Known()
	m.mu.Lock()
	defer m.mu.Unlock()
	victims := chooseVictims(m.mounts, now, max(minIdleFiles, int(m.cfg.Cache.Budget()>>15)), func(mt *mount) bool {
		t := head.ByID(mt.def.Id)
		return mt.def.SchemaVersion <= head.Version && (t == nil || t.Def.SchemaVersion != mt.def.SchemaVersion)
	})
	m.discard(victims)
	m.discard(idleBeyond(m.mounts, int64(m.limit)/2))
}

// DropPacks has the mounts with a part of these packs, even a covered one, dropped as soon as they are idle. It returns the packs that
// are still mounted, for which the caller calls again: a mount that is being loaded is passed over.
func (m *Manager) DropPacks(packs map[string]bool) (mounted map[string]bool) {
	mounted = m.loader.stubs.among(packs)
	if len(mounted) == 0 {
		return mounted
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, mt := range m.mounts {
		if !mt.frozen && mt.loading.ended() { // Until then its stubs are its loader's.
			mt.frozen = slices.ContainsFunc(slices.Collect(maps.Values(mt.stubs)), func(st *stub) bool { return mounted[st.at.Pack] })
		}
	}
	return mounted
}

// chooseVictims returns the idle mounts to drop. It keeps the most recently used ones, and always the first of them, however large.
func chooseVictims(mounts []*mount, now time.Time, maxFiles int, obsolete func(*mount) bool) []*mount {
	var victims []*mount
	kept, files, lineages := 0, 0, map[string]bool{}
	for _, mt := range latestFirst(mounts) {
		switch {
		case !mt.idle(), mt.prepared && now.Sub(mt.used) < preparedFor && !mt.frozen && !obsolete(mt):
		case mt.frozen, obsolete(mt), lineages[mt.lineage] && now.Sub(mt.used) > spareFor,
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
// It always spares the first, and any that is prepared. A limit of 0 is none.
func idleBeyond(mounts []*mount, most int64) (victims []*mount) {
	var kept int64
	for _, mt := range latestFirst(mounts) {
		switch {
		case !mt.idle():
		case most > 0 && kept > 0 && kept+mt.bytes > most && !mt.prepared:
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
