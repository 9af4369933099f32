package systables

import (
	"maps"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
)

// tables returns the system tables that are made here, by name.
func tables() map[string]table {
	return map[string]table{
		"databases":             {databaseColumns, databases},
		"tables":                {tableColumns, definitions},
		"columns":               {columnColumns, columns},
		"data_skipping_indices": {indexColumns, indexes},
		"dictionaries":          {dictionaryColumns, dictionaries},
		"parts":                 {partColumns, partsOf(false)},
		"detached_parts":        {partColumns + ", disk String ALIAS disk_name", partsOf(true)},
		"merges":                {mergeColumns, merges},
		"mutations":             {mutationColumns, mutations},
		"snapshots":             {"name String, version UInt64, create_time DateTime", snapshots},
		"disks":                 {diskColumns, disks},
		"kafka_tables":          {kafkaTableColumns, kafkaTables},
		"publications":          {publicationColumns, publications},
		"kafka_log":             {kafkaLogColumns, kafkaLog},
		"iceberg_tables":        {lakeTableColumns, lakeTables},
		// Once a message has been rejected, a stored table takes the place of this empty one.
		"dead_letter_queue": {columns: schema.DeadLetterColumns},
		"clusters":          {clusterColumns, clusters},
		"processes":         {processColumns, processes},
		"query_log":         {logColumns, queryLog},
		"node_history":      {historyColumns, nodeHistory},
		"doctor":            {doctorColumns, findings},
		"users":             {"name String, id UUID, auth_type Array(String), storage String DEFAULT 'catalog'", accounts(false)},
		"roles":             {"name String, id UUID, auth_type Array(String) EPHEMERAL, storage String DEFAULT 'catalog'", accounts(true)},
		// No table is replicated in ClickHouse's way, and there are no macros.
		"replicas": {columns: replicaColumns},
		"macros":   {columns: "macro String, substitution String"},

		"lineage":         {lineageColumns, lineage},
		"catalog_version": {"version UInt64", catalogVersion},
	}
}

// Has reports whether the system database has a table.
func Has(name string) bool { return slices.Contains(names(), name) }

// names lists all system tables, those that the engine serves too.
func names() []string {
	return slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(engine.SystemTables), maps.Keys(tables()))))
}

const replicaColumns = "database String, table String, engine String, is_leader UInt8, is_readonly UInt8, absolute_delay UInt64, " +
	"queue_size UInt32, inserts_in_queue UInt32, merges_in_queue UInt32, total_replicas UInt32, active_replicas UInt32, " +
	"replica_name String, zookeeper_path String"
