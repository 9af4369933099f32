package snapshot

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// lakeReader returns the table engine that reads an Iceberg table, and the settings with which it caches. Only what comes through
// the relay may be cached, since the engine cannot tell one server's files from another's.
func (b *builder) lakeReader(ctx context.Context, r *clusterv1.LakeReading) (tableEngine, caching string, err error) {
	if r.Files == nil {
		return r.Engine + ", use_iceberg_metadata_files_cache = 0", "enable_filesystem_cache = 0", nil
	}
	cache, err := b.Mounts.CacheName(ctx)
	if err != nil {
		return "", "", err
	}
	address, token, err := b.Lakes.Route(r.Files)
	// Metadata is cached by name alone, so a name must not come back with other content.
	tableEngine = fmt.Sprintf("IcebergS3(%s, 'relay', 'unused', %s, 'Parquet') SETTINGS iceberg_metadata_file_path = %s, "+
		"use_iceberg_metadata_files_cache = %t",
		sqltext.Quote(address), sqltext.Quote(token), sqltext.Quote(r.Files.MetadataFile), r.Files.UniqueName)
	return tableEngine, "use_parquet_metadata_cache = 1, filesystem_cache_name = " + sqltext.Quote(cache), err
}

// addLake makes an Iceberg table a view of the engine's own reader, for all its files or for this node's share.
func (b *builder) addLake(ctx context.Context, t *clusterv1.SnapshotTable) error {
	tableEngine, caching, err := b.lakeReader(ctx, t.Lake)
	if err != nil {
		return err
	}
	ownBuckets := []string{strconv.Itoa(int(t.Table.Buckets))} // No file has this one, and the list cannot be empty.
	for _, share := range t.Shares {
		for i := 0; i < len(share.Buckets) && share.Engine == b.Engine.ID(); i++ {
			ownBuckets = append(ownBuckets, strconv.Itoa(int(share.Buckets[i].Index)))
		}
	}
	s, sum := b.snapshot, sha256.Sum256([]byte(t.Name))
	table := sqltext.Name(s.name, t.Name)
	// The reader stands where no pattern of merge() finds it.
	reader := sqltext.Name(s.shareDatabase(), fmt.Sprintf("%s%x", engine.Prefix, sum[:16]))
	view := func(name, condition string) string {
		return fmt.Sprintf("CREATE VIEW %s SQL SECURITY INVOKER AS SELECT %s FROM %s WHERE %s %s, %s",
			name, t.Lake.Columns, reader, condition, t.Lake.Ending, caching)
	}
	create := "CREATE TABLE " + reader + " ENGINE = " + tableEngine
	if t.Shares[0].Engine == "" {
		return b.Engine.Exec(ctx, create, view(table, t.Lake.Condition))
	}
	// If a column is called _path, the shares still take each row once.
	share := sqltext.Name(s.shareDatabase(), t.Name)
	condition := fmt.Sprintf("%s AND cityHash64(ifNull(toString(_path), '')) %% %d IN (%s)",
		t.Lake.Condition, t.Table.Buckets, strings.Join(ownBuckets, ", "))
	return b.Engine.Exec(ctx, create, view(share, condition))
}
