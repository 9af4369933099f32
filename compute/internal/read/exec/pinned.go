package exec

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/read/exchange"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// runPlan is the part of Try that follows the planning.
func (r *Runner) runPlan(
	ctx context.Context, q *resolve.Query, p plan.Plan, mode Mode, attempt scope.Attempt, run func(context.Context, *Bound) error,
) error {
	var reads footprint
	reads.add(q)
	b := newBound(p)
	b.repeat, b.warm = attempt.Repeat, r.caching.likelyCached(reads, b.Nodes)
	x := &execution{Config: &r.cfg, plan: p}
	if p.Exchanges != nil {
		x.storage = exchange.Place(p.Exchanges.List, q.StepParams(), uint64(r.cfg.Engine.QueryBytes()), attempt.Spill)
		run = x.afterExchanges(run)
	}
	if mode != ShapeOnly && !r.caching.fits(reads, b.Nodes) {
		run = r.caching.guardAgainstScans(reads, run)
	}
	err := x.runPinned(ctx, b, run)
	if err == nil {
		if mode != ShapeOnly {
			r.caching.noteRead(reads)
		}
		return nil
	}
	err = b.unmaskError(err)
	scrubbed := !attempt.Scrubbed && len(reads.columns) > 0 && looksDamaged(err)
	if scrubbed {
		r.scrub(ctx, p.Peers, reads.tableIDs())
	}
	if mode == Repeatable && ctx.Err() == nil && (scrubbed || len(p.Peers) > 0) {
		inMemory := len(x.storage.GetOnDisk()) < len(p.Exchanges.GetList())
		return &attemptError{err: err, scrubbed: scrubbed, inExchange: p.Exchanges != nil && !x.exchanged, inMemory: inMemory}
	}
	return err
}

// execution is one run of a plan, as the node that has the query sees it.
type execution struct {
	*Config
	plan plan.Plan
	// pins has one for each of the plan's peers.
	pins []*peers.Pin

	// storage and tables are nil unless the plan has exchanges. exchanged says that all of those have ended.
	storage   *clusterv1.ExchangeStorage
	tables    *exchange.Tables
	exchanged bool
}

// runPinned calls run once all nodes have pinned the plan's snapshots, and have made the tables of its exchanges. If a peer loses those,
// or the tables overflow, run's context ends.
func (x *execution) runPinned(ctx context.Context, b *Bound, run func(context.Context, *Bound) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil) // This releases the peers' pins, without waiting for them.
	p := x.plan
	for _, peer := range p.Peers {
		req := &clusterv1.PinRequest{Engine: peer.Engine, Snapshots: p.Snapshots, Exchanges: p.Exchanges, Storage: x.storage}
		req.SqlFunctions = len(x.Functions.Synced().Functions) > 0 && (p.Exchanges != nil || p.Output != nil)
		x.pins = append(x.pins, x.Peers.Pin(ctx, peer, req, func(err error) { cancel(blame(peer.Id, err)) }))
	}
	for _, spec := range slices.Concat(p.Snapshots, p.Local) {
		pin, err := x.Snapshots.Pin(ctx, spec)
		if err != nil {
			return err
		}
		defer pin.Release()
		b.AddUserDatabases(pin.UserDatabases())
	}
	if p.Exchanges != nil {
		var err error
		if x.tables, err = exchange.Open(ctx, x.Engine, p.Exchanges, x.storage, b.Query.Params.Get("query_id"), cancel); err != nil {
			return err
		}
		defer x.tables.Close()
	}
	if _, err := x.awaitPeers(ctx); err != nil {
		return err
	}
	if b.Nodes > 1 && (p.Exchanges != nil || p.Output != nil) {
		b.allowance = exchange.NewAllowance(b.Query.StepParams(), time.Now())
	}
	err := run(ctx, b)
	if err != nil && ctx.Err() != nil && !errors.As(err, &Delivered{}) {
		return context.Cause(ctx)
	}
	return err
}

// blame returns why a pin on a node has ended. An exception is the query's failure, and anything else is the node's.
func blame(node string, err error) error {
	if _, ofQuery := errors.AsType[*cherr.Error](err); ofQuery {
		return err
	}
	return &peerError{node: node, err: err}
}

// awaitPeers returns once each peer has answered its latest request, with what each has sent for it.
func (x *execution) awaitPeers(ctx context.Context) (sent []*clusterv1.Sent, err error) {
	for _, pin := range x.pins {
		reply, err := pin.Await(ctx)
		if err != nil {
			return nil, err
		}
		sent = append(sent, reply.Sent)
	}
	return sent, nil
}

// afterExchanges returns run, preceded by the plan's exchanges.
func (x *execution) afterExchanges(run func(context.Context, *Bound) error) func(context.Context, *Bound) error {
	return func(ctx context.Context, b *Bound) error {
		for _, number := range exchange.Waves(x.plan.Exchanges) {
			if err := x.runWave(ctx, b, number); err != nil {
				return err
			}
		}
		x.exchanged = true
		return run(ctx, b)
	}
}

// runWave has every node send its rows of one wave, and returns once all have arrived.
func (x *execution) runWave(ctx context.Context, b *Bound, number uint32) error {
	wave := &clusterv1.Wave{Number: number, Params: b.StepParams().Encode(), Outside: b.Query.Outside}
	for _, pin := range x.pins {
		pin.Ask(ctx, &clusterv1.PinRequest{Wave: wave})
	}
	own, err := x.tables.Send(ctx, wave)
	if err != nil {
		return err
	}
	others, err := x.awaitPeers(ctx)
	if err != nil {
		return err
	}
	return cmp.Or(b.Spend(append(others, own)...), b.allowance.CheckTime(time.Now()))
}
