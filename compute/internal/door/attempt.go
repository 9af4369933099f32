package door

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/ddl"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// attempt is a request at one version of the catalog. begin fills it in, and handlers then get copies of its scope.
type attempt struct {
	x *execution
	scope.Scope
	session *clientSession
	// stale says that metad is away. Head is then the newest version that the node knows, and Source the last that it knows whole.
	stale   bool
	handler command.Handler
	// answer is set once only a query is left to run. That is the statement itself, or one that its handler has made.
	answer *resolve.Statement
}

// run begins the attempt, unless it has run before, and has its handler run it.
func (a *attempt) run(ctx context.Context) ending {
	var (
		interrupted interruption
		err         error
	)
	if a.handler == nil {
		interrupted, err = a.begin(ctx)
	}
	if err == nil && interrupted == notInterrupted {
		interrupted, err = a.dispatch(ctx)
	}
	if err == nil {
		return ending{interrupted: interrupted}
	}
	if a.stale {
		err = explainStale(err, a.Source)
	}
	ended := ending{
		err:         err,
		reads:       a.x.parsed.Is(parse.Reads),
		answering:   a.answer != nil,
		consumed:    a.x.req.Consumed(),
		replyBegun:  a.x.output.Begun(),
		mayGoStale:  a.mayGoStale(ctx, err),
		backendLost: func() bool { return a.x.backend.LostTo(ctx, err) },
	}
	if next, again := exec.NextAttempt(a.Attempt, err); again {
		ended.elsewhere = &next
	}
	return ended
}

// begin takes the statement up to its handler.
func (a *attempt) begin(ctx context.Context) (interruption, error) {
	if err := a.open(ctx); err != nil {
		return notInterrupted, err
	}
	a.Entry.Note(func(q *clusterv1.Query) {
		q.Database, q.LogComment = activity.Text(a.Database), activity.Text(a.Settings["log_comment"])
	})
	if !a.Is(parse.SkipsQueue) {
		if waited, err := a.x.pass.Admit(ctx, limitsOf(a.Statement)); err != nil || waited {
			return waitedInQueue, err
		}
	}
	var err error
	if a.Scope, err = chooseVersions(ctx, a.x.door.Meta, a.Scope); err != nil {
		return notInterrupted, err
	}
	if err := a.restrictions().refuse(a.Statement); err != nil {
		return notInterrupted, a.explain(ctx, err)
	}
	if a.Kind == parse.CreateTable && a.Caller.Temporary == "" && ddl.CreatesTemporary(a.Cursor()) {
		return sessionChanged, a.session.openTemporary(ctx, a.Scope)
	}
	a.handler = a.route()
	return notInterrupted, nil
}

// open finds the current version, and prepares the statement under its accounts and sessions.
func (a *attempt) open(ctx context.Context) error {
	head, err := a.x.door.Meta.Current(ctx)
	if meta.Unavailable(err) {
		return a.openStale(ctx, err)
	}
	if err != nil {
		return err
	}
	a.Head, a.Source = head, head
	if a.Written, err = a.x.joinTransaction(ctx, head); err != nil {
		return err
	}
	a.x.req.Client.confirm(head)
	return a.prepare()
}

// prepare gives the attempt its statement and its session, as they are at Head.
func (a *attempt) prepare() error {
	x := a.x
	p, err := prepare(x.req, x.parsed, a.Head, x.backend.Defaults, x.backend.Engine.Spilling)
	if err != nil {
		return err
	}
	a.Statement = p.statement
	a.session = &clientSession{
		meta: x.door.Meta, keeper: x.door.Sessions, client: x.req.Client, options: x.req.Session, key: sessionKey(x.req),
		record: p.session, inherited: p.inherited,
	}
	return nil
}

func (a *attempt) restrictions() restrictions {
	return restrictions{byMethod: a.x.req.ReadOnly, readOnlyGroup: a.x.door.ReadOnlyGroup, inTransaction: a.x.txn != nil}
}
