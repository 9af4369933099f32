package systables

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	"github.com/tidehouse/tidehouse/compute/internal/schema"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/internal/rules"
)

func tables() map[string]table {
	return map[string]table{
		"databases": {"name String, engine String, engine_full String, comment String, database String ALIAS name", databases},
		"tables": {"database String, name String, uuid UUID, engine String, is_temporary UInt8, engine_full String, " +
			"declared String EPHEMERAL, create_table_query String DEFAULT ifNull(formatQuerySingleLineOrNull(declared), ''), " +
			"partition_key String, sorting_key String, primary_key String, sampling_key String, " +
			"merges_stopped UInt8, total_rows Nullable(UInt64), total_bytes Nullable(UInt64), parts Nullable(UInt64), active_parts Nullable(UInt64), " +
			"comment String, buckets UInt32, bucket_key String, table String ALIAS name", userTables},
		"columns": {"database String, table String, name String, type String, position UInt64, default_kind String, " +
			"default_expression String, comment String, is_in_partition_key UInt8, is_in_sorting_key UInt8, is_in_primary_key UInt8, " +
			"is_in_sampling_key UInt8, compression_codec String, column String ALIAS name", columns},
		"parts":          {partColumns, partsOf(false)},
		"detached_parts": {partColumns, partsOf(true)},
		"merges": {"database String, table String, elapsed Float64, num_parts UInt64, source_part_names Array(String), partition_id String, " +
			"is_mutation UInt8, total_size_bytes_compressed UInt64, total_rows UInt64, node String", merges},
		"mutations": {"database String, table String, mutation_id String, command String, create_time DateTime, parts_to_do Int64, " +
			"is_done UInt8, is_killed UInt8, latest_fail_reason String, latest_fail_error_code Int32, state String, node String, " +
			"latest_fail_error_code_name String ALIAS if(latest_fail_error_code = 0, '', errorCodeToName(latest_fail_error_code))", mutations},
		"snapshots": {"name String, version UInt64, create_time DateTime", snapshots},
	}
}

// Has reports whether the system database has a table.
func Has(name string) bool { return slices.Contains(names(), name) }

func names() []string {
	return slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(engine.SystemTables), maps.Keys(tables()))))
}

func databases(_ context.Context, _ *meta.Client, head *meta.Head, add func(...any)) error {
	all := slices.AppendSeq([]string{statement.SystemDatabase}, maps.Keys(head.Databases))
	for _, name := range slices.Sorted(slices.Values(all)) {
		add(name, "Atomic", "Atomic", head.Databases[name].GetComment())
	}
	return nil
}

func userTables(_ context.Context, _ *meta.Client, head *meta.Head, add func(...any)) error {
	key := func(clause string) string { return strings.Join(schema.KeyElements(clause), ", ") }
	for _, t := range head.Tables() {
		def, s := t.Def, t.Def.Schema
		parts, rows, bytes := t.Totals()
		primary := s.PrimaryKey
		if primary == "" {
			primary = s.OrderBy
		}
		add(def.Database, def.Name, def.Id, s.Engine, 0, schema.EngineFull(s), schema.Declared(def), s.PartitionBy, key(s.OrderBy), key(primary),
			s.SampleBy, rules.MergesStopped(head.Switches, t.State), rows, bytes, parts, parts, s.Comment, def.Buckets, strings.Join(def.BucketKey, ", "))
	}
	for _, name := range names() {
		add(statement.SystemDatabase, name, strings.Repeat("0", 32), "System", 0, "", "", "", "", "", "", 0, nil, nil, nil, nil, "", 0, "")
	}
	return nil
}

func columns(_ context.Context, _ *meta.Client, head *meta.Head, add func(...any)) error {
	for _, t := range head.Tables() {
		for i, c := range t.Def.Columns {
			add(t.Def.Database, t.Def.Name, c.Name, c.Type, i+1, c.DefaultKind, c.DefaultExpression, c.Comment,
				c.InPartitionKey, c.InSortingKey, c.InPrimaryKey, c.InSamplingKey, c.CompressionCodec)
		}
	}
	return nil
}
