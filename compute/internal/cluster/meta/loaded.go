package meta

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/internal/watched"
)

const (
	loadEvery = time.Second
	// maxLoadedParts bounds the lists that a node keeps for reading without metad. A bucket counts as one more part.
	maxLoadedParts = 50_000
)

// loaded is a version together with the parts of its tables, which can be read without metad. It never changes.
type loaded struct {
	head   *Head
	tables map[string][]*bucket // by id; it may lack some
}

func (w loaded) bucket(key bucketKey) *bucket {
	if buckets := w.tables[key.table]; int(key.index) < len(buckets) {
		return buckets[key.index]
	}
	return noParts
}

// Loaded returns the newest version whose parts the node knows, as far as maxLoadedParts allows, or nil if there is none yet.
func (c *Client) Loaded() *Head { return c.loaded.Get().head }

// KeepLoaded keeps Loaded a moment behind Known, until ctx ends. While nothing changes it makes no request.
func (c *Client) KeepLoaded(ctx context.Context) {
	for {
		changed := c.Changed()
		complete := c.loadKnown(ctx)
		if !watched.Receive(ctx, time.After(loadEvery)) || complete && !watched.Receive(ctx, changed) {
			return
		}
	}
}

// loadKnown moves Loaded on to Known, unless metad is away, and reports whether it could load all that it should.
func (c *Client) loadKnown(ctx context.Context) (complete bool) {
	defer c.Hold().Release()
	last, next := c.loaded.Get(), loaded{head: c.Known(), tables: map[string][]*bucket{}}
	complete = true
	for _, t := range smallest(next.head, maxLoadedParts) {
		id := t.Def.Id
		if buckets := last.tables[id]; buckets != nil && last.head.tables[id] == t {
			next.tables[id] = buckets
			continue
		}
		switch buckets, err := c.load(ctx, id, t.Buckets); {
		case err == nil:
			next.tables[id] = buckets
		case Unavailable(err), ctx.Err() != nil:
			return false
		default: // One damaged table must not hold the others back.
			complete = false
		}
	}
	c.loaded.Set(next)
	return complete
}

// smallest returns the tables with the fewest parts, as many as a budget allows.
func smallest(head *Head, budget uint64) []*Table {
	costs := make(map[*Table]uint64, len(head.tables))
	for _, t := range head.tables {
		costs[t] = 0
		for _, b := range t.Buckets {
			costs[t] += b.Parts + min(b.Version, 1)
		}
	}
	tables := slices.SortedFunc(maps.Keys(costs), func(a, b *Table) int {
		return cmp.Or(cmp.Compare(costs[a], costs[b]), cmp.Compare(a.Def.Id, b.Def.Id))
	})
	for i, t := range tables {
		if costs[t] > budget {
			return tables[:i]
		}
		budget -= costs[t]
	}
	return tables
}
