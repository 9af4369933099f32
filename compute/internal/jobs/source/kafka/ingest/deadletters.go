package ingest

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// deadLetterClauses define the table behind system.dead_letter_queue. Each Kafka table's letters are in parts of their own, small
// enough to be replayed from memory.
const deadLetterClauses = "(" + schema.DeadLetterColumns + ") ENGINE = MergeTree PARTITION BY (database, table) " +
	"ORDER BY (kafka_topic_name, kafka_partition, kafka_offset) SETTINGS max_bytes_to_merge_at_max_space_in_pool = 8388608"

// deadLetterTable returns the definition of the table behind system.dead_letter_queue, which the first letter creates.
func (k *Sink) deadLetterTable(ctx context.Context, s scope.Scope) (*storev1.Table, error) {
	if t := s.Head.Table(model.DeadLetterDatabase, model.DeadLetterTable); t != nil {
		return t.Def, nil
	}
	def, err := k.DryRun.Define(ctx, s, model.DeadLetterDatabase, model.DeadLetterTable, deadLetterClauses)
	if err != nil {
		return nil, err
	}
	database := &storev1.Op{Kind: &storev1.Op_CreateDatabase{CreateDatabase: &storev1.Database{Name: def.Database}}}
	err = k.Meta.Commit(ctx, s.Head, database, model.CreateStep(def))
	if err != nil && !cherr.Has(err, cherr.DatabaseExists) { // If it exists, another consumer was first.
		return nil, cherr.New(cherr.Aborted, "Cannot create system.dead_letter_queue: %v", err)
	}
	head, err := k.Meta.Current(ctx)
	if err != nil {
		return nil, err
	}
	t, err := head.NeedTable(def.Database, def.Name)
	if err != nil {
		return nil, err
	}
	return t.Def, nil
}

// addDeadLetters uploads bad messages as parts of the dead letter table, and has them committed with an insert's.
func (in *ingestion) addDeadLetters(ctx context.Context, ticket *meta.Ticket, upload *insert.Upload, messages []*kafka.Message) error {
	letters, err := in.sink.deadLetterTable(ctx, in.scope)
	if err != nil {
		return err
	}
	source := []string{in.table.Def.Database, in.table.Def.Name}
	var data []byte
	for _, m := range messages {
		data = kafka.AppendFacts(data, m, in.selected.bad[m])
		for _, name := range source {
			data = append(binary.AppendUvarint(data, uint64(len(name))), name...)
		}
	}
	columns := schema.NameList(letters.Columns[:len(model.KafkaVirtuals)+len(source)])
	prepare := func(databases []string) (engine.Request, error) {
		sql := "INSERT INTO " + sqltext.Name(databases[0], letters.Name) + " (" + columns + ") FORMAT RowBinary\n"
		return engine.Request{SQL: sql, Data: bytes.NewReader(data)}, nil
	}
	inserted, err := in.sink.Writer.Insert(ctx, ticket, scratch.Insert{Tables: []*storev1.Table{letters}, Prepare: prepare})
	if err != nil {
		return err
	}
	upload.Add(letters, inserted.Parts[0])
	return nil
}
