package warm

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// hotFor is how long after its last query a table is worth warming.
	hotFor = time.Hour
	// askTimeout is when a present owner is taken to have nothing cached. It may be frozen.
	askTimeout     = 2 * time.Second
	keysPerRequest = 50_000
)

// Hot tells a node that is taking buckets over what this one has in use and in its cache.
func (w *Warmer) Hot(req *clusterv1.HotRequest) *clusterv1.HotResponse {
	return &clusterv1.HotResponse{TableIds: w.Mounts.Recent(time.Now().Add(-hotFor)), Pieces: w.Cache.Pieces(req.Keys)}
}

// handover is one call of Prepare.
type handover struct {
	*Warmer
	placement *storev1.Placement
	// changing has, by bucket count, the maps in which the node's share is about to change.
	changing map[int]*storev1.Owners
	// readers has, by table id, another node that has been reading it.
	readers map[string]string
	// silent has the nodes that have failed to answer, which are not asked again.
	silent map[string]bool
	// cached counts the bytes that have been asked of the cache.
	cached uint64
}

// Prepare readies the node for the buckets that it is about to have. For each table in use, it mounts its next share, and
// reads what the present owners have cached of the buckets that it gains. It is for one goroutine at a time.
func (w *Warmer) Prepare(ctx context.Context, p *storev1.Placement) error {
	h := &handover{Warmer: w, placement: p, changing: map[int]*storev1.Owners{}, readers: map[string]string{}, silent: map[string]bool{}}
	owners := h.findChanges()
	if len(h.changing) == 0 {
		return nil
	}
	defer w.Meta.Hold().Release()
	head, err := w.Meta.Current(ctx)
	if err != nil {
		return err
	}
	tables := w.Hot(&clusterv1.HotRequest{}).TableIds
	for _, owner := range owners {
		for _, id := range h.ask(ctx, owner, nil).GetTableIds() {
			h.readers[id] = owner
			if !slices.Contains(tables, id) {
				tables = append(tables, id)
			}
		}
	}
	for _, id := range tables {
		if t := head.ByID(id); t != nil && ctx.Err() == nil {
			err = errors.Join(err, h.prepare(ctx, t))
		}
	}
	return cmp.Or(ctx.Err(), err)
}

// findChanges fills changing, less what the node is ready for already, and returns the nodes that it gains buckets from.
func (h *handover) findChanges() (owners []string) {
	prepared := map[int][]uint32{}
	for _, m := range h.placement.Maps {
		n := len(m.Owners)
		now, next := bucketsOf(m.Owners, h.Node), bucketsOf(m.Next, h.Node)
		if len(next) == 0 || slices.Equal(now, next) {
			continue
		}
		prepared[n] = next
		if slices.Equal(h.prepared[n], next) {
			continue
		}
		h.changing[n] = m
		for _, b := range next {
			if owner := m.Owners[b]; owner != "" && owner != h.Node && !slices.Contains(owners, owner) {
				owners = append(owners, owner)
			}
		}
	}
	h.prepared = prepared
	return owners
}

// bucketsOf returns the indexes of the buckets that owners give to a node.
func bucketsOf(owners []string, node string) (list []uint32) {
	for b, id := range owners {
		if id == node {
			list = append(list, uint32(b))
		}
	}
	return list
}

// ask has a node say which tables it has in use, and what it has cached under these keys. It returns nil if the node does not answer.
func (h *handover) ask(ctx context.Context, node string, keys []string) *clusterv1.HotResponse {
	m := meta.Member(h.placement, node)
	if m == nil || h.silent[node] {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var resp *clusterv1.HotResponse
	peer, err := h.Peers.Client(m)
	if err == nil {
		resp, err = peer.Hot(ctx, &clusterv1.HotRequest{Keys: keys})
	}
	h.silent[node] = err != nil
	return resp
}

// prepare mounts the node's next share of one table, and warms the buckets that it gains.
func (h *handover) prepare(ctx context.Context, t *meta.Table) error {
	m := h.changing[len(t.Buckets)]
	buckets, gained := t.Share(m.GetNext(), h.Node), map[string][]*clusterv1.BucketSummary{}
	switch {
	case h.split(t):
		for _, b := range buckets {
			if owner := m.Owners[b.Index]; owner != h.Node {
				gained[owner] = append(gained[owner], b)
			}
		}
	case meta.Member(h.placement, h.Node).GetState() == storev1.MemberState_MEMBER_STATE_JOINING: // Every node reads a small table whole.
		buckets, gained[h.readers[t.Def.Id]] = t.Buckets, t.Buckets
	default:
		return nil
	}
	if !slices.ContainsFunc(buckets, func(b *clusterv1.BucketSummary) bool { return b.Parts > 0 }) {
		return nil
	}
	database, pin, err := h.Snapshots.Prepare(ctx, t.Def, buckets)
	if err != nil {
		return err
	}
	defer pin.Release()
	wants, err := h.wants(ctx, database, t, gained)
	if err != nil {
		return err
	}
	return h.fill(ctx, database, t.Def, wants, h.cached)
}

// wants returns what the present owners have cached of their buckets, the newest rows first, as far as the cache has room.
func (h *handover) wants(
	ctx context.Context, database string, t *meta.Table, gained map[string][]*clusterv1.BucketSummary,
) (wants []want, err error) {
	if len(gained) == 0 {
		return nil, nil
	}
	rows, err := engine.Select[struct {
		File   string `ch:"file"`
		Column string `ch:"column"`
	}](ctx, h.Engine, "SELECT DISTINCT arrayJoin(filenames) AS file, column FROM system.parts_columns "+
		"WHERE part_type = 'Wide' AND database = "+sqltext.Quote(database))
	if err != nil {
		return nil, err
	}
	columnOf := map[string]string{}
	for _, row := range rows {
		columnOf[row.File] = row.Column
	}
	for owner, buckets := range gained {
		parts, err := h.Meta.Parts(ctx, t.Def.Id, buckets)
		if err != nil {
			return nil, err
		}
		files, err := h.cachedFiles(ctx, owner, parts)
		if err != nil {
			return nil, err
		}
		for i, p := range parts {
			wants = append(wants, wantsOf(p, files[i], columnOf)...)
		}
	}
	slices.SortStableFunc(wants, func(a, b want) int { return cmp.Compare(b.part.MaxSequence, a.part.MaxSequence) })
	return slices.DeleteFunc(wants, func(w want) bool {
		fits := h.cached+w.bytes <= h.Cache.Capacity()
		if fits {
			h.cached += w.bytes
		}
		return !fits
	}), nil
}

// cachedFiles returns, for each part, its files of column data, with what a node has cached of them.
func (h *handover) cachedFiles(ctx context.Context, node string, parts []*storev1.Part) ([][]cachedFile, error) {
	files := make([][]cachedFile, len(parts))
	g, loading := errgroup.WithContext(ctx)
	g.SetLimit(16)
	for i, p := range parts {
		g.Go(func() error {
			list, err := h.Cache.DataFiles(loading, p.Location)
			for _, f := range list {
				files[i] = append(files[i], cachedFile{DataFile: f})
			}
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	var all []*cachedFile
	for i := range files {
		for j := range files[i] {
			all = append(all, &files[i][j])
		}
	}
	for batch := range slices.Chunk(all, keysPerRequest) {
		keys := make([]string, len(batch))
		for i, f := range batch {
			keys[i] = f.Key
		}
		for _, piece := range h.ask(ctx, node, keys).GetPieces() {
			if int(piece.Key) < len(batch) {
				batch[piece.Key].pieces = append(batch[piece.Key].pieces, piece)
			}
		}
	}
	return files, nil
}
