package cache

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
)

// blockSize is the unit in which file systems usually allocate, and so the unit in which files are counted.
const blockSize = 4096

// Disk holds byte strings in files, up to a total size. It is safe for concurrent use.
// A file that is lost or damaged, or that cannot be written, is only a miss.
type Disk struct {
	dir   string
	files *Memory[string, file]
	next  atomic.Uint64
}

type file struct {
	path string
	size int64
	sum  uint32
}

func (f file) footprint() int64 { return (f.size/blockSize + 1) * blockSize }

// NewDisk returns an empty cache of at most limit bytes. It deletes whatever dir held.
func NewDisk(dir string, limit int64) (*Disk, error) {
	if err := os.RemoveAll(dir); err != nil {
		return nil, fmt.Errorf("clear cache: %w", err)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make cache: %w", err)
	}
	remove := func(f file) { _ = os.Remove(f.path) }
	return &Disk{dir: dir, files: newMemory[string](limit, file.footprint, remove)}, nil
}

// Get returns the bytes stored under key, if they are still there and intact.
func (d *Disk) Get(key string) ([]byte, bool) {
	f, ok := d.files.Lookup(key)
	if !ok {
		return nil, false
	}
	b, err := os.ReadFile(f.path)
	if err != nil || int64(len(b)) != f.size || crc32.ChecksumIEEE(b) != f.sum {
		return nil, false
	}
	return b, true
}

// Put stores b under key, unless it is larger than the whole cache.
func (d *Disk) Put(key string, b []byte) {
	f := file{path: filepath.Join(d.dir, strconv.FormatUint(d.next.Add(1), 36)), size: int64(len(b)), sum: crc32.ChecksumIEEE(b)}
	if f.footprint() > d.files.limit {
		return
	}
	if os.WriteFile(f.path, b, 0o600) != nil {
		_ = os.Remove(f.path)
		return
	}
	d.files.Put(key, f)
}

// Remove deletes the file for key, if there is one.
func (d *Disk) Remove(key string) { d.files.Remove(key) }

// Clear deletes every file.
func (d *Disk) Clear() { d.files.Clear() }

// Has reports whether Get would probably find a key.
func (d *Disk) Has(key string) bool {
	_, ok := d.files.Lookup(key)
	return ok
}
