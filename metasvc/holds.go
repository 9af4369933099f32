package metasvc

import (
	"math"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	"github.com/tidehouse/tidehouse/metasvc/internal/roster"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// holds is what metad itself keeps from being collected. Nodes keep theirs by heartbeat.
type holds struct {
	mu    sync.Mutex // taken before membership.mu
	needs map[*clusterv1.Needs]bool
	// promised is the highest horizon that has been decided on, committed or not.
	promised uint64
}

// pin is something that stays until release.
type pin struct {
	catalog *catalog.Version // the newest when the hold began
	version uint64
	release func()
}

// hold keeps the one version that choose picks, or fails if that is not retained or is about to be collected.
func (t *term) hold(choose func(*catalog.Version) (version uint64, ok bool)) (pin, error) {
	t.holds.mu.Lock()
	defer t.holds.mu.Unlock()
	v := t.version.Get() // Under the lock, or it could lack the drop of a snapshot that a promise has passed.
	horizon := max(v.Horizon, t.holds.promised)
	version, ok := choose(v)
	if !ok || !v.RetainsUnder(horizon, version) {
		return pin{}, status.Errorf(codes.OutOfRange, "the retained versions are %d to %d, and those of snapshots", horizon, v.Number)
	}
	needs := model.AllFrom(math.MaxUint64)
	needs.Kept = []*storev1.Kept{{First: version, Last: version, Seen: v.Number}}
	return pin{v, version, t.holds.add(needs)}, nil
}

// holdTickets keeps the tickets that are based on the newest version open, and their packs unswept.
func (t *term) holdTickets() pin {
	t.holds.mu.Lock()
	defer t.holds.mu.Unlock()
	v := t.version.Get()
	return pin{v, v.Number, t.holds.add(&clusterv1.Needs{AllFrom: math.MaxUint64, TicketsFrom: v.Number})}
}

// holdAll keeps all that is retained. The caller has the collector's turn, so that no promise is on its way.
func (t *term) holdAll() pin {
	t.holds.mu.Lock()
	defer t.holds.mu.Unlock()
	v := t.version.Get()
	return pin{v, v.Horizon, t.holds.add(&clusterv1.Needs{AllFrom: v.Horizon, TicketsFrom: v.Settled, Kept: v.Kept})}
}

// add needs the lock, and release takes it.
func (h *holds) add(needs *clusterv1.Needs) (release func()) {
	if h.needs == nil {
		h.needs = map[*clusterv1.Needs]bool{}
	}
	h.needs[needs] = true
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.needs, needs)
	}
}

// promise calls choose with all that metad and the nodes hold, and refuses later holds below the horizon that it returns.
func (t *term) promise(choose func(held *clusterv1.Needs) (horizon uint64)) {
	t.holds.mu.Lock()
	defer t.holds.mu.Unlock()
	// Both are read under the lock, or a hold that passes from metad to a node could be missed in both.
	var held *clusterv1.Needs
	t.inspect(func(r *roster.Roster) { held = r.Needs() })
	for needs := range t.holds.needs {
		model.AddNeeds(held, needs)
	}
	if !seal.NarrowHolds.In(t.etcd.Format.Get()) {
		held = model.AllFrom(model.Oldest(held))
	}
	t.holds.promised = max(t.holds.promised, choose(held))
}

// lowestTicket returns the lowest base of a ticket that metad or a node may have open.
func (t *term) lowestTicket() (lowest uint64) {
	t.promise(func(held *clusterv1.Needs) uint64 { lowest = held.TicketsFrom; return 0 })
	return lowest
}
