package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/tidehouse/tidehouse/internal/layout"
	"github.com/tidehouse/tidehouse/internal/objstore"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// identify checks that etcd and S3 name the same cluster, and makes them do so if both are new.
func (j *Journal) identify(ctx context.Context) error {
	id, theirs := j.Identity, &storev1.Identity{}
	if err := j.etcd.get(ctx, identityKey, id); err != nil {
		return err
	}
	err := j.store.Read(ctx, layout.Identity, theirs)
	if errors.Is(err, objstore.ErrNotFound) {
		if id.Claimed {
			return fmt.Errorf("%w: etcd holds a cluster, but %s is empty; start it with the S3 URL that it was made with", ErrMismatch, j.store)
		}
		err = j.claim(ctx, theirs)
	}
	switch {
	case err != nil:
		return err
	case id.ClusterId == theirs.ClusterId && id.Claimed:
		return nil
	case id.ClusterId == theirs.ClusterId:
		id.Claimed = true
		return j.etcd.put(ctx, identityKey, id)
	case id.Claimed:
		return fmt.Errorf("%w: %s holds another cluster than etcd does", ErrMismatch, j.store)
	}
	return fmt.Errorf("%w: etcd is empty, but %s already holds a cluster; use that cluster's etcd, or another prefix", ErrMismatch, j.store)
}

// claim writes the identity to etcd and then to S3, and reads back who won. After a crash in between, the
// next leader carries on with the same id.
func (j *Journal) claim(ctx context.Context, winner *storev1.Identity) error {
	id := j.Identity
	if id.ClusterId == "" {
		id.ClusterId, id.EngineKey = layout.NewID(), []byte(rand.Text())
		if err := j.etcd.put(ctx, identityKey, id); err != nil {
			return err
		}
	}
	err := j.store.Create(ctx, layout.Identity, &storev1.Identity{ClusterId: id.ClusterId})
	if err != nil && !errors.Is(err, objstore.ErrExists) {
		return err
	}
	return j.store.Read(ctx, layout.Identity, winner)
}
