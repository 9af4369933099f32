package txn

import (
	"context"
	"time"

	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// callTimeout bounds a call to the node that keeps a transaction, other than its commit.
const callTimeout = 15 * time.Second

// Router reaches the Keeper of any transaction: this node's own, or that of the node where the transaction began.
type Router struct {
	Keeper *Keeper
	Peers  *peers.Pool
}

// Statement is one statement's part in a transaction. It is Joined at each attempt, and ends with Finish or Fail.
// If the transaction's node hears neither of a write, it takes that to be still running, and refuses to commit.
type Statement struct {
	router      Router
	transaction *storev1.Transaction
	id          string
	writes      bool
	// finished says that the transaction's node needs to hear no more of it, unless it fails.
	finished bool
}

// NewStatement returns a statement of which the transaction does not know yet.
func (r Router) NewStatement(t *storev1.Transaction) *Statement {
	return &Statement{router: r, transaction: t, id: layout.NewID()}
}

// TransactionID returns the id of the statement's transaction.
func (s *Statement) TransactionID() string { return s.transaction.Id }

// Join announces the statement, and returns the ids of the tables that earlier ones have written.
func (s *Statement) Join(ctx context.Context, writes bool) (written []string, err error) {
	s.writes, s.finished = writes, false
	action := clusterv1.Action_ACTION_READ
	if writes {
		action = clusterv1.Action_ACTION_WRITE
	}
	resp, err := s.call(ctx, &clusterv1.TransactRequest{Action: action})
	if err != nil {
		return nil, err
	}
	return resp.Written, cherr.Decode(resp.Exception)
}

// Stage gives the transaction the statement's steps, and the packs of its ticket, which may be nil.
func (s *Statement) Stage(ctx context.Context, ticket *meta.Ticket, steps ...*storev1.Op) error {
	s.finished = true
	req := &clusterv1.TransactRequest{Action: clusterv1.Action_ACTION_FINISH, Steps: steps}
	if ticket != nil {
		req.Packs = ticket.Packs()
	}
	resp, err := s.call(ctx, req)
	if ticket != nil && resp.GetException() == nil { // Without a reply, the transaction may have them too.
		ticket.Disown()
	}
	if err != nil {
		return err
	}
	return cherr.Decode(resp.Exception)
}

// BeforeReply finishes a write that has staged nothing, so that COMMIT finds every write either acknowledged or still running.
func (s *Statement) BeforeReply(ctx context.Context) error {
	if !s.writes || s.finished {
		return nil
	}
	return s.Stage(ctx, nil)
}

// Finish ends a statement that has succeeded.
func (s *Statement) Finish(ctx context.Context) {
	if !s.finished {
		_, _ = s.call(ctx, &clusterv1.TransactRequest{Action: clusterv1.Action_ACTION_FINISH})
	}
}

// Fail ends a statement that has failed, and reports whether the transaction is known to be doomed now.
func (s *Statement) Fail(ctx context.Context) (doomed bool) {
	if s.transaction.Failed {
		return true
	}
	_, err := s.call(ctx, &clusterv1.TransactRequest{Action: clusterv1.Action_ACTION_FAIL})
	return err == nil
}

// Commit commits the whole transaction.
func (s *Statement) Commit(ctx context.Context) (*clusterv1.TransactResponse, error) {
	s.finished = true
	resp, err := s.call(ctx, &clusterv1.TransactRequest{Action: clusterv1.Action_ACTION_COMMIT})
	if err != nil {
		return nil, err
	}
	return resp, cherr.Decode(resp.Exception)
}

// Rollback lets the transaction's node drop what it keeps. A node that does not hear of it finds out from the session's record.
func (s *Statement) Rollback(ctx context.Context) {
	s.finished = true
	_, _ = s.call(ctx, &clusterv1.TransactRequest{Action: clusterv1.Action_ACTION_ROLLBACK})
}

// call reaches the node that keeps the transaction, even if the client has left. An error means that there was no reply.
func (s *Statement) call(ctx context.Context, req *clusterv1.TransactRequest) (*clusterv1.TransactResponse, error) {
	node, here := s.transaction.Node, s.router.Keeper
	req.Transaction, req.Statement = s.transaction.Id, s.id
	if node == here.Node {
		return here.Transact(ctx, req), nil
	}
	member := meta.Member(here.Meta.Placement.Get(), node)
	if member == nil {
		return nil, ErrFailed("node " + node + ", which kept it, has left the cluster")
	}
	peer, err := s.router.Peers.Client(member)
	if err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	if req.Action != clusterv1.Action_ACTION_COMMIT {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	resp, err := peer.Transact(ctx, req)
	if err == nil {
		return resp, nil
	}
	cause := status.Convert(err).Message()
	if req.Action == clusterv1.Action_ACTION_COMMIT {
		return nil, cherr.New(cherr.UnknownStatusOfInsert,
			"Node %s did not answer the commit. If ROLLBACK now succeeds, nothing was committed: %s", node, cause)
	}
	return nil, ErrFailed("node " + node + ", which keeps it, does not answer (" + cause + ")")
}
