package publish

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/read/lakes"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// lookEvery is how often the node's own knowledge of tables and members is looked at.
	lookEvery = 100 * time.Millisecond
	// What has failed is tried again after retryAfter, and then ever more seldom.
	retryAfter, longestPause = time.Second, time.Minute
	// tidyEvery is the longest time between expiries, while there are snapshots to expire.
	tidyEvery = 10 * time.Minute
)

// Node returns the id of the one that runs a publication, or "". No promise rests on it.
func Node(p *storev1.Placement, def *storev1.Publication) string {
	if def.Stopped {
		return ""
	}
	return lakes.Node(p, &storev1.Table{Id: def.Id})
}

// Behind reports whether a publication's table has changed since it was last published.
func Behind(head *meta.Head, def *storev1.Publication) bool {
	t, version := head.Table(def.Source.GetDatabase(), def.Source.GetName()), def.Published.GetVersion()
	return t == nil || t.Def.SchemaVersion > version || slices.ContainsFunc(t.Buckets, func(b *clusterv1.BucketSummary) bool { return b.Version > version })
}

// Run keeps a node's share of the publications up to date, until ctx ends.
func (p Publisher) Run(ctx context.Context, node string) {
	var working sync.WaitGroup
	defer working.Wait()
	running := map[string]context.CancelFunc{}
	for watched.Receive(ctx, time.After(lookEvery)) {
		mine := map[string]bool{}
		for _, def := range p.Meta.Known().Records.Publications {
			if mine[def.Id] = Node(p.Meta.Placement.Get(), def) == node; mine[def.Id] && running[def.Id] == nil {
				publishing, stop := context.WithCancel(ctx)
				running[def.Id] = stop
				working.Go(func() { p.keep(publishing, def) })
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

// keep runs one publication. While its table is at rest and it has one snapshot, it makes no request.
func (p Publisher) keep(ctx context.Context, def *storev1.Publication) {
	o, _ := readOptions(def) // Each round reports a failure.
	var tidied time.Time
	untidy, failed := true, false
	for pause, backoff := time.Duration(0), retryAfter; watched.Receive(ctx, time.After(pause)); {
		head := p.Meta.Known()
		now, tidy := head.Records.Publications[def.Name], time.Since(tidied) >= min(o.retention, tidyEvery)
		if pause = lookEvery; now.GetId() != def.Id || !failed && now.Error == "" && !Behind(head, now) && (!untidy || !tidy) {
			continue
		}
		var report Report
		began := time.Now()
		err := p.inRounds(ctx, now, func(r *round) error { return r.run(ctx, tidy, &report) })
		if ctx.Err() != nil {
			return
		}
		pause = max(o.interval-time.Since(began), lookEvery)
		if failed = p.record(ctx, def, report.Published, err) != nil || err != nil; failed {
			if report.Published == nil || backoff > pause {
				pause = backoff
			}
			backoff = min(2*backoff, longestPause)
			continue
		}
		if backoff, untidy = retryAfter, report.Snapshots > 1; tidy {
			tidied = began
		}
	}
}

// record notes how a round has ended, for people to read.
func (p Publisher) record(ctx context.Context, def *storev1.Publication, published *storev1.Published, failure error) error {
	defer p.Meta.Hold().Release()
	head, err := p.Meta.Current(ctx)
	if err != nil {
		return err
	}
	old := head.Records.Publications[def.Name]
	if old.GetId() != def.Id {
		return nil
	}
	next := proto.CloneOf(old)
	if next.Error = ""; failure != nil {
		next.Error = activity.Text(failure.Error())
	}
	if published != nil && (published.SnapshotId != old.Published.GetSnapshotId() || Behind(head, old)) {
		next.Published = published
	}
	if proto.Equal(old, next) {
		return nil
	}
	if err := p.Meta.Commit(ctx, head, head.Records.PutPublication(def.Name, next)); err != nil {
		return err
	}
	_, err = p.Meta.Current(ctx)
	return err
}
