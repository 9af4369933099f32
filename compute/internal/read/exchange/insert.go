package exchange

import (
	"maps"
	"net/url"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// insertSettings are those of every sender's INSERT, whatever the user has set. The receivers get them too.
var insertSettings = map[string]string{
	// Every row is in its table when the INSERT ends, on the engine that it is for.
	"distributed_foreground_insert": "1", "distributed_background_insert_timeout": "0", "skip_unavailable_shards": "0",
	"parallel_distributed_insert_select": "0", "insert_shard_id": "0", "insert_distributed_one_random_shard": "0",
	"deduplicate_insert": "disable", "deduplicate_insert_select": "disable",
	// Every value arrives as it is.
	"insert_null_as_default": "0", "low_cardinality_allow_in_native_format": "1", "output_format_native_write_json_as_string": "0",
	"output_format_native_use_flattened_dynamic_and_json_serialization": "0",
	"output_format_native_encode_types_in_binary_format":                "0", "input_format_native_decode_types_in_binary_format": "0",
	// Compressing blocks and gathering them into larger ones would each cost about as much processor time as all the rest.
	"network_compression_method": "none", "min_insert_block_size_rows": "0", "min_insert_block_size_bytes": "0",
	// Each thread would have a connection to each engine.
	"max_insert_threads": "1", "optimize_trivial_insert_select": "0",
	// An exception is then in the reply's header.
	"default_format": "TabSeparated",
}

// droppedSettings are the user's settings that are meant for the user's own inserts, and other names for insertSettings.
var droppedSettings = []string{
	"readonly", settings.DeduplicationToken, "insert_quorum", "implicit_transaction", "insert_distributed_sync",
	"insert_distributed_timeout", "use_strict_insert_block_limits", "parts_to_delay_insert", "parts_to_throw_insert", "max_parts_in_total",
}

// insertRequest returns the INSERT by which one engine sends its rows of an exchange, under a query's settings.
func insertRequest(database string, x *clusterv1.Exchange, s *clusterv1.ExchangeStorage, params url.Values) engine.Request {
	// The brackets let the query begin with any keyword, and the line break ends any comment.
	sql, params := settings.Neutralize("INSERT INTO "+outlet(database, x)+" (*) ("+string(x.Select)+"\n)", params)
	for _, name := range droppedSettings {
		params.Del(name)
	}
	maps.DeleteFunc(params, func(name string, _ []string) bool { return settings.Lookup(name).Is(settings.OfResult) })
	for name, value := range insertSettings {
		params.Set(name, value)
	}
	if onDisk(s, x) { // Each block becomes a part.
		params.Set("min_insert_block_size_bytes", strconv.FormatUint(min(max(s.MemoryBytes/32, 1<<20), 32<<20), 10))
	}
	params.Set("database", x.CurrentDatabase)
	params.Set("query_id", insertID(database, x))
	params.Set("max_query_size", strconv.Itoa(len(sql)+1024))
	return engine.Request{SQL: sql, Params: params}
}

// insertID is the id of a sender's INSERT. The receivers know it as their initial_query_id.
func insertID(database string, x *clusterv1.Exchange) string { return database + "_" + x.Table }
