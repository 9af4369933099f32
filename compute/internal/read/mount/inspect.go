package mount

import (
	"context"
	"slices"
	"time"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Ahead mounts buckets before any query asks for them, and returns the database of the mount. The mount is spared
// eviction for a while after the pin has ended.
func (m *Manager) Ahead(ctx context.Context, def *storev1.Table, buckets []*clusterv1.BucketSummary) (string, Pin, error) {
	pin, err := m.Pin(ctx, &clusterv1.Snapshot{Tables: []*clusterv1.SnapshotTable{{Name: def.Name, Table: def, Shares: []*clusterv1.Share{{Buckets: buckets}}}}})
	if err != nil {
		return "", Pin{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	mt := pin.s.whole[def.Name]
	mt.awaited = true
	return mt.database, pin, nil
}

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

func rowSize(parts map[string]*storev1.Part) float64 {
	var rows, bytes uint64
	for _, p := range parts {
		rows, bytes = rows+p.Rows, bytes+p.Bytes
	}
	return float64(bytes) / float64(max(rows, 1))
}

// Fetched counts the bytes that the engine has read and not found in its cache.
func (m *Manager) Fetched() uint64 { return m.gateway.Served() }
