package door

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/door/txn"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// execution is a request on its way, with all that lasts from one attempt to the next.
type execution struct {
	door    *Door
	backend *Backend
	req     Request
	parsed  parse.Statement
	output  *command.Output
	// entry is its row in system.processes, and pass its way through the node's queue.
	entry *activity.Entry
	pass  *admission.Pass
	// txn is its part in its session's transaction, or nil outside one.
	txn *txn.Statement
	// firstVersion is the version at which it first waited for mutations, or 0.
	firstVersion uint64
}

func (x *execution) awaitBackend(ctx context.Context) error {
	b, err := x.door.Backend(ctx)
	if err != nil {
		return err
	}
	if b.Failing() && !x.parsed.Is(parse.Supervises) {
		return ErrFailing
	}
	x.backend = b
	return nil
}

// run takes the request through the node's queue, to its end.
func (x *execution) run(client context.Context) error {
	ctx, pass := x.door.Gate.Begin(client, x.req.Client.User, x.queryID())
	defer pass.End()
	pass.Watch(x.req.Account)
	x.pass = pass

	last, err := x.attemptUntilDone(ctx)
	err = x.output.Finish(err)
	x.leaveTransaction(ctx, last.Head, err)
	if err != nil && ctx.Err() != nil && client.Err() == nil { // One of the queue's limits has ended it.
		x.backend.Engine.KillQuery(ctx, x.queryID())
	}
	if last.Statement == nil {
		return err
	}
	return engine.UnmaskError(err, last.Database)
}

// attemptUntilDone is the one loop around a client's statement. It returns the last attempt, and how that failed.
func (x *execution) attemptUntilDone(ctx context.Context) (*attempt, error) {
	var history retries
	a := x.newAttempt()
	defer func() { a.Hold.Release() }()
	for {
		a.Attempt = history.spread
		ended := a.run(ctx)
		var next retry
		if history, next = history.after(ended); history.spread.OneNode && !a.Attempt.OneNode {
			x.door.Log.Info("running a query on one node, since it failed on several", "code", int(cherr.From(ended.err).Code))
		}
		switch next {
		case noRetry:
			return a, ended.err
		case atSameVersion:
			continue
		case onNewBackend:
			if err := x.awaitBackend(ctx); err != nil {
				return a, err
			}
		}
		a.Hold.Release()
		a = x.newAttempt()
	}
}

func (x *execution) newAttempt() *attempt {
	return &attempt{x: x, Scope: scope.Scope{Hold: x.door.Meta.Hold(), Entry: x.entry, Resolver: x.backend.Resolver}}
}
