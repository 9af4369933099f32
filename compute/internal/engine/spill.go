package engine

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// MemoryBytes is the engine's limit, or 0 if it has none.
func (e *Engine) MemoryBytes() int64 { return e.cfg.MemoryBytes }

// QueryBytes is the limit of a query that sets none, or 0 if there is none.
func (e *Engine) QueryBytes() int64 { return e.cfg.queryBytes() }

// SpillLimit is the most that SpilledBytes may be, or 0 for any amount.
func (e *Engine) SpillLimit() int64 { return e.cfg.SpillBytes }

// SpilledBytes measures the engine's temporary files, and the tables of exchanges that are on disk.
func (e *Engine) SpilledBytes() int64 {
	total := folderBytes(filepath.Join(e.Dir(), "data", "tmp"))
	databases, _ := os.ReadDir(e.memoryFolder("")) // It is made with the first table that needs it.
	for _, d := range databases {
		if strings.HasPrefix(d.Name(), exchangePrefix) {
			total += e.ExchangedBytes(d.Name())
		}
	}
	return total
}

// ExchangedBytes measures the files in a database of exchanges.
func (e *Engine) ExchangedBytes(database string) int64 {
	return folderBytes(e.memoryFolder(database))
}

// memoryFolder has the files of the tables in a database whose engine is Memory.
func (e *Engine) memoryFolder(database string) string {
	return filepath.Join(e.Dir(), "data", "data", database)
}

func folderBytes(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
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
	for x := range e.tracked() {
		x.charge(written, x.OnDisk.Load())
	}
	return written, err
}
