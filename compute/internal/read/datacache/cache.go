// Package datacache looks after the engine's disk cache of column data: its size, what it has, and what must go from it because it is
// damaged or deleted. The engine fills the cache itself, with what it reads from the gateway.
package datacache

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/clickhouse/tuning"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Cache is one engine's cache. It is safe for concurrent use.
type Cache struct {
	alive   context.Context // ends with the engine
	engine  *engine.Engine
	folder  engine.CacheFolder
	gateway *gateway.Gateway
	budget  int64
	log     *slog.Logger

	drops dropCounter
	// scrubbing lets one Scrub run at a time.
	scrubbing *semaphore.Weighted
}

// New returns the cache of an engine that runs until alive ends, and that may use budget bytes of the disk for it.
func New(alive context.Context, e *engine.Engine, g *gateway.Gateway, budget int64, log *slog.Logger) *Cache {
	return &Cache{
		alive: alive, engine: e, folder: engine.CacheFolderIn(e.Dir()), gateway: g, budget: budget, log: log,
		scrubbing: semaphore.NewWeighted(1),
	}
}

// Budget is how many bytes of the disk the cache may take.
func (c *Cache) Budget() int64 { return c.budget }

// Capacity is the size of the data that the cache holds. The engine counts a cached piece by its length, but its file and folder
// take up to two more blocks, for which a fifth of the budget is kept.
func (c *Cache) Capacity() uint64 { return uint64(c.budget - c.budget/5) }

// Fetched counts the bytes that the engine has read and not found in the cache.
func (c *Cache) Fetched() uint64 { return c.gateway.Served() }

// DiskArguments returns the arguments of disk() that put this cache before another disk.
func (c *Cache) DiskArguments() string {
	const overheadPerPiece = 8 << 10
	sizes := tuning.Cache(c.Capacity())
	sizes["max_elements"] = (uint64(c.budget) - c.Capacity()) / overheadPerPiece
	arguments := "type = 'cache', path = '" + engine.CachePath + "', cache_policy = 'SLRU'"
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		arguments += fmt.Sprintf(", %s = %d", name, sizes[name])
	}
	return arguments
}

// DataFile is one of a part's files of column data.
type DataFile struct {
	Name string
	Size uint64
	// Key is the file's name in the cache, which is the same on every node.
	Key string
}

// DataFiles lists a part's files of column data, whether they are cached or not.
func (c *Cache) DataFiles(ctx context.Context, at *storev1.Location) (files []DataFile, err error) {
	part, err := c.gateway.Index(ctx, at)
	for n, f := range part.Index.GetFiles() {
		if strings.HasSuffix(f.Name, ".bin") {
			files = append(files, DataFile{Name: f.Name, Size: f.Size, Key: engine.CacheKey(gateway.ObjectKey(part, n))})
		}
	}
	return files, err
}

// Pieces returns what the cache has under these keys. Each piece names its key by its index.
func (c *Cache) Pieces(keys []string) (pieces []*clusterv1.CachedPiece) {
	for i, key := range keys {
		for offset, path := range c.folder.Pieces(key) {
			if info, err := os.Stat(path); err == nil {
				pieces = append(pieces, &clusterv1.CachedPiece{Key: uint32(i), Offset: offset, Length: uint64(info.Size())})
			}
		}
	}
	return pieces
}

// Clear empties the cache, and those of the gateway behind it.
func (c *Cache) Clear() error {
	c.gateway.ClearCaches()
	return c.dropWatched(dropAll)
}

// DropDeleted takes the gateway's objects of collected packs out of the cache. It returns those that are still in it, as an object is
// while it is being read.
func (c *Cache) DropDeleted(ctx context.Context, objects []string) (left []string, err error) {
	objects = slices.DeleteFunc(objects, func(object string) bool { return !c.folder.Has(object) })
	if len(objects) == 0 {
		return nil, nil
	}
	// All disks have the same cache, and none is ever freed.
	disk, err := engine.One(engine.Select[string](ctx, c.engine, "SELECT name FROM system.disks WHERE cache_path != '' LIMIT 1"))
	if err != nil {
		return objects, err
	}
	for _, object := range objects {
		if ctx.Err() != nil {
			break
		}
		// WatchDrops need not learn of this, since no mount loads these files.
		failure := c.engine.Exec(ctx, dropKey(disk, engine.CacheKey(object)))
		if c.folder.Has(object) {
			left, err = append(left, object), failure
		}
	}
	return left, err
}

const dropAll = "SYSTEM DROP FILESYSTEM CACHE"

func dropKey(disk, key string) string {
	return dropAll + " " + sqltext.Quote(disk) + " KEY " + sqltext.Name(key)
}

// dropWatched runs a drop, and lets WatchDrops know. A caller cannot cancel it, since the engine would go on with it unseen.
func (c *Cache) dropWatched(statement string) error {
	end := c.drops.begin()
	defer end()
	return c.engine.Exec(c.alive, statement)
}
