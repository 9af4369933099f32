// Package door takes a client's statement, whatever protocol it came by, through the same steps: it authenticates the client, parses
// the statement, chooses the version that it runs at, admits it, and dispatches it to its handler. It is the one place where a
// client's statement is run again (retry.go). It also keeps sessions and transactions.
package door

import (
	"context"
	"io"
	"log/slog"
	"net/http"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/door/session"
	"github.com/tidehouse/tidehouse/compute/internal/door/txn"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
)

// Door runs statements on one node, across restarts of its engine. It is safe for concurrent use.
type Door struct {
	// ReadOnlyGroup names the node's compute group, if the node changes nothing.
	ReadOnlyGroup string
	// Node is this node's id.
	Node string

	Meta         *meta.Client
	Activity     *activity.Log
	Gate         *admission.Gate
	Sessions     *session.Keeper
	Transactions txn.Router
	// Backend waits for the node's engine to run. It fails with ErrUnavailable if that takes too long.
	Backend func(context.Context) (*Backend, error)
	Log     *slog.Logger
}

// Backend is what the door needs of one run of the engine.
type Backend struct {
	Engine *engine.Engine
	// Defaults are the settings that the engine knows.
	Defaults settings.Defaults
	// Resolver binds the names in SQL to a version of the catalog.
	Resolver *resolve.Resolver
	// Handlers comes from Routes.
	Handlers map[parse.Kind]command.Handler
	// Inserts does this node's shares of other nodes' inserts.
	Inserts *insert.Pipeline
	// Failing reports whether the engine runs, but cannot run a trivial query.
	Failing func() bool
	// LostTo reports whether a statement failed because the engine or its disk was lost. Another backend is then on its way.
	LostTo func(context.Context, error) bool
}

// Request is a statement and what comes with it.
type Request struct {
	Client  *Client
	Input   resolve.Input
	Session Session
	command.Payload
	// Account has what the request holds of the node's budget, if a client sent it.
	Account *admission.Account
	// ReadOnly refuses any change, as the setting does.
	ReadOnly bool
	// Reply takes the result, once, unless there is an error first. body may be nil, and may break off. With a Wire it gets no body, and
	// is called only for statements that are not reads.
	Reply func(header http.Header, body io.Reader) error
}

// Execute runs a request.
func (d *Door) Execute(ctx context.Context, req Request) error {
	x := &execution{door: d, req: req, parsed: parse.New(req.Input.SQL), output: command.NewOutput(req.Reply)}
	// This comes before the session is touched, since a client that gets ErrUnavailable may send the same request to another node.
	if err := x.awaitBackend(ctx); err != nil {
		return err
	}
	if req.Session.ID != "" {
		key := sessionKey(req)
		defer d.Sessions.Use(key, req.Session.Timeout)()
		if req.Session.Close {
			defer func() { _ = d.Sessions.Close(context.WithoutCancel(ctx), key) }() // Failing that, it expires.
		}
	}
	return x.recorded(ctx, x.run)
}
