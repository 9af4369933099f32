package exec

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/datacache"
	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// A scan is a query that would read more than the cache holds. It takes what is cached but adds nothing, and so evicts
// nothing. The engine cannot see to that itself: a scan's threads touch a piece of the cache twice, which is all that
// its SLRU asks of hot data, and its limit on one query's writes starts anew whenever no reader is open.
const scanSetting = "read_from_filesystem_cache_if_exists_otherwise_bypass_cache"

const (
	// rememberedColumns bounds the columns that are taken to be cached, and rememberedShapes the shapes that are exempt from estimates.
	rememberedColumns, rememberedShapes = 1 << 16, 4096
	// A shape that fetched little is not estimated again for a moment, so that frequent lookups do not pay for it.
	// If it looked like a scan, as when a LIMIT ends it early, it is exempt for long.
	shortExemption, longExemption = time.Second, 10 * time.Minute
	estimateTimeout               = time.Second
)

// cachePolicy decides how queries use the engine's cache, from what earlier ones have read. No answer depends on it.
// It is safe for concurrent use.
type cachePolicy struct {
	engine *engine.Engine
	mounts *mount.Manager
	cache  *datacache.Cache
	// recent is the columns of this node's latest queries.
	recent *lru.Cache[column, bool]
	// exempt has, for shapes of queries, the time until which they are taken not to be scans without an estimate.
	exempt *lru.Cache[uint64, time.Time]
}

func newCachePolicy(e *engine.Engine, mounts *mount.Manager, cache *datacache.Cache) *cachePolicy {
	p := &cachePolicy{engine: e, mounts: mounts, cache: cache}
	p.recent, _ = lru.New[column, bool](rememberedColumns) // It fails only for a count below one.
	p.exempt, _ = lru.New[uint64, time.Time](rememberedShapes)
	return p
}

// fits reports whether the caches of so many nodes could hold all of a query's tables.
func (p *cachePolicy) fits(reads footprint, nodes int) bool {
	return reads.tableBytes <= p.cache.Capacity()*uint64(nodes)
}

// likelyCached guesses whether a query's columns are cached: they have all been read before, and their tables fit.
func (p *cachePolicy) likelyCached(reads footprint, nodes int) bool {
	unread := func(c column) bool { return !p.recent.Contains(c) }
	return len(reads.columns) > 0 && p.fits(reads, nodes) && !slices.ContainsFunc(reads.columns, unread)
}

func (p *cachePolicy) noteRead(reads footprint) {
	for _, c := range reads.columns {
		p.recent.Add(c, true)
	}
}

func (p *cachePolicy) forgetReads() { p.recent.Purge() }

var shapeSeed = maphash.MakeSeed()

// shapeOf is the same for queries that differ only in the literals that they look up. Another range makes another shape.
func shapeOf(database string, t *sqltext.Text) uint64 {
	var h maphash.Hash
	h.SetSeed(shapeSeed)
	h.WriteString(database)
	for i := range t.Len() {
		literal := t.At(i).Kind == sqltext.Number || t.At(i).Kind == sqltext.String
		if !literal || !t.At(i-1).Is("=") || t.At(i-2).Is("<", ">", "!") {
			h.WriteString(t.At(i).Text + "\x00")
		}
	}
	return h.Sum64()
}

// guardAgainstScans returns run, marking the query first if it is a scan. It is for queries over tables that the cache cannot hold.
func (p *cachePolicy) guardAgainstScans(reads footprint, run func(context.Context, *Bound) error) func(context.Context, *Bound) error {
	return func(ctx context.Context, b *Bound) error {
		shape := shapeOf(b.Query.Database, b.Query.Tokens())
		until, _ := p.exempt.Get(shape)
		exempt := time.Now().Before(until)
		b.scan = !exempt && p.isScan(ctx, b, reads.columns)
		before := p.cache.Fetched()
		err := run(ctx, b)
		fetched := p.cache.Fetched() - before // Other queries' fetches count too, which errs toward another estimate.
		switch {
		case fetched > p.cache.Capacity()/4:
			p.exempt.Remove(shape)
		case err == nil && b.scan:
			p.exempt.Add(shape, time.Now().Add(longExemption))
		case err == nil && !exempt:
			p.exempt.Add(shape, time.Now().Add(shortExemption))
		}
		return err
	}
}

// isScan asks the engine how many rows the query would read on this node. What cannot be estimated counts as a scan.
func (p *cachePolicy) isScan(ctx context.Context, b *Bound, columns []column) bool {
	ctx, cancel := context.WithTimeout(ctx, estimateTimeout)
	defer cancel()
	req := b.Request("")
	sql, ok := selectOf(req.SQL)
	if !ok || req.Outside || b.exchanges {
		return true
	}
	maps.DeleteFunc(req.Params, func(name string, _ []string) bool {
		return !strings.HasPrefix(name, engine.ParameterPrefix) && name != "database"
	})
	for name, value := range map[string]string{scanSetting: "1", "use_index_for_in_with_subqueries": "0", "readonly": "2"} {
		req.Params.Set(name, value)
	}
	req.SQL = "EXPLAIN ESTIMATE " + sql
	tables, err := engine.Ask[struct {
		Database string `ch:"database"`
		Table    string `ch:"table"`
		Parts    uint64 `ch:"parts"`
		Rows     uint64 `ch:"rows"`
		Marks    uint64 `ch:"marks"`
	}](ctx, p.engine, req)
	var bytes uint64
	for _, t := range tables {
		bytes += p.bytesOf(ctx, t.Database, t.Rows, columns)
	}
	return err != nil || bytes > p.cache.Capacity()
}

// bytesOf estimates the size of some rows of a mount, in those of columns that are its own.
func (p *cachePolicy) bytesOf(ctx context.Context, database string, rows uint64, columns []column) uint64 {
	table, perRow := p.mounts.RowSize(database)
	bytes := float64(rows) * perRow
	if bytes < float64(p.cache.Capacity()/4) {
		return uint64(bytes)
	}
	sizes, _ := engine.Select[struct {
		Name  string `ch:"name"`
		Bytes uint64 `ch:"data_compressed_bytes"`
	}](ctx, p.engine, "SELECT name, data_compressed_bytes FROM system.columns WHERE database = "+sqltext.Quote(database))
	wanted := map[column]bool{}
	for _, c := range columns {
		wanted[c] = true
	}
	var read, all float64
	for _, row := range sizes {
		all += float64(row.Bytes)
		if wanted[column{table, row.Name}] {
			read += float64(row.Bytes)
		}
	}
	if all == 0 { // Compact parts do not tell their columns' sizes.
		return uint64(bytes)
	}
	return uint64(bytes * read / all)
}

// selectOf returns the query within a SELECT or an INSERT, without its format.
func selectOf(sql string) (string, bool) {
	t := sqltext.Parse(sql)
	from, to := min(t.Find(0, t.Len(), "SELECT"), t.Find(0, t.Len(), "WITH")), t.Find(0, t.Len(), ";")
	if t.At(0).Is("(", "FROM") {
		from = 0
	}
	for i := t.Find(from, to, "FORMAT"); i < to; i = t.Find(i+1, to, "FORMAT") {
		if t.At(i+1).IsName() && (i+2 == to || t.At(i+2).Is("SETTINGS")) {
			return t.Slice(from, i), from < i
		}
	}
	if from >= to {
		return "", false
	}
	return t.Slice(from, to), true
}
