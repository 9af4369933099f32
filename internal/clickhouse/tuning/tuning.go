// Package tuning has the engine settings that are chosen for speed alone. No answer depends on them. The benchmark gives
// the same ones to its baselines.
package tuning

// Server is XML for the engine's configuration.
const Server = `<background_pool_size>8</background_pool_size>
  <background_schedule_pool_size>8</background_schedule_pool_size>
  <max_keep_alive_requests>1000000000</max_keep_alive_requests>
  <!-- It stores nothing. A view of it can keep a few counters of each query. -->
  <query_log>
    <database>system</database>
    <table>query_log</table>
    <engine>ENGINE = Null</engine>
    <flush_interval_milliseconds>5000</flush_interval_milliseconds>
    <reserved_size_rows>1024</reserved_size_rows>
    <buffer_size_rows_flush_threshold>1024</buffer_size_rows_flush_threshold>
    <max_size_rows>16384</max_size_rows>
  </query_log>`

// Profile is for every statement.
var Profile = map[string]string{
	"fsync_metadata":       "0", // Nothing on a node's disk needs to survive a crash.
	"log_queries_min_type": "QUERY_FINISH",
	"log_query_settings":   "0",
}

// WarmReads make the engine read in the query's own threads, without looking ahead. That is faster from its cache and
// slower from S3.
var WarmReads = map[string]string{
	"remote_filesystem_read_method": "read", "remote_filesystem_read_prefetch": "0", "allow_prefetched_read_pool_for_remote_filesystem": "0",
}

// Cache returns the sizes of a filesystem cache that holds this many bytes, in the SLRU policy.
func Cache(bytes uint64) map[string]uint64 {
	const piece = 1 << 20
	return map[string]uint64{
		"max_size": bytes, "max_file_segment_size": min(32, max(1, bytes>>24)) * piece, "boundary_alignment": piece,
		"reserve_granularity": piece,
	}
}
