package exec

import (
	"context"
	"hash/maphash"
	"maps"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// A scan is a query that would read more than the cache holds. It takes what is cached but adds nothing, and so evicts
// nothing. The engine cannot see to that itself: a scan's threads touch a piece of the cache twice, which is all that
// its SLRU asks of hot data, and its limit on one query's writes starts anew whenever no reader is open.
const scanSetting = "read_from_filesystem_cache_if_exists_otherwise_bypass_cache"

const (
	// rememberedShapes bounds the shapes that are trusted not to be scans.
	rememberedShapes = 4096
	// A shape that fetched little is not estimated again for a moment, so that frequent lookups do not pay for it.
	// If it looked like a scan, as when a LIMIT ends it early, it is trusted for long.
	trustBriefly, trustLong = time.Second, 10 * time.Minute
	estimateTimeout         = time.Second
)

var shapeSeed = maphash.MakeSeed()

// shapeOf is the same for queries that differ only in the literals that they look up. Another range makes another shape.
func shapeOf(database, sql string) uint64 {
	var h maphash.Hash
	h.SetSeed(shapeSeed)
	h.WriteString(database)
	t := sqltext.Parse(sql)
	for i := range t.Len() {
		literal := t.At(i).Kind == sqltext.Number || t.At(i).Kind == sqltext.String
		if !literal || !t.At(i-1).Is("=") || t.At(i-2).Is("<", ">", "!") {
			h.WriteString(t.At(i).Text + "\x00")
		}
	}
	return h.Sum64()
}

// sparingCache returns run, marking the query first if it is a scan. It is for queries over tables that the cache cannot hold.
func (r *Runner) sparingCache(columns []column, run func(context.Context, *Bound) error) func(context.Context, *Bound) error {
	return func(ctx context.Context, b *Bound) error {
		shape := shapeOf(b.query.Database, b.query.SQL)
		until, _ := r.trusted.Get(shape)
		trusted := time.Now().Before(until)
		b.scan = !trusted && r.isScan(ctx, b, columns)
		before := r.cfg.Mounts.Fetched()
		err := run(ctx, b)
		switch fetched := r.cfg.Mounts.Fetched() - before; { // Other queries' fetches count too, which errs toward another estimate.
		case fetched > r.cfg.CacheBytes/4:
			r.trusted.Remove(shape)
		case err == nil && b.scan:
			r.trusted.Add(shape, time.Now().Add(trustLong))
		case err == nil && !trusted:
			r.trusted.Add(shape, time.Now().Add(trustBriefly))
		}
		return err
	}
}

// isScan asks the engine how many rows the query would read on this node. What cannot be estimated counts as a scan.
func (r *Runner) isScan(ctx context.Context, b *Bound, columns []column) bool {
	ctx, cancel := context.WithTimeout(ctx, estimateTimeout)
	defer cancel()
	req := b.Request("")
	sql, ok := selectOf(req.SQL)
	if !ok || req.Outside {
		return true
	}
	maps.DeleteFunc(req.Params, func(name string, _ []string) bool {
		return !strings.HasPrefix(name, engine.ParameterPrefix) && !settings.Lookup(name).Is(settings.Plans)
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
	}](ctx, r.cfg.Engine, req)
	var bytes uint64
	for _, t := range tables {
		bytes += r.bytesOf(ctx, t.Database, t.Rows, columns)
	}
	return err != nil || bytes > r.cfg.CacheBytes
}

// bytesOf estimates the size of some rows of a mount, in those of columns that are its own.
func (r *Runner) bytesOf(ctx context.Context, database string, rows uint64, columns []column) uint64 {
	table, perRow := r.cfg.Mounts.RowSize(database)
	bytes := float64(rows) * perRow
	if bytes < float64(r.cfg.CacheBytes/4) {
		return uint64(bytes)
	}
	sizes, _ := engine.Select[struct {
		Name  string `ch:"name"`
		Bytes uint64 `ch:"data_compressed_bytes"`
	}](ctx, r.cfg.Engine, "SELECT name, data_compressed_bytes FROM system.columns WHERE database = "+sqltext.Quote(database))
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
	if all == 0 { // Compact parts do not tell.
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
