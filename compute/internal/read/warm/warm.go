// Package warm fills a node's caches ahead of queries: before it takes buckets over, and on request. No answer depends on it.
package warm

import (
	"context"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/datacache"
	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	"github.com/tidehouse/tidehouse/compute/internal/read/snapshot"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Warmer warms one node's engine.
type Warmer struct {
	Node          string
	Engine        *engine.Engine
	Meta          *meta.Client
	Snapshots     *snapshot.Registry
	Mounts        *mount.Manager
	Cache         *datacache.Cache
	Peers         *peers.Pool
	SplitMinBytes uint64

	// prepared has, by bucket count, the buckets that Prepare last made the node ready for.
	prepared map[int][]uint32
}

// split reports whether a table is read in shares.
func (w *Warmer) split(t *meta.Table) bool {
	_, _, bytes := t.Totals()
	return bytes >= w.SplitMinBytes
}

// Prewarm reads the node's share of a table or partition into the cache, or all of a table that is not split.
func (w *Warmer) Prewarm(ctx context.Context, req *clusterv1.PrewarmRequest) error {
	hold := w.Meta.Hold()
	defer hold.Release()
	head, err := w.Meta.Current(ctx)
	if err != nil {
		return err
	}
	t := head.ByID(req.TableId)
	if t == nil {
		return cherr.New(cherr.UnknownTable, "The table has been dropped")
	}
	hold.Narrow(head, t.Def.Id)
	buckets := t.Buckets
	if w.split(t) {
		buckets = t.Share(model.Target(meta.Map(w.Meta.Placement.Get(), w.Node, len(t.Buckets))), w.Node)
	}
	parts, err := w.Meta.Parts(ctx, t.Def.Id, buckets)
	if err != nil {
		return err
	}
	var wants []want
	var bytes uint64
	for _, p := range parts {
		if !req.IndexesOnly && (req.PartitionId == nil || *req.PartitionId == p.UserPartitionId) {
			wants, bytes = append(wants, want{part: p, columns: "*", bytes: p.Bytes}), bytes+p.Bytes
		}
	}
	if room := w.Cache.Capacity(); bytes > room {
		return cherr.New(cherr.NotEnoughSpace,
			"Node %s would cache %s and has room for %s: prewarm a partition, add nodes, or raise --cache-bytes",
			w.Node, humanize.IBytes(bytes), humanize.IBytes(room))
	}
	for _, name := range schema.Projections(t.Def.Schema) {
		if len(wants) > 0 && req.PartitionId == nil { // The engine reads a projection only whole.
			wants = append(wants, want{part: parts[0], projection: name, columns: "*"})
		}
	}
	database, pin, err := w.Snapshots.Prepare(ctx, t.Def, buckets)
	if err != nil {
		return err
	}
	defer pin.Release()
	if req.IndexesOnly {
		name := sqltext.Name(database, t.Def.Name)
		return w.Engine.Exec(ctx, "SYSTEM LOAD PRIMARY KEY "+name, "SYSTEM PREWARM MARK CACHE "+name)
	}
	return w.fill(ctx, database, t.Def, wants, bytes)
}

// fill runs the queries for wants. total is all that is being cached at this time.
//
// The engine keeps two fifths of its cache for what has been read once. So that a larger amount does not evict its
// own beginning, it is read in smaller steps, each of them twice.
func (w *Warmer) fill(ctx context.Context, database string, def *storev1.Table, wants []want, total uint64) error {
	step, times := w.Cache.Capacity()/4, 1
	if total > step {
		times = 2
	}
	for _, r := range readsOf(wants, step) {
		if err := w.Engine.Exec(ctx, slices.Repeat([]string{r.sql(database, def.Name)}, times)...); err != nil {
			return err
		}
	}
	return w.Engine.Exec(ctx, "SYSTEM LOAD PRIMARY KEY "+sqltext.Name(database, def.Name))
}
