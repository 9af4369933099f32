package datacache

import (
	"context"
	"os"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// WatchDrops returns a function that reports whether anything has been dropped from the cache since, or could not be checked. To be
// sure that the engine has read good copies of some files, call WatchDrops, let it read them, call DropDamaged, and then ask.
func (c *Cache) WatchDrops() (dropped func() bool) { return c.drops.watch() }

// Scrub is DropDamaged for all files of the parts. Since that reads much of the disk, calls take turns.
func (c *Cache) Scrub(ctx context.Context, disk string, parts []*storev1.Location) error {
	if err := c.scrubbing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.scrubbing.Release(1)
	return c.DropDamaged(ctx, disk, parts, func(*storev1.PartFile) bool { return true })
}

// DropDamaged compares what is cached of the parts' chosen files with the checksums in their packs. It drops each file that differs,
// so that it is read from S3 again. disk is any of the engine's disks that have the cache. It fails only if ctx ends.
func (c *Cache) DropDamaged(ctx context.Context, disk string, parts []*storev1.Location, chosen func(*storev1.PartFile) bool) error {
	for _, key := range c.damaged(ctx, parts, chosen) {
		c.log.Warn("dropping a damaged file from the cache; the disk may be failing", "key", key)
		if err := c.dropWatched(dropKey(disk, key)); err != nil {
			c.log.Warn("cannot drop it yet", "error", err) // It is in use, or gone. The next query that meets it will try again.
		}
	}
	return context.Cause(ctx)
}

// damaged returns the cache's keys of the parts' chosen files that are not as they are in S3.
func (c *Cache) damaged(ctx context.Context, parts []*storev1.Location, chosen func(*storev1.PartFile) bool) (keys []string) {
	seen := map[string]bool{}
	for _, at := range parts {
		part, err := c.gateway.Index(ctx, at)
		if err != nil { // An idle mount may have parts whose packs are gone.
			end := c.drops.begin() // Nothing vouches for the part's files, which is as bad for a watcher as a drop.
			end()
		}
		for n, f := range part.Index.GetFiles() {
			if !chosen(f) {
				continue
			}
			key := engine.CacheKey(gateway.ObjectKey(part, n))
			if !seen[key] && !c.intact(key, part, n) {
				keys = append(keys, key)
			}
			seen[key] = true
		}
	}
	return keys
}

// intact reports whether all that the cache has under a key is as in the part's nth file.
func (c *Cache) intact(key string, part pack.Packed, n int) bool {
	for offset, path := range c.folder.Pieces(key) {
		if data, err := os.ReadFile(path); err == nil && !part.Matches(n, offset, data) {
			return false
		}
	}
	return true
}
