package monitor

import (
	"github.com/tidehouse/tidehouse/internal/net/metrics"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// export names a node's totals for Prometheus. The store exports those of S3 itself, in more detail.
func export(sink metrics.Sink, totals *clusterv1.Sample) {
	c, l := totals.Counts, totals.Levels
	counter := func(name, help string, n uint64, labels ...string) {
		sink.Counter(name+"_total", help, float64(n), labels...)
	}
	gauge := func(name, help string, n uint64) { sink.Gauge(name, help, float64(n)) }

	sink.Gauge("node_info", "Always 1. Its labels name the node and its compute group.", 1, "id", totals.Node, "group", totals.Group)
	for kind, n := range map[string][2]uint64{
		selectKind: {c.Selects, c.FailedSelects}, insertKind: {c.Inserts, c.FailedInserts}, otherKind: {c.OtherStatements, c.FailedOtherStatements},
	} {
		counter("statements", "Clients' statements that have ended.", n[0], "kind", kind)
		counter("statement_errors", "Clients' statements that failed.", n[1], "kind", kind)
	}
	counter("slow_statements", "Statements that took --slow-query or longer.", c.SlowStatements)
	counter("refused_statements", "Statements that were turned away because too many were running or waiting.", c.RefusedStatements)
	gauge("running_statements", "Statements that are running.", l.RunningStatements)
	gauge("queued_statements", "Statements that wait for their turn.", l.QueuedStatements)
	counter("inserted_rows", "Rows that clients' statements wrote.", c.InsertedRows)
	counter("inserted_bytes", "Uncompressed bytes that clients' statements wrote.", c.InsertedBytes)

	counter("kafka_messages", "Kafka messages that were committed.", c.KafkaMessages)
	counter("kafka_bytes", "Bytes of Kafka messages that were committed.", c.KafkaBytes)
	counter("kafka_errors", "Exceptions of the node's Kafka consumers.", c.KafkaErrors)
	gauge("kafka_lag_messages", "Messages known to be in the node's partitions and not yet committed.", l.KafkaLag)
	gauge("kafka_active_lag_messages", "The part of the lag that is in partitions neither paused nor stopped.", l.KafkaActiveLag)
	gauge("kafka_failing", "Partitions and Kafka tables that an error holds up on this node.", l.KafkaFailing)

	counter("cache_hit_bytes", "Column data that the engine read from its cache.", c.CacheHitBytes)
	counter("cache_miss_bytes", "Column data that the engine's cache lacked.", c.CacheMissBytes)
	gauge("cache_bytes", "Column data in the engine's cache.", l.CacheBytes)
	gauge("cache_limit_bytes", "The most column data that the engine's cache takes; 0 before its first use.", l.CacheLimitBytes)
	counter("index_cache_hits", "Parts' indexes and marks that the gateway had cached.", c.IndexHits)
	counter("index_cache_misses", "Parts' indexes and marks that the gateway fetched from S3.", c.IndexMisses)

	counter("merges", "Background jobs on parts that were committed: merges, TTL and skip indexes.", c.Merges)
	counter("merge_errors", "Background jobs on parts that failed.", c.FailedMerges)
	counter("merged_bytes", "Size of the parts that committed background jobs replaced.", c.MergedBytes)
	gauge("running_merges", "Merges and mutations under way.", l.RunningMerges)

	gauge("disk_bytes", "Size of the file system of --dir.", l.DiskBytes)
	gauge("disk_free_bytes", "Free space in the file system of --dir.", l.DiskFreeBytes)
	gauge("engine_memory_bytes", "Memory in use, as the engine counts it against its limit.", l.MemoryBytes)
	gauge("engine_memory_limit_bytes", "The memory at which the engine fails queries; 0 while it does not answer.", l.MemoryLimitBytes)
	counter("engine_starts", "How often the node has started its engine.", c.EngineStarts)
	sink.Counter("cpu_seconds_total", "Processor time of computed and of its engine's work.", float64(c.CpuMicroseconds)/1e6)
	gauge("cores", "Processors that the node may use.", l.Cores)
}
