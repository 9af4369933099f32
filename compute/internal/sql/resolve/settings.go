package resolve

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// statementSettings returns the entries of the SETTINGS clauses, less what only a Kafka table's own definition may hold.
func statementSettings(s parse.Statement) []parse.Setting {
	t, settings := s.Tokens(), s.Clauses()
	if t.At(0).Is("CREATE") && t.Find(0, t.Len(), "SELECT") == t.Len() && min(t.Find(0, t.Len(), "ENGINE", "=", "Kafka"), t.Find(0, t.Len(), "ENGINE", "Kafka")) < t.Len() {
		return slices.DeleteFunc(slices.Clone(settings), func(s parse.Setting) bool { return s.Name == "format_avro_schema_registry_url" })
	}
	return settings
}

// refusedSettings cannot be honoured. Each maps to the value, besides "", that leaves it switched off.
var refusedSettings = map[string]string{
	// They change how text is read, which the front door must know.
	"dialect": "clickhouse", "allow_settings_after_format_in_insert": "0", "profile": "default",
	// It names a table inside a string.
	"implicit_table_at_top_level": "",
	// Deleted and updated rows are rewritten, not masked or patched.
	"apply_deleted_mask": "1", "apply_patch_parts": "1",
	// The engine would apply them to all users together.
	"max_network_bandwidth_for_user": "0", "max_network_bandwidth_for_all_users": "0",
	// A DROP always drops.
	"ignore_drop_queries_probability": "0",
	// The engine tells the files in these caches apart by path and ETag alone, whichever server they are from.
	"filesystem_cache_name": "", "use_parquet_metadata_cache": "0",
	// They reach a node's files or other hosts.
	"format_template_resultset": "", "format_template_row": "", "input_format_record_errors_file_path": "",
	"output_format_schema": "", "format_avro_schema_registry_url": "", "format_schema_source": "string",
}

// harmless settings give the same answer on many nodes as on one. Any other keeps a query on one node.
var (
	harmlessPrefixes = []string{"output_format_", "input_format_", "format_", "http_", "date_time_", "log_", "param_", "insert_", "min_insert_block_", "max_insert_"}
	harmlessSettings = []string{
		"add_http_cors_header", "async_insert", "buffer_size", "cancel_http_readonly_queries_on_client_close",
		"cast_string_to_dynamic_use_inference", "client_protocol_version", "default_format", "enable_filesystem_cache",
		"enable_http_compression", "join_use_nulls", "low_cardinality_allow_in_native_format", "max_block_size",
		"max_bytes_before_external_group_by", "max_bytes_before_external_sort", "max_execution_time", "max_memory_usage",
		"max_partitions_per_insert_block", "max_query_size", "max_threads", "materialize_skip_indexes_on_insert", "priority", "query_id", "quota_key", "readonly",
		"send_progress_in_http_headers", "session_timezone", "stacktrace", "use_query_condition_cache",
		"wait_end_of_query", "wait_for_async_insert",
		// They bound what a statement takes, or say how it spills.
		auth.QueriesForUser, auth.QueriesForAll, auth.UserMemory, auth.QueryDisk, auth.UserDisk, "queue_max_wait_ms",
		"max_bytes_before_external_join", "max_bytes_ratio_before_external_group_by", "max_bytes_ratio_before_external_sort",
		"max_bytes_ratio_before_external_join", "prefer_external_sort_block_bytes",
		// They permit types and definitions, or concern only writes.
		"allow_experimental_dynamic_type", "allow_experimental_json_type", "allow_experimental_variant_type", "allow_suspicious_codecs",
		"allow_suspicious_fixed_string_types", "allow_suspicious_indices", "allow_suspicious_low_cardinality_types", "allow_suspicious_primary_key",
		"allow_suspicious_ttl_expressions", "allow_suspicious_variant_types", "alter_sync", "enable_dynamic_type", "enable_json_type",
		"enable_variant_type", "joined_subquery_requires_alias", "lightweight_deletes_sync", "mutations_sync", "optimize_on_insert",
		"optimize_throw_if_noop", "send_logs_level", "deduplicate_insert", "async_insert_deduplicate",
		"deduplicate_blocks_in_dependent_materialized_views",
		// They choose among ways to the same rows.
		"enable_vertical_final", "optimize_aggregation_in_order", "optimize_distinct_in_order", "optimize_functions_to_subcolumns",
		"optimize_move_to_prewhere", "optimize_read_in_order", "optimize_trivial_count_query", "optimize_use_implicit_projections",
		"optimize_use_projections", "use_skip_indexes", "use_skip_indexes_on_data_read", "use_iceberg_partition_pruning",
		// They concern only Iceberg tables, whose state is chosen once for all nodes.
		snapshotSetting, timestampSetting, "allow_database_iceberg", "allow_experimental_database_iceberg",
	}
)

// AsOfSetting is Tidehouse's own: the version, time or snapshot that a statement reads.
const AsOfSetting = auth.AsOf

// StaleSetting is another: it lets a read do without metad.
const StaleSetting = "allow_stale_reads"

// Settings is what a statement asks for, in its URL and its text together.
type Settings map[string]string

func gatherSettings(params url.Values, clauses []parse.Setting) (Settings, error) {
	all := make([]parse.Setting, 0, len(params)+len(clauses))
	for name, values := range params {
		for _, value := range values {
			if name == filtersSetting && value != "" && value != "{}" {
				return nil, errFilters()
			}
			all = append(all, parse.Setting{Name: name, Value: value})
		}
	}
	settings := Settings{}
	for _, s := range append(all, clauses...) {
		if off, refused := refusedSettings[s.Name]; refused && s.Value != "" && s.Value != off {
			return nil, cherr.Unsupported("Setting %s", s.Name)
		}
		if slices.Contains(expressionSettings, s.Name) {
			if err := checkExpression(s.Name, s.Value); err != nil {
				return nil, err
			}
		}
		if s.Name != "readonly" || !settings.ReadOnly() {
			settings[s.Name] = s.Value
		}
	}
	if settings["format_schema"] != "" && settings["format_schema_source"] != "string" {
		return nil, cherr.Unsupported("A format_schema in a file (give the schema's text, with format_schema_source = 'string')")
	}
	return settings, nil
}

// ReadOnly reports whether the statement may change nothing.
func (s Settings) ReadOnly() bool { return s.On("readonly") }

// On reports whether a setting is given, and not switched off.
func (s Settings) On(name string) bool { return s[name] != "" && !s.Off(name) }

// Off reports whether a setting is given, and switched off.
func (s Settings) Off(name string) bool { return s[name] == "0" || strings.EqualFold(s[name], "false") }

// Uint returns a numeric setting.
func (s Settings) Uint(name string, otherwise uint64) uint64 {
	if n, err := strconv.ParseUint(s[name], 10, 63); err == nil {
		return n
	}
	return otherwise
}

// Harmless reports whether no setting changes which rows a query gives.
func (s Settings) Harmless() bool { return s.obstacle() == "" }

// obstacle returns a setting that is not harmless, if there is any.
func (s Settings) obstacle() string {
	for name := range s {
		if (name == "enable_analyzer" || name == "allow_experimental_analyzer") && s.On(name) {
			continue // As it is anyway.
		}
		if !slices.Contains(harmlessSettings, name) && !slices.ContainsFunc(harmlessPrefixes, func(p string) bool { return strings.HasPrefix(name, p) }) {
			return name
		}
	}
	return ""
}
