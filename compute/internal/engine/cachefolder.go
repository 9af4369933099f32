package engine

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// CachePath is the path that a disk's definition gives its cache. Disks that have the same path share one cache.
const CachePath = "hot"

// CacheFolder is where an engine keeps its cache of column data. Its methods look at the files, since system.filesystem_cache would
// list the whole cache once for every disk. They need no running engine.
type CacheFolder string

// CacheFolderIn returns that of the engine whose Config.Dir is dir.
func CacheFolderIn(dir string) CacheFolder {
	return CacheFolder(filepath.Join(dir, "data", "cache", CachePath))
}

// Has reports whether the cache has any of an S3 object.
func (f CacheFolder) Has(object string) bool { return len(f.Pieces(CacheKey(object))) > 0 }

var validCacheKey = regexp.MustCompile(`^[0-9a-f]{32}$`)

// Pieces returns the paths of the files that the cache has under a CacheKey, by their offsets in the object.
func (f CacheFolder) Pieces(key string) map[uint64]string {
	if !validCacheKey.MatchString(key) {
		return nil
	}
	dir, pieces := filepath.Join(string(f), key[:3], key), map[uint64]string{}
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		start, _, _ := strings.Cut(file.Name(), "_")
		if offset, err := strconv.ParseUint(start, 10, 64); err == nil {
			pieces[offset] = filepath.Join(dir, file.Name())
		}
	}
	return pieces
}
