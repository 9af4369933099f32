package ingest

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// loadedRows is parsed messages in the engine's memory.
type loadedRows struct {
	// query selects them, for these columns of the Kafka table.
	query, columns string
	// count leaves out the rows that stand for bad messages.
	count uint64
	drop  func()
}

// load parses good messages into tables in the engine's memory. Each of the bad ones makes a row that has only virtual columns.
// It returns exactly one of three: the rows, which the caller drops; what is wrong with any good message; or an error.
func (in *ingestion) load(ctx context.Context, good, bad []*kafka.Message) (loaded *loadedRows, problem string, err error) {
	database, drop, err := in.sink.Engine.NewScratch(ctx)
	defer func() {
		if loaded == nil {
			drop()
		}
	}()
	if err != nil {
		return nil, "", err
	}
	columns, data := messageColumns(in.table.Def), database+".data"
	if err := in.createTable(ctx, data, declare(columns)); err != nil {
		return nil, "", err
	}
	rows := &loadedRows{query: "SELECT * FROM " + data, columns: schema.NameList(columns), drop: drop}
	perMessage, problem, err := in.parser.parse(ctx, good, func(ctx context.Context, stream []byte) (_ uint64, err error) {
		rows.count, err = in.parser.insertInto(ctx, data, stream)
		return rows.count, err
	})
	if err != nil || problem != "" {
		return nil, problem, err
	}
	if len(bad) == 0 && !readVirtualColumns(in.scope.Head.ViewsOf(in.table.Def)) {
		return rows, "", nil
	}
	virtual, err := in.loadVirtualColumns(ctx, database+".facts", good, perMessage)
	if err != nil {
		return nil, "", err
	}
	rows.columns = schema.NameList(slices.Concat(columns, model.KafkaVirtuals))
	rows.query = "SELECT " + rows.columns + " FROM " + data + " AS d PASTE JOIN (" + virtual + ") AS f"
	if len(bad) > 0 {
		if err := in.loadBad(ctx, database+".broken", bad); err != nil {
			return nil, "", err
		}
		rows.query += " UNION ALL SELECT * FROM " + database + ".broken"
	}
	return rows, "", nil
}

// loadVirtualColumns makes a table with a row for each message, and returns a query that repeats it for each of the message's rows.
func (in *ingestion) loadVirtualColumns(ctx context.Context, table string, messages []*kafka.Message, rows []int) (string, error) {
	var data []byte
	for i, m := range messages {
		data = binary.LittleEndian.AppendUint32(kafka.AppendFacts(data, m, ""), uint32(rows[i]))
	}
	query := "SELECT " + schema.NameList(model.KafkaVirtuals) + " FROM " + table
	if slices.ContainsFunc(rows, func(n int) bool { return n != 1 }) {
		query += " ARRAY JOIN range(rows) AS i" // The engine repeats the values a block at a time.
	}
	return query, in.fillTable(ctx, table, nil, slices.Concat(model.KafkaVirtuals, schema.PlainColumns("rows UInt32")), data)
}

// loadBad makes a table with a row for each bad message, in which only the virtual columns are set.
func (in *ingestion) loadBad(ctx context.Context, table string, messages []*kafka.Message) error {
	var data []byte
	for _, m := range messages {
		data = kafka.AppendFacts(data, m, in.selected.bad[m])
	}
	return in.fillTable(ctx, table, messageColumns(in.table.Def), model.KafkaVirtuals, data)
}

// fillTable makes a table with both sets of columns. data has the given ones in RowBinary.
func (in *ingestion) fillTable(ctx context.Context, table string, unset, given []*storev1.Column, data []byte) error {
	if err := in.createTable(ctx, table, declare(unset, given)); err != nil {
		return err
	}
	_, err := in.parser.send(ctx, "INSERT INTO "+table+" ("+schema.NameList(given)+") FORMAT RowBinary", nil, data)
	return err
}

func (in *ingestion) createTable(ctx context.Context, table, columns string) error {
	return in.sink.Engine.Exec(ctx, "CREATE TABLE "+table+" "+columns+" ENGINE = Memory")
}

// readVirtualColumns reports whether views may read a Kafka table's virtual columns, such as _offset.
func readVirtualColumns(views []*meta.Table) bool {
	return slices.ContainsFunc(views, func(view *meta.Table) bool {
		return slices.ContainsFunc(sqltext.Lex(view.Def.View.Query), func(t sqltext.Token) bool {
			return model.IsKafkaVirtual(t.Value()) || t.Value() == "_headers" || t.Is("COLUMNS", "SETTINGS")
		})
	})
}
