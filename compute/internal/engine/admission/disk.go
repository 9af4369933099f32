package admission

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// disk is the space for Buffers, which they share with the engine's temporary files.
type disk struct {
	dir  string
	most int64
	// used is the Buffers' bytes, and spilled the engine's when they were last measured.
	used, spilled atomic.Int64
	// refused says that a Buffer has found no room since this was last looked at.
	refused atomic.Bool
}

func (d *disk) errFull() error {
	return cherr.New(cherr.NotEnoughSpace, "The node's temporary files would have more than the %s of its --spill-bytes",
		humanize.IBytes(uint64(d.most)))
}

// LimitDisk keeps Buffers and the engine's temporary files within the budget together, until ctx ends. The engine knows only
// of its own, so when the sum is too much, the statement that has written most of those is ended.
// spilled measures them all, and written returns each statement's bytes by id.
func (b *Budget) LimitDisk(ctx context.Context, g *Gate, spilled func() int64, written func(context.Context) (map[string]uint64, error)) {
	d := &b.disk
	defer d.spilled.Store(0)
	for watched.Receive(ctx, time.After(remeasureEvery)) {
		d.spilled.Store(spilled())
		if used := d.used.Load(); used == 0 || used+d.spilled.Load() <= d.most {
			continue
		}
		bytes, _ := written(ctx) // An engine that does not answer is replaced.
		if p := g.largest(bytes); p != nil {
			p.cancel(d.errFull())
		}
	}
}

// largest returns the statement with the highest amount, or nil if none has any.
func (g *Gate) largest(amounts map[string]uint64) (largest *Pass) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var most uint64
	for _, passes := range g.passes {
		for p := range passes {
			if amounts[p.id] > most {
				largest, most = p, amounts[p.id]
			}
		}
	}
	return largest
}
