package source

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func checkKafka(def *storev1.Table) error {
	if model.KindOf(def).IsKafka() {
		return nil
	}
	return cherr.New(cherr.BadArguments, "Table %s.%s is of engine %s, not Kafka", def.Database, def.Name, schema.EngineName(def))
}

// steerKafka is Consume for a Kafka table. cur stands after the table's name.
func (h Handlers) steerKafka(ctx context.Context, head *meta.Head, def *storev1.Table, verb sqltext.Token, cur *sqltext.Cursor) error {
	if verb.Is("SEEK") {
		return h.seekKafka(ctx, head, def, cur)
	}
	if !verb.Is("STOP", "START", "RESTART") || !parse.AtEnd(cur) {
		return cherr.New(cherr.SyntaxError, "Syntax error: expected SYSTEM STOP, START, RESTART or SEEK CONSUME table")
	}
	def = proto.CloneOf(def)
	def.Kafka.Stopped = verb.Is("STOP")
	return h.Meta.Commit(ctx, head, model.AlterStep(def))
}

func (h Handlers) seekKafka(ctx context.Context, head *meta.Head, def *storev1.Table, cur *sqltext.Cursor) error {
	to, ok := readPosition(cur)
	if !ok {
		return cherr.New(cherr.SyntaxError, "Syntax error: expected SYSTEM SEEK CONSUME table [TOPIC 'name'] [PARTITION n] "+
			"TO EARLIEST, LATEST, OFFSET n or TIME '2026-01-31 12:00:00'")
	}
	if err := cherr.MissingSecrets(credential.OfTable(def)); err != nil {
		return err
	}
	cfg, err := kafka.ReadConfig(def.Kafka.Settings)
	if err != nil {
		return err
	}
	broker, err := kafka.Dial(cfg)
	if err != nil {
		return err
	}
	defer broker.Close()
	step, err := broker.Seek(ctx, to)
	if err != nil {
		return cherr.New(cherr.BadArguments, "Cannot seek: %v", err)
	}
	if err := h.Meta.Commit(ctx, head, model.AlterStep(def), model.AdvanceStep(step)); err != nil {
		return err
	}
	_ = broker.Mirror(ctx, step.Moves) // If this fails, the next batch tells the brokers.
	return nil
}

// readPosition reads [TOPIC 'name'] [PARTITION n] TO …, which must be the end of the statement.
func readPosition(cur *sqltext.Cursor) (to kafka.Position, ok bool) {
	value := func() string {
		cur.Pos++
		return cur.At(cur.Pos - 1).Value()
	}
	if cur.Accept("TOPIC") {
		to.Topic = value()
	}
	if cur.Accept("PARTITION") {
		n, err := strconv.ParseInt(value(), 10, 32)
		if err != nil {
			return to, false
		}
		to.Partition = new(int32(n))
	}
	switch {
	case cur.Accept("TO", "EARLIEST"):
		to.Time, ok = new(time.UnixMilli(0)), true
	case cur.Accept("TO", "LATEST"):
		ok = true
	case cur.Accept("TO", "OFFSET"):
		n, err := strconv.ParseInt(value(), 10, 64)
		to.Offset, ok = &n, err == nil
	case cur.Accept("TO", "TIME"):
		to.Time = new(time.Time)
		*to.Time, ok = scope.ParseTime(value())
	}
	return to, ok && cur.Pos == cur.Len()
}
