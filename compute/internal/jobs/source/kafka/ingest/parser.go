package ingest

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// parser has the engine parse a Kafka table's messages, apart from all else that may fail in an insert.
type parser struct {
	writer *scratch.Writer
	def    *storev1.Table
	format kafka.Format
	// params are the format's settings.
	params url.Values
}

// CheckFormat has the engine try a Kafka table's format and its settings on its columns, without any message.
func (k *Sink) CheckFormat(ctx context.Context, def *storev1.Table, cfg kafka.Config) error {
	_, err := parser{writer: k.Writer, def: def, format: cfg.Format, params: cfg.Params}.count(ctx, nil)
	return err
}

// messageColumns returns the columns of a Kafka table that its messages fill.
func messageColumns(def *storev1.Table) []*storev1.Column {
	return slices.DeleteFunc(slices.Clone(def.Columns), func(c *storev1.Column) bool { return c.DefaultKind != "" })
}

// declare returns columns with their types, in brackets.
func declare(columns ...[]*storev1.Column) string {
	return schema.TypedColumns(&storev1.Table{Columns: slices.Concat(columns...)})
}

// send runs an INSERT with data, and returns how many rows it wrote.
func (p parser) send(ctx context.Context, insert string, params url.Values, data []byte) (uint64, error) {
	params = (&resolve.Statement{Params: params}).WithoutExpressions().ParamsFor(insert, engine.EmptyDatabase)
	header, err := p.writer.Send(ctx, nil, engine.Request{SQL: insert + "\n", Params: params, Data: bytes.NewReader(data), Outside: true})
	return engine.SummaryOf(header).WrittenRows, err
}

// insertInto parses a stream of messages into a table of the engine's, and returns how many rows it had.
func (p parser) insertInto(ctx context.Context, table string, stream []byte) (uint64, error) {
	params := maps.Clone(p.params)
	params.Set("allow_suspicious_low_cardinality_types", "1")
	return p.send(ctx, "INSERT INTO "+table+" FORMAT "+p.format.Name, params, stream)
}

// count parses a stream of messages, and keeps nothing but how many rows it had.
func (p parser) count(ctx context.Context, stream []byte) (uint64, error) {
	structure := declare(messageColumns(p.def))
	return p.insertInto(ctx, "FUNCTION null("+sqltext.Quote(structure[1:len(structure)-1])+")", stream)
}

// parse joins messages into one stream, and gives that to read, which returns the engine's count of its rows. It returns each
// message's count of rows, or else what is wrong with any of them. An error is no message's fault.
func (p parser) parse(
	ctx context.Context, messages []*kafka.Message, read func(context.Context, []byte) (uint64, error),
) (rows []int, problem string, err error) {
	size, total := 0, 0
	for _, m := range messages {
		size += len(m.Value) + 4
	}
	stream, rows := make([]byte, 0, size), make([]int, len(messages))
	for i, m := range messages {
		if stream, rows[i], err = p.format.Append(stream, m.Value); err != nil {
			return nil, unparsable(err), nil
		}
		total += rows[i]
	}
	if total == 0 {
		return rows, "", nil
	}
	parsed, err := read(ctx, stream)
	switch {
	case blamesData(p.format.Name, err):
		return nil, engine.Unmask(err.Error(), nil, p.def.Database), nil
	case err == nil && parsed != uint64(total):
		return nil, fmt.Sprintf("Cannot parse input: it gives %d rows, but looks like %d", parsed, total), nil
	}
	return rows, "", err
}

// unparsable returns the problem of a message that a kafka.Format has refused.
func unparsable(err error) string { return "Cannot parse input: " + err.Error() }
