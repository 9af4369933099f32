package journal

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Audit is the state of the records in S3 that the next leader, or a restore, would read.
type Audit struct {
	// Checkpoint is the version that they start from.
	Checkpoint uint64
	// Records has each one's key, and nil if it is sound.
	Records map[string]error
}

// auditor notes what reading each record gave.
type auditor struct {
	*Journal
	mu      sync.Mutex
	records map[string]error
}

// note returns err only if it says nothing about the record.
func (a *auditor) note(key string, err error) error {
	if err != nil && !errors.Is(err, objstore.ErrNotFound) && !errors.Is(err, seal.ErrCorrupt) && !errors.Is(err, seal.ErrNewer) {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.records[key] = err
	return nil
}

// Audit reads the journal's records in S3. It fails only if it cannot tell their state.
func (j *Journal) Audit(ctx context.Context) (Audit, error) {
	j.trimMu.RLock()
	defer j.trimMu.RUnlock()
	a, from := &auditor{Journal: j, records: map[string]error{}}, j.Checkpointed()
	for _, step := range []func(context.Context, uint64) error{a.identity, a.checkpoint, a.segments, a.spills} {
		if err := step(ctx, from); err != nil {
			return Audit{}, err
		}
	}
	return Audit{Checkpoint: from, Records: a.records}, nil
}

// own is err, or else an error if a record is another cluster's.
func (a *auditor) own(err error, clusterID string) error {
	if err == nil && clusterID != a.Identity.ClusterId {
		return fmt.Errorf("%w: it is another cluster's", seal.ErrCorrupt)
	}
	return err
}

func (a *auditor) identity(ctx context.Context, _ uint64) error {
	id := &storev1.Identity{}
	err := a.store.Read(ctx, layout.Identity, id)
	return a.note(layout.Identity, a.own(err, id.ClusterId))
}

func (a *auditor) checkpoint(ctx context.Context, version uint64) error {
	key, cp := layout.Checkpoint(version), &storev1.Checkpoint{}
	err := a.store.Read(ctx, key, cp)
	if err == nil && cp.Version != version {
		err = fmt.Errorf("%w: it holds version %d", seal.ErrCorrupt, cp.Version)
	}
	if err = a.own(err, cp.ClusterId); err != nil {
		return a.note(key, err)
	}
	a.records[key] = nil
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelManifests)
	for _, t := range cp.Tables {
		for i, changed := range t.Manifests {
			if bucket := uint32(i); changed != 0 {
				g.Go(func() error {
					return a.note(layout.Manifest(t.Id, bucket, changed), layout.ReadManifest(ctx, a.store, t.Id, bucket, changed, &storev1.Manifest{}))
				})
			}
		}
	}
	return g.Wait()
}

// segments checks that they lead from the checkpoint to the last archived version without a gap.
func (a *auditor) segments(ctx context.Context, checkpoint uint64) error {
	archived := a.backlog.Get().archived
	keys, err := a.segmentsAfter(ctx, checkpoint)
	if err != nil {
		return err
	}
	next, known := checkpoint+1, true // the first version not yet seen; unknown after a damaged segment
	for _, key := range keys {
		if known && key > layout.Segment(next) {
			a.records[layout.Segment(next)] = objstore.ErrNotFound
		}
		segment := &storev1.LogSegment{}
		damage := a.store.Read(ctx, key, segment)
		damage = a.own(damage, segment.ClusterId)
		if _, first := layout.Parse(key); damage == nil && !startsAt(segment, first) {
			damage = fmt.Errorf("%w: it does not start at version %d", seal.ErrCorrupt, first)
		}
		if err := a.note(key, damage); err != nil {
			return err
		}
		if known = damage == nil; known {
			next = max(next, segment.Entries[len(segment.Entries)-1].Version+1)
		}
	}
	if known && next <= archived {
		a.records[layout.Segment(next)] = objstore.ErrNotFound
	}
	return nil
}

func startsAt(segment *storev1.LogSegment, version uint64) bool {
	if len(segment.Entries) == 0 {
		return false
	}
	first := segment.Entries[0]
	return first.Version == version || first.RestoredFrom != nil && first.GetRestoredFrom()+1 == version
}

func (a *auditor) spills(ctx context.Context, checkpoint uint64) error {
	return a.scan(ctx, checkpoint+1, func(entry *storev1.LogEntry) error {
		if entry.SpilledTo == "" {
			return nil
		}
		return a.note(entry.SpilledTo, a.store.Read(ctx, entry.SpilledTo, &storev1.LogEntry{}))
	})
}
