// Package txn keeps the steps of open transactions in the memory of the node where each began, and commits them as one edit.
package txn

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	tendEvery = time.Second
	// maxOpen is how many transactions a node keeps at a time.
	maxOpen = 1000
)

// Keeper is safe for concurrent use.
type Keeper struct {
	Meta *meta.Client
	Node string

	mu sync.Mutex // It guards the transactions too.
	// open has them by id. Whoever takes one out ends it.
	open map[string]*transaction
}

// ErrFailed returns the error for a statement whose transaction can no longer commit.
func ErrFailed(why string) error {
	return cherr.New(cherr.InvalidTransaction, "Cannot execute query because current transaction failed: %s. Expecting ROLLBACK statement", why)
}

// Begin opens a transaction, and has record note it in its session. For one that is in the catalog, session is its key,
// and timeout how long it may stand idle.
func (k *Keeper) Begin(session string, timeout time.Duration, record func(*storev1.Transaction) error) error {
	t := newTransaction(session, timeout, time.Now())
	t.id, t.hold = layout.NewID(), k.Meta.Hold()
	err := record(&storev1.Transaction{Id: t.id, Node: k.Node})
	if err != nil {
		t.hold.Release()
		return err
	}
	t.hold.Narrow(k.Meta.Known()) // Its statements hold what they read themselves.
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.open == nil {
		k.open = map[string]*transaction{}
	}
	k.open[t.id] = t
	return nil
}

// Admit fails if the node has no room for another transaction.
func (k *Keeper) Admit() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.open) >= maxOpen {
		return cherr.New(cherr.LimitExceeded, "Node %s has %d open transactions", k.Node, maxOpen)
	}
	return nil
}

// Transact does what a statement asks of its transaction.
func (k *Keeper) Transact(ctx context.Context, req *clusterv1.TransactRequest) *clusterv1.TransactResponse {
	resp := &clusterv1.TransactResponse{}
	if err := k.keepSources(ctx, req); err != nil {
		k.Rollback(req.Transaction)
		resp.Exception = cherr.Encode(err)
		return resp
	}
	ended, err := k.note(req, resp)
	if ended != nil && err == nil && req.Action == clusterv1.Action_ACTION_COMMIT {
		err = k.commit(context.WithoutCancel(ctx), ended, resp)
	} else if ended != nil {
		k.discard(ended)
	}
	resp.Exception = cherr.Encode(err)
	return resp
}

// keepSources holds the versions of tables that a statement's steps copy parts from, before the statement lets go of them.
func (k *Keeper) keepSources(ctx context.Context, req *clusterv1.TransactRequest) error {
	k.mu.Lock()
	t := k.open[req.Transaction]
	k.mu.Unlock()
	for _, op := range req.Steps {
		if move := op.GetMoveParts(); t != nil && move != nil && move.At != nil {
			if err := t.hold.KeepForCommit(ctx, move.TableId, move.GetAt()); err != nil {
				return err
			}
		}
	}
	return nil
}

// note changes a transaction, and returns it if that has ended it.
func (k *Keeper) note(req *clusterv1.TransactRequest, resp *clusterv1.TransactResponse) (ended *transaction, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	t := k.open[req.Transaction]
	if t == nil {
		return nil, ErrFailed("one of its statements has failed, it has expired, or its node has been restarted")
	}
	t.used = time.Now()
	switch req.Action {
	case clusterv1.Action_ACTION_READ, clusterv1.Action_ACTION_WRITE:
		t.running[req.Statement] = req.Action == clusterv1.Action_ACTION_WRITE
		resp.Written = slices.Collect(maps.Keys(t.written))
		return nil, nil
	case clusterv1.Action_ACTION_FINISH:
		if err = t.finish(req); err == nil {
			return nil, nil
		}
	case clusterv1.Action_ACTION_COMMIT:
		if t.writing() {
			err = ErrFailed("COMMIT came before one of its statements had ended")
		}
	}
	delete(k.open, t.id)
	return t, err
}

// Rollback ends a transaction, unless it has ended or is being committed.
func (k *Keeper) Rollback(id string) {
	if t, _ := k.note(&clusterv1.TransactRequest{Transaction: id, Action: clusterv1.Action_ACTION_ROLLBACK}, nil); t != nil {
		k.discard(t)
	}
}

// discard deletes the packs of a transaction that has never been sent to metad.
func (k *Keeper) discard(t *transaction) {
	defer t.hold.Release()
	ticket := k.Meta.Begin(k.Meta.Known())
	ticket.Adopt(t.packs)
	ticket.Close()
}

// Run rolls back abandoned transactions, and all that are open when ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for watched.Receive(ctx, time.After(tendEvery)) {
		open := k.list()
		if len(open) == 0 {
			continue
		}
		head, err := k.Meta.Current(ctx) // After the list, so that it has the BEGIN of each.
		if err != nil {
			continue
		}
		for _, t := range open {
			k.mu.Lock()
			abandoned := t.abandoned(head.Records.Sessions[t.session], time.Now())
			k.mu.Unlock()
			if abandoned {
				k.Rollback(t.id)
			}
		}
	}
	var all sync.WaitGroup
	for _, t := range k.list() {
		all.Go(func() { k.Rollback(t.id) })
	}
	all.Wait()
}

func (k *Keeper) list() []*transaction {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.open))
}
