package systables

import (
	"maps"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
)

func tables() map[string]table {
	return map[string]table{
		"databases":             {databaseColumns, databases},
		"tables":                {tableColumns, definitions},
		"columns":               {columnColumns, columns},
		"data_skipping_indices": {"database String, table String, name String, type String, type_full String, expr String, granularity UInt64", indexes},
		"dictionaries":          {dictionaryColumns, dictionaries},
		"parts":                 {partColumns, partsOf(false)},
		"detached_parts":        {partColumns + ", disk String ALIAS disk_name", partsOf(true)},
		"merges": {"database String, table String, elapsed Float64, num_parts UInt64, source_part_names Array(String), partition_id String, " +
			"is_mutation UInt8, total_size_bytes_compressed UInt64, total_rows UInt64, node String", merges},
		"mutations": {"database String, table String, mutation_id String, command String, create_time DateTime, parts_to_do_names Array(String), " +
			"parts_to_do Int64 DEFAULT length(parts_to_do_names), " +
			"is_done UInt8, is_killed UInt8, latest_fail_reason String, latest_fail_error_code Int32, state String, node String, " +
			"latest_fail_error_code_name String ALIAS if(latest_fail_error_code = 0, '', errorCodeToName(latest_fail_error_code))", mutations},
		"snapshots":      {"name String, version UInt64, create_time DateTime", snapshots},
		"disks":          {diskColumns, disks},
		"kafka_tables":   {kafkaTableColumns, kafkaTables},
		"publications":   {publicationColumns, publications},
		"kafka_log":      {kafkaLogColumns, kafkaLog},
		"iceberg_tables": {lakeTableColumns, lakeTables},
		// Once there is a letter, a stored table takes its place.
		"dead_letter_queue": {columns: schema.DeadLetterColumns},
		"clusters":          {clusterColumns, clusters},
		"processes":         {processColumns, processes},
		"query_log":         {logColumns, queryLog},
		"node_history":      {historyColumns, nodeHistory},
		"doctor":            {doctorColumns, findings},
		"users":             {"name String, id UUID, auth_type Array(String), storage String DEFAULT 'catalog'", accounts(false)},
		"roles":             {"name String, id UUID, auth_type Array(String) EPHEMERAL, storage String DEFAULT 'catalog'", accounts(true)},
		// No table is replicated in ClickHouse's way, and there are no macros.
		"replicas": {columns: "database String, table String, engine String, is_leader UInt8, is_readonly UInt8, absolute_delay UInt64, queue_size UInt32, " +
			"inserts_in_queue UInt32, merges_in_queue UInt32, total_replicas UInt32, active_replicas UInt32, replica_name String, zookeeper_path String"},
		"macros": {columns: "macro String, substitution String"},

		"lineage":         {lineageColumns, lineage},
		"catalog_version": {"version UInt64", catalogVersion},
	}
}

// Has reports whether the system database has a table.
func Has(name string) bool { return slices.Contains(names(), name) }

func names() []string {
	return slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(engine.SystemTables), maps.Keys(tables()))))
}
