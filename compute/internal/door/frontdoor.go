// Package door runs users' statements, whatever protocol they came by. Reads go to the engine over a
// snapshot; everything else ends in one commit, or in no change.
package door

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/door/session"
	"github.com/tidehouse/tidehouse/compute/internal/door/txn"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/iceberg"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka/ingest"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/read/functions"
	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Door runs statements on one node. It is safe for concurrent use.
type Door struct {
	// Node is this node's id.
	Node      string
	Peers     *peers.Pool
	Cluster   *peers.Cluster
	Activity  *activity.Log
	Mounts    *mount.Manager
	Functions *functions.Registry
	// Defaults are the settings that the engine knows.
	Defaults settings.Defaults
	// EngineViews are the engine's own, such as those of information_schema.
	EngineViews []*meta.Table
	// SplitMinBytes is the size from which a table is read in shares on several nodes.
	SplitMinBytes uint64
	Log           *slog.Logger
	Engine        *engine.Engine
	Meta          *meta.Client
	Runner        *exec.Runner
	Writer        *scratch.Writer
	Kafka         *ingest.Sink
	Iceberg       *iceberg.Ingester
	Inserts       *insert.Pipeline
	Worker        *rewrite.Worker
	Sessions      *session.Keeper
	Gate          *admission.Gate
	// Transactions has those that began on this node.
	Transactions *txn.Keeper
	// ReadOnlyGroup names the node's compute group, if the node changes nothing.
	ReadOnlyGroup string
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

	// visit is the statement's part in its session's transaction, or nil outside one.
	visit *visit
	// pass is its way through the gate, or nil for work that is not a client's own.
	pass *admission.Pass
	// firstVersion is the one at which it first waited for mutations, or 0.
	firstVersion uint64
}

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
		c := &call{Door: d, Request: req, Scope: scope.Scope{Hold: d.Meta.Hold(), Entry: entry, Views: d.EngineViews}}
		err := c.explainStale(c.try(ctx))
		req.visit = c.visit
		if errors.Is(err, errWaited) && !req.Consumed() { // Others have made progress, so this is no race that could go on for ever.
			tries, req.firstVersion = 0, cmp.Or(req.firstVersion, c.Head.Version)
			continue
		}
		// These come before anything is sent or changed. An INSERT's data can be read only once.
		again := errors.Is(err, errQueued) || !req.Consumed() && (errors.Is(err, scope.ErrRace) || meta.Outdated(err) || errors.Is(err, meta.ErrGone) || c.mayGoStale(err))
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
	if c.Head, err = c.Meta.Current(ctx); meta.Unavailable(err) {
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
	defer c.Hold.Release()
	if err := c.start(ctx); err != nil {
		return err
	}
	c.Entry.Note(func(q *clusterv1.Query) {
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
	if err = c.dispatch(ctx); errors.Is(err, parse.ErrUnknownForm) {
		return c.explainRefusal(ctx)
	}
	// What looks unsupported token by token may be no SQL at all. The engine's own errors have a header.
	var exception *cherr.Error
	if errors.As(err, &exception) && exception.Code == cherr.NotImplemented && exception.Header == nil && c.Data == nil && resolve.Mask(c.SQL) == c.SQL {
		if _, unreadable := c.Engine.Format(ctx, c.SQL); cherr.Has(unreadable, cherr.SyntaxError) {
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
