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
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/functions"
	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
)

// SystemTables makes the tables of the system database that describe the cluster.
type SystemTables interface {
	// Create makes a database in the engine that has the tables in q.System, as q's user may see them at head. settings are those
	// of the outermost statement. Unless there is an error, the caller calls drop.
	Create(ctx context.Context, head *meta.Head, q *resolve.Query, settings settings.Values) (database string, drop func(), err error)
}

// Config is what a Runner works with.
type Config struct {
	// Node is this node's id.
	Node      string
	Engine    *engine.Engine
	Meta      *meta.Client
	Mounts    *mount.Manager
	Peers     *peers.Pool
	Functions *functions.Registry
	System    SystemTables
	// Views are the engine's own, such as those of information_schema.
	Views []*meta.Table
	// SplitMinBytes is the size from which a table is read in shares on several nodes.
	SplitMinBytes uint64
	// CacheBytes is what the engine may cache.
	CacheBytes uint64
	Log        *slog.Logger
}

// Runner runs statements on one node's engine. It is safe for concurrent use.
type Runner struct {
	cfg Config
	// read is the columns of this node's latest queries.
	read *lru.Cache[column, bool]
	// trusted has, for shapes of queries, the time until which they are taken not to be scans.
	trusted *lru.Cache[uint64, time.Time]
}

// New returns a runner.
func New(cfg Config) *Runner {
	r := &Runner{cfg: cfg}
	r.read, _ = lru.New[column, bool](rememberedColumns) // It fails only for a count below one.
	r.trusted, _ = lru.New[uint64, time.Time](rememberedShapes)
	return r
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
			if err := r.cfg.Mounts.Link(ctx, b.Current(), s.Name, database); err != nil {
				return err
			}
		}
	}
	return nil
}

// Try makes one attempt at a statement: it pins the tables that q reads, at head, for as long as run takes.
// attempt.Next says from the error whether another is worth making.
func (r *Runner) Try(
	ctx context.Context, head *meta.Head, q *resolve.Query, mode Mode, attempt Attempt, run func(context.Context, *Bound) error,
) error {
	if err := r.cfg.Functions.Sync(ctx, r.cfg.Meta.Known().Records); err != nil {
		return err
	}
	pl := r.planner(q, mode)
	pl.failed, pl.spread = attempt.Avoid, pl.spread && !attempt.OneNode
	drop, err := r.createSystem(ctx, head, q, pl.system)
	defer drop()
	if err == nil {
		pl.lakes, err = r.readLakes(ctx, q)
	}
	if err != nil {
		return err
	}
	columns, bytes := columnsOf(q)
	pl.placement = r.cfg.Meta.Placement.Get()
	p := pl.plan(q)
	b := p.root
	b.again, b.warm = attempt.Repeat, r.warm(columns, bytes, b.Nodes)
	if mode != ShapeOnly && bytes > r.cfg.CacheBytes*uint64(b.Nodes) {
		run = r.sparingCache(columns, run)
	}
	if err = r.attempt(ctx, p, run); err == nil {
		for i := 0; mode != ShapeOnly && i < len(columns); i++ {
			r.read.Add(columns[i], true)
		}
		return nil
	}
	err = b.unmask(err)
	scrubbed := !attempt.Scrubbed && len(columns) > 0 && looksDamaged(err)
	if scrubbed {
		r.scrub(ctx, p.peers, columns)
	}
	if mode == Repeatable && ctx.Err() == nil && (scrubbed || len(p.peers) > 0) {
		return &attemptError{err: err, scrubbed: scrubbed}
	}
	return err
}

func (r *Runner) planner(q *resolve.Query, mode Mode) planner {
	return planner{
		self: r.cfg.Node, engine: r.cfg.Engine.ID(), splitMin: r.cfg.SplitMinBytes, shapeOnly: mode == ShapeOnly, placement: r.cfg.Meta.Placement.Get(),
		name: r.cfg.Mounts.Name, source: r.cfg.Engine.DictionarySource, system: map[*resolve.Query]string{}, now: time.Now().Unix(),
		volatile: r.cfg.Functions.All().Volatile, functions: r.cfg.Functions.Synced(),
		spread: mode == Repeatable && mayReadBytes(q, r.cfg.SplitMinBytes) && q.Spreadable(r.cfg.Functions.All()),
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
	if obstacle := q.Obstacle(r.cfg.Functions.All()); obstacle != "" {
		return "Not distributed: the query uses " + obstacle, nil
	}
	return fmt.Sprintf("Not distributed: no table has %d bytes or more and parts on another node", r.cfg.SplitMinBytes), nil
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
			if made[q], drop, err = r.cfg.System.Create(ctx, head, q, settings); err == nil {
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

func (r *Runner) attempt(ctx context.Context, p plan, run func(context.Context, *Bound) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	pinned := make(chan struct{}, len(p.peers))
	for _, peer := range p.peers {
		go func() {
			err := r.cfg.Peers.Pin(ctx, peer, p.snapshots, func() { pinned <- struct{}{} })
			cancel(&peerError{node: peer.Id, err: err})
		}()
	}
	for _, spec := range slices.Concat(p.snapshots, p.local) {
		pin, err := r.cfg.Mounts.Pin(ctx, spec)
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
