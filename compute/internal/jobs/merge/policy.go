package merge

import (
	"cmp"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// A run of adjacent parts is merged when together they outweigh the largest by a ratio. Each merge of a row
// thus multiplies the weight of its part by that ratio, which bounds how often the row is written.
const (
	// partWeight is added to each part's bytes, since a tiny part costs a query as much as a small one.
	partWeight = 256 << 10
	busyRatio  = 4.5
	// A partition that has had no new part for quietSeconds is merged further.
	quietRatio   = 1.5
	quietSeconds = 10
	// maxRun bounds a merge's memory, which grows with its sources.
	maxRun = 64
)

// policy decides one table's background work at one moment.
type policy struct {
	def      *storev1.Table
	now      int64 // Unix seconds
	maxBytes uint64
	// usable is false for parts that must be left alone for now.
	usable func(*storev1.Part) bool
}

// task is what to do next on a table; at most one of its fields is set.
type task struct {
	expired []*storev1.Part   // to drop unread
	merges  [][]*storev1.Part // runs, of different partitions
	index   []*storev1.Part   // to build the skip indexes of
}

func (t task) parts() []*storev1.Part {
	return slices.Concat(t.expired, slices.Concat(t.merges...), t.index)
}

// choose prefers dropping expired parts to merging, and merging to building indexes. The most crowded partitions come first.
func (po policy) choose(parts []*storev1.Part) task {
	var expired, unindexed []*storev1.Part
	var runs [][]*storev1.Part
	groups := rewrite.ByPartition(parts, false)
	slices.SortStableFunc(groups, func(a, b []*storev1.Part) int { return cmp.Compare(len(b), len(a)) })
	for _, group := range groups {
		quiet := po.now-group[len(group)-1].UnixSeconds >= quietSeconds
		run := po.bestRun(group, quiet)
		for i, p := range group {
			switch {
			case !po.usable(p):
			case po.expired(p):
				expired = append(expired, p)
			case run == nil && po.due(p) && p.Bytes <= po.maxBytes:
				run = group[i : i+1]
			case p.Unindexed && po.now-p.UnixSeconds >= quietSeconds && p.Bytes <= po.maxBytes:
				unindexed = append(unindexed, p)
			}
		}
		if run != nil {
			runs = append(runs, run)
		}
	}
	switch {
	case len(expired) > 0:
		return task{expired: expired}
	case len(runs) > 0:
		return task{merges: rewrite.Batches(runs, po.maxBytes, true)[0]}
	case len(unindexed) > 0:
		return task{index: slices.Concat(rewrite.Batches(rewrite.Singles(unindexed), po.maxBytes, false)[0]...)}
	}
	return task{}
}

// bestRun returns the run that removes the most parts for the bytes that it writes, or nil.
func (po policy) bestRun(group []*storev1.Part, quiet bool) []*storev1.Part {
	ratio := busyRatio
	if quiet {
		ratio = quietRatio
	}
	limit := min(po.maxBytes, schema.Number(po.def.Schema, "max_bytes_to_merge_at_max_space_in_pool", po.maxBytes))
	var best []*storev1.Part
	var bestCost float64
	for start := range group {
		var bytes, largest uint64
		for end := start; end < min(len(group), start+maxRun) && po.usable(group[end]); end++ {
			bytes, largest = bytes+group[end].Bytes, max(largest, group[end].Bytes)
			n := uint64(end - start + 1)
			if bytes > limit {
				break
			}
			weight := float64(bytes + n*partWeight)
			cost := weight / float64(n-1)
			if weight >= ratio*float64(largest+partWeight) && (best == nil || cost < bestCost) {
				best, bestCost = group[start:end+1], cost
			}
		}
	}
	return best
}

// expired reports whether the table's TTL deletes every row of a part.
func (po policy) expired(p *storev1.Part) bool {
	return p.Ttl.GetAll() != 0 && p.Ttl.All <= po.now && po.def.Schema.Ttl != "" && p.Ttl.Clause == schema.TTLClause(po.def.Schema)
}

// due reports whether a part should be rewritten for its TTL. Rows may expire every second, so that waits
// for merge_with_ttl_timeout after the last time.
func (po policy) due(p *storev1.Part) bool {
	s := po.def.Schema
	at := p.Ttl.GetFirst()
	if at != 0 && schema.Number(s, "ttl_only_drop_parts", 0) != 0 {
		at = p.Ttl.All // Reached only under other clauses than the present ones, or the part would have been dropped.
	}
	return at != 0 && at <= po.now && po.now > p.Ttl.Applied+int64(schema.Number(s, "merge_with_ttl_timeout", 4*3600)) && schema.HasTTL(s)
}
