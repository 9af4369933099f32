package door

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Each Kafka table's letters are in parts of their own, small enough to be replayed from memory.
const deadLetterTable = "(" + schema.DeadLetterColumns + ") ENGINE = MergeTree PARTITION BY (database, table) ORDER BY (kafka_topic_name, kafka_partition, kafka_offset) " +
	"SETTINGS max_bytes_to_merge_at_max_space_in_pool = 8388608"

// deadLetters returns the table behind system.dead_letter_queue, which the first letter creates.
func (c *call) deadLetters(ctx context.Context) (*meta.Table, error) {
	if t := c.Head.Table(model.DeadLetterDatabase, model.DeadLetterTable); t != nil {
		return t, nil
	}
	def, err := c.dryRun().Define(ctx, c.Scope, model.DeadLetterDatabase, model.DeadLetterTable, deadLetterTable)
	if err != nil {
		return nil, err
	}
	database := &storev1.Op{Kind: &storev1.Op_CreateDatabase{CreateDatabase: &storev1.Database{Name: def.Database}}}
	if err := c.Meta.Commit(ctx, c.Head, database, model.CreateStep(def)); err != nil && !cherr.Has(err, cherr.DatabaseExists) {
		return nil, cherr.New(cherr.Aborted, "Cannot create system.dead_letter_queue: %v", err)
	}
	head, err := c.Meta.Current(ctx)
	if err != nil {
		return nil, err
	}
	return head.NeedTable(def.Database, def.Name)
}

// addDeadLetters uploads a Kafka table's broken messages, and adds their parts to what an insert has made.
func (c *call) addDeadLetters(ctx context.Context, ticket *meta.Ticket, made *insert.Upload, def *storev1.Table, broken []*kafka.Message, bad kafka.Bad) error {
	letters, err := c.deadLetters(ctx)
	if err != nil {
		return err
	}
	var data []byte
	for _, m := range broken {
		data = kafka.AppendFacts(data, m, bad[m])
		for _, name := range []string{def.Database, def.Name} {
			data = append(binary.AppendUvarint(data, uint64(len(name))), name...)
		}
	}
	result, err := c.Writer.Insert(ctx, ticket, []*storev1.Table{letters.Def}, false, nil, func(databases []string) (engine.Request, error) {
		columns := names(letters.Def.Columns[:len(model.KafkaFacts)+2])
		return engine.Request{SQL: "INSERT INTO " + sqltext.Name(databases[0], letters.Def.Name) + " (" + columns + ") FORMAT RowBinary\n", Data: bytes.NewReader(data)}, nil
	})
	if err == nil {
		made.Add(letters.Def, result.Parts[0])
	}
	return err
}

// replay runs a Kafka table's dead letters through it again, as it is defined now. Each part of them leaves the
// queue in the commit that brings its rows, and returns those of its letters that are still bad.
func (c *call) replay(ctx context.Context, cur *sqltext.Cursor) error {
	def, err := c.kafkaTable(cur)
	letters := c.Head.Table(model.DeadLetterDatabase, model.DeadLetterTable)
	if err != nil || letters == nil {
		return err
	}
	if err := cherr.MissingSecrets(credential.OfTable(def)); err != nil {
		return err
	}
	batch := kafka.Batch{Table: def}
	if batch.Config, err = kafka.ReadConfig(def.Kafka.Settings); err != nil {
		return err
	}
	parts, err := c.Meta.Parts(ctx, letters.Def.Id, letters.Buckets)
	if err != nil {
		return err
	}
	c.Statement, c.Wire, batch.Mode = &resolve.Statement{Caller: auth.Background(def, letters.Def), Database: def.Database}, nil, kafka.DeadLetters
	for _, p := range parts {
		messages, err := c.readLetters(ctx, def, p)
		if err != nil {
			return err
		}
		if batch.Spans = []kafka.Span{{Messages: messages}}; len(messages) == 0 {
			continue
		}
		remove := &storev1.MoveParts{TableId: letters.Def.Id, SchemaVersion: letters.Def.SchemaVersion, PartId: &p.Id}
		if _, err := c.ingest(ctx, batch, math.MaxInt, func([]int) []*storev1.Op { return []*storev1.Op{model.MoveStep(remove)} }); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) readLetters(ctx context.Context, def *storev1.Table, p *storev1.Part) (messages []*kafka.Message, err error) {
	rows, err := exec.Select[struct {
		Topic        string   `ch:"kafka_topic_name"`
		Partition    uint64   `ch:"kafka_partition"`
		Offset       uint64   `ch:"kafka_offset"`
		UnixMillis   int64    `ch:"millis"`
		Key          string   `ch:"kafka_key"`
		Value        string   `ch:"raw_message"`
		HeaderNames  []string `ch:"kafka_header_names"`
		HeaderValues []string `ch:"kafka_header_values"`
	}](ctx, c.Runner, c.Head, c.WithSQL("SELECT kafka_topic_name, kafka_partition, kafka_offset, "+
		"ifNull(toUnixTimestamp64Milli(kafka_timestamp_ms), -1) AS millis, kafka_key, raw_message, kafka_header_names, kafka_header_values "+
		"FROM system.dead_letter_queue WHERE _part = "+sqltext.Quote(model.PartName(p))+
		" AND (database, table) = ("+sqltext.Quote(def.Database)+", "+sqltext.Quote(def.Name)+") ORDER BY 1, 2, 3"))
	for _, row := range rows {
		m := &kafka.Message{
			Topic: row.Topic, Partition: int32(row.Partition), Offset: int64(row.Offset), Timestamp: time.UnixMilli(row.UnixMillis),
			Key: []byte(row.Key), Value: []byte(row.Value),
		}
		for i := range min(len(row.HeaderNames), len(row.HeaderValues)) {
			m.Headers = append(m.Headers, kafka.Header{Key: row.HeaderNames[i], Value: []byte(row.HeaderValues[i])})
		}
		messages = append(messages, m)
	}
	return messages, err
}
