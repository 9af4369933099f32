package write

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/schema"
	"github.com/tidehouse/tidehouse/internal/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// scratch is an empty copy of a table on the local disk, in which the engine makes parts. It serves one write.
type scratch struct {
	engine   *engine.Engine
	def      *storev1.Table
	database string
	drop     func()
}

const brakeSeconds = "5"

// scratchSettings take the table's own limits out of the way, and prepare the brake.
var scratchSettings = []*storev1.Setting{
	{Name: "old_parts_lifetime", Value: "0"},
	{Name: "non_replicated_deduplication_window", Value: "0"},
	{Name: "parts_to_throw_insert", Value: "1000000"},
	{Name: "parts_to_delay_insert", Value: "1000000"},
	{Name: "max_parts_in_total", Value: "1000000"},
	{Name: "max_avg_part_size_for_too_many_parts", Value: "0"},
	{Name: "max_delay_to_insert", Value: brakeSeconds},
	{Name: "min_delay_to_insert_ms", Value: brakeSeconds + "000"},
}

func newScratch(ctx context.Context, e *engine.Engine, def *storev1.Table) (*scratch, error) {
	s := &scratch{engine: e, def: def}
	var err error
	if s.database, s.drop, err = e.NewScratch(ctx); err != nil {
		return nil, err
	}
	err = e.Exec(context.WithoutCancel(ctx),
		fmt.Sprintf("ATTACH TABLE %s UUID '%s' %s", s.table(), uuid.NewString(), schema.Physical(def, scratchSettings...)),
		"SYSTEM STOP MERGES "+s.table())
	if err != nil {
		s.drop()
		return nil, err
	}
	return s, nil
}

func (s *scratch) table() string { return sqltext.Name(s.database, s.def.Name) }

// brake makes the engine pause before each further block, or lets it run freely again.
func (s *scratch) brake(ctx context.Context, on bool) error {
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
	block     uint64 // the order in which the engine made it
}

// list returns the parts that the table holds now.
func (s *scratch) list(ctx context.Context) ([]localPart, error) {
	rows, err := s.engine.Rows(ctx, "SELECT name, path, partition_id, partition, min_block_number, level, rows, bytes_on_disk "+
		"FROM system.parts WHERE active AND rows > 0 AND database = '"+s.database+"' ORDER BY min_block_number")
	if err != nil {
		return nil, err
	}
	parts := make([]localPart, len(rows))
	for i, row := range rows {
		var n [4]uint64
		for j := range n {
			if n[j], err = strconv.ParseUint(row[4+j], 10, 64); err != nil {
				return nil, fmt.Errorf("read system.parts: %w", err)
			}
		}
		parts[i] = localPart{name: row[0], dir: row[1], block: n[0], Part: &storev1.Part{
			PartitionId: row[2], UserPartitionId: row[2], UserPartition: row[3], Level: uint32(n[1]), Rows: n[2], Bytes: n[3],
		}}
	}
	return parts, nil
}

// place fills in the bucket and the user's partition of a keyed table's parts, from their physical partition.
func (s *scratch) place(ctx context.Context, parts []localPart) error {
	var hashed map[string]string
	for _, p := range parts {
		if len(s.def.BucketKey) > 0 {
			var err error
			if p.Bucket, p.UserPartition, err = schema.SplitPartition(p.UserPartition); err != nil {
				return err
			}
			// A key of whole numbers shows in the id; any other is hashed, bucket and all.
			id, plain := strings.CutPrefix(p.PartitionId, fmt.Sprintf("%d-", p.Bucket))
			switch {
			case len(schema.KeyElements(s.def.Schema.PartitionBy)) == 0:
				id = "all"
			case !plain:
				if hashed == nil {
					if hashed, err = s.userPartitionIDs(ctx); err != nil {
						return err
					}
				}
				id = hashed[p.PartitionId]
			}
			p.UserPartitionId = id
		}
		p.UserPartition = schema.Escape(p.UserPartition)
	}
	return nil
}

func (s *scratch) userPartitionIDs(ctx context.Context) (map[string]string, error) {
	values := make([]string, len(schema.KeyElements(s.def.Schema.PartitionBy)))
	for i := range values {
		values[i] = fmt.Sprintf("_partition_value.%d", i+2)
	}
	rows, err := s.engine.Rows(ctx, fmt.Sprintf("SELECT _partition_id, any(%s) FROM %s GROUP BY _partition_id", schema.PartitionID(values), s.table()))
	ids := map[string]string{}
	for _, row := range rows {
		ids[row[0]] = row[1]
	}
	return ids, err
}

// kill stops whatever works on the table. The engine does not stop a write just because its connection has closed.
func (s *scratch) kill() {
	// Spelled in two pieces, so that the statement does not find itself.
	_ = s.engine.Exec(context.Background(), fmt.Sprintf("KILL QUERY WHERE position(query, concat('%s', '%s')) > 0 ASYNC", s.database[:1], s.database[1:]))
}
