package door

import (
	"context"
	"net/http"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/door/txn"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// transactionControl runs BEGIN, COMMIT and ROLLBACK.
type transactionControl struct {
	session *clientSession
	keeper  *txn.Keeper
	// open is the statement's part in the session's transaction, or nil if there is none.
	open         *txn.Statement
	restrictions restrictions
}

func (h transactionControl) run(ctx context.Context, req command.Request) (command.Result, error) {
	cur := req.Cursor()
	cur.Pos++
	if !cur.Accept("TRANSACTION") && cur.At(0).Is("START") || cur.Pos < cur.Len() {
		return command.Result{}, parse.ErrUnknownForm
	}
	switch {
	case req.Kind == parse.Begin && h.open != nil:
		return command.Result{}, cherr.New(cherr.InvalidTransaction, "Nested transactions are not supported")
	case req.Kind == parse.Begin:
		return command.Result{}, h.begin(ctx, req.Head)
	case h.open == nil:
		return command.Result{}, errNoTransaction("There is no current transaction", h.session.options, h.session.record)
	case req.Kind == parse.Rollback:
		return command.Result{}, h.rollback(ctx, req.Head)
	case h.restrictions.byMethod:
		return command.Result{}, h.restrictions.errReadOnly(req.Caller.User())
	}
	return h.commit(ctx)
}

func (h transactionControl) begin(ctx context.Context, head *meta.Head) error {
	s, keeper := h.session, h.keeper
	if err := keeper.Admit(); err != nil {
		return err
	}
	if s.client.Connected {
		return keeper.Begin("", 0, func(t *storev1.Transaction) error {
			s.client.transaction, s.client.abandon = t, func() { keeper.Rollback(t.Id) }
			return nil
		})
	}
	if s.options.ID == "" || s.options.Close {
		return cherr.New(cherr.NoSession, "A transaction needs a session that outlasts the request: give it a session_id")
	}
	return keeper.Begin(s.key, s.options.Timeout, func(t *storev1.Transaction) error {
		s.record.Transaction = t
		return s.save(ctx, head)
	})
}

// rollback needs no answer from the transaction's node, which cannot commit once the session's record has changed.
func (h transactionControl) rollback(ctx context.Context, head *meta.Head) error {
	s := h.session
	s.client.transaction, s.record.Transaction, s.record.LastCommitted = nil, nil, new(false)
	if err := s.save(ctx, head); err != nil {
		return err
	}
	h.open.Rollback(ctx)
	return nil
}

func (h transactionControl) commit(ctx context.Context) (command.Result, error) {
	resp, err := h.open.Commit(ctx)
	if err == nil || cherr.Has(err, cherr.UnknownStatusOfInsert) { // A connection's ROLLBACK could not tell which it was.
		h.session.client.transaction = nil
	}
	if err != nil {
		return command.Result{}, err
	}
	header := http.Header{}
	header.Set(command.VersionHeader, strconv.FormatUint(resp.Version, 10))
	if resp.Duplicates > 0 {
		header.Set(command.DuplicateHeader, strconv.Itoa(int(resp.Duplicates)))
	}
	return command.Result{Header: header}, nil
}
