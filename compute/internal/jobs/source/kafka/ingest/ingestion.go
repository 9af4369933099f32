package ingest

import (
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ingestion is the work on one batch.
type ingestion struct {
	sink  *Sink
	scope scope.Scope
	// table is the Kafka table at the scope's version.
	table  *meta.Table
	batch  kafka.Batch
	parser parser
	// consume returns the step that keeps so many messages of each span from being ingested again.
	consume func(taken []int) *storev1.Op

	selected *selection
	// rows is how many the good messages have.
	rows uint64
}

// commit commits the selected messages, or fewer if it finds too many bad ones.
func (in *ingestion) commit(ctx context.Context) error {
	rows, err := in.loadSelected(ctx)
	if err != nil {
		return err
	}
	defer rows.drop()
	if in.selected.empty() {
		return nil
	}
	in.rows = rows.count
	ticket := in.sink.Meta.Begin(in.scope.Head)
	defer ticket.Close()
	upload, err := in.runViews(ctx, ticket, rows)
	if err != nil {
		return err
	}
	if _, bad := in.selected.split(); len(bad) > 0 && in.batch.Mode == kafka.DeadLetters {
		if err := in.addDeadLetters(ctx, ticket, upload, bad); err != nil {
			return err
		}
	}
	return in.sink.Inserts.Commit(ctx, ticket, in.scope, upload, in.consume(in.selected.taken))
}

// loadSelected loads the selected messages. If they cannot be parsed together, it looks for the bad ones, first in the way that
// costs no call of the engine, and loads the rest.
func (in *ingestion) loadSelected(ctx context.Context) (*loadedRows, error) {
	rows, problem, err := in.tryLoad(ctx)
	if problem != "" && in.batch.Strict != nil {
		in.selected.screen(in.parser.format, in.batch.Mode == kafka.Pause)
		rows, problem, err = in.tryLoad(ctx)
	}
	if problem == "" {
		return rows, err
	}
	in.selected.widen()
	err = in.selected.sift(func(messages []*kafka.Message) (string, error) {
		_, problem, err := in.parser.parse(ctx, messages, in.parser.count)
		return problem, err
	})
	if err != nil {
		return nil, err
	}
	if rows, problem, err = in.tryLoad(ctx); problem != "" {
		return nil, errors.New("the messages can be parsed in parts, but not together: " + problem)
	}
	return rows, err
}

// tryLoad loads the selected messages that are not known to be bad. In Stream mode each bad one makes a row too.
func (in *ingestion) tryLoad(ctx context.Context) (_ *loadedRows, problem string, _ error) {
	good, bad := in.selected.split()
	if in.batch.Mode != kafka.Stream {
		bad = nil
	}
	return in.load(ctx, good, bad)
}

// runViews uploads what the table's views make of loaded messages.
func (in *ingestion) runViews(ctx context.Context, ticket *meta.Ticket, rows *loadedRows) (*insert.Upload, error) {
	s := &resolve.Statement{
		Statement: parse.New("INSERT INTO " + sqltext.Name(in.table.Def.Name) + " (" + rows.columns + ") " + rows.query),
		Caller:    in.scope.Caller,
		Database:  in.scope.Database,
		// One thread keeps the rows in their order, and beside their virtual columns.
		Params: url.Values{"max_threads": {"1"}, "insert_allow_materialized_columns": {"1"}, "joined_subquery_requires_alias": {"0"}},
	}
	return in.sink.Inserts.Produce(ctx, ticket, insert.Input{Scope: in.scope.With(s), Table: in.table, Consuming: true})
}

// findUnconvertible marks as bad the messages with a value that a view cannot convert. It commits nothing.
func (in *ingestion) findUnconvertible(ctx context.Context) error {
	return in.selected.sift(func(messages []*kafka.Message) (string, error) {
		messages = slices.DeleteFunc(messages, func(m *kafka.Message) bool { return in.selected.bad[m] != "" })
		if len(messages) == 0 {
			return "", nil
		}
		rows, problem, err := in.load(ctx, messages, nil)
		if rows == nil {
			return problem, err
		}
		defer rows.drop()
		ticket := in.sink.Meta.Begin(in.scope.Head)
		defer ticket.Close()
		if _, err = in.runViews(ctx, ticket, rows); cannotConvert(err) {
			return engine.Unmask(err.Error(), nil, in.table.Def.Database), nil
		}
		return "", err
	})
}
