package settings

import "github.com/tidehouse/tidehouse/compute/internal/engine"

// The names of Tidehouse's own settings. Options says what each means.
const (
	AsOf             = "as_of"
	AllowStaleReads  = "allow_stale_reads"
	ReadBuckets      = "read_buckets"
	ChangesSince     = "changes_since"
	ChangesIgnoreTTL = "changes_ignore_ttl"
)

// The names of the settings that limit what a user may take.
const (
	QueriesForUser = "max_concurrent_queries_for_user"
	QueriesForAll  = "max_concurrent_queries_for_all_users"
	QueryMemory    = "max_memory_usage"
	UserMemory     = "max_memory_usage_for_user"
	QueryDisk      = "max_temporary_data_on_disk_size_for_query"
	UserDisk       = "max_temporary_data_on_disk_size_for_user"
	QueryTime      = "max_execution_time"
)

// The names of other settings of the engine's that several packages act on.
const (
	// DeduplicationToken names an insert, so that it is known by that and not by its rows.
	DeduplicationToken = "insert_deduplication_token"
	// TableFilters maps the names of tables to conditions on their rows. Grafana's ad hoc filters use it.
	TableFilters = "additional_table_filters"
	// IcebergSnapshot chooses an earlier state of an Iceberg table by its id.
	IcebergSnapshot = "iceberg_snapshot_id"
	// IcebergTimestamp chooses an earlier state of an Iceberg table by a time.
	IcebergTimestamp = "iceberg_timestamp_ms"
	// Placeholder has no effect here. It takes the place of a setting that the engine must not see, which keeps the clause whole.
	Placeholder = "wait_for_async_insert"
)

// harmless is for a setting that hinders neither spreading nor batching.
const harmless = Spreads | Batches

// row gives one rule to settings: those of these names, and any other whose name has one of the prefixes, or the infix.
// A name may be followed by "=" and the engine's default.
type row struct {
	rule     Rule
	names    []string
	prefixes []string
	infix    string
}

func named(rule Rule, names ...string) row { return row{rule: rule, names: names} }

// registry is all that Tidehouse does with settings as such. No name is in it twice. A setting that it does not cover is passed to the
// engine, keeps a statement on one node, and keeps an insert out of batches, which is always right.
var registry = []row{
	// Tidehouse's own. Only a subquery's as_of stays among a statement's Values, and so keeps it on one node.
	named(Rule{Handling: Own, traits: Storable}, AsOf, AllowStaleReads),
	named(Rule{Handling: Own}, ReadBuckets, ChangesSince, ChangesIgnoreTTL),

	// Refused: they change how text is read, or name a table inside a string, which Tidehouse must know.
	named(Rule{Handling: Refused, off: "clickhouse"}, "dialect"),
	named(Rule{Handling: Refused, off: "0"}, "allow_settings_after_format_in_insert"),
	named(Rule{Handling: Refused, off: "default"}, "profile"),
	named(Rule{Handling: Refused}, "implicit_table_at_top_level"),
	// Refused: deleted and updated rows are rewritten, not masked or patched.
	named(Rule{Handling: Refused, off: "1"}, "apply_deleted_mask", "apply_patch_parts"),
	// Refused: the engine would apply them to all users together.
	named(Rule{Handling: Refused, off: "0"}, "max_network_bandwidth_for_user", "max_network_bandwidth_for_all_users"),
	// Refused: a DROP always drops.
	named(Rule{Handling: Refused, off: "0"}, "ignore_drop_queries_probability"),
	// Refused: the engine tells the files in these caches apart by path and ETag alone, whichever server they are from.
	named(Rule{Handling: Refused}, "filesystem_cache_name"),
	named(Rule{Handling: Refused, off: "0"}, "use_parquet_metadata_cache"),
	// Refused: they reach a node's files or other hosts.
	named(Rule{Handling: Refused, traits: harmless},
		"format_template_resultset", "format_template_row", "input_format_record_errors_file_path", "output_format_schema",
		"format_avro_schema_registry_url"),
	named(Rule{Handling: Refused, traits: harmless, off: "string"}, "format_schema_source"),

	// Parameters of a URL that are no settings.
	named(Rule{Handling: Reserved, traits: OfHTTP}, "query", "user", "password", "session_id"),
	named(Rule{Handling: Reserved}, "role", "compress"),
	named(Rule{traits: OfHTTP}, "decompress", "session_timeout", "session_check", "close_session"),
	named(Rule{traits: OfHTTP | Plans}, "database"),
	named(Rule{traits: harmless | OfRequest | ShapesResult}, "query_id"),
	{rule: Rule{traits: harmless}, prefixes: []string{engine.ParameterPrefix}},

	// They concern the request, its reply or the logs.
	named(Rule{traits: harmless | OfRequest},
		"buffer_size", "client_protocol_version", "default_format", "enable_http_compression", "http_wait_end_of_query", "quota_key",
		"send_progress_in_http_headers", "wait_end_of_query"),
	named(Rule{traits: harmless | Label, precedence: statementOnly}, "log_comment"),
	named(Rule{traits: harmless}, "add_http_cors_header", "cancel_http_readonly_queries_on_client_close", "send_logs_level", "stacktrace"),
	{rule: Rule{traits: harmless}, prefixes: []string{"http_", "log_"}},

	// They say how values are read and written.
	named(Rule{traits: harmless | BreaksNative},
		"input_format_native_decode_types_in_binary_format", "output_format_native_encode_types_in_binary_format"),
	named(Rule{traits: harmless},
		"cast_string_to_dynamic_use_inference", "low_cardinality_allow_in_native_format", "session_timezone"),
	{rule: Rule{traits: harmless}, prefixes: []string{"input_format_", "output_format_", "format_", "date_time_"}},

	// They bound what a statement may do or take, or say how it spills.
	named(Rule{traits: harmless | HiddenInViews, precedence: staysOn}, "readonly"),
	named(Rule{Handling: Enforced, traits: harmless, LeastLimit: 1}, QueriesForUser, UserMemory, UserDisk),
	named(Rule{traits: harmless, LeastLimit: 1}, QueriesForAll, QueryMemory, QueryDisk),
	named(Rule{traits: harmless | OfRequest, LeastLimit: 0.001}, QueryTime),
	named(Rule{traits: harmless, precedence: statementOnly}, "queue_max_wait_ms"),
	named(Rule{traits: harmless},
		"max_block_size", "max_query_size", "max_threads", "priority", "prefer_external_sort_block_bytes",
		"max_bytes_before_external_group_by", "max_bytes_before_external_sort", "max_bytes_before_external_join",
		"max_bytes_ratio_before_external_group_by", "max_bytes_ratio_before_external_sort", "max_bytes_ratio_before_external_join"),
	// Each thread may take this much behind the back of every limit.
	named(Rule{Most: 16 << 20}, "max_untracked_memory"),

	// They change the rows of a result.
	named(Rule{traits: Spreads | OfResult | ShapesResult}, "limit=0", "offset=0", "result_overflow_mode=throw"),
	named(Rule{traits: Spreads | OfResult | ShapesResult | HiddenInViews}, "max_result_rows=0", "max_result_bytes=0"),
	named(Rule{traits: Spreads | OfResult | HiddenInViews}, "extremes=0"),
	named(Rule{traits: Spreads | OfResult | ShapesResult | HoldsSQL}, "additional_result_filter="),
	named(Rule{traits: harmless | OfResult}, "use_query_cache=0"),
	named(Rule{traits: HoldsSQL}, "parallel_replicas_custom_key"),
	named(Rule{}, TableFilters),
	{rule: Rule{traits: ShapesResult}, infix: "_overflow_mode"},

	// They choose among ways to the same rows.
	named(Rule{traits: harmless},
		"enable_filesystem_cache", "enable_vertical_final", "optimize_aggregation_in_order", "optimize_distinct_in_order",
		"optimize_functions_to_subcolumns", "optimize_move_to_prewhere", "optimize_read_in_order", "optimize_trivial_count_query",
		"optimize_use_implicit_projections", "optimize_use_projections", "use_query_condition_cache", "use_skip_indexes",
		"use_skip_indexes_on_data_read", "use_iceberg_partition_pruning"),
	named(Rule{}, "enable_analyzer=1", "allow_experimental_analyzer=1"),

	// They change what a query means.
	named(Rule{traits: harmless | Planned}, "join_use_nulls=0"),
	named(Rule{traits: Spreads | Planned},
		"final=0", "transform_null_in=0", "count_distinct_implementation=uniqExact", "prefer_column_name_to_alias=0", "group_by_use_nulls=0",
		"aggregate_functions_null_for_empty=0", "empty_result_for_aggregation_by_empty_set=0", "join_default_strictness=ALL",
		"enable_positional_arguments=1"),

	// They steer a query across nodes.
	named(Rule{traits: harmless | Steers | Plans, whenSpread: "global"}, "distributed_product_mode"),
	named(Rule{traits: harmless | Steers | Plans}, "prefer_global_in_and_join"),
	// A constant of mixed types may arrive as another of them. Switched off, the query fails, and is run again on one node.
	named(Rule{traits: Spreads | Steers, whenSpread: "0"}, "use_variant_as_common_type"),

	// They concern only Iceberg tables, whose state is chosen once for all nodes.
	named(Rule{traits: harmless}, IcebergSnapshot, IcebergTimestamp, "allow_database_iceberg", "allow_experimental_database_iceberg"),

	// They concern inserts. Each is durable when it is acknowledged, which is more than async_insert asks for.
	named(Rule{traits: harmless, Fixed: "0"}, "async_insert"),
	// A token stands for a whole commit.
	named(Rule{traits: Spreads, precedence: statementOnly}, DeduplicationToken+"="),
	named(Rule{traits: harmless, precedence: statementOnly}, "insert_deduplicate", "materialize_skip_indexes_on_insert"),
	named(Rule{traits: harmless, precedence: statementFirst}, "max_partitions_per_insert_block"),
	named(Rule{traits: harmless}, Placeholder, "optimize_on_insert", "deduplicate_insert", "async_insert_deduplicate", deduplicateInViews),
	named(Rule{precedence: statementOnly},
		"exclude_materialize_skip_indexes_on_insert", "ignore_materialized_views_with_dropped_target_table",
		"parts_to_delay_insert", "parts_to_throw_insert", "max_parts_in_total"),
	{rule: Rule{traits: harmless}, prefixes: []string{"insert_", "min_insert_block_", "max_insert_"}},

	// They permit types and definitions, or concern changes to tables.
	named(Rule{traits: harmless},
		"allow_experimental_dynamic_type", "allow_experimental_json_type", "allow_experimental_variant_type", "allow_suspicious_codecs",
		"allow_suspicious_fixed_string_types", "allow_suspicious_indices", "allow_suspicious_low_cardinality_types",
		"allow_suspicious_primary_key", "allow_suspicious_ttl_expressions", "allow_suspicious_variant_types", "enable_dynamic_type",
		"enable_json_type", "enable_variant_type", "joined_subquery_requires_alias",
		"alter_sync", "lightweight_deletes_sync", "mutations_sync", "optimize_throw_if_noop"),
	named(Rule{precedence: statementOnly}, "allow_materialized_view_with_bad_select"),
	// A statement waits for pending mutations if any part of it asks.
	named(Rule{precedence: onIfAnywhere}, "apply_mutations_on_fly"),
}
