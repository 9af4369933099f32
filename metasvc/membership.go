package metasvc

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/watched"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	"github.com/tidehouse/tidehouse/metasvc/internal/roster"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	tickEvery = 250 * time.Millisecond
	// silenceLimit is how long a node may miss its heartbeats before its buckets move.
	silenceLimit = 3 * time.Second
)

// membership is a term's roster. A placement is published only once it is in etcd, so epochs never go back.
type membership struct {
	term *term
	view watched.Value[view]

	mu     sync.Mutex
	roster *roster.Roster
	counts []int  // the bucket counts in use
	listed uint64 // the catalog's Listed, when counts was made
}

// view is the published state of the cluster's nodes.
type view struct {
	placement *storev1.Placement
	unsettled []string // groups
	listed    uint64   // the placement has maps for the tables of the catalog with this Listed
}

func newMembership(p *storev1.Placement, t *term) *membership {
	m := &membership{term: t, roster: roster.New(p, int(silenceLimit/tickEvery))}
	m.roster.Format = t.etcd.Format.Get()
	m.view.Set(view{placement: p, unsettled: m.roster.Unsettled()})
	return m
}

// change applies f, if any, to the roster and publishes the result.
func (m *membership) change(f func(*roster.Roster) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := context.Cause(m.term.alive); err != nil {
		return err
	}
	if f != nil {
		if err := f(m.roster); err != nil {
			return err
		}
	}
	if v := m.term.version.Get(); m.counts == nil || v.Listed != m.listed {
		m.counts, m.listed = bucketCounts(v), v.Listed
	}
	placement, changed := m.roster.Place(m.counts)
	if changed {
		if err := m.term.journal.SavePlacement(m.term.alive, placement); err != nil {
			m.term.end(err)
			return err
		}
		m.term.log.Info("placed buckets", "epoch", placement.Epoch, "members", len(placement.Members))
	}
	last, next := m.view.Get(), view{placement, m.roster.Unsettled(), m.listed}
	if last.placement != placement || last.listed != next.listed || !slices.Equal(last.unsettled, next.unsettled) {
		m.view.Set(next)
	}
	return nil
}

// cover places the buckets of a version's tables now, if no tick has yet. Nodes must not see a table without owners.
func (m *membership) cover(v *catalog.Version) error {
	if m.view.Get().listed >= v.Listed {
		return nil
	}
	return m.change(nil)
}

func (m *membership) tickLoop(ctx context.Context) error {
	for watched.Receive(ctx, time.After(tickEvery)) {
		if err := m.change(func(r *roster.Roster) error { r.Tick(); return nil }); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// inspect lets f read the roster.
func (m *membership) inspect(f func(*roster.Roster)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f(m.roster)
}

// placementAfter returns the placement, or nil if it is of the known epoch.
func (m *membership) placementAfter(known uint64) *storev1.Placement {
	if p := m.view.Get().placement; p.Epoch != known {
		return p
	}
	return nil
}

func bucketCounts(v *catalog.Version) []int {
	counts := []int{layout.DefaultBuckets}
	for _, t := range v.Tables {
		if t.Def != nil {
			counts = append(counts, int(t.Def.Buckets))
		}
	}
	slices.Sort(counts)
	return slices.Compact(counts)
}
