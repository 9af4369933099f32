package engine

import (
	"context"
	"runtime"
	"strconv"
)

// queryBytes is the memory for a query that sets no limit. It leaves room for the caches and for small queries.
func (c Config) queryBytes() int64 { return c.MemoryBytes / 10 * 6 }

// serverLimits returns the server settings that bound the engine's memory and its temporary files.
func (c Config) serverLimits() map[string]int64 {
	limits := map[string]int64{"max_temporary_data_on_disk_size": c.SpillBytes}
	if c.MemoryBytes == 0 {
		return limits
	}
	limits["max_server_memory_usage"] = c.MemoryBytes
	// Caches count against the limit and give nothing back to a query, so they get hundredths of it.
	for name, share := range map[string]int64{
		"mark": 8, "vector_similarity_index": 6, "index_mark": 2, "primary_index": 2, "text_index_postings": 2,
		"text_index_tokens": 1, "text_index_header": 1, "parquet_metadata": 1, "iceberg_metadata_files": 1,
	} {
		limits[name+"_cache_size"] = c.MemoryBytes / 100 * share
	}
	return limits
}

// queryLimits returns the settings that users' statements start with. The engine spills by ratios of the memory that is free
// as a query starts, except that a sort also needs a size from which each thread does so.
func (c Config) queryLimits() map[string]string {
	if c.MemoryBytes == 0 {
		return nil
	}
	return map[string]string{
		"max_memory_usage":                         number(c.queryBytes()),
		"max_bytes_ratio_before_external_group_by": "0.3",
		"max_bytes_ratio_before_external_sort":     "0.3",
		"max_bytes_ratio_before_external_join":     "0.2",
		"max_bytes_before_external_sort":           number(sortBytes(c.queryBytes())),
		"prefer_external_sort_block_bytes":         number(sortBlockBytes(c.queryBytes())),
		"temporary_files_buffer_size":              number(fileBufferBytes(c.queryBytes())),
	}
}

// Spilling returns the settings that let a query spill before it meets a limit of its own, which the engine's ratios do not
// know of. It returns none if that is no lower than the node's.
func (e *Engine) Spilling(limit int64) map[string]string {
	if limit <= 0 || e.cfg.MemoryBytes > 0 && limit >= e.cfg.queryBytes() {
		return nil
	}
	return map[string]string{
		"max_bytes_before_external_group_by":   number(limit / 4),
		"max_bytes_before_external_join":       number(limit / 5),
		"max_bytes_before_external_sort":       number(sortBytes(limit)),
		"max_bytes_ratio_before_external_sort": "0",
		"prefer_external_sort_block_bytes":     number(sortBlockBytes(limit)),
		"temporary_files_buffer_size":          number(fileBufferBytes(limit)),
		// The engine sizes a hash table by the query's last run, which may have had more memory.
		"max_size_to_preallocate_for_aggregation": number(limit / 1024),
		"max_size_to_preallocate_for_joins":       number(limit / 1024),
	}
}

func sortBytes(limit int64) int64 { return limit / 4 / int64(runtime.GOMAXPROCS(0)) }

// sortBlockBytes is how much of each spilled file is in memory while they are merged.
func sortBlockBytes(limit int64) int64 { return min(max(limit/1024, 64<<10), 16<<20) }

// fileBufferBytes is small enough for a join, which has a few buffers for each of its hundreds of buckets.
func fileBufferBytes(limit int64) int64 { return min(max(limit/4096, 16<<10), 1<<20) }

func number(n int64) string { return strconv.FormatInt(n, 10) }

// MemoryByQuery returns the bytes that each running statement has, by its id.
func (e *Engine) MemoryByQuery(ctx context.Context) (map[string]uint64, error) {
	rows, err := Select[counter](ctx, e, "SELECT query_id AS name, toUInt64(greatest(memory_usage, 0)) AS value FROM system.processes")
	used := map[string]uint64{}
	for _, row := range rows {
		used[row.Name] = row.Value
	}
	for x := range e.tracked() {
		x.charge(used, x.InMemory.Load())
	}
	return used, err
}
