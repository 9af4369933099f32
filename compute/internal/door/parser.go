package door

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// parser has the engine parse a Kafka table's messages, apart from all else that may fail in an insert.
type parser struct {
	*call
	cfg kafka.Config
	def *storev1.Table
}

// columns returns those that messages fill.
func (p *parser) columns() []*storev1.Column {
	return slices.DeleteFunc(slices.Clone(p.def.Columns), func(c *storev1.Column) bool { return c.DefaultKind != "" })
}

func typed(columns ...[]*storev1.Column) string {
	return schema.TypedColumns(&storev1.Table{Columns: slices.Concat(columns...)})
}

// send runs an INSERT with data, and returns how many rows it wrote.
func (p *parser) send(ctx context.Context, insert string, params url.Values, data []byte) (uint64, error) {
	params = (&resolve.Statement{Params: params}).WithoutExpressions().ParamsFor(insert, engine.EmptyDatabase)
	header, err := p.Writer.Export(ctx, nil, engine.Request{SQL: insert + "\n", Params: params, Data: bytes.NewReader(data), Outside: true})
	return engine.SummaryOf(header).WrittenRows, err
}

// count parses a stream and keeps nothing.
func (p *parser) count(ctx context.Context, stream []byte) (uint64, error) {
	structure := typed(p.columns())
	return p.send(ctx, "INSERT INTO FUNCTION null("+sqltext.Quote(structure[1:len(structure)-1])+") FORMAT "+p.cfg.Format.Name, p.params(), stream)
}

func (p *parser) params() url.Values {
	params := maps.Clone(p.cfg.Params)
	params.Set("allow_suspicious_low_cardinality_types", "1")
	return params
}

// parse has run read messages as one stream, and returns each one's count of rows, or else what is wrong with any of them.
func (p *parser) parse(ctx context.Context, messages []*kafka.Message, run func(context.Context, []byte) (uint64, error)) (rows []int, problem string, err error) {
	size, total := 0, 0
	for _, m := range messages {
		size += len(m.Value) + 4
	}
	stream, rows := make([]byte, 0, size), make([]int, len(messages))
	for i, m := range messages {
		if stream, rows[i], err = p.cfg.Format.Append(stream, m.Value); err != nil {
			return nil, "Cannot parse input: " + err.Error(), nil //nolint:nilerr // The message's problem is no failure to parse the rest.
		}
		total += rows[i]
	}
	if total == 0 {
		return rows, "", nil
	}
	switch parsed, err := run(ctx, stream); {
	case blamesData(p.cfg.Format.Name, err):
		return nil, engine.Unmask(err.Error(), nil, p.def.Database), nil
	case err == nil && parsed != uint64(total):
		return nil, fmt.Sprintf("Cannot parse input: it gives %d rows, but looks like %d", parsed, total), nil
	default:
		return rows, "", err
	}
}

// parsed is messages in the engine's memory.
type parsed struct {
	// columns and query are for an INSERT into the Kafka table.
	columns, query string
	rows           uint64
	drop           func()
}

// load parses good messages, or says what is wrong with any. With facts, their rows get the virtual columns, and
// each of the broken ones makes a row that has only those. The caller drops the result in any case.
func (p *parser) load(ctx context.Context, good, broken []*kafka.Message, bad kafka.Bad, facts bool) (result parsed, problem string, err error) {
	var scratch string
	if scratch, result.drop, err = p.Engine.NewScratch(ctx); err != nil {
		return result, "", err
	}
	columns := p.columns()
	create := func(name, columns string) error {
		return p.Engine.Exec(ctx, "CREATE TABLE "+scratch+"."+name+" "+columns+" ENGINE = Memory")
	}
	if err := create("data", typed(columns)); err != nil {
		return result, "", err
	}
	rows, problem, err := p.parse(ctx, good, func(ctx context.Context, stream []byte) (n uint64, err error) {
		result.rows, err = p.send(ctx, "INSERT INTO "+scratch+".data FORMAT "+p.cfg.Format.Name, p.params(), stream)
		return result.rows, err
	})
	if result.columns, result.query = names(columns), "SELECT * FROM "+scratch+".data"; err != nil || problem != "" || !facts && len(broken) == 0 {
		return result, problem, err
	}
	var ofGood, ofBroken []byte
	for i, m := range good {
		ofGood = binary.LittleEndian.AppendUint32(kafka.AppendFacts(ofGood, m, ""), uint32(rows[i]))
	}
	for _, m := range broken {
		ofBroken = kafka.AppendFacts(ofBroken, m, bad[m])
	}
	result.columns = names(slices.Concat(columns, model.KafkaFacts))
	// The engine repeats a message's facts for its rows, a block at a time.
	perRow := "SELECT " + names(model.KafkaFacts) + " FROM " + scratch + ".facts"
	if slices.ContainsFunc(rows, func(n int) bool { return n != 1 }) {
		perRow += " ARRAY JOIN range(rows) AS i"
	}
	result.query = "SELECT " + result.columns + " FROM " + scratch + ".data AS d PASTE JOIN (" + perRow + ") AS f"
	fill := func(name string, unset, given []*storev1.Column, data []byte) error {
		err := create(name, typed(unset, given))
		if err == nil {
			_, err = p.send(ctx, "INSERT INTO "+scratch+"."+name+" ("+names(given)+") FORMAT RowBinary", nil, data)
		}
		return err
	}
	if err = fill("facts", nil, slices.Concat(model.KafkaFacts, schema.PlainColumns("rows UInt32")), ofGood); err == nil && len(broken) > 0 {
		result.query += " UNION ALL SELECT * FROM " + scratch + ".broken"
		err = fill("broken", columns, model.KafkaFacts, ofBroken)
	}
	return result, "", err
}

func names(columns []*storev1.Column) string {
	quoted := make([]string, len(columns))
	for i, c := range columns {
		quoted[i] = sqltext.Name(c.Name)
	}
	return strings.Join(quoted, ", ")
}
