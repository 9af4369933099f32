package metasvc

import (
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	"github.com/tidehouse/tidehouse/metasvc/internal/roster"
)

// holds is the versions that metad itself keeps from being collected. Nodes keep theirs by heartbeat.
type holds struct {
	mu     sync.Mutex // taken before membership.mu
	counts map[uint64]int
	// promised is the highest horizon that has been decided on, committed or not.
	promised uint64
}

// pin is a version that stays, with all later ones and the tickets based on them, until release.
type pin struct {
	catalog *catalog.Version // the newest when the hold began
	version uint64
	release func()
}

func newest(v *catalog.Version) (uint64, bool) { return v.Number, true }

// hold keeps the version that choose picks, or fails if that is not retained or is about to be collected.
func (t *term) hold(choose func(*catalog.Version) (version uint64, ok bool)) (pin, error) {
	t.holds.mu.Lock()
	defer t.holds.mu.Unlock()
	v := t.version.Get() // Under the lock, or it could lack the drop of a snapshot that a promise has passed.
	horizon := max(v.Horizon, t.holds.promised)
	version, ok := choose(v)
	if !ok || !v.RetainsUnder(horizon, version) {
		return pin{}, status.Errorf(codes.OutOfRange, "the retained versions are %d to %d, and those of snapshots", horizon, v.Number)
	}
	return pin{v, version, t.holds.add(version)}, nil
}

// holdAll keeps all that is retained. The caller has the collector's turn, so that no promise is on its way.
func (t *term) holdAll() pin {
	t.holds.mu.Lock()
	defer t.holds.mu.Unlock()
	v := t.version.Get()
	return pin{v, v.Horizon, t.holds.add(v.Horizon)}
}

// add needs the lock, and release takes it.
func (h *holds) add(version uint64) (release func()) {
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
	}
}

// promise calls choose with the lowest version that metad or a node holds, and refuses later holds below the
// horizon that it returns.
func (t *term) promise(choose func(held uint64) (horizon uint64)) {
	t.holds.mu.Lock()
	defer t.holds.mu.Unlock()
	// Both are read under the lock, or a hold that passes from metad to a node could be missed in both.
	var lowest uint64
	t.inspect(func(r *roster.Roster) { lowest = r.OldestNeeded() })
	for version := range t.holds.counts {
		lowest = min(lowest, version)
	}
	t.holds.promised = max(t.holds.promised, choose(lowest))
}

// lowestHeld returns the lowest version that metad or a node holds.
func (t *term) lowestHeld() (lowest uint64) {
	t.promise(func(held uint64) uint64 { lowest = held; return 0 })
	return lowest
}
