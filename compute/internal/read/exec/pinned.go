package exec

import (
	"context"
	"errors"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/read/plan"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// runPlan is the part of Try that follows the planning.
func (r *Runner) runPlan(
	ctx context.Context, q *resolve.Query, p plan.Plan, mode Mode, attempt scope.Attempt, run func(context.Context, *Bound) error,
) error {
	var reads footprint
	reads.add(q)
	b := newBound(p)
	b.repeat, b.warm = attempt.Repeat, r.caching.likelyCached(reads, b.Nodes)
	if mode != ShapeOnly && !r.caching.fits(reads, b.Nodes) {
		run = r.caching.guardAgainstScans(reads, run)
	}
	err := r.runPinned(ctx, p, b, run)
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
		return &attemptError{err: err, scrubbed: scrubbed}
	}
	return err
}

// runPinned calls run once the plan's snapshots are pinned on all its nodes. If a peer loses its pins, run's context ends.
func (r *Runner) runPinned(ctx context.Context, p plan.Plan, b *Bound, run func(context.Context, *Bound) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil) // This releases the peers' pins, without waiting for them.
	pinnedOnPeers := make([]<-chan struct{}, len(p.Peers))
	for i, peer := range p.Peers {
		pinnedOnPeers[i] = r.cfg.Peers.Pin(ctx, peer, p.Snapshots, func(err error) { cancel(&peerError{node: peer.Id, err: err}) })
	}
	for _, spec := range slices.Concat(p.Snapshots, p.Local) {
		pin, err := r.cfg.Snapshots.Pin(ctx, spec)
		if err != nil {
			return err
		}
		defer pin.Release()
		b.AddUserDatabases(pin.UserDatabases())
	}
	for _, pinned := range pinnedOnPeers {
		if !watched.Receive(ctx, pinned) {
			return context.Cause(ctx)
		}
	}
	err := run(ctx, b)
	if err != nil && ctx.Err() != nil && !errors.As(err, &Delivered{}) {
		return context.Cause(ctx)
	}
	return err
}
