package scratch

import (
	"context"
	"strconv"

	"github.com/google/uuid"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// MemberColumn tells in a BatchTable which insert a row came from.
const MemberColumn = engine.Prefix + "member"

// BatchTable is a local table with another's defaults and constraints, which takes many inserts and keeps their rows
// and hashes apart. Each insert has a number, which it gives by way of its query id.
type BatchTable struct {
	scratch *scratch
	id      string
}

// NewBatchTable makes a BatchTable for a table. The caller drops it.
func (w *Writer) NewBatchTable(ctx context.Context, def *storev1.Table) (*BatchTable, error) {
	columns := schema.CheckedColumns(def)
	member := MemberColumn + " UInt32 MATERIALIZED toUInt32OrZero(splitByChar(':', queryID())[-1])"
	s := &scratch{engine: w.engine, name: def.Name, hashing: true, def: &storev1.Table{Columns: def.Columns, Schema: &storev1.Schema{
		Elements: columns[1:len(columns)-1] + ", " + member, Engine: "MergeTree", PartitionBy: MemberColumn, OrderBy: "tuple()",
		Settings: []*storev1.Setting{{Name: "auto_statistics_types", Value: "''"}},
	}}}
	if err := s.attach(ctx, nil); err != nil {
		return nil, err
	}
	return &BatchTable{s, uuid.NewString()}, nil
}

// Name returns the table's name in the engine, as SQL.
func (b *BatchTable) Name() string { return b.scratch.table() }

// Drop removes the table, in the background.
func (b *BatchTable) Drop() { b.scratch.drop() }

// QueryID returns the query id under which the insert with this number must run.
func (b *BatchTable) QueryID(member int) string { return b.id + ":" + strconv.Itoa(member) }

// Hashes returns the hashes of the inserts numbered from 0 to members-1. Each insert would have the same if it ran alone.
func (b *BatchTable) Hashes(ctx context.Context, members int) ([]Hashes, error) {
	blocks, err := b.scratch.blockHashes()
	if err != nil {
		return nil, err
	}
	sums, err := b.scratch.keySums(ctx, "1")
	all := make([]Hashes, members)
	for i := range all {
		partition := strconv.Itoa(i)
		all[i] = hashesOf(blocks[partition], sums[partition])
	}
	return all, err
}
