package ingest

import (
	"context"
	"math"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Replay runs a Kafka table's dead letters through it again, as it is defined at the version of s. Each part of them leaves the
// queue in the commit that brings its rows, and that puts back those of its letters that are still bad. The work runs with the
// rights of the table's consumers; the caller has checked that the user of s may ask for it.
func (k *Sink) Replay(ctx context.Context, s scope.Scope, def *storev1.Table) error {
	letters := s.Head.Table(model.DeadLetterDatabase, model.DeadLetterTable)
	if letters == nil {
		return nil
	}
	if err := cherr.MissingSecrets(credential.OfTable(def)); err != nil {
		return err
	}
	cfg, err := kafka.ReadConfig(def.Kafka.Settings)
	if err != nil {
		return err
	}
	cfg.Mode = kafka.DeadLetters
	parts, err := k.Meta.Parts(ctx, letters.Def.Id, letters.Buckets)
	if err != nil {
		return err
	}
	s = s.With(&resolve.Statement{Caller: auth.Background(def, letters.Def), Database: def.Database})
	for _, part := range parts {
		messages, err := k.readLetters(ctx, s, def, part)
		if err != nil {
			return err
		}
		if len(messages) == 0 { // The part is another table's.
			continue
		}
		batch := kafka.Batch{Table: def, Config: cfg, Spans: []kafka.Span{{Messages: messages}}}
		remove := model.MoveStep(&storev1.MoveParts{TableId: letters.Def.Id, SchemaVersion: letters.Def.SchemaVersion, PartId: &part.Id})
		if _, err := k.ingest(ctx, s, batch, math.MaxInt, func([]int) *storev1.Op { return remove }); err != nil {
			return err
		}
	}
	return nil
}

// deadLetter is what system.dead_letter_queue keeps of a message.
type deadLetter struct {
	Topic        string   `ch:"kafka_topic_name"`
	Partition    uint64   `ch:"kafka_partition"`
	Offset       uint64   `ch:"kafka_offset"`
	UnixMillis   int64    `ch:"millis"`
	Key          string   `ch:"kafka_key"`
	Value        string   `ch:"raw_message"`
	HeaderNames  []string `ch:"kafka_header_names"`
	HeaderValues []string `ch:"kafka_header_values"`
}

func (l deadLetter) message() *kafka.Message {
	m := &kafka.Message{
		Topic: l.Topic, Partition: int32(l.Partition), Offset: int64(l.Offset), Timestamp: time.UnixMilli(l.UnixMillis),
		Key: []byte(l.Key), Value: []byte(l.Value),
	}
	for i := range min(len(l.HeaderNames), len(l.HeaderValues)) {
		m.Headers = append(m.Headers, kafka.Header{Key: l.HeaderNames[i], Value: []byte(l.HeaderValues[i])})
	}
	return m
}

// readLetters returns a Kafka table's messages from one part of the dead letter table, in the order of their offsets.
func (k *Sink) readLetters(ctx context.Context, s scope.Scope, def *storev1.Table, part *storev1.Part) ([]*kafka.Message, error) {
	letters, err := exec.Select[deadLetter](ctx, k.Runner, s.Head, s.WithSQL("SELECT kafka_topic_name, kafka_partition, kafka_offset, "+
		"ifNull(toUnixTimestamp64Milli(kafka_timestamp_ms), -1) AS millis, kafka_key, raw_message, kafka_header_names, kafka_header_values "+
		"FROM system.dead_letter_queue WHERE _part = "+sqltext.Quote(model.PartName(part))+
		" AND (database, table) = ("+sqltext.Quote(def.Database)+", "+sqltext.Quote(def.Name)+") ORDER BY 1, 2, 3"))
	messages := make([]*kafka.Message, len(letters))
	for i, l := range letters {
		messages[i] = l.message()
	}
	return messages, err
}
