package scratch

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// localPart is a finished part in a scratch table.
type localPart struct {
	*storev1.Part
	name, dir string
	// block and lastBlock are its range of the scratch table's numbers, which show the order that parts came in.
	block, lastBlock uint64
}

// list returns the parts that the table holds now, empty ones too.
func (s *scratch) list(ctx context.Context) ([]localPart, error) { return s.listAfter(ctx, 0) }

// partRow is a row of system.parts.
type partRow struct {
	Name            string `ch:"name"`
	Path            string `ch:"path"`
	PartitionID     string `ch:"partition_id"`
	Partition       string `ch:"partition"`
	MinBlock        int64  `ch:"min_block_number"`
	MaxBlock        int64  `ch:"max_block_number"`
	Level           uint32 `ch:"level"`
	Rows            uint64 `ch:"rows"`
	Bytes           uint64 `ch:"bytes_on_disk"`
	Marks           uint64 `ch:"marks"`
	Compressed      uint64 `ch:"data_compressed_bytes"`
	Uncompressed    uint64 `ch:"data_uncompressed_bytes"`
	KeyBytes        uint64 `ch:"primary_key_size"`
	MarksBytes      uint64 `ch:"marks_bytes"`
	IndexBytes      uint64 `ch:"secondary_indices_compressed_bytes"`
	IndexMarksBytes uint64 `ch:"secondary_indices_marks_bytes"`
	MinDay          uint64 `ch:"min_day"`
	MaxDay          uint64 `ch:"max_day"`
	MinSecond       uint64 `ch:"min_second"`
	MaxSecond       uint64 `ch:"max_second"`
	Type            string `ch:"part_type"`
}

const partColumns = `name, path, partition_id, partition, min_block_number, max_block_number, level, rows, bytes_on_disk, marks,
	data_compressed_bytes, data_uncompressed_bytes, primary_key_size, marks_bytes,
	secondary_indices_compressed_bytes, secondary_indices_marks_bytes,
	toUInt64(min_date) AS min_day, toUInt64(max_date) AS max_day, toUInt64(min_time) AS min_second, toUInt64(max_time) AS max_second, part_type`

// listAfter returns the parts that came after the one that ends with a block number.
func (s *scratch) listAfter(ctx context.Context, block uint64) ([]localPart, error) {
	const sql = "SELECT %s FROM system.parts WHERE active AND database = '%s' AND min_block_number > %d ORDER BY min_block_number"
	rows, err := engine.Select[partRow](ctx, s.engine, fmt.Sprintf(sql, partColumns, s.database, block))
	parts := make([]localPart, len(rows))
	for i, r := range rows {
		parts[i] = localPart{name: r.Name, dir: r.Path, block: uint64(r.MinBlock), lastBlock: uint64(r.MaxBlock), Part: &storev1.Part{
			PartitionId: r.PartitionID, UserPartitionId: r.PartitionID, UserPartition: r.Partition,
			Level: r.Level, Rows: r.Rows, Bytes: r.Bytes,
			Figures: &storev1.PartFigures{
				Marks: r.Marks, DataCompressedBytes: r.Compressed, DataUncompressedBytes: r.Uncompressed, PrimaryKeySize: r.KeyBytes,
				MarksBytes: r.MarksBytes, SecondaryIndicesCompressedBytes: r.IndexBytes, SecondaryIndicesMarksBytes: r.IndexMarksBytes,
				MinDate: r.MinDay, MaxDate: r.MaxDay, MinTime: r.MinSecond, MaxTime: r.MaxSecond, Wide: r.Type == "Wide",
			},
		}}
	}
	return parts, err
}

// assignPartitions fills in the bucket and the user's partition of new parts, from their partition in the engine.
func (s *scratch) assignPartitions(ctx context.Context, parts []localPart) (err error) {
	keyed, partitioned := len(s.def.BucketKey) > 0, len(schema.KeyElements(s.def.Schema.PartitionBy)) > 0
	nullable := schema.Number(s.def.Schema, "allow_nullable_key", 0) != 0
	var computed map[string]string
	for _, p := range parts {
		known := !nullable
		if keyed {
			if p.Bucket, p.UserPartition, err = schema.SplitPartition(p.UserPartition); err != nil {
				return err
			}
			// A key of whole numbers shows in the id; any other is hashed, bucket and all.
			p.UserPartitionId, known = strings.CutPrefix(p.PartitionId, fmt.Sprintf("%d-", p.Bucket))
		}
		p.UserPartition = sqltext.Escape(p.UserPartition)
		switch {
		case !partitioned:
			p.UserPartitionId = "all"
		case !known:
			if computed == nil {
				if computed, err = s.userPartitionIDs(ctx); err != nil {
					return err
				}
			}
			if p.UserPartitionId = computed[p.PartitionId]; p.UserPartitionId == "" {
				return fmt.Errorf("the engine did not tell the partition of part %s", p.name)
			}
		}
	}
	return nil
}

// userPartitionIDs returns, by the engine's id, the id that partition commands will compute for the user's partition.
func (s *scratch) userPartitionIDs(ctx context.Context) (map[string]string, error) {
	values, first := make([]string, len(schema.KeyElements(s.def.Schema.PartitionBy))), 1+min(1, len(s.def.BucketKey))
	for i := range values {
		values[i] = fmt.Sprintf("_partition_value.%d", first+i)
	}
	rows, err := engine.Select[struct {
		Engine string `ch:"_partition_id"`
		User   string `ch:"_th_id"`
	}](ctx, s.engine, fmt.Sprintf(
		"SELECT _partition_id, any(%s) AS _th_id FROM %s GROUP BY _partition_id", schema.PartitionID(values), s.table()))
	ids := map[string]string{}
	for _, row := range rows {
		ids[row.Engine] = row.User
	}
	return ids, err
}
