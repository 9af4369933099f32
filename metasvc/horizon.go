package metasvc

import (
	"slices"

	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ages is how far time alone lets collection go: the versions that were current so long ago.
type ages struct{ retention, ticketMemory, grace uint64 }

// nextCollect returns the step that lets go of all in v that is old enough and not held, and whether it is worth a commit.
// awaited, if not 0, is the base below which a sweep wants tickets settled.
func nextCollect(v *catalog.Version, held *clusterv1.Needs, old ages, awaited uint64) (op *storev1.Collect, worthwhile bool) {
	op = &storev1.Collect{Horizon: v.Horizon, TicketFloor: min(held.TicketsFrom, old.ticketMemory)}
	stopped := v.Switches.CollectionStopped // The step must be right all the same, since that may end before it is applied.
	if !stopped {
		op.Horizon = max(v.Horizon, min(held.AllFrom, old.retention))
	}
	settled := max(v.Settled, min(op.Horizon, held.TicketsFrom))
	if settled != op.Horizon {
		op.Settled = &settled
	}
	// A node that a new leader has not heard from yet needs all from version 0 on, and so all that was kept for it.
	unheard := slices.DeleteFunc(slices.Clone(v.Kept), func(k *storev1.Kept) bool {
		return held.AllFrom >= v.Horizon || k.Last < held.AllFrom
	})
	op.Kept = keptBelow(op.Horizon, append(unheard, held.Kept...))
	for name, r := range v.Retired {
		if r.Version <= min(held.AllFrom, old.grace) && !slices.ContainsFunc(held.Kept, func(k *storev1.Kept) bool { return reads(k, r) }) {
			op.Released = append(op.Released, name)
		}
	}
	// An idle cluster has to make a version before its horizon can pass the present one.
	forSweep := awaited > v.Number || v.Settled < awaited && awaited <= settled
	// Until the horizon has passed a version, one reader after another could keep it for ever.
	overdue := slices.ContainsFunc(op.Kept, func(k *storev1.Kept) bool { return k.First >= v.Horizon }) && v.Reclaimable(op.Horizon, nil)
	return op, !stopped && (forSweep || overdue || len(op.Released) > 0 || v.Reclaimable(op.Horizon, op.Kept))
}

// reads reports whether running work may look for parts in a retired pack.
func reads(k *storev1.Kept, r *storev1.RetiredPack) bool {
	return k.Seen < r.Version && (k.TableId == "" || slices.Contains(r.TableIds, k.TableId))
}

// keptBelow returns, each once, the runs of versions that a horizon alone would not keep.
func keptBelow(horizon uint64, all []*storev1.Kept) (kept []*storev1.Kept) {
	type run struct {
		table       string
		first, last uint64
	}
	listed := map[run]bool{}
	for _, k := range all {
		if r := (run{k.TableId, k.First, k.Last}); k.First < horizon && !listed[r] {
			listed[r], kept = true, append(kept, &storev1.Kept{TableId: r.table, First: r.first, Last: r.last})
		}
	}
	return kept
}
