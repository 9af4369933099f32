package door

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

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

// steerKafka runs SYSTEM STOP, START, RESTART or SEEK CONSUME. Each makes a new definition, under which no batch
// that was begun before can commit.
func (c *call) steerKafka(ctx context.Context, cur *sqltext.Cursor) error {
	verb := cur.At(1)
	cur.Pos = 3
	def, err := c.kafkaTable(cur)
	if err != nil {
		return err
	}
	def = proto.CloneOf(def)
	if verb.Is("SEEK") {
		return c.seek(ctx, def, cur)
	}
	if def.Kafka.Stopped = verb.Is("STOP"); !verb.Is("STOP", "START", "RESTART") || !parse.AtEnd(cur) {
		return cherr.New(cherr.SyntaxError, "Syntax error: expected SYSTEM STOP, START, RESTART or SEEK CONSUME table")
	}
	return c.Meta.Commit(ctx, c.Head, model.AlterStep(def))
}

func (c *call) kafkaTable(cur *sqltext.Cursor) (*storev1.Table, error) {
	parse.SkipCluster(cur)
	database, name, ok := cur.TableName(c.Database)
	if parse.SkipCluster(cur); !ok {
		return nil, cherr.New(cherr.SyntaxError, "Syntax error: expected a Kafka table's name")
	}
	t, err := c.Head.NeedTable(database, name)
	if err == nil && t.Def.Kafka == nil {
		err = cherr.New(cherr.BadArguments, "Table %s.%s is of engine %s, not Kafka", database, name, schema.EngineName(t.Def))
	}
	if err != nil {
		return nil, err
	}
	return t.Def, nil
}

func (c *call) seek(ctx context.Context, def *storev1.Table, cur *sqltext.Cursor) error {
	to, ok := readPosition(cur)
	if !ok {
		return cherr.New(cherr.SyntaxError, "Syntax error: expected SYSTEM SEEK CONSUME table [TOPIC 'name'] [PARTITION n] TO EARLIEST, LATEST, OFFSET n or TIME '2026-01-31 12:00:00'")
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
	if err := c.Meta.Commit(ctx, c.Head, model.AlterStep(def), model.AdvanceStep(step)); err != nil {
		return err
	}
	_ = broker.Mirror(ctx, step.Moves) // Failing that, the next batch does it.
	return nil
}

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
		if to.Partition = new(int32(n)); err != nil {
			return to, false
		}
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
