package door

import (
	"cmp"
	"context"
	"net/url"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/account"
	"github.com/tidehouse/tidehouse/compute/internal/command/query"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// call is a request being run against one version of the catalog.
type call struct {
	*Door
	Request
	scope.Scope
	// stale is set if metad is away, to the version that is read then. head is then the newest that the node knows.
	stale *meta.Head
	// session is the call's own copy. inherited is the settings that it and the user's profile give.
	session   *storev1.Session
	inherited url.Values
}

// done replies to a statement without a result, unless it failed with another error than those to be ignored.
func (c *call) done(err error, ignored ...cherr.Code) error {
	if err != nil && !cherr.Has(err, ignored...) {
		return err
	}
	return c.Reply(nil, nil)
}

// when returns the codes if the condition holds.
func when(condition bool, codes ...cherr.Code) []cherr.Code {
	if condition {
		return codes
	}
	return nil
}

// handled adapts a handler to the call.
func (c *call) handled(handler command.Handler) func(context.Context) error {
	return func(ctx context.Context) error {
		req := command.Request{Scope: c.Scope, Payload: c.Payload, FirstVersion: cmp.Or(c.firstVersion, c.Head.Version)}
		req.Origin = scope.Origin{User: c.Client.User, AccountID: c.Client.account.GetId(), Input: c.Input, SessionParams: c.session.Params}
		req.Pass = c.pass
		if c.visit != nil {
			req.Transaction = c
		}
		req.Output, req.Stale = command.NewOutput(c.Reply), c.stale != nil
		if c.readOnly() {
			req.ReadOnly = c.errReadOnly()
		}
		result, err := handler(ctx, req)
		switch err = req.Output.Finish(err); {
		case err != nil, result.Sent:
			return err
		case result.WaitFor != nil:
			return c.awaitMutations(ctx, result.WaitFor)
		case result.Answer != nil:
			return c.read(ctx, result.Answer)
		}
		return c.Reply(result.Header, nil)
	}
}

func (c *call) read(ctx context.Context, s *resolve.Statement) error {
	return c.handled(func(ctx context.Context, req command.Request) (command.Result, error) {
		req.Scope = req.With(s)
		return query.Handlers{Engine: c.Engine, Runner: c.Runner}.Select(ctx, req)
	})(ctx)
}

func (c *call) accounts() account.Handlers {
	return account.Handlers{Engine: c.Engine, Meta: c.Meta, Defaults: c.Defaults}
}

func (c *call) checkSettings(ctx context.Context, params url.Values) error {
	return c.accounts().CheckSettings(ctx, params)
}

func (c *call) answer(ctx context.Context, cur *sqltext.Cursor, selected string) error {
	return c.handled(func(_ context.Context, req command.Request) (command.Result, error) {
		return req.AnswerWith(cur, selected)
	})(ctx)
}
