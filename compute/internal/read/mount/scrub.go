package mount

import (
	"context"
	"os"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Scrub compares what the engine has cached of some tables with the checksums in their packs, and drops each file that
// differs, so that it is read from S3 again.
func (m *Manager) Scrub(ctx context.Context, tableIDs []string) error {
	if err := m.scrubbing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.scrubbing.Release(1)
	var locations []*storev1.Location
	seen, disk := map[string]bool{}, ""
	m.mu.Lock()
	for _, mt := range m.mounts {
		if !slices.Contains(tableIDs, mt.def.Id) || mt.linked == 0 {
			continue
		}
		for _, p := range mt.parts {
			if key := gateway.Key(p.Location); !seen[key] {
				seen[key], locations, disk = true, append(locations, p.Location), mt.diskName()
			}
		}
	}
	m.mu.Unlock()
	return m.dropDamaged(ctx, disk, locations, func(*storev1.PartFile) bool { return true })
}

// dropDamaged checks some of the files of parts, and drops those that are damaged.
func (m *Manager) dropDamaged(ctx context.Context, disk string, parts []*storev1.Location, which func(*storev1.PartFile) bool) error {
	for _, key := range m.damaged(ctx, parts, which) {
		m.log.Warn("dropping a damaged file from the cache; the disk may be failing", "key", key)
		if err := m.dropCached(sqltext.Quote(disk) + " KEY " + sqltext.Name(key)); err != nil {
			m.log.Warn("cannot drop it yet", "error", err) // It is in use, or gone. If it is met again, so is this.
		}
	}
	return context.Cause(ctx)
}

// damaged returns the cache's keys of the parts' files that are not as they are in S3.
func (m *Manager) damaged(ctx context.Context, parts []*storev1.Location, which func(*storev1.PartFile) bool) (bad []string) {
	seen := map[string]bool{}
	for _, at := range parts {
		part, err := m.gateway.Index(ctx, at) // An idle mount may have parts whose packs are gone.
		if err != nil {
			m.doubts.raise()() // Nothing vouches for its files.
		}
		for n, f := range part.Index.GetFiles() {
			if !which(f) {
				continue
			}
			key := CacheKey(gateway.ObjectKey(part, n))
			if !seen[key] && !m.intact(key, part, n) {
				bad = append(bad, key)
			}
			seen[key] = true
		}
	}
	return bad
}

// intact reports whether all that the cache has under a key is as in the part's nth file.
func (m *Manager) intact(key string, part pack.Packed, n int) bool {
	for offset, path := range m.piecesOf(key) {
		if data, err := os.ReadFile(path); err == nil && !part.Matches(n, offset, data) {
			return false
		}
	}
	return true
}
