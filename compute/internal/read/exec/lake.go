package exec

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/read/lakes"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// readLakes chooses the state of each Iceberg table that a query reads.
func (r *Runner) readLakes(ctx context.Context, q *resolve.Query) (map[*resolve.Lake]*clusterv1.LakeReading, error) {
	tables := q.Lakes()
	if len(tables) == 0 {
		return nil, nil
	}
	return lakes.Read(ctx, tables, isUTC(r.cfg.Engine.TimeZone()) && !leavesUTC(q))
}

func isUTC(zone string) bool {
	return slices.Contains([]string{"", "UTC", "Etc/UTC", "UCT", "Etc/UCT", "Universal", "Zulu", "GMT"}, zone)
}

// leavesUTC reports whether a query, or one inside it, sets another time zone.
func leavesUTC(q *resolve.Query) bool {
	const name = "session_timezone"
	return !isUTC(q.Params.Get(name)) || slices.ContainsFunc(q.Clauses(), func(s parse.Setting) bool { return s.Name == name && !isUTC(s.Value) }) ||
		slices.ContainsFunc(q.Feeds, leavesUTC) || slices.ContainsFunc(q.Sources, func(s resolve.Source) bool { return s.Inner != nil && leavesUTC(s.Inner) })
}

// lakeTable shares an Iceberg table out as if its files were in buckets. Every group has a map for the default count,
// and so a file changes its node only when a bucket does.
func (pl planner) lakeTable(p *plan, s resolve.Source) *clusterv1.SnapshotTable {
	r := pl.lakes[s.Lake]
	id := sha256.Sum256(fmt.Appendf(nil, "%q", []string{r.Engine, r.Columns, r.Condition, r.Ending, r.State}))
	t := &meta.Table{Def: &storev1.Table{Id: fmt.Sprintf("%x", id), Schema: &storev1.Schema{}, Buckets: layout.DefaultBuckets}}
	for i := range t.Def.Buckets {
		t.Buckets = append(t.Buckets, &clusterv1.BucketSummary{Index: i, Parts: 1, Bytes: r.Bytes / layout.DefaultBuckets})
	}
	return &clusterv1.SnapshotTable{Name: s.Name, Table: t.Def, Shares: pl.shares(p, t), Lake: r}
}
