package mount

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// lakeCache is a name for the engine's cache, which gets one only from a disk.
type lakeCache struct {
	mu   sync.Mutex
	name string
}

// cacheName returns that name. It attaches an empty table, for good, if no call has yet.
func (m *Manager) cacheName(ctx context.Context) (string, error) {
	m.lakeCache.mu.Lock()
	defer m.lakeCache.mu.Unlock()
	if m.lakeCache.name != "" {
		return m.lakeCache.name, nil
	}
	m.mu.Lock()
	mt := newMount(nil, "", m.takeDisk())
	m.mu.Unlock()
	err := os.MkdirAll(filepath.Join(m.tableDir(mt), "detached"), 0o700)
	if err == nil {
		err = m.engine.Exec(ctx, "CREATE DATABASE "+mt.database+" ENGINE = Atomic",
			fmt.Sprintf("ATTACH TABLE %s.t UUID '%s' (n UInt8) ENGINE = MergeTree ORDER BY n SETTINGS disk = %s", mt.database, mt.uuid, m.diskSQL(mt)))
	}
	if err == nil {
		m.lakeCache.name = mt.diskName()
	}
	return m.lakeCache.name, err
}

// lakeReader returns the table engine that reads a lake, and the settings with which it caches. Only what comes through
// the relay may be cached, since the engine cannot tell one server's files from another's.
func (m *Manager) lakeReader(ctx context.Context, r *clusterv1.LakeReading) (tableEngine, caching string, err error) {
	if r.Files == nil {
		return r.Engine + ", use_iceberg_metadata_files_cache = 0", "enable_filesystem_cache = 0", nil
	}
	cache, err := m.cacheName(ctx)
	if err != nil {
		return "", "", err
	}
	address, token, err := m.gateway.Lakes.Route(r.Files)
	// Metadata is cached by name alone, so a name must not come back with other content.
	tableEngine = fmt.Sprintf("IcebergS3(%s, 'relay', 'unused', %s, 'Parquet') SETTINGS iceberg_metadata_file_path = %s, "+
		"use_iceberg_metadata_files_cache = %t",
		sqltext.Quote(address), sqltext.Quote(token), sqltext.Quote(r.Files.MetadataFile), r.Files.UniqueName)
	return tableEngine, "use_parquet_metadata_cache = 1, filesystem_cache_name = " + sqltext.Quote(cache), err
}

// addLake makes an Iceberg table a view of the engine's own reader, or Remote over views of each node's files.
func (m *Manager) addLake(ctx context.Context, s *snapshot, t *clusterv1.SnapshotTable) error {
	tableEngine, caching, err := m.lakeReader(ctx, t.Lake)
	if err != nil {
		return err
	}
	var engines []string
	mine := []string{strconv.Itoa(int(t.Table.Buckets))} // No file has this one, and the list cannot be empty.
	for _, share := range t.Shares {
		for i := 0; i < len(share.Buckets) && share.Engine == m.engine.ID(); i++ {
			mine = append(mine, strconv.Itoa(int(share.Buckets[i].Index)))
		}
		engines = append(engines, share.Engine)
	}
	// The reader stands where no pattern of merge() finds it.
	whole, reader := sqltext.Name(s.name, t.Name), sqltext.Name(s.shareDatabase(), engine.Prefix+digest([]byte(t.Name)))
	view := func(name, condition string) string {
		return fmt.Sprintf("CREATE VIEW %s SQL SECURITY INVOKER AS SELECT %s FROM %s WHERE %s %s, %s",
			name, t.Lake.Columns, reader, condition, t.Lake.Ending, caching)
	}
	create := "CREATE TABLE " + reader + " ENGINE = " + tableEngine
	if engines[0] == "" {
		return m.engine.Exec(ctx, create, view(whole, t.Lake.Condition))
	}
	remote, err := m.engine.Remote(engines, s.shareDatabase(), t.Name)
	if err != nil {
		return err
	}
	// If a column is called _path, the shares still take each row once.
	share := sqltext.Name(s.shareDatabase(), t.Name)
	condition := fmt.Sprintf("%s AND cityHash64(ifNull(toString(_path), '')) %% %d IN (%s)", t.Lake.Condition, t.Table.Buckets, strings.Join(mine, ", "))
	return m.engine.Exec(ctx, create, view(share, condition), "CREATE TABLE "+whole+" AS "+share+" ENGINE = "+remote)
}
