package rewrite

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// gatherBytes is the size up to which OPTIMIZE leaves one part of each partition, as one server does. A larger
// table keeps a part in each bucket, so that nodes can go on sharing its scans.
const gatherBytes = 8 << 20

// Merge makes one part of each run. The runs are of different partitions, and fit one task together.
func (w *Worker) Merge(ctx context.Context, ticket *meta.Ticket, def *storev1.Table, runs [][]*storev1.Part) ([]scratch.Change, error) {
	return w.merge(ctx, ticket, def, runs, nil)
}

// merge is Merge with what follows FINAL in an OPTIMIZE, such as DEDUPLICATE. commands may be nil.
func (w *Worker) merge(
	ctx context.Context, ticket *meta.Ticket, def *storev1.Table, runs [][]*storev1.Part, commands *storev1.Commands,
) ([]scratch.Change, error) {
	params := paramsOf(commands)
	t := task{def: def, name: def.Name, parts: slices.Concat(runs...)}
	return w.do(ctx, t, func(ctx context.Context, ws *scratch.Workspace) ([]scratch.Change, error) {
		began := time.Now().Unix()
		if err := ws.Merge(ctx, commands.GetSql(), params); err != nil {
			return nil, err
		}
		changes, err := ws.Collect(ctx, ticket, def)
		if err == nil && len(changes) != len(runs) {
			err = fmt.Errorf("the engine merged %d runs of parts into %d", len(runs), len(changes))
		}
		for _, c := range changes {
			for _, result := range c.Results {
				noteApplied(result, c.Sources, began)
			}
		}
		return changes, err
	})
}

// noteApplied records on a merge's result when its TTL was last applied.
func noteApplied(result *storev1.Part, sources []*storev1.Part, now int64) {
	for _, p := range sources {
		if result.Ttl == nil || p.Ttl == nil {
			continue
		}
		result.Ttl.Applied = max(result.Ttl.Applied, p.Ttl.Applied)
		if p.Ttl.First != 0 && p.Ttl.First <= now {
			result.Ttl.Applied = now
		}
	}
}

// optimizeGroups returns the parts of each partition and bucket, or of each partition where their rows must meet or are few.
func optimizeGroups(t *meta.Table, m *storev1.Mutation, parts []*storev1.Part, taskBytes uint64) [][]*storev1.Part {
	_, _, bytes := t.Totals()
	// Without a bucket key, rows that must meet may be in any bucket.
	mustMeet := strings.Contains(m.Commands.GetSql(), "DEDUPLICATE") || schema.GroupsByTTL(t.Def.Schema)
	together := len(t.Def.BucketKey) == 0 && (mustMeet || bytes <= min(gatherBytes, taskBytes))
	return slices.DeleteFunc(ByPartition(parts, together), func(g []*storev1.Part) bool {
		return !m.Final && m.Commands.GetSql() == "" && (len(g) == 1 || BytesOf(g) > taskBytes)
	})
}

// optimize makes one part of each group.
func (w *Worker) optimize(
	ctx context.Context, ticket *meta.Ticket, def *storev1.Table, commands *storev1.Commands, groups [][]*storev1.Part,
) ([]scratch.Change, error) {
	if err := w.checkFit(groups); err != nil {
		return nil, err
	}
	var changes []scratch.Change
	for _, runs := range Batches(groups, w.TaskBytes(), true) {
		more, err := w.merge(ctx, ticket, def, runs, commands)
		if err != nil {
			return nil, err
		}
		changes = append(changes, more...)
	}
	return changes, nil
}
