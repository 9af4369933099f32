package metasvc

import (
	"sync"

	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
)

// holds is the versions that metad itself keeps from being collected. Nodes keep theirs by heartbeat.
type holds struct {
	mu     sync.Mutex
	counts map[uint64]int
	// promised is the highest horizon that has been decided on, committed or not.
	promised uint64
}

// hold keeps a version and all later ones until release, and reports whether v retains it and will go on to.
func (h *holds) hold(v *catalog.Version, version uint64) (release func(), ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !v.RetainsUnder(max(v.Horizon, h.promised), version) {
		return func() {}, false
	}
	if h.counts == nil {
		h.counts = map[uint64]int{}
	}
	h.counts[version]++
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.counts[version]--; h.counts[version] == 0 {
			delete(h.counts, version)
		}
	}, true
}

// decide calls choose with the lowest version held, at most limit, and refuses later holds below the horizon that it returns.
func (h *holds) decide(limit uint64, choose func(held uint64) (horizon uint64)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for version := range h.counts {
		limit = min(limit, version)
	}
	h.promised = max(h.promised, choose(limit))
}
