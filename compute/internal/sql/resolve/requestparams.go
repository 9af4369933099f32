package resolve

// RequestParams concern a request, and not the work that it asks for. Work that is shared, or that outlives the request, leaves them out.
var RequestParams = []string{
	"query_id", "default_format", "wait_end_of_query", "http_wait_end_of_query", "buffer_size", "send_progress_in_http_headers",
	"enable_http_compression", "max_execution_time", "quota_key", "client_protocol_version",
}
