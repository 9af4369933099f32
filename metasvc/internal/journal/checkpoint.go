package journal

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const parallelManifests = 16

// Manifest returns the version of a bucket's manifest in the newest checkpoint, or 0.
func (j *Journal) Manifest(tableID string, bucket uint32) uint64 {
	if versions := j.manifests.Get()[tableID]; int(bucket) < len(versions) {
		return versions[bucket]
	}
	return 0
}

// Checkpointed returns the version of the newest checkpoint.
func (j *Journal) Checkpointed() uint64 {
	j.progressMu.Lock()
	defer j.progressMu.Unlock()
	return j.progress.Checkpoint
}

// Checkpoint stores a committed version in S3 and trims etcd's log up to it. cp must describe v.
//
// A key's contents follow from the committed log alone, so a deposed leader that carries on does no harm,
// and a crash before the last step leaves only objects that nothing names.
func (j *Journal) Checkpoint(ctx context.Context, cp *storev1.Checkpoint, v *catalog.Version) error {
	// First the archive: it is what shows that no other cluster has made a version of the same number.
	if err := j.AwaitArchived(ctx, cp.Version); err != nil {
		return err
	}
	if err := j.writeCheckpoint(ctx, cp, v); err != nil {
		return err
	}
	trim := clientv3.OpDelete(j.etcd.Prefix+logKey(0), clientv3.WithRange(j.etcd.Prefix+logKey(cp.Version+1)))
	if err := j.advance(ctx, j.backlog.Get().archived, cp.Version, trim); err != nil {
		return err
	}
	j.untrimmed = cp
	return nil
}

func (j *Journal) writeCheckpoint(ctx context.Context, cp *storev1.Checkpoint, v *catalog.Version) error {
	g, gctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelManifests)
	for id, t := range v.Tables {
		for i, b := range t.Buckets {
			if bucket := uint32(i); b.Revision != j.Manifest(id, bucket) {
				g.Go(func() error {
					return j.store.Write(gctx, layout.Manifest(id, bucket, b.Revision), v.Manifest(id, bucket))
				})
			}
		}
	}
	if err := g.Wait(); err != nil {
		return err
	}
	cp.ClusterId = j.Identity.ClusterId
	if err := j.store.Write(ctx, layout.Checkpoint(cp.Version), encrypted(j, cp)); err != nil {
		return err
	}
	if err := j.checkNewest(ctx, cp.Version); err != nil {
		return err
	}
	j.useManifests(cp)
	return nil
}

// checkNewest fails if there is a later checkpoint than one that was just written, which CheckSole must then
// not come to rely on. If there is none, a cluster that takes the prefix over will see this one when it trims.
func (j *Journal) checkNewest(ctx context.Context, version uint64) error {
	keys, err := j.list(ctx, layout.Checkpoints)
	if err != nil || len(keys) == 0 || keys[len(keys)-1] <= layout.Checkpoint(version) {
		return err
	}
	return j.displaced(ctx, keys[len(keys)-1], "is ahead of etcd")
}

func (j *Journal) useManifests(cp *storev1.Checkpoint) {
	versions := make(map[string][]uint64, len(cp.Tables))
	for _, t := range cp.Tables {
		versions[t.Id] = t.Manifests
	}
	j.manifests.Set(versions)
}

func (j *Journal) loadCheckpoint(ctx context.Context, version uint64) (*catalog.Catalog, error) {
	cp := &storev1.Checkpoint{}
	if err := j.store.Read(ctx, layout.Checkpoint(version), cp); err != nil {
		return nil, err
	}
	if cp.ClusterId != j.Identity.ClusterId || cp.Version != version {
		return nil, fmt.Errorf("%w: %s/%s is not this cluster's", ErrMismatch, j.store, layout.Checkpoint(version))
	}
	var manifests []*storev1.Manifest
	g, gctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelManifests)
	for _, t := range cp.Tables {
		for bucket, changed := range t.Manifests {
			if changed != 0 {
				m := &storev1.Manifest{}
				manifests = append(manifests, m)
				g.Go(func() error { return layout.ReadManifest(gctx, j.store, t.Id, uint32(bucket), changed, m) })
			}
		}
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	j.useManifests(cp)
	if version > 0 {
		j.untrimmed = cp // Its writer may have stopped before it trimmed.
	}
	return catalog.Load(decrypted(j, cp), manifests), nil
}
