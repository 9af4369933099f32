package door

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/door/txn"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// transactTimeout bounds a call to the node that keeps a transaction, other than its commit.
const transactTimeout = 15 * time.Second

// visit is one statement's part in a transaction.
type visit struct {
	transaction *storev1.Transaction
	statement   string
	// steps are the statement's own, and ticket has its packs, if it has any.
	steps  []*storev1.Op
	ticket *meta.Ticket
	// finished says that the transaction's node needs to hear no more of it, unless it fails.
	finished bool
}

// openTransaction returns the session's transaction, or nil.
func (c *call) openTransaction(head *meta.Head) *storev1.Transaction {
	if c.Session.ID == "" {
		return c.Client.transaction
	}
	return head.Records.Sessions[c.sessionKey()].GetTransaction()
}

// errEnded adds what became of an HTTP session's last transaction, for a client that has missed a reply.
func (c *call) errEnded(text string) error {
	switch record := c.Head.Records.Sessions[c.sessionKey()]; {
	case c.Session.ID == "" || record == nil || record.LastCommitted == nil:
	case record.GetLastCommitted():
		text += ". " + model.LastCommitted
	default:
		text += ". The session's last transaction was rolled back"
	}
	return cherr.New(cherr.InvalidTransaction, "%s", text)
}

// joinTransaction announces the statement to its session's transaction, if there is one. A write is handed over just
// before its reply, so that COMMIT finds each either acknowledged or still running.
func (c *call) joinTransaction(ctx context.Context) error {
	open := c.openTransaction(c.Head)
	if c.visit != nil && c.visit.transaction.Id != open.GetId() {
		return c.errEnded("The transaction ended while the statement ran")
	}
	if open == nil {
		return nil
	}
	if c.visit == nil {
		c.visit = &visit{transaction: open, statement: layout.NewID()}
	}
	if c.visit.finished = sqltext.NewLexer(c.Input.SQL).Next().Is("ROLLBACK"); c.visit.finished {
		return nil
	}
	if open.Failed {
		return txn.ErrFailed("node " + open.Node + ", which kept it, did not answer")
	}
	action := clusterv1.Action_ACTION_READ
	if reply := c.Reply; stageable(c.Input.SQL) {
		action = clusterv1.Action_ACTION_WRITE
		c.Reply = func(header http.Header, body io.Reader) error {
			if err := c.handOver(ctx); err != nil {
				return err
			}
			return reply(header, body)
		}
	}
	resp, err := c.transact(ctx, &clusterv1.TransactRequest{Action: action})
	if err != nil {
		return err
	}
	c.Written = resp.Written
	return cherr.Decode(resp.Exception)
}

// handOver gives the statement's steps and packs to the transaction.
func (c *call) handOver(ctx context.Context) error {
	v := c.visit
	if v.finished {
		return nil
	}
	req := &clusterv1.TransactRequest{Action: clusterv1.Action_ACTION_FINISH, Steps: v.steps}
	if v.finished = true; v.ticket != nil {
		req.Packs = v.ticket.Packs()
	}
	resp, err := c.transact(ctx, req)
	if v.ticket != nil && resp.GetException() == nil { // Without a reply, the transaction may have them too.
		v.ticket.Disown()
	}
	if err != nil {
		return err
	}
	return cherr.Decode(resp.Exception)
}

// leaveTransaction tells the transaction how the statement has ended. If its node does not hear of a write that
// failed, it takes that to be still running, and refuses to commit.
func (c *call) leaveTransaction(ctx context.Context, failure error) {
	if c.visit == nil && c.Head == nil { // It failed before it could look.
		if open := c.openTransaction(c.Meta.Known()); open != nil {
			c.visit = &visit{transaction: open}
		}
	}
	switch {
	case c.visit == nil:
	case failure != nil:
		if c.visit.transaction.Failed {
			return
		}
		if _, err := c.transact(ctx, &clusterv1.TransactRequest{Action: clusterv1.Action_ACTION_FAIL}); err != nil {
			c.recordFailure(context.WithoutCancel(ctx))
		}
	case !c.visit.finished:
		_, _ = c.transact(ctx, &clusterv1.TransactRequest{Action: clusterv1.Action_ACTION_FINISH})
	}
}

// recordFailure dooms the transaction by way of its session's record.
func (c *call) recordFailure(ctx context.Context) {
	defer c.Meta.Hold().Release()
	for range maxTries {
		head, err := c.Meta.Current(ctx)
		if err != nil || c.openTransaction(head).GetId() != c.visit.transaction.Id {
			return
		}
		record := proto.CloneOf(head.Records.Sessions[c.sessionKey()])
		record.Transaction.Failed = true
		if !meta.Outdated(c.Meta.Commit(ctx, head, head.Records.PutSession(c.sessionKey(), record))) {
			return
		}
	}
}

// transact calls the node that keeps the transaction, even if the client has left. An error means that there was no reply.
func (c *call) transact(ctx context.Context, req *clusterv1.TransactRequest) (*clusterv1.TransactResponse, error) {
	node := c.visit.transaction.Node
	req.Transaction, req.Statement = c.visit.transaction.Id, c.visit.statement
	if node == c.Node {
		return c.Transactions.Transact(ctx, req), nil
	}
	member := meta.Member(c.Meta.Placement.Get(), node)
	if member == nil {
		return nil, txn.ErrFailed("node " + node + ", which kept it, has left the cluster")
	}
	peer, err := c.Peers.Client(member)
	if err != nil {
		return nil, err
	}
	if ctx = context.WithoutCancel(ctx); req.Action != clusterv1.Action_ACTION_COMMIT {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, transactTimeout)
		defer cancel()
	}
	resp, err := peer.Transact(ctx, req)
	switch {
	case err == nil:
		return resp, nil
	case req.Action == clusterv1.Action_ACTION_COMMIT:
		return nil, cherr.New(cherr.UnknownStatusOfInsert, "Node %s did not answer the commit. If ROLLBACK now succeeds, nothing was committed: %s", node, status.Convert(err).Message())
	}
	return nil, txn.ErrFailed("node " + node + ", which keeps it, does not answer (" + status.Convert(err).Message() + ")")
}

// controlTransaction runs BEGIN, COMMIT or ROLLBACK.
func (c *call) controlTransaction(ctx context.Context) error {
	cur := c.Cursor()
	verb := cur.Peek()
	if cur.Pos++; !cur.Accept("TRANSACTION") && verb.Is("START") || cur.Pos < cur.Len() {
		return parse.ErrUnknownForm
	}
	switch begins := verb.Is("BEGIN", "START"); {
	case begins && c.visit != nil:
		return cherr.New(cherr.InvalidTransaction, "Nested transactions are not supported")
	case begins:
		return c.done(c.begin(ctx))
	case c.visit == nil:
		return c.errEnded("There is no current transaction")
	case verb.Is("ROLLBACK"):
		return c.done(c.rollback(ctx))
	case c.ReadOnly:
		return c.errReadOnly()
	}
	return c.commitTransaction(ctx)
}

func (c *call) begin(ctx context.Context) error {
	if err := c.Transactions.Admit(); err != nil {
		return err
	}
	if keeper := c.Transactions; c.Client.Connected {
		return keeper.Begin("", 0, func(t *storev1.Transaction) error {
			c.Client.transaction, c.Client.abandon = t, func() { keeper.Rollback(t.Id) }
			return nil
		})
	}
	if c.Session.ID == "" || c.Session.Close {
		return cherr.New(cherr.NoSession, "A transaction needs a session that outlasts the request: give it a session_id")
	}
	return c.Transactions.Begin(c.sessionKey(), c.Session.Timeout, func(t *storev1.Transaction) error {
		c.session.Transaction = t
		return c.saveSession(ctx)
	})
}

// rollback needs no answer from the transaction's node, which cannot commit once the session's record has changed.
func (c *call) rollback(ctx context.Context) error {
	c.Client.transaction, c.session.Transaction, c.session.LastCommitted = nil, nil, new(false)
	if err := c.saveSession(ctx); err != nil {
		return err
	}
	_, _ = c.transact(ctx, &clusterv1.TransactRequest{Action: clusterv1.Action_ACTION_ROLLBACK})
	return nil
}

func (c *call) commitTransaction(ctx context.Context) error {
	c.visit.finished = true
	resp, err := c.transact(ctx, &clusterv1.TransactRequest{Action: clusterv1.Action_ACTION_COMMIT})
	if err == nil {
		err = cherr.Decode(resp.Exception)
	}
	if err == nil || cherr.Has(err, cherr.UnknownStatusOfInsert) { // A connection's ROLLBACK could not tell which it was.
		c.Client.transaction = nil
	}
	if err != nil {
		return err
	}
	header := http.Header{}
	if header.Set(command.VersionHeader, strconv.FormatUint(resp.Version, 10)); resp.Duplicates > 0 {
		header.Set(command.DuplicateHeader, strconv.Itoa(int(resp.Duplicates)))
	}
	return c.Reply(header, nil)
}
