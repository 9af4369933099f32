package mount

import (
	"context"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Recent returns the ids of the tables whose parts have been in use since a time, the latest first.
func (m *Manager) Recent(since time.Time) (ids []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, mt := range latestFirst(m.mounts) {
		if len(mt.parts) > 0 && mt.used.After(since) && !slices.Contains(ids, mt.def.Id) {
			ids = append(ids, mt.def.Id)
		}
	}
	return ids
}

// RowSize returns the id of the table that is mounted in a database, and the mean size of its rows.
func (m *Manager) RowSize(database string) (tableID string, bytes float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i := slices.IndexFunc(m.mounts, func(mt *mount) bool { return mt.database == database }); i >= 0 {
		return m.mounts[i].def.Id, m.mounts[i].rowSize
	}
	return "", 0
}

// Scrub has the cache check what it has of the mounted parts of some tables, and drop what is damaged.
func (m *Manager) Scrub(ctx context.Context, tableIDs []string) error {
	disk, parts := m.partsOf(tableIDs)
	return m.cfg.Cache.Scrub(ctx, disk, parts)
}

// partsOf returns the mounted parts of some tables, and the disk of any of their mounts.
func (m *Manager) partsOf(tableIDs []string) (disk string, parts []*storev1.Location) {
	m.mu.Lock()
	defer m.mu.Unlock()
	seen := map[string]bool{}
	for _, mt := range m.mounts {
		if !slices.Contains(tableIDs, mt.def.Id) || mt.linked == 0 {
			continue
		}
		disk = mt.diskName()
		for _, p := range mt.parts {
			if key := gateway.Key(p.Location); !seen[key] {
				seen[key] = true
				parts = append(parts, p.Location)
			}
		}
	}
	return disk, parts
}
