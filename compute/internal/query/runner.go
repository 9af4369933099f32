// Package query gives a statement one version of the tables that it reads, on this node or spread over several.
package query

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	"github.com/tidehouse/tidehouse/compute/internal/mount"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/compute/internal/systables"
	"github.com/tidehouse/tidehouse/internal/sqltext"
)

// Runner runs statements on one node's engine. It is safe for concurrent use.
type Runner struct {
	Node          string
	Engine        *engine.Engine
	Meta          *meta.Client
	Mounts        *mount.Manager
	Peers         *Peers
	SplitMinBytes uint64
	Log           *slog.Logger

	volatile map[string]bool
}

// Init asks the engine which of its functions are not deterministic. It comes before any other use.
func (r *Runner) Init(ctx context.Context) error {
	rows, err := r.Engine.Rows(ctx, "SELECT name FROM system.functions WHERE NOT is_aggregate AND NOT ifNull(deterministic, 0)")
	r.volatile = map[string]bool{}
	for _, row := range rows {
		r.volatile[strings.ToLower(row[0])] = true
	}
	return err
}

// Mode is how a statement may be run.
type Mode int

const (
	// Repeatable statements may be spread over nodes, and so may be run more than once.
	Repeatable Mode = iota
	// Once runs a statement one time, with every table whole on this node.
	Once
	// ShapeOnly is Once over tables without their rows.
	ShapeOnly
)

// Bound is a statement whose tables are pinned.
type Bound struct {
	query *statement.Query
	names map[string]string // the engine's names for the user's databases
	// Nodes counts those that take part, this one included.
	Nodes int
	again bool
}

// Database returns the engine's name for one of the user's databases.
func (b *Bound) Database(name string) string {
	if internal, ok := b.names[name]; ok {
		return internal
	}
	return engine.EmptyDatabase
}

// Request returns the statement for the engine. target replaces an INSERT's table.
func (b *Bound) Request(target string) (string, url.Values) {
	sql := b.query.Render(b.names, target)
	params := b.query.ParamsFor(sql, b.Database(b.query.Database))
	if b.Nodes > 1 {
		params.Set("distributed_product_mode", "global")
		if b.query.Subquery() {
			params.Set("prefer_global_in_and_join", "1")
		}
	}
	if b.again && params.Has("query_id") {
		params.Set("replace_running_query", "1") // The last run may not have ended yet.
	}
	return sql, params
}

// Expose makes the pinned tables of the current database readable in another of the engine's too, except
// for one name. The engine looks up a mutation's tables in the database of the table that it changes.
func (r *Runner) Expose(ctx context.Context, b *Bound, database, except string) error {
	for _, t := range b.query.Tables {
		if name := t.Def.Name; t.Def.Database == b.query.Database && name != except {
			if err := r.Mounts.Link(ctx, b.Database(t.Def.Database), name, database); err != nil {
				return err
			}
		}
	}
	return nil
}

// Rows runs a query on this node and returns its whole result as text.
func (r *Runner) Rows(ctx context.Context, head *meta.Head, s *statement.Statement) (rows [][]string, err error) {
	q, err := statement.Analyze(s, head)
	if err != nil {
		return nil, err
	}
	err = r.Run(ctx, head, q, Once, func(ctx context.Context, b *Bound) (err error) {
		sql, params := b.Request("")
		params.Del("query_id")
		rows, err = r.Engine.UserRows(ctx, sql, params)
		return err
	})
	return rows, err
}

// Deterministic reports whether SQL calls only functions that give the same answer each time.
func (r *Runner) Deterministic(sql string) bool {
	t := sqltext.Parse(sql)
	for i := range t.Len() {
		if t.At(i+1).Is("(") && r.volatile[strings.ToLower(t.At(i).Value())] {
			return false
		}
	}
	return true
}

// Delivered marks an error after which a statement must not be run again, since part of its result is out.
type Delivered struct{ Err error }

func (d Delivered) Error() string { return d.Err.Error() }
func (d Delivered) Unwrap() error { return d.Err }

// Run pins the tables that q reads, at head, for as long as run takes. If a spread run fails, it is run
// again: without the node at fault, or else on this node alone, which is always right.
func (r *Runner) Run(ctx context.Context, head *meta.Head, q *statement.Query, mode Mode, run func(context.Context, *Bound) error) error {
	pl := planner{self: r.Node, engine: r.Engine.ID(), splitMin: r.SplitMinBytes, shapeOnly: mode == ShapeOnly}
	pl.spread = mode == Repeatable && len(q.Tables) > 0 && q.Spreadable(r.volatile)
	for again := false; ; again = true {
		pl.placement = r.Meta.Placement.Get()
		p := pl.plan(q.Tables)
		b := &Bound{query: q, names: map[string]string{}, Nodes: 1 + len(p.peers), again: again}
		err := r.attempt(ctx, head, p, b, run)
		var peer *peerError
		switch {
		case err == nil:
			return nil
		case len(p.peers) == 0, ctx.Err() != nil, errors.As(err, &Delivered{}), errors.Is(err, engine.ErrUnreachable), errors.Is(err, meta.ErrGone),
			cherr.Has(err, cherr.SyntaxError, cherr.UnknownFunction, cherr.UnknownFormat, cherr.UnknownSetting, cherr.TimeoutExceeded,
				cherr.MemoryLimitExceeded, cherr.QueryWasCancelled, cherr.DuplicateQueryID):
			return b.unmask(err)
		case errors.As(err, &peer):
			pl.failed = append(pl.failed, peer.node)
		case !again && lostConnection(err): // The next pins will tell which node it was.
		default:
			r.Log.Info("running a query on one node, since it failed on several", "code", int(cherr.From(err).Code))
			pl.spread = false
		}
	}
}

func lostConnection(err error) bool {
	const attemptToReadAfterEOF, socketTimeout, allConnectionTriesFailed = 32, 209, 279
	return cherr.Has(err, cherr.NetworkError, attemptToReadAfterEOF, socketTimeout, allConnectionTriesFailed)
}

func (r *Runner) attempt(ctx context.Context, head *meta.Head, p plan, b *Bound, run func(context.Context, *Bound) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	pinned := make(chan struct{}, len(p.peers))
	for _, peer := range p.peers {
		go func() {
			err := r.Peers.hold(ctx, peer, slices.Collect(maps.Values(p.snapshots)), func() { pinned <- struct{}{} })
			cancel(&peerError{node: peer.Id, err: err})
		}()
	}
	for _, database := range b.query.Databases {
		b.names[database] = engine.EmptyDatabase
		if spec := p.snapshots[database]; spec != nil {
			pin, err := r.Mounts.Pin(ctx, spec)
			if err != nil {
				return err
			}
			defer pin.Release()
			b.names[database] = pin.Database()
		}
	}
	if len(b.query.System) > 0 {
		name, drop, err := systables.Create(ctx, r.Engine, r.Meta, head, b.query.System)
		if err != nil {
			return err
		}
		defer drop()
		b.names[statement.SystemDatabase] = name
	}
	for range p.peers {
		select {
		case <-pinned:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	err := run(ctx, b)
	if err != nil && ctx.Err() != nil && !errors.As(err, &Delivered{}) {
		return context.Cause(ctx)
	}
	return err
}

// unmask puts the user's database names back into an exception.
func (b *Bound) unmask(err error) error {
	var exception *cherr.Error
	if errors.As(err, &exception) {
		users := map[string]string{}
		for _, name := range slices.Backward(append(b.query.Databases, statement.SystemDatabase)) {
			users[b.names[name]] = name
		}
		exception.Text = engine.Unmask(exception.Text, users, b.query.Database)
	}
	return err
}
