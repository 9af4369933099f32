package publish

import (
	"context"
	"errors"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// origins undoes merges until each part is in terms of published ones and new ones. sources returns the parts that
// were merged into one without a change of rows, or none. In doubt it gives none, which only costs writing.
func origins(s *source, old []group, parts []*storev1.Part, sources func(*storev1.Part) ([]*storev1.Part, error)) ([]origin, error) {
	present := map[string]bool{}
	for _, p := range parts {
		present[keyOf(p)] = true
	}
	published, gone := map[string]bool{}, map[string][]part{}
	for _, g := range old {
		for _, p := range g.Parts {
			published[p.Key] = true
			if !present[p.Key] {
				gone[p.Cell] = append(gone[p.Cell], p)
			}
		}
	}
	all := make([]origin, len(parts))
	for i, whole := range parts {
		o := &all[i]
		o.part = whole
		for queue := []*storev1.Part{whole}; len(queue) > 0; queue = queue[1:] {
			p := queue[0]
			if published[keyOf(p)] {
				o.published = append(o.published, keyOf(p))
				continue
			}
			var from []*storev1.Part
			if slices.ContainsFunc(gone[s.cell(p)], func(g part) bool { return p.MinSequence <= g.First && g.Last <= p.MaxSequence }) {
				var err error
				if from, err = sources(p); err != nil {
					return nil, err
				}
			}
			queue = append(queue, from...)
			if len(from) == 0 {
				o.fresh = append(o.fresh, p)
			}
		}
	}
	return all, nil
}

// mergedFrom returns the parts that were merged into p without a change of rows, or none. before and after are its partition's
// parts in the versions just before and after p was committed.
func mergedFrom(s *source, p *storev1.Part, before, after []*storev1.Part) (from []*storev1.Part) {
	within := func(inner, outer *storev1.Part) bool {
		return inner.PartitionId == outer.PartitionId && outer.MinSequence <= inner.MinSequence && inner.MaxSequence <= outer.MaxSequence
	}
	var rows uint64
	for _, old := range before {
		// OPTIMIZE may take parts of other buckets, but it has not taken one whose rows are still in its own.
		holdsOld := func(next *storev1.Part) bool { return next.Bucket == old.Bucket && within(old, next) }
		if within(old, p) && (old.Bucket == p.Bucket || !slices.ContainsFunc(after, holdsOld)) {
			from, rows = append(from, old), rows+old.Rows
		}
	}
	if !s.mayKeepRows(p) || !s.merging && rows != p.Rows {
		return nil
	}
	return from
}

// mayKeepRows reports whether the step that made a part left the published rows alone, unless it is seen to have deleted some.
func (s *source) mayKeepRows(p *storev1.Part) bool {
	def := s.def.Schema
	switch p.AddedBy {
	case storev1.Cause_CAUSE_MERGE:
		return !s.merging || def.Engine == "ReplacingMergeTree" // With other engines, FINAL can depend on what has been merged.
	case storev1.Cause_CAUSE_TTL:
		columnTTL := slices.ContainsFunc(sqltext.Lex(def.Elements), func(t sqltext.Token) bool { return t.Is("TTL") })
		return !s.merging && !columnTTL && !schema.GroupsByTTL(def)
	default:
		return false
	}
}

// history finds the sources of merged parts in the catalog's retained versions.
type history struct {
	*round
	published shape
	// heads has nil for a version that is not retained.
	heads map[uint64]*meta.Head
}

func (h *history) tableAt(ctx context.Context, version uint64) (*meta.Table, error) {
	head, known := h.heads[version]
	if !known {
		var err error
		if head, err = h.hold.At(ctx, version); err != nil && !cherr.Has(err, cherr.BadArguments) {
			return nil, err
		}
		h.heads[version] = head
	}
	if head == nil {
		return nil, nil
	}
	return head.ByID(h.source.def.Id), nil
}

func (h *history) sources(ctx context.Context, p *storev1.Part) ([]*storev1.Part, error) {
	if p.Added <= h.source.def.PartsFrom || !h.source.mayKeepRows(p) {
		return nil, nil
	}
	var then *source
	var parts [2][]*storev1.Part
	for i, version := range []uint64{p.Added - 1, p.Added} {
		t, err := h.tableAt(ctx, version)
		if err != nil || t == nil || int(p.Bucket) >= len(t.Buckets) {
			return nil, err
		}
		// A merge writes out the defaults that held when it ran, so the definition of that time must agree too.
		if then, _ = newSource(t.Def, h.options); then == nil || !h.published.leadsTo(then.shape) || !then.shape.leadsTo(h.source.shape) {
			return nil, nil
		}
		buckets := t.Buckets
		if len(t.Def.BucketKey) > 0 {
			buckets = buckets[p.Bucket : p.Bucket+1]
		}
		if parts[i], err = h.Meta.Parts(ctx, t.Def.Id, buckets); errors.Is(err, meta.ErrGone) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	return mergedFrom(then, p, parts[0], parts[1]), nil
}
