package scratch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/retry"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Workspace is a scratch table that holds copies of committed parts, for the engine to rewrite.
type Workspace struct {
	*scratch
	writer *Writer
	// sources are in the order of their sequences; the nth has block number n+1, since a mutation needs small ones.
	sources []*storev1.Part
	// fingerprints has that of each source, by which Collect tells the parts that have changed.
	fingerprints []string
}

// Change is parts and what they have become. Without Sources it is no change.
type Change struct {
	Sources, Results []*storev1.Part
}

// Load copies parts into a new table of this name. The caller closes it.
func (w *Writer) Load(ctx context.Context, def *storev1.Table, name string, parts []*storev1.Part) (*Workspace, error) {
	ws := &Workspace{writer: w, fingerprints: make([]string, len(parts))}
	bySequence := func(a, b *storev1.Part) int { return cmp.Compare(a.MinSequence, b.MinSequence) }
	ws.sources = slices.SortedStableFunc(slices.Values(parts), bySequence)
	var err error
	ws.scratch, err = newScratch(ctx, w.engine, def, name, func(dir string) error {
		g, ctx := errgroup.WithContext(ctx)
		g.SetLimit(8)
		for i, p := range ws.sources {
			g.Go(func() error {
				return ws.fetch(ctx, i, filepath.Join(dir, fmt.Sprintf("%s_%d_%[2]d_%d", p.PartitionId, i+1, p.Level)))
			})
		}
		return g.Wait()
	})
	if err != nil {
		return nil, err
	}
	if err = ws.verify(ctx); err == nil {
		err = ws.refreshTTL(ctx)
	}
	if err != nil {
		ws.Close()
		return nil, err
	}
	return ws, nil
}

func (ws *Workspace) fetch(ctx context.Context, i int, dir string) error {
	p := ws.sources[i]
	packed, err := ws.writer.gateway.Index(ctx, p.Location)
	if err == nil {
		err = packed.Extract(ctx, ws.writer.store, dir)
	}
	if err != nil {
		return fmt.Errorf("part %s: %w", model.PartName(p), err)
	}
	ws.fingerprints[i], err = fingerprint(dir)
	return err
}

// verify makes sure that the engine has loaded every source whole; it would skip a broken one.
func (ws *Workspace) verify(ctx context.Context) error {
	loaded, err := ws.list(ctx)
	if err != nil {
		return err
	}
	for i, p := range ws.sources {
		if i >= len(loaded) || loaded[i].block != uint64(i+1) || loaded[i].Rows != p.Rows {
			return fmt.Errorf("part %s did not load", model.PartName(p))
		}
		if got, err := fingerprint(loaded[i].dir); err != nil || got != ws.fingerprints[i] {
			return fmt.Errorf("part %s changed on the local disk", model.PartName(p))
		}
	}
	return nil
}

// fingerprint differs between any two parts that are not alike in data, names and types.
func fingerprint(dir string) (string, error) {
	h := sha256.New()
	for _, name := range []string{"checksums.txt", "columns.txt", "columns_substreams.txt"} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		fmt.Fprintf(h, "%d:%s", len(text), text)
	}
	return string(h.Sum(nil)), nil
}

// Close drops the table, and stops any work on it.
func (ws *Workspace) Close() { ws.drop() }

// Database is the engine's name for the table's database.
func (ws *Workspace) Database() string { return ws.database }

// Merge makes one part of each partition. options is what follows FINAL in an OPTIMIZE.
func (ws *Workspace) Merge(ctx context.Context, options string, params url.Values) error {
	if err := ws.completeProjections(ctx); err != nil {
		return err
	}
	params.Set("optimize_throw_if_noop", "1")
	params.Set("optimize_skip_merged_partitions", "0")
	return ws.engine.Run(ctx, engine.Request{SQL: "OPTIMIZE TABLE " + ws.table() + " FINAL " + options, Params: params})
}

// completeProjections builds the projections that only some parts have, as after ADD PROJECTION. The engine
// would never merge such parts with each other.
func (ws *Workspace) completeProjections(ctx context.Context) error {
	if !strings.Contains(ws.def.Schema.Elements, "PROJECTION ") {
		return nil
	}
	rows, err := engine.Select[string](ctx, ws.engine, fmt.Sprintf(
		"SELECT name FROM system.projection_parts WHERE active AND database = '%s' GROUP BY name HAVING count() < %d",
		ws.database, len(ws.sources)))
	if err != nil || len(rows) == 0 {
		return err
	}
	commands := make([]string, len(rows))
	for i, name := range rows {
		commands[i] = "MATERIALIZE PROJECTION " + sqltext.Name(name)
	}
	return ws.Alter(ctx, strings.Join(commands, ", "), url.Values{})
}

// LimitMemory returns an error once the engine's work on the table takes more than limit bytes, or ctx ends.
// The engine has no such limit for a merge: that of the query which began it does not apply.
func (ws *Workspace) LimitMemory(ctx context.Context, limit uint64) error {
	delays := retry.Delays(25*time.Millisecond, 250*time.Millisecond)
	delays.Multiplier = 1.25
	for retry.Wait(ctx, delays) {
		sql := "SELECT sum(memory_usage) FROM system.merges WHERE database = '" + ws.database + "'"
		used, _ := engine.One(engine.Select[uint64](ctx, ws.engine, sql)) // If the engine is gone, the work itself says so.
		if used > limit {
			return cherr.New(cherr.MemoryLimitExceeded, "Rewriting parts took %d bytes of memory, but --merge-memory-bytes allows %d", used, limit)
		}
	}
	return ctx.Err()
}

// results pairs each of the table's parts with the sources that it was made from. Every source is in exactly one pair.
func (ws *Workspace) results(ctx context.Context) ([]localPart, [][]int, error) {
	parts, err := ws.list(ctx)
	if err != nil {
		return nil, nil, err
	}
	from := make([][]int, len(parts))
	for i, source := range ws.sources {
		n := slices.IndexFunc(parts, func(p localPart) bool {
			return p.PartitionId == source.PartitionId && p.block <= uint64(i+1) && uint64(i+1) <= p.lastBlock
		})
		if n < 0 {
			return nil, nil, fmt.Errorf("part %s vanished while it was being rewritten", model.PartName(source))
		}
		from[n] = append(from[n], i)
	}
	if slices.ContainsFunc(from, func(sources []int) bool { return len(sources) == 0 }) {
		return nil, nil, errors.New("the engine made a part out of nothing")
	}
	return parts, from, nil
}

// Collect uploads the parts that have changed. def is the table's definition after the work.
func (ws *Workspace) Collect(ctx context.Context, ticket *meta.Ticket, def *storev1.Table) ([]Change, error) {
	parts, from, err := ws.results(ctx)
	if err != nil {
		return nil, err
	}
	var changes []Change
	var fresh []localPart
	for n, p := range parts {
		var c Change
		for _, i := range from[n] {
			c.Sources = append(c.Sources, ws.sources[i])
		}
		got, err := fingerprint(p.dir)
		if err != nil {
			return nil, err
		}
		if len(c.Sources) == 1 && got == ws.fingerprints[from[n][0]] && p.Level == c.Sources[0].Level {
			continue
		}
		if p.Rows > 0 {
			inherit(p.Part, c.Sources)
			c.Results = []*storev1.Part{p.Part}
			fresh = append(fresh, p)
		}
		changes = append(changes, c)
	}
	if err := ws.writer.upload(ctx, ticket, def, fresh); err != nil {
		return nil, err
	}
	for _, c := range changes {
		for _, result := range c.Results {
			disownStaleTTL(result.Ttl, c.Sources)
		}
	}
	return changes, nil
}

// inherit gives a part its first source's bucket and all its sources' sequences, by which later mutations know it.
func inherit(p *storev1.Part, sources []*storev1.Part) {
	first := sources[0]
	p.UserPartitionId, p.UserPartition, p.Detached = first.UserPartitionId, first.UserPartition, first.Detached
	p.Bucket, p.MinSequence = first.Bucket, first.MinSequence
	for _, s := range sources {
		p.MaxSequence, p.Mutation = max(p.MaxSequence, s.MaxSequence), max(p.Mutation, s.Mutation)
	}
	if len(sources) == 1 && p.Level == first.Level {
		p.Mutation, p.Unindexed = p.Mutation+1, first.Unindexed
	}
}

// Reinsert writes each part's rows, as they are and in their order, as new parts of a table that is bucketed otherwise.
func (ws *Workspace) Reinsert(ctx context.Context, ticket *meta.Ticket, def *storev1.Table) ([]Change, error) {
	parts, from, err := ws.results(ctx)
	if err != nil {
		return nil, err
	}
	columns := schema.NameList(StoredColumns(def))
	target, err := newScratch(ctx, ws.engine, schema.WithoutConstraints(def), def.Name, nil)
	if err != nil {
		return nil, err
	}
	defer target.drop()
	var changes []Change
	var made []localPart
	var lastBlock uint64
	for n, p := range parts {
		sql := fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s WHERE _part = %s SETTINGS optimize_on_insert = 0, max_threads = 1, "+
			"max_insert_threads = 1, insert_allow_materialized_columns = 1, max_partitions_per_insert_block = 0",
			target.table(), columns, ws.table(), sqltext.Quote(p.name))
		if err := ws.engine.Run(ctx, engine.Request{SQL: sql, Params: url.Values{"max_query_size": {fmt.Sprint(len(sql) + 1)}}}); err != nil {
			return nil, err
		}
		added, err := target.listAfter(ctx, lastBlock)
		if err != nil {
			return nil, err
		}
		c, rows := Change{Sources: []*storev1.Part{ws.sources[from[n][0]]}}, uint64(0)
		for _, result := range added {
			result.Detached = c.Sources[0].Detached
			rows += result.Rows
			c.Results = append(c.Results, result.Part)
			made = append(made, result)
			lastBlock = result.block
		}
		if rows != p.Rows || len(from[n]) != 1 {
			return nil, fmt.Errorf("part %s gave %d of its %d rows", model.PartName(c.Sources[0]), rows, p.Rows)
		}
		changes = append(changes, c)
	}
	if err := target.assignPartitions(ctx, made); err != nil {
		return nil, err
	}
	return changes, ws.writer.upload(ctx, ticket, def, made)
}
