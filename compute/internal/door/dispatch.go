package door

import (
	"cmp"
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/model"
)

// route returns the statement's handler. Those that change the client's session or its transaction are the door's own.
// Every kind has one but Unknown and Empty, which have been refused.
func (a *attempt) route() command.Handler {
	backend := a.x.backend
	switch a.Kind {
	case parse.Set:
		return setter{session: a.session, defaults: backend.Defaults, engine: backend.Engine}.set
	case parse.SetRole:
		return a.session.setRole
	case parse.Use:
		return a.session.use
	case parse.Begin, parse.Commit, parse.Rollback:
		return transactionControl{session: a.session, keeper: a.x.door.Transactions.Keeper, open: a.x.txn, restrictions: a.restrictions()}.run
	case parse.Select, parse.Describe:
		a.answer = a.Statement
	}
	return backend.Handlers[a.Kind]
}

// dispatch runs the handler, and does what its result asks for.
func (a *attempt) dispatch(ctx context.Context) (interruption, error) {
	result, err := a.handler(ctx, a.request())
	if err == nil && result.Answer != nil {
		// From here on, running the attempt again runs only the query, since the handler may have had an effect.
		a.handler, a.answer = a.x.backend.Handlers[parse.Select], result.Answer
		result, err = a.handler(ctx, a.request())
	}
	switch {
	case err != nil:
		return notInterrupted, a.explain(ctx, err)
	case result.WaitFor != nil:
		return waitedForMutations, a.awaitMutations(ctx, result.WaitFor)
	case result.Sent:
		return notInterrupted, nil
	}
	if a.x.txn != nil {
		if err := a.x.txn.BeforeReply(ctx); err != nil {
			return notInterrupted, err
		}
	}
	return notInterrupted, a.x.req.Reply(result.Header, nil)
}

// request returns what the handler gets.
func (a *attempt) request() command.Request {
	x, client := a.x, a.x.req.Client
	req := command.Request{
		Scope: a.With(cmp.Or(a.answer, a.Statement)), Payload: x.req.Payload, Output: x.output, Pass: x.pass, Stale: a.stale,
		FirstVersion: cmp.Or(x.firstVersion, a.Head.Version), ReadOnly: a.restrictions().errIfReadOnly(a.Statement),
		Origin: scope.Origin{User: client.User, AccountID: client.account.GetId(), Input: x.req.Input, SessionParams: a.session.record.Params},
	}
	if x.txn != nil {
		req.Transaction = x.txn
	}
	return req
}

// awaitMutations waits until the mutations that are pending in this version of a table have ended. Meanwhile the statement has
// neither a version nor a slot.
func (a *attempt) awaitMutations(ctx context.Context, table *meta.Table) error {
	pending := model.Pending(table.State)
	if len(pending) == 0 {
		return scope.ErrRace
	}
	a.x.firstVersion = cmp.Or(a.x.firstVersion, a.Head.Version)
	a.Hold.Release()
	a.x.pass.Yield()
	_, err := a.x.door.Meta.Await(ctx, func(h *meta.Head) bool {
		t := h.ByID(table.Def.Id)
		return t == nil || !command.PendingBy(t, pending[len(pending)-1].Version)
	})
	return err
}
