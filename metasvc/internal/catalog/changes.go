package catalog

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxInserted is the most parts that Changes returns. A node must mount them all.
const maxInserted = 50_000

// Changes describes what became of a table after one retained version, up to and with another. Its errors are for users.
func (v *Version) Changes(tableID string, since, until uint64) (*clusterv1.ChangesResponse, error) {
	t := v.Tables[tableID]
	def := t.DefAt(until)
	// Below the horizon only a snapshot's own version is sure to be whole.
	if def == nil || since < v.Horizon && t.DefAt(since) == nil || slices.ContainsFunc(t.Buckets, func(b Bucket) bool { return b.forgotten > since }) {
		return nil, fmt.Errorf("the changes after version %d have been collected; they are retained from version %d on", since, v.Horizon)
	}
	resp, first := &clusterv1.ChangesResponse{}, map[storev1.Cause]uint64{}
	within := func(version uint64) bool { return since < version && version <= until }
	note := func(version uint64, cause storev1.Cause) {
		if within(version) && cause != storev1.Cause_CAUSE_INSERT && cause != storev1.Cause_CAUSE_MERGE {
			first[cause] = min(version, cmp.Or(first[cause], version))
		}
	}
	for _, b := range t.Buckets {
		for _, p := range b.Parts {
			if p.Detached {
				continue
			}
			note(p.Added, p.AddedBy)
			if note(p.Removed, p.RemovedBy); within(p.Added) && p.AddedBy == storev1.Cause_CAUSE_INSERT {
				resp.Inserted = append(resp.Inserted, p)
			}
		}
	}
	for _, other := range v.Tables {
		for _, past := range other.past {
			if other != t && nameOf(past.Table) == nameOf(def) {
				note(past.Until, storev1.Cause_CAUSE_DROP)
			}
		}
	}
	// Even a rewrite that found no present part to change would misread those that were merged before it.
	for d := def; d != nil && within(d.PartsFrom); {
		rewritten, onlyBuckets := d.PartsFrom, d.Conversion.GetSql() == ""
		if d = t.DefAt(rewritten - 1); d != nil && (!onlyBuckets || t.hadPartsBy(rewritten)) {
			note(rewritten, storev1.Cause_CAUSE_ALTER)
		}
	}
	for cause, version := range first {
		resp.Disruptions = append(resp.Disruptions, &clusterv1.Disruption{Version: version, Cause: cause})
	}
	slices.SortFunc(resp.Disruptions, func(a, b *clusterv1.Disruption) int {
		return cmp.Or(cmp.Compare(a.Version, b.Version), cmp.Compare(a.Cause, b.Cause))
	})
	if n := len(resp.Inserted); n > maxInserted {
		return nil, fmt.Errorf("%d parts were inserted, and the limit is %d: choose an earlier end with as_of", n, maxInserted)
	}
	return resp, nil
}

// hadPartsBy reports whether the table retains a part that was added up to a version.
func (t *Table) hadPartsBy(version uint64) bool {
	return slices.ContainsFunc(t.Buckets, func(b Bucket) bool { return len(b.Parts) > 0 && b.Parts[0].Added <= version })
}

// causeOf tells what a swap that has yet to be applied does to the table's rows. sources has the ids that it removes.
func (t *Table) causeOf(op *storev1.SwapParts, sources map[uint64]bool) storev1.Cause {
	if pending := model.Pending(t.State); op.MutationId != "" && len(pending) > 0 {
		switch m := pending[0]; {
		case m.Kind == storev1.MutationKind_MUTATION_KIND_ALTER:
			return storev1.Cause_CAUSE_ALTER
		case m.Kind != storev1.MutationKind_MUTATION_KIND_OPTIMIZE || m.Commands.GetSql() != "":
			return storev1.Cause_CAUSE_MUTATION
		}
	}
	if hasTTL(t.Def.Schema) {
		results := map[string][]*storev1.Part{}
		for _, p := range op.Added {
			results[p.PartitionId] = append(results[p.PartitionId], p)
		}
		for _, b := range t.Buckets {
			if slices.ContainsFunc(b.Parts, func(p *storev1.Part) bool { return sources[p.Id] && mayHaveExpired(p, results[p.PartitionId]) }) {
				return storev1.Cause_CAUSE_TTL
			}
		}
	}
	return storev1.Cause_CAUSE_MERGE
}

func hasTTL(s *storev1.Schema) bool {
	elements := sqltext.Parse(s.GetElements())
	return s.GetTtl() != "" || elements.Find(0, elements.Len(), "TTL") < elements.Len()
}

// mayHaveExpired reports whether a TTL may have applied to a part on its way into one of a merge's results in its partition.
// A result is dated after the merge, by the clock that the engine went by.
func mayHaveExpired(p *storev1.Part, results []*storev1.Part) bool {
	i := slices.IndexFunc(results, func(r *storev1.Part) bool {
		return r.MinSequence <= p.MinSequence && p.MaxSequence <= r.MaxSequence
	})
	if i < 0 || p.Ttl.GetClause() == 0 || p.Ttl.Clause != results[i].Ttl.GetClause() {
		return true
	}
	return p.Ttl.First != 0 && p.Ttl.First <= results[i].UnixSeconds
}
