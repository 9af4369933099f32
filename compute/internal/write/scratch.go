package write

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/schema"
	"github.com/tidehouse/tidehouse/internal/rules"
	"github.com/tidehouse/tidehouse/internal/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// scratch is a copy of a table on the local disk, in which the engine makes parts. It serves one write.
type scratch struct {
	engine         *engine.Engine
	def            *storev1.Table
	database, name string
	drop           func()
}

const brakeSeconds = "5"

// scratchSettings take the table's own limits out of the way, and prepare the brake.
var scratchSettings = []*storev1.Setting{
	{Name: "old_parts_lifetime", Value: "0"},
	// No merges but those asked for, and a part that ends up empty stays to say so.
	{Name: "max_bytes_to_merge_at_max_space_in_pool", Value: "0"},
	{Name: "max_number_of_merges_with_ttl_in_pool", Value: "0"},
	{Name: "min_age_to_force_merge_seconds", Value: "0"},
	{Name: "remove_empty_parts", Value: "0"},
	{Name: "number_of_free_entries_in_pool_to_execute_mutation", Value: "0"},
	{Name: "non_replicated_deduplication_window", Value: "0"},
	{Name: "parts_to_throw_insert", Value: "1000000"},
	{Name: "parts_to_delay_insert", Value: "1000000"},
	{Name: "max_parts_in_total", Value: "1000000"},
	{Name: "max_avg_part_size_for_too_many_parts", Value: "0"},
	{Name: "max_delay_to_insert", Value: brakeSeconds},
	{Name: "min_delay_to_insert_ms", Value: brakeSeconds + "000"},
}

// newScratch makes the table under a name, with the parts that fill, if any, puts into its folder.
func newScratch(ctx context.Context, e *engine.Engine, def *storev1.Table, name string, fill func(dir string) error) (*scratch, error) {
	s, id := &scratch{engine: e, def: def, name: name}, uuid.NewString()
	var err error
	if s.database, s.drop, err = e.NewScratch(ctx); err != nil {
		return nil, err
	}
	dir := filepath.Join(e.Dir(), "data", "store", id[:3], id)
	if fill != nil {
		err = fill(dir)
	}
	definition := "(" + def.Schema.Elements + ") ENGINE = Null"
	if rules.Stores(def) {
		definition = schema.Physical(def, scratchSettings...)
	}
	if err == nil {
		err = e.Exec(context.WithoutCancel(ctx), fmt.Sprintf("ATTACH TABLE %s UUID '%s' %s", s.table(), id, definition))
	}
	if err != nil {
		s.drop()
		_ = os.RemoveAll(dir)
		return nil, err
	}
	return s, nil
}

func (s *scratch) table() string { return sqltext.Name(s.database, s.name) }

// brake makes the engine pause before each further block, or lets it run freely again.
func (s *scratch) brake(ctx context.Context, on bool) error {
	if !rules.Stores(s.def) {
		return nil
	}
	parts := "1000000"
	if on {
		parts = "1"
	}
	return s.engine.Exec(ctx, "ALTER TABLE "+s.table()+" MODIFY SETTING parts_to_delay_insert = "+parts)
}

// localPart is a finished part in a scratch table.
type localPart struct {
	*storev1.Part
	name, dir string
	// block and lastBlock are its range of the scratch table's numbers, which show the order that parts came in.
	block, lastBlock uint64
}

// list returns the parts that the table holds now, empty ones too.
func (s *scratch) list(ctx context.Context) ([]localPart, error) { return s.listAfter(ctx, 0) }

func (s *scratch) listAfter(ctx context.Context, block uint64) ([]localPart, error) {
	rows, err := s.engine.Rows(ctx, "SELECT name, path, partition_id, partition, min_block_number, level, rows, bytes_on_disk, max_block_number, "+
		"marks, data_compressed_bytes, data_uncompressed_bytes, primary_key_size, marks_bytes, secondary_indices_compressed_bytes, secondary_indices_marks_bytes, "+
		"toUInt32(min_date), toUInt32(max_date), toUInt32(min_time), toUInt32(max_time), part_type = 'Wide' "+
		"FROM system.parts WHERE active AND database = '"+s.database+"' AND min_block_number > "+fmt.Sprint(block)+" ORDER BY min_block_number")
	if err != nil {
		return nil, err
	}
	parts := make([]localPart, len(rows))
	for i, row := range rows {
		var n [17]uint64
		for j := range n {
			if n[j], err = strconv.ParseUint(row[4+j], 10, 64); err != nil {
				return nil, fmt.Errorf("read system.parts: %w", err)
			}
		}
		parts[i] = localPart{name: row[0], dir: row[1], block: n[0], lastBlock: n[4], Part: &storev1.Part{
			PartitionId: row[2], UserPartitionId: row[2], UserPartition: row[3], Level: uint32(n[1]), Rows: n[2], Bytes: n[3],
			Figures: &storev1.PartFigures{
				Marks: n[5], DataCompressedBytes: n[6], DataUncompressedBytes: n[7], PrimaryKeySize: n[8], MarksBytes: n[9],
				SecondaryIndicesCompressedBytes: n[10], SecondaryIndicesMarksBytes: n[11],
				MinDate: n[12], MaxDate: n[13], MinTime: n[14], MaxTime: n[15], Wide: n[16] == 1,
			},
		}}
	}
	return parts, nil
}

// place fills in the bucket and the user's partition of new parts, from their partition in the engine.
func (s *scratch) place(ctx context.Context, parts []localPart) (err error) {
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
		p.UserPartition = schema.Escape(p.UserPartition)
		switch {
		case !partitioned:
			p.UserPartitionId = "all"
		case !known:
			if computed == nil {
				if computed, err = s.userPartitionIDs(ctx); err != nil {
					return err
				}
			}
			p.UserPartitionId = computed[p.PartitionId]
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
	rows, err := s.engine.Rows(ctx, fmt.Sprintf("SELECT _partition_id, any(%s) FROM %s GROUP BY _partition_id", schema.PartitionID(values), s.table()))
	ids := map[string]string{}
	for _, row := range rows {
		ids[row[0]] = row[1]
	}
	return ids, err
}
