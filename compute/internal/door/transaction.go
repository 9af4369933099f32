package door

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/door/txn"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// openTransaction returns the transaction that a request's session has at a version, or nil.
func openTransaction(req Request, head *meta.Head) *storev1.Transaction {
	if req.Session.ID == "" {
		return req.Client.transaction
	}
	return head.Records.Sessions[sessionKey(req)].GetTransaction()
}

// errNoTransaction adds what became of an HTTP session's last transaction, for a client that has missed a reply. record may be nil.
func errNoTransaction(text string, options Session, record *storev1.Session) error {
	switch {
	case options.ID == "" || record == nil || record.LastCommitted == nil:
	case record.GetLastCommitted():
		text += ". " + model.LastCommitted
	default:
		text += ". The session's last transaction was rolled back"
	}
	return cherr.New(cherr.InvalidTransaction, "%s", text)
}

// joinTransaction announces the statement to its session's transaction, if there is one, and returns the ids of the tables
// which that has written.
func (x *execution) joinTransaction(ctx context.Context, head *meta.Head) (written []string, err error) {
	open := openTransaction(x.req, head)
	if x.txn != nil && x.txn.TransactionID() != open.GetId() {
		return nil, errNoTransaction("The transaction ended while the statement ran", x.req.Session, head.Records.Sessions[sessionKey(x.req)])
	}
	if open == nil {
		return nil, nil
	}
	if x.txn == nil {
		x.txn = x.door.Transactions.NewStatement(open)
	}
	switch {
	case x.parsed.Kind == parse.Rollback: // It must work even if the transaction's node does not answer.
		return nil, nil
	case open.Failed:
		return nil, txn.ErrFailed("node " + open.Node + ", which kept it, did not answer")
	}
	return x.txn.Join(ctx, x.parsed.Is(parse.Stageable))
}

// leaveTransaction tells the session's transaction how the statement has ended. head is nil if the statement never had a version.
func (x *execution) leaveTransaction(ctx context.Context, head *meta.Head, failure error) {
	if x.txn == nil && head == nil {
		if open := openTransaction(x.req, x.door.Meta.Known()); open != nil {
			x.txn = x.door.Transactions.NewStatement(open)
		}
	}
	switch {
	case x.txn == nil:
	case failure == nil:
		x.txn.Finish(ctx)
	case !x.txn.Fail(ctx):
		x.recordFailure(context.WithoutCancel(ctx))
	}
}

// recordFailure dooms the transaction by way of its session's record, since its node has not heard of the failure.
func (x *execution) recordFailure(ctx context.Context) {
	client, key := x.door.Meta, sessionKey(x.req)
	defer client.Hold().Release()
	for range maxTries {
		head, err := client.Current(ctx)
		if err != nil || openTransaction(x.req, head).GetId() != x.txn.TransactionID() {
			return
		}
		record := proto.CloneOf(head.Records.Sessions[key])
		record.Transaction.Failed = true
		if !meta.Outdated(client.Commit(ctx, head, head.Records.PutSession(key, record))) {
			return
		}
	}
}
