package harness

import (
	"net/url"
	"strings"
)

// Applications has the settings that applications send with their statements, as their sources have them, by application.
var Applications = map[string]url.Values{
	"Langfuse": Params(`async_insert=1 wait_for_async_insert=1 async_insert_max_data_size=10485760 async_insert_busy_timeout_ms=1000
		send_progress_in_http_headers=1 http_headers_progress_interval_ms=10000 input_format_json_throw_on_bad_escape_sequence=0
		lightweight_delete_mode=lightweight_update update_parallel_mode=async timeout_before_checking_execution_speed=0 max_execution_time=35
		enable_full_text_index=1 use_text_index_dictionary_cache=1 use_text_index_header_cache=1 use_text_index_postings_cache=1`),
	"PostHog": Params(`readonly=2 max_execution_time=60 allow_experimental_object_type=1 format_csv_allow_double_quotes=0
		max_ast_elements=4000000 max_expanded_ast_elements=4000000 max_bytes_before_external_group_by=0 transform_null_in=1
		optimize_min_equality_disjunction_chain_length=4294967295 allow_experimental_join_condition=1`),
	"HyperDX": Params(`allow_experimental_analyzer=1 date_time_output_format=iso wait_end_of_query=0 max_execution_time=60
		cancel_http_readonly_queries_on_client_close=1 output_format_json_quote_64bit_integers=1 query_plan_optimize_lazy_materialization=1
		query_plan_max_limit_for_lazy_materialization=100000 use_skip_indexes_for_top_k=1 query_plan_max_limit_for_top_k_optimization=100000
		use_skip_indexes_on_data_read=1 use_skip_indexes_for_disjunctions=1 enable_full_text_index=1`),
	"dbt": Params(`mutations_sync=2 insert_distributed_sync=1 allow_experimental_lightweight_delete=1 allow_nondeterministic_mutations=1
		database_replicated_enforce_synchronous_settings=1 insert_quorum=auto`),
	"Grafana":  Params(`max_execution_time=65 limit=1000000`),
	"Metabase": Params(`select_sequential_consistency=1`),
	// Superset sends those of its driver, clickhouse-connect.
	"Superset": Params(`date_time_input_format=best_effort cast_string_to_dynamic_use_inference=1 wait_end_of_query=1
		send_progress_in_http_headers=1 http_headers_progress_interval_ms=120000 enable_http_compression=1`),
}

// Params reads a list such as "a=1 b=2".
func Params(list string) url.Values {
	params := url.Values{}
	for _, entry := range strings.Fields(list) {
		name, value, _ := strings.Cut(entry, "=")
		params.Set(name, value)
	}
	return params
}
