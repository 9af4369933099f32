package engine

import (
	"context"
	"io/fs"
	"path/filepath"
)

// MemoryBytes is the engine's limit, or 0 if it has none.
func (e *Engine) MemoryBytes() int64 { return e.cfg.MemoryBytes }

// SpilledBytes measures the engine's temporary files.
func (e *Engine) SpilledBytes() (total int64) {
	_ = filepath.WalkDir(filepath.Join(e.Dir(), "data", "tmp"), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil //nolint:nilerr // What has vanished takes no space.
		}
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
		return nil
	})
	return total
}

// SpillByQuery returns the bytes that each running statement has written to temporary files, by its id.
func (e *Engine) SpillByQuery(ctx context.Context) (map[string]uint64, error) {
	rows, err := Select[counter](ctx, e,
		"SELECT query_id AS name, ProfileEvents['ExternalProcessingCompressedBytesTotal'] AS value FROM system.processes")
	written := map[string]uint64{}
	for _, row := range rows {
		written[row.Name] = row.Value
	}
	return written, err
}
