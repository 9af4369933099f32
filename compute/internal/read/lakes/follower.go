package lakes

import (
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// lookEvery is how often the node's own knowledge of tables and members is looked at.
	lookEvery = 100 * time.Millisecond
	// What has failed is tried again after retryAfter, and then ever more seldom. Its error is replaced only after the longest pause.
	retryAfter, longestPause = time.Second, 30 * time.Second
)

// Sink runs the statements of a follower. def is an Iceberg table, which they read in the state r or b.Reading.
type Sink interface {
	LakeColumns(ctx context.Context, def *storev1.Table, r *clusterv1.LakeReading) ([]*storev1.Column, error)
	LakeRows(ctx context.Context, def *storev1.Table, r *clusterv1.LakeReading) (int64, error)
	// Append commits def together with what its views make of a batch, unless the table has been changed since def was made from it.
	Append(ctx context.Context, def *storev1.Table, b *Batch) error
}

// Follower runs a node's share of the Iceberg tables that have materialized views.
type Follower struct {
	Node string
	Meta *meta.Client
	Sink Sink
}

// Node returns the id of the one that follows a table, or "". No promise rests on it.
func Node(p *storev1.Placement, def *storev1.Table) string {
	workers := meta.Workers(p)
	if len(workers) == 0 {
		return ""
	}
	return workers[crc32.ChecksumIEEE([]byte(def.Id))%uint32(len(workers))].Id
}

func active(head *meta.Head, t *meta.Table) bool {
	return t != nil && t.Def.Lake != nil && !t.Def.Detached && !t.Def.Lake.Following.GetStopped() && len(head.ViewsOf(t.Def)) > 0
}

// Run ends with ctx.
func (f *Follower) Run(ctx context.Context) {
	var working sync.WaitGroup
	defer working.Wait()
	running := map[string]context.CancelFunc{}
	var tables []*meta.Table
	for listed := uint64(0); watched.Receive(ctx, time.After(lookEvery)); {
		if head := f.Meta.Known(); head.Records.Version != listed {
			listed, tables = head.Records.Version, slices.DeleteFunc(head.Tables(), func(t *meta.Table) bool { return !active(head, t) })
		}
		mine := map[string]bool{}
		for _, t := range tables {
			id := t.Def.Id
			if mine[id] = Node(f.Meta.Placement.Get(), t.Def) == f.Node; mine[id] && running[id] == nil {
				following, stop := context.WithCancel(ctx)
				running[id] = stop
				working.Go(func() { f.follow(following, id) })
			}
		}
		for id, stop := range running {
			if !mine[id] {
				stop()
				delete(running, id)
			}
		}
	}
}

func (f *Follower) follow(ctx context.Context, id string) {
	for pause, backoff := time.Duration(0), retryAfter; watched.Receive(ctx, time.After(pause)); {
		head, err := f.Meta.Current(ctx)
		if pause = lookEvery; err != nil || !active(head, head.ByID(id)) {
			continue
		}
		def := head.ByID(id).Def
		pause, err = f.step(ctx, def)
		stops := errors.As(err, new(halt))
		switch {
		case err == nil:
			backoff = retryAfter
		case meta.Outdated(err):
			pause = lookEvery
		default:
			if text, old := activity.Text(err.Error()), def.Lake.Following.GetError(); stops || old == "" || text != old && backoff == longestPause {
				_ = f.commit(ctx, Edit(def, func(at *storev1.Following) { at.Error, at.Stopped = text, stops })) // Failing that, the next try does it.
			}
			pause, backoff = backoff, min(2*backoff, longestPause)
		}
	}
}

// Edit returns a table's definition with its following changed.
func Edit(def *storev1.Table, change func(*storev1.Following)) *storev1.Table {
	def = proto.CloneOf(def)
	if def.Lake.Following == nil {
		def.Lake.Following = &storev1.Following{}
	}
	change(def.Lake.Following)
	return def
}

func (f *Follower) commit(ctx context.Context, def *storev1.Table) error {
	defer f.Meta.Hold().Release()
	head, err := f.Meta.Current(ctx)
	if err != nil {
		return err
	}
	return f.Meta.Commit(ctx, head, &storev1.Op{Kind: &storev1.Op_AlterTable{AlterTable: &storev1.AlterTable{Table: def}}})
}

// step commits at most once, and returns how long to wait before the next.
func (f *Follower) step(ctx context.Context, def *storev1.Table) (time.Duration, error) {
	if err := cherr.MissingSecrets(credential.OfTable(def)); err != nil {
		return 0, err
	}
	s, err := readSource(def.Lake.Settings)
	if err != nil {
		return 0, err
	}
	b, present, err := s.look(ctx, def.Lake.Following)
	switch {
	case err != nil:
		return 0, err
	case b == nil && def.Lake.Following.GetError() == "":
		return s.interval, nil
	case b == nil:
		return s.interval, f.commit(ctx, Edit(def, func(at *storev1.Following) { at.Error = "" }))
	}
	next := Edit(def, func(at *storev1.Following) {
		at.SnapshotId, at.UnixMillis, at.Error = &b.snapshot, time.Now().UnixMilli(), ""
	})
	if b.Reading == nil {
		return 0, f.commit(ctx, next)
	}
	columns, err := f.Sink.LakeColumns(ctx, def, present)
	if err != nil {
		return 0, err
	}
	for _, old := range def.Columns {
		if !slices.ContainsFunc(columns, func(c *storev1.Column) bool { return c.Name == old.Name && c.Type == old.Type }) {
			return 0, halted("Column %s was dropped, renamed or given another type. Adapt the materialized views, and go on with SYSTEM START CONSUME", old.Name)
		}
	}
	if len(columns) > len(def.Columns) {
		return 0, f.commit(ctx, WithColumns(def, columns))
	}
	if b.rows >= 0 {
		if rows, err := f.Sink.LakeRows(ctx, def, b.Reading); err != nil {
			return 0, err
		} else if rows != b.rows {
			return 0, halted("The files added up to snapshot %d give %d rows, but its manifests list %d. %s", b.snapshot, rows, b.rows, seekHint)
		}
	}
	return 0, f.Sink.Append(ctx, next, b)
}

// look returns the next batch, if any, and the whole table as it is now.
func (s source) look(ctx context.Context, at *storev1.Following) (b *Batch, present *clusterv1.LakeReading, err error) {
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	defer survive(&err)
	t, err := s.open(ctx)
	if err != nil {
		return nil, nil, err
	}
	var from *int64
	if at != nil {
		from = at.SnapshotId
	}
	if b, err = nextBatch(t, from); b != nil && err == nil {
		present, err = reading(t, resolve.Travel{}, false)
	}
	if !errors.As(err, new(halt)) {
		err = s.explain(err)
	}
	return b, present, err
}

// WithColumns returns a table's definition with other columns.
func WithColumns(def *storev1.Table, columns []*storev1.Column) *storev1.Table {
	def = proto.CloneOf(def)
	def.Columns, def.Schema.Elements = columns, schema.Elements(columns)
	return def
}
