package journal

import (
	"context"
	"slices"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Trim deletes from S3 the catalog's own records that the newest checkpoint has replaced, unless that is done
// or Audit is reading them. Nothing that a later checkpoint or segment needs is touched, so it is safe at any delay.
func (j *Journal) Trim(ctx context.Context) error {
	cp := j.untrimmed
	if cp == nil || !j.trimMu.TryLock() {
		return nil
	}
	defer j.trimMu.Unlock()
	// Checkpoints go first: CheckSole relies on it, and a restore must not find one without its manifests.
	for _, folder := range []string{layout.Checkpoints, layout.Manifests, layout.Segments, layout.Spills} {
		keys, err := j.list(ctx, folder)
		if err == nil {
			err = j.store.Delete(ctx, superseded(keys, cp)...)
		}
		if err != nil {
			return err
		}
	}
	j.untrimmed = nil
	return nil
}

// list returns the layout's own keys in a folder, in order.
func (j *Journal) list(ctx context.Context, folder string) ([]string, error) {
	var keys []string
	err := j.store.List(ctx, folder, func(key string, _ int64) {
		if kind, _ := layout.Parse(key); kind != layout.Foreign {
			keys = append(keys, key)
		}
	})
	slices.Sort(keys)
	return keys, err
}

// superseded chooses among one folder's sorted keys.
func superseded(keys []string, cp *storev1.Checkpoint) []string {
	named := map[string]bool{layout.Checkpoint(cp.Version): true}
	for _, t := range cp.Tables {
		for bucket, version := range t.Manifests {
			named[layout.Manifest(t.Id, uint32(bucket), version)] = true
		}
	}
	var old []string
	for i, key := range keys {
		kind, version := layout.Parse(key)
		if kind == layout.OfSegment { // It ends just before the next one. The last always stays.
			if i+1 == len(keys) {
				break
			}
			_, version = layout.Parse(keys[i+1])
			version--
		}
		if version <= cp.Version && !named[key] {
			old = append(old, key)
		}
	}
	return old
}
