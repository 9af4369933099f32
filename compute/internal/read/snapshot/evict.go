package snapshot

import (
	"maps"
	"slices"
	"time"
)

const maxIdleSnapshots = 256

// Evict drops the idle snapshots that are of no more use, or that are over the limit. Their mounts stay.
func (r *Registry) Evict() {
	var idle []idleSnapshot
	for _, s := range r.all() {
		if usage := s.lease.Usage(); !usage.Pinned && !usage.Ended {
			idle = append(idle, idleSnapshot{s, usage.Used})
		}
	}
	for _, s := range chooseVictims(idle, maxIdleSnapshots) {
		s.lease.EndIfIdle()
	}
}

// InUse reports whether any statement, of this node's or another's, has a snapshot pinned.
func (r *Registry) InUse() bool {
	return slices.ContainsFunc(r.all(), func(s *snapshot) bool { return s.lease.Usage().Pinned })
}

func (r *Registry) all() []*snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.byName))
}

type idleSnapshot struct {
	*snapshot
	used time.Time
}

// chooseVictims returns the snapshots that are not among the limit most recently used, or not the most recently used of their lineage.
func chooseVictims(idle []idleSnapshot, limit int) (victims []*snapshot) {
	slices.SortFunc(idle, func(a, b idleSnapshot) int { return b.used.Compare(a.used) })
	seen := map[string]bool{}
	for i, s := range idle {
		if i >= limit || s.lineage != "" && seen[s.lineage] {
			victims = append(victims, s.snapshot)
		}
		seen[s.lineage] = true
	}
	return victims
}
