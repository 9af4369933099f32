package load

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
)

const (
	codeNotImplemented     = 48
	codeUnknownTable       = 60
	codeLimitExceeded      = 290
	codeUnknownOutcome     = 319
	codeInvalidTransaction = 649

	stagingPrefix = "_load_"
	// orderColumn keeps staged rows in the files' order, on which ReplacingMergeTree and its kin depend.
	orderColumn = "_load_order"
	// batchSpan is the range of orderColumn that each batch has.
	batchSpan    = 1 << 40
	cleanupLimit = time.Minute
)

// errUnknown marks a failure after which the rows may be in the table, all of them, or not.
var errUnknown = errors.New("either all rows were loaded or none; look at the table before you repeat the load")

// errNoTransaction means that a load does not fit into one, and has changed nothing.
var errNoTransaction = errors.New("a transaction cannot hold the load")

// exactSettings keep the engine from reinterpreting or skipping what it is sent, whatever the user's own settings are.
var exactSettings = map[string]string{
	"date_time_input_format":                               "best_effort",
	"deduplicate_insert":                                   "disable",
	"input_format_allow_errors_num":                        "0",
	"input_format_allow_errors_ratio":                      "0",
	"input_format_defaults_for_omitted_fields":             "1",
	"input_format_null_as_default":                         "1",
	"input_format_parquet_preserve_order":                  "1",
	"input_format_skip_unknown_fields":                     "0",
	"input_format_try_infer_dates":                         "0",
	"input_format_try_infer_datetimes":                     "0",
	"input_format_json_ignore_unknown_keys_in_named_tuple": "0",
}

// store carries out a plan. Exactly one statement changes the user's table, or makes it appear.
type store struct {
	plan
	client sqlclient.Client
	table  []string
	done   *atomic.Int64
	warn   func(string)
}

func (s *store) run(ctx context.Context) error {
	for name, value := range exactSettings {
		s.client = s.client.With(name, value)
	}
	table, filled := sqltext.Name(s.table...), s.filled(slices.Concat(s.batches...)...)
	switch {
	case s.isNew:
		return s.staged(ctx, s.columns, "tuple()", func(staging string) string { return "RENAME TABLE " + staging + " TO " + table })
	case len(s.batches) > 1:
		if err := s.transact(ctx, table); !errors.Is(err, errNoTransaction) {
			return err
		}
		s.done.Store(0)
		return s.staged(ctx, append(filled, column{Name: orderColumn, Type: "UInt64"}), orderColumn, func(staging string) string {
			return fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s ORDER BY %s SETTINGS max_insert_threads = 1", table, nameList(filled),
				staging, orderColumn)
		})
	case len(s.batches) == 1:
		sent, err := s.insert(ctx, table, 0, false)
		if sent {
			return outcome(err)
		}
		return err
	}
	return nil
}

// finish runs a short statement even if ctx ends. A cancelled CREATE could take effect after the DROP, and a
// cancelled RENAME or COMMIT would have no known outcome.
func finish(ctx context.Context, client sqlclient.Client, statement string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupLimit)
	defer cancel()
	return client.Run(ctx, statement, nil, io.Discard)
}

// transact inserts the batches in a transaction, which the server rolls back if this process dies.
func (s *store) transact(ctx context.Context, table string) error {
	if len(s.batches) > model.MaxTransactionWrites {
		return errNoTransaction
	}
	within := *s
	within.client = s.client.With("session_id", stagingPrefix+rand.Text())
	err := finish(ctx, within.client, "BEGIN TRANSACTION")
	within.client = within.client.With("session_check", "1") // In a session made anew, each insert would commit by itself.
	for i := 0; i < len(s.batches) && err == nil; i++ {
		_, err = within.insert(ctx, table, i, false)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		_ = finish(ctx, within.client, "ROLLBACK") // Failing that, it expires.
		// Its parts are too many, or a materialized view reads what it has written.
		if sqlclient.HasCode(err, codeLimitExceeded) || sqlclient.HasCode(err, codeNotImplemented) {
			return errNoTransaction
		}
		return err
	}
	if err = finish(ctx, within.client, "COMMIT"); err == nil {
		return nil
	}
	switch answer := finish(ctx, within.client, "ROLLBACK"); {
	case sqlclient.HasCode(answer, codeInvalidTransaction) && strings.Contains(answer.Error(), model.LastCommitted):
		return nil
	case answer == nil && errors.Is(outcome(err), errUnknown):
		return errors.New("the commit got no clear answer, and has been rolled back")
	}
	return outcome(err)
}

// staged gathers the rows in a table of their own, which nobody else writes to and which is thus safe to drop.
func (s *store) staged(ctx context.Context, columns []column, orderBy string, publish func(staging string) string) (err error) {
	staging := sqltext.Name(append(slices.Clone(s.table[:len(s.table)-1]), stagingPrefix+strings.ToLower(rand.Text()))...)
	if err = finish(ctx, s.client, createStatement(staging, columns, orderBy)); err != nil && !errors.Is(outcome(err), errUnknown) {
		return fmt.Errorf("create a table to gather the rows in: %w", err)
	}
	defer func() {
		if err == nil && s.isNew {
			return
		}
		if err := finish(ctx, s.client, "DROP TABLE IF EXISTS "+staging); err != nil {
			s.warn(fmt.Sprintf("the table %s is left over, and can be dropped: %v", staging, err))
		}
	}()
	for i := 0; i < len(s.batches) && err == nil; i++ {
		_, err = s.insert(ctx, staging, i, !s.isNew)
	}
	if err == nil {
		err = s.checkCount(ctx, staging)
	}
	switch {
	case err != nil:
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case s.isNew:
		return outcome(finish(ctx, s.client, publish(staging)))
	}
	return outcome(s.client.Run(ctx, publish(staging), nil, io.Discard))
}

func (s *store) checkCount(ctx context.Context, staging string) error {
	count, err := s.client.Value(ctx, "SELECT count() FROM "+staging)
	if err == nil && count != strconv.Itoa(s.rows) {
		return fmt.Errorf("the files have %s, but %s arrived", plural(s.rows, "row"), count)
	}
	return err
}

// outcome adds errUnknown to the error of the statement that changes the table, unless the server refused it or never saw it.
func outcome(err error) error {
	refusal, refused := errors.AsType[*sqlclient.Error](err)
	if err == nil || errors.Is(err, sqlclient.ErrUnreachable) || refused && refusal.Code != 0 && refusal.Code != codeUnknownOutcome {
		return err
	}
	return fmt.Errorf("%w\n%w", err, errUnknown)
}
