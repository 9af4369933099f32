package mount

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// cacheName is the folder of the engine's cache, which all disks share.
const cacheName = "hot"

// Capacity is the size of the data that the engine's cache holds. The engine counts a cached piece by its length, but
// its file and folder take up to two more blocks, for which a fifth of the budget is kept.
func (m *Manager) Capacity() uint64 { return uint64(m.cacheBytes - m.cacheBytes/5) }

// Has reports whether the engine's cache has any of an object of the gateway's.
func (m *Manager) Has(object string) bool { return len(m.piecesOf(CacheKey(object))) > 0 }

var cacheKey = regexp.MustCompile(`^[0-9a-f]{32}$`)

// piecesOf returns, by their offsets, the files in which the engine's cache has a key. It looks at the disk, since
// system.filesystem_cache would list the whole cache once for every mount.
func (m *Manager) piecesOf(key string) map[uint64]string {
	if !cacheKey.MatchString(key) {
		return nil
	}
	dir, pieces := filepath.Join(m.engine.Dir(), "data", "cache", cacheName, key[:3], key), map[uint64]string{}
	files, _ := os.ReadDir(dir)
	for _, f := range files {
		start, _, _ := strings.Cut(f.Name(), "_")
		if offset, err := strconv.ParseUint(start, 10, 64); err == nil {
			pieces[offset] = filepath.Join(dir, f.Name())
		}
	}
	return pieces
}

// Cached returns the pieces that the engine's cache has of these keys.
func (m *Manager) Cached(keys []string) (pieces []*clusterv1.CachedPiece) {
	for i, key := range keys {
		for offset, path := range m.piecesOf(key) {
			if info, err := os.Stat(path); err == nil {
				pieces = append(pieces, &clusterv1.CachedPiece{Key: uint32(i), Offset: offset, Length: uint64(info.Size())})
			}
		}
	}
	return pieces
}

// DropCache empties the engine's cache of column data, and the gateway's.
func (m *Manager) DropCache() error {
	m.gateway.Forget()
	return m.dropCached("")
}

// dropCached drops some of the engine's cache, or all. It cannot be cancelled, since the engine would go on unwatched.
func (m *Manager) dropCached(which string) error {
	defer m.doubts.raise()()
	return m.engine.Exec(m.alive, "SYSTEM DROP FILESYSTEM CACHE "+which)
}
