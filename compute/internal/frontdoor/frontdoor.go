// Package frontdoor runs users' statements, whatever protocol they came by. Reads go to the engine over a
// snapshot; everything else ends in one commit, or in no change.
package frontdoor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/tidehouse/tidehouse/compute/internal/activity"
	"github.com/tidehouse/tidehouse/compute/internal/admission"
	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/compact"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	"github.com/tidehouse/tidehouse/compute/internal/query"
	"github.com/tidehouse/tidehouse/compute/internal/session"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/compute/internal/txn"
	"github.com/tidehouse/tidehouse/compute/internal/write"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Door runs statements on one node. It is safe for concurrent use.
type Door struct {
	Engine   *engine.Engine
	Meta     *meta.Client
	Runner   *query.Runner
	Writer   *write.Writer
	Worker   *compact.Worker
	Sessions *session.Keeper
	Gate     *admission.Gate
	// Transactions has those that began on this node.
	Transactions *txn.Keeper
	// ReadOnlyGroup names the node's compute group, if the node changes nothing.
	ReadOnlyGroup string

	lanes lanes
}

// Request is a statement and what comes with it.
type Request struct {
	Client  *Client
	Input   statement.Input
	Session Session
	// Wire, if set, runs reads, and inserts without Data, in place of the engine's HTTP interface. Reply then
	// gets no body, and is called only for statements that are not reads.
	Wire engine.Wire
	// Data is an INSERT's data, or nil. It can be read once.
	Data io.Reader
	// External is a multipart form of external tables, or nil. Header then has its Content-Type.
	External *admission.Buffer
	// Account has what the request holds of the node's budget, if a client sent it.
	Account *admission.Account
	// Header goes to the engine.
	Header http.Header
	// ReadOnly refuses any change, as the setting does.
	ReadOnly bool
	// Reply takes the result, once, unless there is an error first. body may be nil, and may break off.
	Reply func(header http.Header, body io.Reader) error

	// visit is the statement's part in its session's transaction, or nil outside one.
	visit *visit
	// pass is its way through the gate, or nil for work that is not a client's own.
	pass *admission.Pass
	// firstVersion is the one at which it first waited for mutations, or 0.
	firstVersion uint64
}

// fed reports whether the request comes with data that can be read only once.
func (r Request) fed() bool { return r.Data != nil || r.Wire != nil && r.Wire.Fed() }

var (
	// errUnparsed means that a statement has a form that the front door does not know.
	errUnparsed = errors.New("unparsed statement")
	// errRace means that another statement changed what this one had looked up. Nothing has been done.
	errRace = errors.New("the statement keeps racing with others on the same table")
)

const maxTries = 50

// Execute runs a request.
func (d *Door) Execute(ctx context.Context, req Request) error {
	if req.Session.ID != "" {
		defer d.Sessions.Use(req.sessionKey(), req.Session.Timeout)()
		if req.Session.Close {
			defer func() { _ = d.Sessions.Close(context.WithoutCancel(ctx), req.sessionKey()) }() // Failing that, it expires.
		}
	}
	return d.recorded(ctx, req, d.gated)
}

func (d *Door) retry(ctx context.Context, req Request, entry *activity.Entry) error {
	for tries := 1; ; tries++ {
		c := &call{Door: d, Request: req, hold: d.Meta.Hold(), entry: entry}
		err := c.explainStale(c.try(ctx))
		req.visit = c.visit
		if errors.Is(err, errWaited) && !req.fed() { // Others have made progress, so this is no race that could go on for ever.
			tries, req.firstVersion = 0, cmp.Or(req.firstVersion, c.head.Version)
			continue
		}
		// These come before anything is sent or changed. An INSERT's data can be read only once.
		again := errors.Is(err, errQueued) || !req.fed() && (errors.Is(err, errRace) || meta.Outdated(err) || errors.Is(err, meta.ErrGone) || c.mayGoStale(err))
		if again && tries < maxTries {
			continue
		}
		if c.leaveTransaction(ctx, err); c.Statement == nil {
			return err
		}
		return unmasked(err, c.Database)
	}
}

// start finds the current version, and reads the statement.
func (c *call) start(ctx context.Context) (err error) {
	if c.head, err = c.Meta.Current(ctx); meta.Unavailable(err) {
		return c.prepareStale(err)
	}
	if err != nil {
		return err
	}
	if err := c.joinTransaction(ctx); err != nil {
		return err
	}
	return c.prepare()
}

func (c *call) try(ctx context.Context) (err error) {
	defer c.hold.Release()
	if err := c.start(ctx); err != nil {
		return err
	}
	c.entry.Note(func(q *clusterv1.Query) {
		q.Database, q.LogComment = activity.Text(c.Database), activity.Text(c.Settings["log_comment"])
	})
	if err := c.admit(ctx); err != nil {
		return err
	}
	if err := c.chooseVersions(ctx); err != nil {
		return err
	}
	if err := c.narrowToChanges(ctx); err != nil {
		return err
	}
	if err = c.dispatch(ctx); errors.Is(err, errUnparsed) {
		return c.explainRefusal(ctx)
	}
	// What looks unsupported token by token may be no SQL at all. The engine's own errors have a header.
	var exception *cherr.Error
	if errors.As(err, &exception) && exception.Code == cherr.NotImplemented && exception.Header == nil && c.Data == nil && statement.Mask(c.SQL) == c.SQL {
		if _, unreadable := c.format(ctx, c.SQL); cherr.Has(unreadable, cherr.SyntaxError) {
			return unreadable
		}
	}
	return err
}

// unmasked takes the engine's names out of an exception.
func unmasked(err error, database string) error {
	var exception *cherr.Error
	if errors.As(err, &exception) {
		exception.Text = engine.Unmask(exception.Text, nil, database)
	}
	return err
}
