package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// identify checks that etcd and S3 name the same cluster, and makes them do so if both are new.
func (j *Journal) identify(ctx context.Context, restore bool) error {
	id, theirs := j.Identity, &storev1.Identity{}
	if err := j.etcd.get(ctx, identityKey, id); err != nil {
		return err
	}
	if err := seal.Admit(seal.Newest, id.Format); err != nil {
		return err
	}
	err := j.store.Read(ctx, layout.Identity, theirs)
	if errors.Is(err, objstore.ErrNotFound) {
		err = j.nameStore(ctx, theirs, restore)
	}
	switch err = cmp.Or(err, seal.Admit(seal.Newest, theirs.Format)); {
	case err != nil:
		return err
	case id.ClusterId == theirs.ClusterId && id.Claimed:
		return j.resumeFormat(ctx, theirs.Format)
	case id.ClusterId == theirs.ClusterId:
		j.etcd.Format.Raise(theirs.Format)
		first := catalog.New().Checkpoint()
		first.ClusterId = id.ClusterId
		if err := j.store.Write(ctx, layout.Checkpoint(0), first); err != nil {
			return err
		}
		id.Claimed = true
		return j.etcd.put(ctx, identityKey, id)
	case id.Claimed:
		return fmt.Errorf("%w: %s holds another cluster than etcd does", ErrMismatch, j.store)
	case restore:
		id.ClusterId, id.Format = theirs.ClusterId, theirs.Format
		j.etcd.Format.Raise(id.Format)
		return j.restore(ctx)
	}
	return fmt.Errorf("%w: etcd is empty, but %s already holds a cluster; if its etcd is lost, start with --restore", ErrMismatch, j.store)
}

// nameStore gives the prefix the identity that it lacks, and reads it into theirs. If it has a checkpoint, it is
// that cluster's: a new one would take all its packs for garbage.
func (j *Journal) nameStore(ctx context.Context, theirs *storev1.Identity, restore bool) error {
	checkpoints, err := j.list(ctx, layout.Checkpoints)
	switch {
	case err != nil:
		return err
	case len(checkpoints) > 0:
		cp := &storev1.Checkpoint{}
		if err := j.store.Read(ctx, checkpoints[len(checkpoints)-1], cp); err != nil {
			return err
		}
		return j.createIdentity(ctx, cp.ClusterId, theirs)
	case j.Identity.Claimed:
		return fmt.Errorf("%w: etcd holds a cluster, but %s is empty; start it with the S3 URL that it was made with", ErrMismatch, j.store)
	case restore:
		return fmt.Errorf("%w: %s holds no cluster to restore", ErrMismatch, j.store)
	}
	return j.claim(ctx, theirs)
}

// claim writes the identity to etcd and then to S3, and reads back who won. After a crash in between, the
// next leader carries on with the same id.
func (j *Journal) claim(ctx context.Context, winner *storev1.Identity) error {
	id := j.Identity
	if id.ClusterId == "" {
		id.ClusterId, id.EngineKey, id.Format = layout.NewID(), []byte(rand.Text()), seal.Newest
		if err := j.etcd.put(ctx, identityKey, id); err != nil {
			return err
		}
	}
	return j.createIdentity(ctx, id.ClusterId, winner)
}

func (j *Journal) createIdentity(ctx context.Context, clusterID string, winner *storev1.Identity) error {
	err := j.store.Create(ctx, layout.Identity, &storev1.Identity{ClusterId: clusterID, Format: j.Identity.Format})
	if err != nil && !errors.Is(err, objstore.ErrExists) {
		return err
	}
	return j.store.Read(ctx, layout.Identity, winner)
}

// CheckSole fails if another cluster has taken the prefix over. The segment that would show it may have
// been trimmed since, but whoever trims a segment first deletes the checkpoints before it.
func (j *Journal) CheckSole(ctx context.Context) error {
	for {
		version := j.Checkpointed()
		if found, err := j.store.Exists(ctx, layout.Checkpoint(version)); found || err != nil {
			return err
		}
		if version != j.Checkpointed() {
			continue
		}
		return j.displaced(ctx, layout.Checkpoint(version), "is gone")
	}
}

// displaced returns the error for a sign that someone else writes to the prefix.
func (j *Journal) displaced(ctx context.Context, key, sign string) error {
	if err := j.etcd.Confirm(ctx); err != nil {
		return err // A later leader's work is no cause for alarm.
	}
	return fmt.Errorf("%w: %s/%s %s, so another cluster uses this prefix or etcd was rolled back", ErrMismatch, j.store, key, sign)
}

// checkConditionalWrites makes sure that S3 refuses to create an object twice. The archive's safety rests on it.
func (j *Journal) checkConditionalWrites(ctx context.Context) error {
	switch err := j.store.Create(ctx, layout.Identity, &storev1.Identity{ClusterId: j.Identity.ClusterId, Format: j.Identity.Format}); {
	case errors.Is(err, objstore.ErrExists):
		return nil
	case err != nil:
		return err
	}
	return fmt.Errorf("%w: %s ignores If-None-Match on PUT", ErrUnfit, j.store)
}
