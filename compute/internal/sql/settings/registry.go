package settings

import (
	_ "embed"
	"regexp"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
)

// The names of Tidehouse's own settings. Options says what each means.
const (
	AsOf             = "as_of"
	AllowStaleReads  = "allow_stale_reads"
	ReadBuckets      = "read_buckets"
	ChangesSince     = "changes_since"
	ChangesIgnoreTTL = "changes_ignore_ttl"
	SpreadBy         = "spread_by"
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

// row gives one rule to settings. An entry is a name, or a prefix that ends in "_*". A name is followed by "=" and the engine's default
// if its other values hinder something, or need the planner's care.
type row struct {
	rule    Rule
	entries []string
}

func named(rule Rule, entries ...string) row { return row{rule: rule, entries: entries} }

//go:embed harmless.txt
var harmlessList string

// entriesOf returns the words of a list, less its comments.
func entriesOf(list string) []string {
	return strings.Fields(regexp.MustCompile(`#.*`).ReplaceAllString(list, ""))
}

// registry is all that Tidehouse does with settings as such. It covers each of the engine's, and has no entry twice. A setting that it
// does not cover is passed to the engine, keeps a statement on one node, and keeps an insert out of batches, which is always right.
var registry = []row{
	// Tidehouse's own. Only a subquery's as_of stays among a statement's Values, and so keeps it on one node.
	named(Rule{Handling: Own, traits: Storable}, AsOf, AllowStaleReads, SpreadBy),
	named(Rule{Handling: Own}, ReadBuckets, ChangesSince, ChangesIgnoreTTL),

	// Refused: they change how text is read, or name a table inside a string, which Tidehouse must know.
	named(refused("clickhouse"), "dialect"),
	named(refused("0"), "allow_settings_after_format_in_insert"),
	named(refused("default"), "profile"),
	named(refused(""), "implicit_table_at_top_level"),
	// Refused: deleted and updated rows are rewritten, not masked or patched.
	named(refused("1"), "apply_deleted_mask", "apply_patch_parts"),
	// Refused: the engine would apply them to all users together.
	named(refused("0"), "max_network_bandwidth_for_user", "max_network_bandwidth_for_all_users"),
	// Refused: a star would stand for _database too, which holds a name of the engine's and not the user's.
	named(refused("0"), "asterisk_include_virtual_columns"),
	// Refused: a DROP always drops.
	named(refused("0"), "ignore_drop_queries_probability"),
	// Refused: the engine tells the files in these caches apart by path and ETag alone, whichever server they are from.
	named(refused(""), "filesystem_cache_name"),
	named(refused("0"), "use_parquet_metadata_cache"),
	// Refused: they reach a node's files or other hosts.
	named(refused(""), "format_template_resultset", "format_template_row", "input_format_record_errors_file_path", "output_format_schema",
		"format_avro_schema_registry_url"),
	named(refused("string"), "format_schema_source"),

	// Parameters of a URL that are no settings.
	named(Rule{Handling: Reserved, traits: OfHTTP}, "query", "user", "password", "session_id"),
	named(Rule{Handling: Reserved}, "role", "compress"),
	named(Rule{traits: OfHTTP}, "database", "decompress", "session_timeout", "session_check", "close_session"),
	named(Rule{traits: harmless | OfRequest | ShapesResult}, "query_id"),
	named(Rule{traits: harmless | OfRequest}, "buffer_size", "client_protocol_version", "default_format", "quota_key", "wait_end_of_query"),
	named(Rule{traits: harmless}, "stacktrace", engine.ParameterPrefix+"*"),

	// They concern the request, its reply or the logs.
	named(Rule{traits: harmless | OfRequest}, "enable_http_compression", "http_wait_end_of_query", "send_progress_in_http_headers"),
	named(Rule{traits: harmless | Label, precedence: statementOnly}, "log_comment"),

	// They also change how engines send blocks to each other. JSON that is sent as text loses the types of its paths.
	named(Rule{traits: Batches | BreaksNative},
		"input_format_native_decode_types_in_binary_format=0", "output_format_native_encode_types_in_binary_format=0"),
	named(Rule{traits: Batches}, "output_format_native_write_json_as_string=0"),

	// They bound what a statement may do or take.
	named(Rule{traits: harmless | HiddenInViews, precedence: staysOn}, "readonly"),
	named(Rule{Handling: Enforced, traits: harmless, LeastLimit: 1}, QueriesForUser, UserMemory, UserDisk),
	named(Rule{traits: harmless, LeastLimit: 1}, QueriesForAll, QueryMemory, QueryDisk),
	named(Rule{traits: harmless | OfRequest, LeastLimit: 0.001}, QueryTime),
	named(Rule{traits: harmless, precedence: statementOnly}, "queue_max_wait_ms"),
	named(Rule{traits: harmless | BoundsReading}, "max_rows_to_read=0", "max_bytes_to_read=0"),
	// Each thread may take this much behind the back of every limit.
	named(Rule{traits: harmless, Most: 16 << 20}, "max_untracked_memory"),
	// No node sees all the partitions that a query reads.
	named(Rule{traits: Batches}, "max_partitions_to_read=-1"),
	// They let a query go on with part of its rows at a limit, which each node would meet elsewhere. They count even where the statement
	// has no such limit, since one of its views may.
	named(Rule{traits: ShapesResult},
		"distinct_overflow_mode=throw", "group_by_overflow_mode=throw", "join_overflow_mode=throw", "read_overflow_mode=throw",
		"read_overflow_mode_leaf=throw", "set_overflow_mode=throw", "sort_overflow_mode=throw", "timeout_overflow_mode=throw"),
	// They demand an index or a projection, which the table that gathers a batch lacks.
	named(Rule{traits: Spreads},
		"force_data_skipping_indices=", "force_index_by_date=0", "force_optimize_projection=0", "force_optimize_projection_name=",
		"force_primary_key=0"),

	// They concern a query's result.
	named(Rule{traits: Spreads | OfResult | ShapesResult}, "limit=0", "offset=0", "result_overflow_mode=throw"),
	named(Rule{traits: harmless | OfResult | ShapesResult | HiddenInViews}, "max_result_rows=0", "max_result_bytes=0"),
	named(Rule{traits: Spreads | OfResult | HiddenInViews}, "extremes=0"),
	named(Rule{traits: harmless | OfResult}, "use_query_cache=0", "discard_query_data=0"),
	// The engine also applies it to the results of views and subqueries, and so would to each stage's.
	named(Rule{traits: ShapesResult | HoldsSQL}, "additional_result_filter="),
	// They ask for counts or totals of rows that no one node sees, or for what has been computed so far.
	named(Rule{traits: Batches},
		"exact_rows_before_limit=0", "rows_before_aggregation=0", "totals_mode=after_having_exclusive", "totals_auto_threshold=0.5",
		"partial_result_on_first_cancel=0"),

	// They change what a query means, and the planner knows how.
	named(Rule{traits: harmless | Planned},
		"aggregate_functions_null_for_empty=0", "count_distinct_implementation=uniqExact", "empty_result_for_aggregation_by_empty_set=0",
		"enable_positional_arguments=1", "final=0", "group_by_use_nulls=0", "join_default_strictness=ALL", "join_use_nulls=0",
		"prefer_column_name_to_alias=0", "transform_null_in=0", "any_join_distinct_right_table_keys=0"),
	// They change what names and stars stand for, or how columns are named and described.
	named(Rule{traits: Batches},
		"enable_analyzer=1", "allow_experimental_analyzer=1", "analyzer_inline_views=0",
		"analyzer_compatibility_allow_compound_identifiers_in_unflatten_nested=1", "analyzer_compatibility_allow_non_aggregate_in_having=0",
		"analyzer_compatibility_apply_final_to_all_joined_tables=0", "analyzer_compatibility_join_using_top_level_identifier=0",
		"analyzer_compatibility_prefer_alias_over_subcolumn=0", "asterisk_include_alias_columns=0", "asterisk_include_materialized_columns=0",
		"describe_compact_output=0", "describe_include_subcolumns=0",
		"describe_include_virtual_columns=0", "enable_global_with_statement=1", "enable_materialized_cte=0",
		"enable_named_columns_in_function_tuple=0", "enable_order_by_all=1", "enable_scopes_for_with_statement=1",
		"legacy_column_name_of_tuple_literal=0", "normalize_function_names=1", "single_join_prefer_left_table=1",
		"skip_redundant_aliases_in_udf=0"),
	// They change what joins, groupings and set operations give.
	named(Rule{traits: Batches},
		"join_any_take_last_row=0", "empty_result_for_aggregation_by_constant_keys_on_empty_set=1",
		"rewrite_count_distinct_if_with_count_distinct_implementation=0", "union_default_mode=", "intersect_default_mode=ALL",
		"except_default_mode=ALL"),
	// They switch on shortcuts whose answer depends on how the query is cut.
	named(Rule{traits: Batches},
		"optimize_if_transform_strings_to_enum=0", "query_plan_convert_join_to_in=0", "vector_search_use_quantized_codes=0"),
	// They choose the rows that a table gives, also on one server.
	named(Rule{}, TableFilters+"={}", "parallel_replicas_count=0", "parallel_replica_offset=0"),
	// It changes the defaults of settings in the rows above.
	named(Rule{}, "compatibility="),
	// They put a statement into a transaction of the engine's, or change it or its packets in order to test the engine.
	named(Rule{},
		"implicit_transaction=0", "ast_fuzzer_runs=0", "inject_random_order_for_select_without_order_by=0", "memory_tracker_fault_probability=0",
		"sleep_after_receiving_query_ms=0", "sleep_in_send_data_ms=0", "sleep_in_send_tables_status_ms=0", "unknown_packet_in_send_data=0"),

	// They steer work across servers.
	named(Rule{traits: harmless | Steers},
		"allow_changing_replica_until_first_data_packet", "allow_experimental_parallel_reading_from_replicas",
		"allow_nondeterministic_optimize_skip_unused_shards",
		"async_query_sending_for_remote", "async_socket_for_remote", "automatic_parallel_replicas_*", "cluster_*", "connect_timeout",
		"connect_timeout_*", "connection_pool_max_wait_ms", "connections_with_failover_max_tries", "distributed_*",
		"enable_memory_bound_merging_of_aggregation_results", "enable_parallel_blocks_marshalling", "enable_parallel_replicas",
		"enable_producing_buckets_out_of_order_in_aggregation", "fallback_to_stale_replicas_for_distributed_queries",
		"force_aggregation_in_order", "force_optimize_skip_unused_*", "handshake_timeout_ms", "hedged_connection_timeout_ms",
		"insert_distributed_*", "insert_shard_id", "load_balancing", "load_balancing_first_offset", "make_distributed_plan",
		"max_bytes_to_transfer", "max_distributed_*", "max_execution_time_leaf", "max_network_bytes", "max_parallel_replicas",
		"max_replica_delay_for_distributed_queries", "max_rows_to_transfer", "max_skip_unavailable_shards_*",
		"optimize_distributed_group_by_sharding_key", "optimize_skip_unused_*", "parallel_distributed_insert_select", "parallel_replicas_*",
		"prefer_global_in_and_join", "prefer_localhost_replica", "push_external_roles_in_interserver_queries",
		"receive_data_timeout_ms", "serialize_query_plan",
		"skip_unavailable_*", "table_function_remote_max_addresses", "use_compact_format_in_distributed_parts_names", "use_hedged_requests"),
	named(Rule{traits: harmless | Steers | ShapesResult}, "timeout_overflow_mode_leaf", "transfer_overflow_mode"),
	named(Rule{traits: harmless | Steers | HoldsSQL}, "parallel_replicas_custom_key"),
	// The engine would send the nodes its own print of the filters over a stage, which changes some values.
	named(Rule{traits: harmless | Steers, whenSpread: "0"}, "allow_push_predicate_ast_for_distributed_subqueries"),

	// They concern inserts. Each is durable when it is acknowledged, which is more than async_insert asks for.
	named(Rule{traits: harmless, Fixed: "0"}, "async_insert"),
	// A token stands for a whole commit.
	named(Rule{traits: Spreads, precedence: statementOnly}, DeduplicationToken+"="),
	// It judges an INSERT SELECT, as which a batch and an exchange both run.
	named(Rule{}, "deduplicate_insert_select=enable_when_possible"),
	// A view that fails drops a whole block, with the rows of other inserts or other nodes.
	named(Rule{}, "materialized_views_ignore_errors=0"),
	named(Rule{traits: harmless, precedence: statementFirst}, "max_partitions_per_insert_block"),
	named(Rule{traits: harmless, precedence: statementOnly},
		"insert_deduplicate", "materialize_skip_indexes_on_insert", "exclude_materialize_skip_indexes_on_insert",
		"ignore_materialized_views_with_dropped_target_table", "parts_to_delay_insert", "parts_to_throw_insert"),

	// They concern changes to tables. A statement waits for pending mutations if any part of it asks.
	named(Rule{traits: harmless, precedence: statementOnly}, "allow_materialized_view_with_bad_select"),
	named(Rule{traits: harmless, precedence: onIfAnywhere}, "apply_mutations_on_fly"),

	named(Rule{traits: harmless}, entriesOf(harmlessList)...),
}

// refused returns the rule of a setting that may only be empty or off, and then hinders nothing.
func refused(off string) Rule { return Rule{Handling: Refused, traits: harmless, off: off} }
