package door

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// readKafka reads the arguments of ENGINE = Kafka, whose name is at a position, and returns where they end.
func readKafka(t *sqltext.Text, at int) (k *storev1.Kafka, end int, err error) {
	k = &storev1.Kafka{Settings: map[string]string{}}
	if !t.At(at + 1).Is("(") {
		return k, at + 1, nil
	}
	end = t.Skip(at + 1)
	for i, argument := range t.List(at+2, end-1) {
		tokens := sqltext.Lex(argument)
		if len(tokens) != 1 || i == len(kafka.Arguments) || i == 0 && tokens[0].IsName() {
			return nil, 0, cherr.Unsupported("A named collection, an expression or more than %d arguments for ENGINE = Kafka", len(kafka.Arguments))
		}
		k.Settings[kafka.Arguments[i]] = tokens[0].Value()
	}
	return k, end, nil
}

// checkKafka refuses a Kafka table that could not be read, without asking its brokers.
func (c *call) checkKafka(ctx context.Context, def *storev1.Table) error {
	if err := c.Caller.Need(auth.Kafka, "", ""); err != nil {
		return err
	}
	for name, value := range def.Kafka.Settings {
		if !utf8.ValidString(name + value) {
			return cherr.New(cherr.BadArguments, "A Kafka table's settings must be UTF-8")
		}
	}
	if err := cherr.MissingSecrets(credential.OfTable(def)); err != nil {
		return err
	}
	cfg, err := kafka.ReadConfig(def.Kafka.Settings)
	if err != nil {
		return err
	}
	for _, column := range def.Columns {
		if column.DefaultKind != "" && column.DefaultKind != "ALIAS" {
			return cherr.New(cherr.BadArguments, "A Kafka table's columns cannot have DEFAULT, MATERIALIZED or EPHEMERAL expressions: put those in its view")
		}
	}
	params := maps.Clone(cfg.Params)
	params.Del("format_avro_schema_registry_url") // The grant covers that server too.
	if err := c.checkSettings(ctx, params); err != nil {
		return err
	}
	p := &parser{call: c, cfg: cfg, def: def}
	if filled := p.columns(); strings.EqualFold(def.Kafka.Settings["kafka_format"], "RawBLOB") && (len(filled) != 1 || filled[0].Type != "String" && filled[0].Type != "LowCardinality(String)") {
		return cherr.New(cherr.BadArguments, "Format RawBLOB needs a single column of type String")
	}
	_, err = p.count(ctx, nil)
	return err
}

// modifyKafka changes a Kafka table's settings. Its consumers start again from their offsets.
func (a *alteration) modifyKafka(ctx context.Context, commands []string) error {
	def, given := proto.CloneOf(a.table.Def), false
	for _, command := range commands {
		t := sqltext.Parse(command)
		if !t.At(1).Is("SETTING") {
			return cherr.Unsupported("An ALTER of both a Kafka table's settings and its columns")
		}
		for _, s := range parse.SettingsAt(t, 1) {
			given = given || s.Name == "kafka_sasl_password"
			if def.Kafka.Settings[s.Name] = s.Value; t.At(0).Is("RESET") {
				delete(def.Kafka.Settings, s.Name)
			}
		}
	}
	if sends := []string{"kafka_broker_list", "kafka_security_protocol", "kafka_sasl_mechanism", "kafka_ssl_ca_pem"}; !given && def.Kafka.Settings["kafka_sasl_password"] != "" &&
		slices.ContainsFunc(sends, func(name string) bool { return def.Kafka.Settings[name] != a.table.Def.Kafka.Settings[name] }) {
		return cherr.New(cherr.BadArguments, "To send kafka_sasl_password to other brokers, or in another way, give it again")
	}
	if err := cmp.Or(a.need(auth.AlterDefinition, false), a.checkKafka(ctx, def)); err != nil {
		return err
	}
	return a.Meta.Commit(ctx, a.Head, alterOp(def))
}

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
	return c.Meta.Commit(ctx, c.Head, alterOp(def))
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
	if err := c.Meta.Commit(ctx, c.Head, alterOp(def), &storev1.Op{Kind: &storev1.Op_Consume{Consume: step}}); err != nil {
		return err
	}
	_ = broker.Mirror(ctx, step.Advances) // Failing that, the next batch does it.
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
		*to.Time, ok = parseTime(value())
	}
	return to, ok && cur.Pos == cur.Len()
}
