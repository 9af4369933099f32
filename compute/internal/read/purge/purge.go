// Package purge removes all that a node has of packs that have been collected, since their rows may have been deleted.
package purge

import (
	"context"
	"log/slog"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/read/datacache"
	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	"github.com/tidehouse/tidehouse/internal/watched"
)

const passEvery = time.Second

// Purger purges one engine's mounts and caches.
type Purger struct {
	Meta    *meta.Client
	Mounts  *mount.Manager
	Cache   *datacache.Cache
	Gateway *gateway.Gateway
	Log     *slog.Logger

	// collected is the catalog's mark of collection at the last time that metad was asked which packs are gone.
	collected uint64
	// mounted has the collected packs that mounts may still have parts of.
	mounted map[string]bool
	// cached has the gateway's objects of collected packs that the engine's cache may still have.
	cached []string
}

// Run purges until ctx ends. While nothing is collected, it makes no request.
func (p *Purger) Run(ctx context.Context) {
	p.mounted = map[string]bool{}
	for watched.Receive(ctx, time.After(passEvery)) {
		if err := p.pass(ctx); err != nil && ctx.Err() == nil {
			p.Log.Warn("cannot drop collected parts from the cache yet", "error", err)
		}
	}
}

// pass purges what it can now, and keeps the rest for the next.
func (p *Purger) pass(ctx context.Context) (err error) {
	if collected := p.Meta.Known().Collected; collected != p.collected {
		// A failure needs no report, since the heartbeats report an outage.
		if gone, err := p.Meta.Gone(ctx, p.Gateway.Packs()); err == nil {
			p.collected = collected
			p.cached = append(p.cached, p.Gateway.DropPacks(gone)...)
			for _, name := range gone {
				p.mounted[name] = true
			}
		}
	}
	p.mounted = p.Mounts.DropPacks(p.mounted)
	p.cached, err = p.Cache.DropDeleted(ctx, p.cached)
	return err
}
