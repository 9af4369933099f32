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
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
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
	answers answers
}

// New returns a runner.
func New(cfg Config) *Runner {
	return &Runner{cfg: cfg, answers: newAnswers(), caching: newCachePolicy(cfg.Engine, cfg.Mounts, cfg.Cache)}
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
	return r.withPlan(ctx, head, q, mode, attempt, func(p plan.Plan) error { return r.runPlan(ctx, q, p, mode, attempt, run) })
}

// withPlan plans a query, and keeps its system tables for as long as use takes.
func (r *Runner) withPlan(
	ctx context.Context, head *meta.Head, q *resolve.Query, mode Mode, attempt scope.Attempt, use func(plan.Plan) error,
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
	return use(p)
}

// plan gathers what the planner goes by, and calls it. system has the databases of the query's system tables.
func (r *Runner) plan(
	ctx context.Context, q *resolve.Query, mode Mode, a scope.Attempt, system map[*resolve.Query]string,
) (plan.Plan, error) {
	lakes, err := readLakes(ctx, q, r.cfg.Engine.TimeZone())
	if err != nil {
		return plan.Plan{}, err
	}
	in := plan.Inputs{
		Node: r.cfg.Node, Engine: r.cfg.Engine.ID(), Placement: r.cfg.Meta.Placement.Get(), Avoid: a.Avoid, Now: time.Now(),
		Spread: mode == Repeatable && !a.OneNode, SplitMinBytes: r.cfg.SplitMinBytes, ShapeOnly: mode == ShapeOnly,
		Asker: asker{r, ctx, q}, CacheBytes: r.cfg.Cache.Capacity(), MemoryBytes: r.queryMemory(q),
		Functions: r.cfg.Functions.All(), SQLFunctions: r.cfg.Functions.Synced(), SystemDatabases: system, Lakes: lakes,
		SnapshotName: r.cfg.Snapshots.Name, DictionarySource: r.cfg.Engine.DictionarySource,
	}
	if in.Spread && seal.Exchanges.In(r.cfg.Meta.Format()) {
		in.ExchangeDatabase = engine.NewExchangeDatabase()
	}
	return plan.Make(in, q), context.Cause(ctx)
}

// queryMemory returns the bytes that a query may take on a node, or 0 if there is no limit.
func (r *Runner) queryMemory(q *resolve.Query) uint64 {
	ofNode := uint64(r.cfg.Engine.MemoryBytes()) / 10 * 6
	if asked := settings.Amount(q.Settings[settings.QueryMemory]); asked >= 1 && (ofNode == 0 || asked < float64(ofNode)) {
		return uint64(asked)
	}
	return ofNode
}

// Distribution describes, for EXPLAIN, the stages that a query would have now, or says why it has none.
func (r *Runner) Distribution(ctx context.Context, head *meta.Head, q *resolve.Query) (lines []string, err error) {
	err = r.withPlan(ctx, head, q, Repeatable, scope.Attempt{}, func(p plan.Plan) error {
		lines = p.Distribution(r.cfg.SplitMinBytes)
		return nil
	})
	return lines, err
}

// DropCache empties the node's caches of table data.
func (r *Runner) DropCache() error {
	r.caching.forgetReads()
	return r.cfg.Cache.Clear()
}
