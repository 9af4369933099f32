package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// errLogMoved is not fatal: the next term reads on.
var errLogMoved = errors.New("the log in S3 moved on during the restore")

// restore fills an empty etcd from the newest checkpoint and the segments after it.
//
// It appends a segment of its own first. A cluster that still runs on the lost etcd then fails to archive,
// and stops before it deletes anything that this one needs. etcd is written last, so a crash only means starting over.
func (j *Journal) restore(ctx context.Context) error {
	checkpoints, err := j.list(ctx, layout.Checkpoints)
	if err != nil {
		return err
	}
	if len(checkpoints) == 0 {
		return fmt.Errorf("%w: %s holds no checkpoint to restore", ErrMismatch, j.store)
	}
	newest := checkpoints[len(checkpoints)-1]
	c, failure := j.takeOver(ctx, newest)
	// If a live cluster has trimmed meanwhile, a missing record proves no damage, and a free key no end of the log.
	switch found, err := j.store.Exists(ctx, newest); {
	case err != nil:
		return err
	case !found:
		return errLogMoved
	case failure != nil:
		return failure
	}
	v := c.Publish()
	if err := j.writeCheckpoint(ctx, c.Checkpoint(), v); err != nil {
		return err
	}
	id := j.Identity
	id.Claimed, id.Restored, id.EngineKey = true, v.Number, []byte(rand.Text())
	progress, err := j.etcd.Format.Marshal(&storev1.Progress{Archived: v.Number, Checkpoint: v.Number})
	if err != nil {
		return err
	}
	return j.etcd.put(ctx, identityKey, id, clientv3.OpPut(j.etcd.Prefix+progressKey, string(progress)))
}

// takeOver reads the log from a checkpoint to its end, and appends the restore's entry.
func (j *Journal) takeOver(ctx context.Context, checkpoint string) (*catalog.Catalog, error) {
	c, err := j.readArchive(ctx, checkpoint)
	if err != nil {
		return nil, err
	}
	entry := c.RestoreEntry(time.Now())
	segment := &storev1.LogSegment{ClusterId: j.Identity.ClusterId, Entries: []*storev1.LogEntry{entry}}
	if err := j.store.Create(ctx, layout.Segment(entry.GetRestoredFrom()+1), segment); errors.Is(err, objstore.ErrExists) {
		return nil, errLogMoved
	} else if err != nil {
		return nil, err
	}
	return c, c.Replay(entry)
}

// segmentsAfter returns the keys of the segments that a restore from this checkpoint reads.
func (j *Journal) segmentsAfter(ctx context.Context, checkpoint uint64) ([]string, error) {
	keys, err := j.list(ctx, layout.Segments)
	for len(keys) > 1 && keys[1] <= layout.Segment(checkpoint+1) {
		keys = keys[1:]
	}
	return keys, err
}

// readArchive returns the last version that S3 holds. A gap in the log is an error, never an older catalog.
func (j *Journal) readArchive(ctx context.Context, checkpoint string) (*catalog.Catalog, error) {
	_, reached := layout.Parse(checkpoint)
	c, err := j.loadCheckpoint(ctx, reached)
	if err != nil {
		return nil, err
	}
	segments, err := j.segmentsAfter(ctx, reached)
	if err != nil {
		return nil, err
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
			if err := c.Replay(decrypted(j, entry)); err != nil {
				return nil, fmt.Errorf("%w: %s/%s: %w", seal.ErrCorrupt, j.store, key, err)
			}
		}
	}
	return c, nil
}
