// Package exec runs a statement over one version of the tables that it reads, on this node or spread over several. It has package plan
// decide who reads what, pins the plan's snapshots here and on the peers, and lets its caller send the engine the statement.
package exec

import (
	"context"
	"log/slog"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/datacache"
	"github.com/tidehouse/tidehouse/compute/internal/read/functions"
	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan"
	"github.com/tidehouse/tidehouse/compute/internal/read/snapshot"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
)

// Config is what a Runner works with.
type Config struct {
	// Node is this node's id.
	Node      string
	Engine    *engine.Engine
	Meta      *meta.Client
	Snapshots *snapshot.Registry
	Mounts    *mount.Manager
	Cache     *datacache.Cache
	Peers     *peers.Pool
	Functions *functions.Registry
	System    SystemTables
	// Resolver binds the names in SQL to a version of the catalog.
	Resolver *resolve.Resolver
	// SplitMinBytes is the size from which a table is read in shares on several nodes.
	SplitMinBytes uint64
	Log           *slog.Logger
}

// Runner runs statements on one node's engine. It is safe for concurrent use.
type Runner struct {
	cfg     Config
	caching *cachePolicy
}

// New returns a runner.
func New(cfg Config) *Runner {
	return &Runner{cfg: cfg, caching: newCachePolicy(cfg.Engine, cfg.Mounts, cfg.Cache)}
}

// Mode is how a statement may be run.
type Mode int

const (
	// Repeatable statements may be spread over nodes, and so may be run more than once.
	Repeatable Mode = iota
	// Once runs a statement one time, on this node alone.
	Once
	// ShapeOnly is Once over tables without their rows.
	ShapeOnly
)

// Expose makes the pinned tables of the current database readable in another of the engine's too, except
// for one name. The engine looks up a mutation's tables in the database of the table that it changes.
func (r *Runner) Expose(ctx context.Context, b *Bound, database, except string) error {
	for _, s := range b.Query.Sources {
		if s.Database == b.Query.Database && s.Name != except {
			if err := r.cfg.Snapshots.Link(ctx, b.Current(), s.Name, database); err != nil {
				return err
			}
		}
	}
	return nil
}

// Try makes one attempt at a statement: it pins the tables that q reads, at head, for as long as run takes.
// NextAttempt says from the error whether another is worth making.
func (r *Runner) Try(
	ctx context.Context, head *meta.Head, q *resolve.Query, mode Mode, attempt scope.Attempt, run func(context.Context, *Bound) error,
) error {
	if err := r.cfg.Functions.Sync(ctx, r.cfg.Meta.Known().Records); err != nil {
		return err
	}
	var system systemDatabases
	defer system.drop()
	if err := system.create(ctx, r.cfg.System, head, q); err != nil {
		return err
	}
	p, err := r.plan(ctx, q, mode, attempt, system.byQuery)
	if err != nil {
		return err
	}
	return r.runPlan(ctx, q, p, mode, attempt, run)
}

// plan gathers what the planner goes by, and calls it. system has the databases of the query's system tables.
func (r *Runner) plan(
	ctx context.Context, q *resolve.Query, mode Mode, a scope.Attempt, system map[*resolve.Query]string,
) (plan.Plan, error) {
	lakes, err := readLakes(ctx, q, r.cfg.Engine.TimeZone())
	if err != nil {
		return plan.Plan{}, err
	}
	all := r.cfg.Functions.All()
	return plan.Make(plan.Inputs{
		Node: r.cfg.Node, Engine: r.cfg.Engine.ID(), Placement: r.cfg.Meta.Placement.Get(), Avoid: a.Avoid, Now: time.Now(),
		Spread:        mode == Repeatable && !a.OneNode && plan.Spreadable(q, r.cfg.SplitMinBytes, all),
		SplitMinBytes: r.cfg.SplitMinBytes, ShapeOnly: mode == ShapeOnly,
		Volatile: all.Volatile, SQLFunctions: r.cfg.Functions.Synced(), SystemDatabases: system, Lakes: lakes,
		SnapshotName: r.cfg.Snapshots.Name, DictionarySource: r.cfg.Engine.DictionarySource,
	}, q), nil
}

// Distribution says in a line on how many nodes a query would run now, and why.
func (r *Runner) Distribution(ctx context.Context, q *resolve.Query) (string, error) {
	p, err := r.plan(ctx, q, Repeatable, scope.Attempt{}, nil)
	if err != nil {
		return "", err
	}
	return p.Distribution(r.cfg.SplitMinBytes, r.cfg.Functions.All()), nil
}

// DropCache empties the node's caches of table data.
func (r *Runner) DropCache() error {
	r.caching.forgetReads()
	return r.cfg.Cache.Clear()
}
