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
)

func tables() map[string]table {
	return map[string]table{
		"databases": {"name String, engine String, engine_full String, comment String, database String ALIAS name", databases},
		"tables": {"database String, name String, uuid UUID, engine String, is_temporary UInt8, engine_full String, " +
			"declared String EPHEMERAL, create_table_query String DEFAULT ifNull(formatQuerySingleLineOrNull(declared), ''), " +
			"partition_key String, sorting_key String, primary_key String, sampling_key String, " +
			"total_rows Nullable(UInt64), total_bytes Nullable(UInt64), parts Nullable(UInt64), active_parts Nullable(UInt64), " +
			"comment String, buckets UInt32, bucket_key String, table String ALIAS name", userTables},
		"columns": {"database String, table String, name String, type String, position UInt64, default_kind String, " +
			"default_expression String, comment String, is_in_partition_key UInt8, is_in_sorting_key UInt8, is_in_primary_key UInt8, " +
			"is_in_sampling_key UInt8, compression_codec String, column String ALIAS name", columns},
		"parts": {"partition String, name String, active UInt8, rows UInt64, bytes_on_disk UInt64, partition_id String, " +
			"min_block_number Int64, max_block_number Int64, level UInt32, database String, table String, engine String, " +
			"bucket UInt32, node String, pack String, bytes UInt64 ALIAS bytes_on_disk, part_name String ALIAS name", parts},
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
			s.SampleBy, rows, bytes, parts, parts, s.Comment, def.Buckets, strings.Join(def.BucketKey, ", "))
	}
	for _, name := range names() {
		add(statement.SystemDatabase, name, strings.Repeat("0", 32), "System", 0, "", "", "", "", "", "", nil, nil, nil, nil, "", 0, "")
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

func parts(ctx context.Context, c *meta.Client, head *meta.Head, add func(...any)) error {
	for _, t := range head.Tables() {
		list, err := c.Parts(ctx, t.Def.Id, t.Buckets)
		if err != nil {
			return err
		}
		owners := meta.Owners(c.Placement.Get(), len(t.Buckets))
		for _, p := range list {
			owner := ""
			if owners != nil {
				owner = owners[p.Bucket]
			}
			add(p.UserPartition, schema.PartName(p), 1, p.Rows, p.Bytes, p.UserPartitionId, p.MinSequence, p.MaxSequence, p.Level,
				t.Def.Database, t.Def.Name, t.Def.Schema.Engine, p.Bucket, owner, p.Location.Pack)
		}
	}
	return nil
}
