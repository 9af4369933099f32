package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tidehouse/tidehouse/internal/layout"
	"github.com/tidehouse/tidehouse/internal/objstore"
	"github.com/tidehouse/tidehouse/internal/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// restore fills an empty etcd from the newest checkpoint and the segments after it.
//
// It appends a segment of its own first. A cluster that still runs on the lost etcd then fails to archive,
// and stops before it deletes anything that this one needs. etcd is written last, so a crash only means starting over.
func (j *Journal) restore(ctx context.Context) error {
	c, err := j.readArchive(ctx)
	if err != nil {
		return err
	}
	entry := c.RestoreEntry(time.Now())
	segment := &storev1.LogSegment{ClusterId: j.Identity.ClusterId, Entries: []*storev1.LogEntry{entry}}
	if err := j.store.Create(ctx, layout.Segment(entry.GetRestoredFrom()+1), segment); errors.Is(err, objstore.ErrExists) {
		return errors.New("the log grew during the restore") // Not fatal: the next term reads on.
	} else if err != nil {
		return err
	}
	if err := c.Replay(entry); err != nil {
		return err
	}
	if err := j.writeCheckpoint(ctx, c.Checkpoint(), c.Publish()); err != nil {
		return err
	}
	id := j.Identity
	id.Claimed, id.Restored, id.EngineKey = true, entry.Version, []byte(rand.Text())
	progress, err := seal.Marshal(&storev1.Progress{Archived: entry.Version, Checkpoint: entry.Version})
	if err != nil {
		return err
	}
	return j.etcd.put(ctx, identityKey, id, clientv3.OpPut(j.etcd.Prefix+progressKey, string(progress)))
}

// readArchive returns the last version that S3 holds. A gap in the log is an error, never an older catalog.
func (j *Journal) readArchive(ctx context.Context) (*catalog.Catalog, error) {
	checkpoints, err := j.list(ctx, layout.Checkpoints)
	if err != nil {
		return nil, err
	}
	if len(checkpoints) == 0 {
		return nil, fmt.Errorf("%w: %s holds no checkpoint to restore", ErrMismatch, j.store)
	}
	_, reached := layout.Parse(checkpoints[len(checkpoints)-1])
	c, err := j.loadCheckpoint(ctx, reached)
	if err != nil {
		return nil, err
	}
	segments, err := j.list(ctx, layout.Segments)
	if err != nil {
		return nil, err
	}
	for len(segments) > 1 && segments[1] <= layout.Segment(reached+1) {
		segments = segments[1:]
	}
	for _, key := range segments {
		segment := &storev1.LogSegment{}
		if err := j.store.Read(ctx, key, segment); err != nil {
			return nil, err
		}
		if segment.ClusterId != j.Identity.ClusterId {
			return nil, fmt.Errorf("%w: %s/%s is not this cluster's", ErrMismatch, j.store, key)
		}
		for _, entry := range segment.Entries {
			if entry.Version <= reached {
				continue
			}
			if err := c.Replay(entry); err != nil {
				return nil, fmt.Errorf("%w: %s/%s: %w", seal.ErrCorrupt, j.store, key, err)
			}
		}
	}
	return c, nil
}
