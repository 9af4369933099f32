package metasvc

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/repack"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// parallelRepacks bounds memory too: each holds its parts' indexes and a piece of its upload, and a pack of several parts is small.
const parallelRepacks = 4

// grace is how long a pack with deleted rows waits to be repacked, and how long it then stays for readers that metad has lost touch with.
func (c *collector) grace() time.Duration { return min(c.cfg.Retention/6, 10*time.Minute) }

// repack does one round of moving needed parts out of packs with dead ones. The caller has the turn, so no ticket expires meanwhile.
//
// A crash before the commit leaves only orphans, and one after it retired packs, which the catalog remembers.
func (c *collector) repack(ctx context.Context, now time.Time) error {
	if !seal.Repacking.In(c.etcd.Format.Get()) {
		return nil
	}
	v := c.version.Get()
	soon, _ := v.At(now.Add(c.grace() - c.cfg.Retention).UnixMilli())
	jobs, more := c.planner.Choose(v, repack.Moment{Now: now, Grace: c.grace(), Soon: soon})
	if len(jobs) == 0 {
		return nil
	}
	ticket := &storev1.Ticket{Base: v.Number, Nonce: layout.NewID()}
	op, failure := c.runJobs(ctx, ticket, jobs, now)
	if len(op.Packs) == 0 {
		return failure
	}
	if err := c.journal.AwaitRoom(ctx); err != nil {
		return err
	}
	outcome, err := c.commit(ctx, &storev1.Edit{Ticket: ticket, Ops: []*storev1.Op{{Kind: &storev1.Op_Repack{Repack: op}}}})
	if err != nil {
		return err
	}
	if refusal := outcome.GetRefused(); refusal != nil {
		c.littered.Store(true)
		return errors.New(refusal.Message)
	}
	c.log.Info("repacked or counted", "packs", len(op.Packs), "version", outcome.GetCommitted())
	c.behind = more && failure == nil
	return failure
}

// runJobs returns the moves of those that have succeeded, and an error of the others. One that fails holds no other back.
func (c *collector) runJobs(ctx context.Context, ticket *storev1.Ticket, jobs []repack.Job, now time.Time) (*storev1.Repack, error) {
	op := &storev1.Repack{}
	var mu sync.Mutex
	var g errgroup.Group
	g.SetLimit(parallelRepacks)
	for i, j := range jobs {
		g.Go(func() (err error) {
			move := &storev1.PackMove{Pack: j.Pack}
			if j.Count {
				move.Parts, err = c.countParts(ctx, j)
			} else {
				move.Parts, err = c.copyParts(ctx, j, layout.PackName(ticket, i+1))
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				op.Packs = append(op.Packs, move)
				return nil
			}
			if pack.Damaged(err) || errors.Is(err, objstore.ErrNotFound) {
				c.planner.Damaged(j, now)
			}
			return fmt.Errorf("repack %s: %w", layout.Pack(j.Pack), err)
		})
	}
	return op, g.Wait()
}

// countParts returns a job's locations with the figures of their pack.
func (c *collector) countParts(ctx context.Context, j repack.Job) (map[uint64]*storev1.Location, error) {
	size, err := c.store.Size(ctx, layout.Pack(j.Pack))
	if err != nil {
		return nil, err
	}
	all, err := pack.ReadParts(ctx, c.store, layout.Pack(j.Pack), size)
	if err != nil && !pack.Damaged(err) {
		return nil, err
	}
	count := len(all)
	if count < len(j.Parts) { // Without a sound trailer, it must be taken to have a dead part.
		count = len(j.Parts) + 1
	}
	places := map[uint64]*storev1.Location{}
	for _, at := range j.Parts {
		at = proto.CloneOf(at)
		at.PackParts, at.PackBytes, places[at.Offset] = uint32(count), uint64(size), at
	}
	return places, nil
}

// copyParts writes a job's parts to a pack of this name, and returns their places in it.
func (c *collector) copyParts(ctx context.Context, j repack.Job, name string) (map[uint64]*storev1.Location, error) {
	// Not its recorded size: a pack that has lost its end may still have these parts.
	size, err := c.store.Size(ctx, layout.Pack(j.Pack))
	if err != nil {
		return nil, err
	}
	o, err := pack.OpenObject(ctx, c.store, layout.Pack(j.Pack), size)
	if err != nil {
		return nil, err
	}
	subset, err := o.Subset(ctx, name, j.Parts, c.etcd.Format)
	if err != nil {
		return nil, err
	}
	body := subset.Stream(ctx)
	defer body.Close()
	if err := c.store.Stream(ctx, layout.Pack(name), body, subset.Size); err != nil {
		c.discard([]string{layout.Pack(name)})
		return nil, err
	}
	return subset.Locations, nil
}
