// Package gateway is the only S3 that the engine sees for tables' parts: a loopback server that turns a file of a part into a checked
// range of a pack. The real credentials stay on this side.
//
// It calls nothing above it. To read ahead it needs the order of each mount's parts, which it is told through AddReadOrder.
// None of its locks is held during I/O, or while another of them is taken.
package gateway

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/net/loopback"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/tasks"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Config is what a Gateway works with.
type Config struct {
	// Source has the packs.
	Source pack.Source
	// IndexBytes is the budget for parts' indexes, in memory and in IndexDir together.
	IndexDir   string
	IndexBytes int64
	// EngineCache is looked at so as not to read ahead what the engine has already.
	EngineCache engine.CacheFolder
	Log         *slog.Logger
}

// Gateway is a running gateway. It is safe for concurrent use.
type Gateway struct {
	// Endpoint and AccessKey are what the engine's disks need.
	Endpoint, AccessKey string

	source  pack.Source
	log     *slog.Logger
	server  *loopback.Server
	tasks   *tasks.Group
	orders  *readOrders
	indexes *indexCache
	ahead   *readAhead
	// damaged has the paths of the objects whose replies have broken off at a bad block.
	damaged *lru.Cache[string, bool]
	served  atomic.Uint64
}

// Start returns a running gateway. The caller closes it.
func Start(cfg Config) (*Gateway, error) {
	g := &Gateway{AccessKey: rand.Text(), source: cfg.Source, log: cfg.Log, orders: &readOrders{}}
	g.tasks = tasks.NewGroup(context.Background())
	g.damaged, _ = lru.New[string, bool](1024) // Fails only for a size below one.
	var err error
	if g.indexes, err = newIndexCache(g.tasks, cfg.Source, g.orders, cfg.IndexDir, cfg.IndexBytes); err != nil {
		return nil, err
	}
	g.ahead = newReadAhead(g.tasks, cfg.Source, g.orders, g.indexes, cfg.EngineCache)
	if g.server, err = loopback.Serve(g); err != nil {
		return nil, err
	}
	g.Endpoint = fmt.Sprintf("http://%s/%s/%s", g.server.Addr(), bucket, prefix)
	return g, nil
}

// Close stops serving, and waits for the requests and the reads in the background to stop.
func (g *Gateway) Close() {
	g.server.Close()
	g.tasks.Close()
	g.ahead.clear() // This stops the timers of the buffers, and nothing is left that could set another.
}

// Index returns a part's index, for at most one GET.
func (g *Gateway) Index(ctx context.Context, at *storev1.Location) (pack.Packed, error) {
	return g.indexes.get(ctx, at, true)
}

// Remember caches the index of a part that this node has just written.
func (g *Gateway) Remember(p pack.Packed) { g.indexes.put(p) }

// Served counts the bytes that the engine has asked for.
func (g *Gateway) Served() uint64 { return g.served.Load() }

// IndexLookups counts the times that an index was needed. A miss costs a GET, or shares one.
func (g *Gateway) IndexLookups() (hits, misses uint64) {
	return g.indexes.hits.Load(), g.indexes.misses.Load()
}

// Packs returns the names of all packs that the node may have cached something of.
func (g *Gateway) Packs() []string { return g.indexes.inventory.packNames() }

// DropPacks takes packs out of the gateway's caches, and returns the objects under which the engine may have cached their rows.
// What has been read ahead goes by itself within seconds.
func (g *Gateway) DropPacks(packs []string) (objects []string) { return g.indexes.drop(packs) }

// ClearCaches forgets the indexes, and what has been read ahead.
func (g *Gateway) ClearCaches() {
	g.ahead.clear()
	g.indexes.clear()
}
