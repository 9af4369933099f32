package metasvc

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/watched"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	"github.com/tidehouse/tidehouse/metasvc/internal/repack"
	"github.com/tidehouse/tidehouse/metasvc/internal/roster"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// ticketMemory is how long a write can still learn its outcome after its node was dropped from the
	// cluster, if retention is not shorter. Members hold their own tickets open for as long as they need.
	ticketMemory = 5 * time.Minute
	// ticketsWorthForgetting keeps a quiet cluster from making versions for the sake of a few bytes.
	ticketsWorthForgetting = 1000
	// sweepEvery is the longest time between listings. One also follows each election and each lost node.
	sweepEvery = 24 * time.Hour
)

// collector deletes the packs that nothing needs, and repacks those that are needed in part. It follows the catalog;
// what a crash makes it forget, and what writers abandon, it finds by listing.
//
// It deletes only by a version that is archived, so a restore from S3 never finds a part without its pack,
// and a cluster that has lost the prefix to another stops first.
type collector struct {
	*term
	// littered asks for a sweep, after metad itself has failed to remove uploads.
	littered atomic.Bool

	turn    *semaphore.Weighted // held for a pass; it guards what follows
	garbage []string            // keys that an archived version no longer needs
	swept   time.Time
	losses  int // the roster's count at the last sweep
	// awaited, if not 0, is the base below which the unclaimed packs that the last sweep saw must be settled.
	awaited uint64
	planner *repack.Planner
	// behind says that the last pass has left packs that are due to be repacked.
	behind bool
}

func newCollector(t *term) *collector {
	return &collector{term: t, turn: semaphore.NewWeighted(1), planner: repack.NewPlanner(t.version.Get())}
}

func (c *collector) loop(ctx context.Context) error {
	ticker := time.Tick(min(max(c.cfg.Retention/10, time.Second), time.Minute))
	// A restart does not list S3 while its nodes load. A new cluster has nothing to list, and until its first
	// sweep fsck could not tell an orphan from garbage.
	for atOnce := c.version.Get().Number == 0; atOnce || watched.Receive(ctx, ticker); atOnce = c.behind {
		if err := c.tolerate(ctx, "collect garbage", c.pass(ctx, time.Now())); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// pass is safe to repeat, and makes no request if there is nothing to do.
func (c *collector) pass(ctx context.Context, now time.Time) error {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.turn.Release(1)
	c.behind = false
	if err := c.raiseHorizon(ctx, now); err != nil {
		c.swept = time.Time{} // The horizon may have been raised all the same, and its garbage is not known.
		c.planner.Missed()
		return err
	}
	if c.version.Get().Switches.CollectionStopped {
		return nil
	}
	if err := c.store.Delete(ctx, c.garbage...); err != nil {
		return err
	}
	c.garbage = nil
	err := c.sweepIfDue(ctx, now)
	if endsTerm(ctx, err) {
		return err
	}
	return errors.Join(err, c.repack(ctx, now)) // Deleted rows must go even from a store that cannot be listed.
}

func (c *collector) sweepIfDue(ctx context.Context, now time.Time) error {
	fresh := c.sweepDue(now)
	if !fresh && (c.awaited == 0 || c.version.Get().Settled < c.awaited) {
		return nil
	}
	awaited, err := c.sweep(ctx)
	if err != nil {
		return err
	}
	// A busy cluster always has packs on their way to a commit, so one sweep leads to at most one more.
	if c.swept, c.awaited = now, 0; fresh {
		c.awaited = awaited
	}
	return nil
}

// sweepDue reports whether there may be abandoned uploads that no sweep has seen. It stays so until one succeeds.
func (c *collector) sweepDue(now time.Time) bool {
	var losses int
	c.inspect(func(r *roster.Roster) { losses = r.Losses })
	if c.littered.Swap(false) || losses != c.losses {
		c.swept, c.losses = time.Time{}, losses
	}
	return now.Sub(c.swept) > sweepEvery
}

// raiseHorizon commits a new horizon if that frees anything, and notes the packs that it frees.
func (c *collector) raiseHorizon(ctx context.Context, now time.Time) error {
	before := c.version.Get()
	ago := func(d time.Duration) uint64 { version, _ := before.At(now.Add(-d).UnixMilli()); return version }
	old := ages{ago(c.cfg.Retention), ago(min(c.cfg.Retention, ticketMemory)), ago(c.grace())}
	manyTickets := c.ticketsBelow(min(old.ticketMemory, c.lowestTicket())) >= ticketsWorthForgetting
	var op *storev1.Collect
	c.promise(func(held *clusterv1.Needs) uint64 {
		next, worthwhile := nextCollect(before, held, old, c.awaited)
		if !worthwhile && !manyTickets {
			return 0
		}
		op = next
		return op.Horizon
	})
	if op == nil {
		return nil
	}
	if err := c.journal.AwaitRoom(ctx); err != nil {
		return err
	}
	if _, err := c.commit(ctx, &storev1.Edit{Ops: []*storev1.Op{{Kind: &storev1.Op_Collect{Collect: op}}}}); err != nil {
		return err
	}
	after, err := c.archivedVersion(ctx)
	if err != nil {
		return err
	}
	c.planner.Collected(before, after)
	// A pack that no version names never comes back: see the catalog's admit.
	kept := after.Packs()
	for name := range before.Packs() {
		if !kept[name] {
			c.garbage = append(c.garbage, layout.Pack(name))
		}
	}
	return nil
}

func (c *collector) ticketsBelow(floor uint64) int {
	c.catalogMu.Lock()
	defer c.catalogMu.Unlock()
	if c.catalog == nil {
		return 0
	}
	return c.catalog.TicketsBelow(floor)
}

// archivedVersion returns the current version once it is in S3.
func (c *collector) archivedVersion(ctx context.Context) (*catalog.Version, error) {
	v := c.version.Get()
	return v, c.journal.AwaitArchived(ctx, v.Number)
}

// sweep deletes the packs and unfinished uploads of tickets that can no longer commit. It returns the
// base below which the other unclaimed ones are, or 0 if there are none.
func (c *collector) sweep(ctx context.Context) (awaited uint64, err error) {
	v, err := c.archivedVersion(ctx)
	if err != nil {
		return 0, err
	}
	if err := c.journal.CheckSole(ctx); err != nil {
		return 0, err
	}
	named := v.Packs()
	abandoned := func(key string) bool {
		kind, base := layout.Parse(key)
		if kind != layout.OfPack || named[strings.TrimPrefix(key, layout.Packs)] {
			return false
		}
		if base >= v.Settled {
			awaited = max(awaited, min(base, v.Number)+1)
		}
		return base < v.Settled
	}
	var keys []string
	err = c.store.List(ctx, layout.Packs, func(key string, _ int64) {
		if abandoned(key) {
			keys = append(keys, key)
		}
	})
	if err == nil {
		err = c.store.Delete(ctx, keys...)
	}
	if err == nil {
		err = c.store.AbortUploads(ctx, layout.Packs, abandoned)
	}
	return awaited, err
}
