// Package exec gives a statement one version of the tables that it reads, on this node or spread over several.
package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command/systables"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Runner runs statements on one node's engine. It is safe for concurrent use.
type Runner struct {
	Node          string
	Engine        *engine.Engine
	Meta          *meta.Client
	Mounts        *mount.Manager
	Peers         *Peers
	SplitMinBytes uint64
	// CacheBytes is what the engine may cache.
	CacheBytes uint64
	Log        *slog.Logger

	// Activity is the node's record of its clients' statements.
	Activity *activity.Log
	// Consumers is its record of what it reads from Kafka.
	Consumers *kafka.Board
	// History returns its samples of its own figures.
	History func(context.Context, *clusterv1.HistoryRequest) []*clusterv1.Sample

	// read is the columns of this node's latest queries.
	read *lru.Cache[column, bool]
	// trusted has, for shapes of queries, the time until which they are taken not to be scans.
	trusted   *lru.Cache[uint64, time.Time]
	builtin   builtin
	functions functions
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

// Expose makes the pinned tables of the current database readable in another of the engine's too, except
// for one name. The engine looks up a mutation's tables in the database of the table that it changes.
func (r *Runner) Expose(ctx context.Context, b *Bound, database, except string) error {
	for _, s := range b.query.Sources {
		if s.Database == b.query.Database && s.Name != except {
			if err := r.Mounts.Link(ctx, b.Current(), s.Name, database); err != nil {
				return err
			}
		}
	}
	return nil
}

// Delivered marks an error after which a statement must not be run again, since part of its result is out.
type Delivered struct{ Err error }

func (d Delivered) Error() string { return d.Err.Error() }
func (d Delivered) Unwrap() error { return d.Err }

// Run pins the tables that q reads, at head, for as long as run takes. If a spread run fails, it is run
// again: without the node at fault, or else on this node alone, which is always right.
func (r *Runner) Run(ctx context.Context, head *meta.Head, q *resolve.Query, mode Mode, run func(context.Context, *Bound) error) error {
	if err := r.syncFunctions(ctx); err != nil {
		return err
	}
	pl := r.planner(q, mode)
	drop, err := r.createSystem(ctx, head, q, pl.system)
	defer drop()
	if err == nil {
		pl.lakes, err = r.readLakes(ctx, q)
	}
	if err != nil {
		return err
	}
	columns, bytes := columnsOf(q)
	for again, scrubbed := false, false; ; again = true {
		pl.placement = r.Meta.Placement.Get()
		p := pl.plan(q)
		b := p.root
		b.again, b.warm = again, r.warm(columns, bytes, b.Nodes)
		sparing := run
		if mode != ShapeOnly && bytes > r.CacheBytes*uint64(b.Nodes) {
			sparing = r.sparingCache(columns, run)
		}
		err := r.attempt(ctx, p, sparing)
		if !scrubbed && len(columns) > 0 && looksDamaged(err) {
			if r.scrub(ctx, p.peers, columns); mode == Repeatable && !errors.As(err, &Delivered{}) {
				scrubbed = true
				continue
			}
		}
		var peer *peerError
		switch {
		case err == nil:
			for i := 0; mode != ShapeOnly && i < len(columns); i++ {
				r.read.Add(columns[i], true)
			}
			return nil
		case len(p.peers) == 0, ctx.Err() != nil, errors.As(err, &Delivered{}), errors.Is(err, engine.ErrUnreachable), errors.Is(err, meta.ErrGone),
			isUsersMistake(err), cherr.Has(err, cherr.TimeoutExceeded, cherr.MemoryLimitExceeded, cherr.QueryWasCancelled, cherr.DuplicateQueryID):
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

func (r *Runner) planner(q *resolve.Query, mode Mode) planner {
	return planner{
		self: r.Node, engine: r.Engine.ID(), splitMin: r.SplitMinBytes, shapeOnly: mode == ShapeOnly, placement: r.Meta.Placement.Get(),
		name: r.Mounts.Name, source: r.Engine.DictionarySource, system: map[*resolve.Query]string{}, volatile: r.volatile(), now: time.Now().Unix(),
		functions: r.functions.records.Load(),
		spread:    mode == Repeatable && mayReadBytes(q, r.SplitMinBytes) && q.Spreadable(r.functions.all.Load()),
	}
}

// mayReadBytes reports whether a query may read a table of at least this size. If not, its shape need not be looked at.
func mayReadBytes(q *resolve.Query, least uint64) bool {
	return slices.ContainsFunc(q.Sources, func(s resolve.Source) bool {
		if s.Table == nil {
			return s.Inner != nil && mayReadBytes(s.Inner, least)
		}
		_, _, bytes := s.Table.Totals()
		return bytes >= least || s.Lake != nil
	})
}

// Distribution says in a line on how many nodes a query would run now, and why.
func (r *Runner) Distribution(ctx context.Context, q *resolve.Query) (_ string, err error) {
	pl := r.planner(q, Repeatable)
	if pl.lakes, err = r.readLakes(ctx, q); err != nil {
		return "", err
	}
	if nodes := pl.plan(q).root.Nodes; nodes > 1 {
		return fmt.Sprintf("Distributed over %d nodes, each scanning the buckets that it owns", nodes), nil
	}
	if obstacle := q.Obstacle(r.functions.all.Load()); obstacle != "" {
		return "Not distributed: the query uses " + obstacle, nil
	}
	return fmt.Sprintf("Not distributed: no table has %d bytes or more and parts on another node", r.SplitMinBytes), nil
}

// createSystem makes the system tables that a query and those inside it read, and notes where. The caller drops them in any case.
func (r *Runner) createSystem(ctx context.Context, head *meta.Head, q *resolve.Query, made map[*resolve.Query]string) (drop func(), err error) {
	var drops []func()
	settings := q.Settings
	for queue := []*resolve.Query{q}; len(queue) > 0 && err == nil; queue = queue[1:] {
		q := queue[0]
		queue = append(queue, q.Feeds...)
		for _, s := range q.Sources {
			if s.Inner != nil {
				queue = append(queue, s.Inner)
			}
		}
		if head := cmp.Or(q.Head, head); len(q.System) > 0 {
			cluster := systables.Cluster{
				Meta: r.Meta, Head: head, Catalog: r.Catalog(head), Caller: q.Caller, Settings: settings, Queries: r.ClusterQueries, Consumers: r.clusterConsumers, Node: r.Node,
				EngineColumns: r.builtin.columns, History: r.clusterHistory, SplitMinBytes: r.SplitMinBytes,
			}
			if made[q], drop, err = systables.Create(ctx, r.Engine, cluster, q.System); err == nil {
				drops = append(drops, drop)
			}
		}
	}
	return func() {
		for _, drop := range drops {
			drop()
		}
	}, err
}

// isUsersMistake reports whether the engine cannot read the user's text. Another node's complaint is about the engine's reprint of it.
func isUsersMistake(err error) bool {
	return cherr.Has(err, cherr.SyntaxError, cherr.UnknownFunction, cherr.UnknownFormat, cherr.UnknownSetting) &&
		!strings.Contains(cherr.From(err).Text, "Received from ")
}

func lostConnection(err error) bool {
	const attemptToReadAfterEOF, socketTimeout, allConnectionTriesFailed = 32, 209, 279
	return cherr.Has(err, cherr.NetworkError, attemptToReadAfterEOF, socketTimeout, allConnectionTriesFailed)
}

func (r *Runner) attempt(ctx context.Context, p plan, run func(context.Context, *Bound) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	pinned := make(chan struct{}, len(p.peers))
	for _, peer := range p.peers {
		go func() {
			err := r.Peers.hold(ctx, peer, p.snapshots, func() { pinned <- struct{}{} })
			cancel(&peerError{node: peer.Id, err: err})
		}()
	}
	for _, spec := range slices.Concat(p.snapshots, p.local) {
		pin, err := r.Mounts.Pin(ctx, spec)
		if err != nil {
			return err
		}
		defer pin.Release()
		maps.Copy(p.root.users, pin.Databases())
	}
	for range p.peers {
		select {
		case <-pinned:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	err := run(ctx, p.root)
	if err != nil && ctx.Err() != nil && !errors.As(err, &Delivered{}) {
		return context.Cause(ctx)
	}
	return err
}
