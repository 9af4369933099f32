package metasvc

import (
	"context"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/metasvc/internal/fsck"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

func (a *adminServer) Fsck(ctx context.Context, req *adminv1.FsckRequest) (*adminv1.FsckResponse, error) {
	resp, err := termOf(ctx).fsck(ctx, req.Quick)
	return resp, asFailure(ctx, err)
}

func (t *term) fsck(ctx context.Context, quick bool) (*adminv1.FsckResponse, error) {
	all, prospects, err := t.collector.survey(ctx)
	if err != nil {
		return nil, err
	}
	defer all.release()
	audit, err := t.journal.Audit(ctx)
	if err != nil {
		return nil, err
	}
	resp, err := fsck.Check{
		Store: t.store, Catalog: all.catalog, Journal: audit, Pending: prospects.pending, Quick: quick,
		Newest: func() uint64 { return t.version.Get().Number },
	}.Run(ctx)
	if err != nil {
		return nil, err
	}
	return resp, t.confirm(ctx) // A later leader does not honour the hold, and what it deleted would pass for missing.
}

// prospects is what will become of the packs that a version does not name.
type prospects struct {
	writing uint64 // the lowest base of a ticket that a node or metad may have open
	garbage map[string]bool
	// sweeping is the base below which a coming sweep deletes all.
	sweeping uint64
}

// pending tells why such a pack is no orphan, or returns "" if it is one.
func (p prospects) pending(key string) string {
	switch _, base := layout.Parse(key); {
	case base >= p.writing:
		return "its ticket may still commit"
	case p.garbage[key] || base < p.sweeping:
		return "it is about to be collected"
	}
	return ""
}

// survey holds all that is retained, at a moment between passes.
func (c *collector) survey(ctx context.Context) (pin, prospects, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return pin{}, prospects{}, err
	}
	defer c.turn.Release(1)
	// The tickets come first: one that has ended by now is in the version, if it committed.
	writing := min(c.version.Get().Number, c.lowestTicket())
	all := c.holdAll()
	p := prospects{writing: max(writing, all.catalog.Settled), garbage: map[string]bool{}, sweeping: c.awaited}
	for _, key := range c.garbage {
		p.garbage[key] = true
	}
	if c.sweepDue(time.Now()) {
		p.sweeping = p.writing
	}
	return all, p, nil
}
