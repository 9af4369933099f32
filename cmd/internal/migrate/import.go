package migrate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Import brings the parts of a stopped or frozen table into the cluster.
type Import struct {
	Job
	// Shards has an entry for each shard: its folders, joined as in PATH.
	Shards []string
	// Schema is the source's CREATE or ATTACH statement. Without it, the cluster's table stands for that.
	Schema string
	// WorkDir takes a copy of one part at a time.
	WorkDir                 string
	Append, IgnoreMutations bool
}

// importRun is one run of an Import.
type importRun struct {
	Import
	*localEngine
	target table
	// reader is the definition under which the local engine reads parts.
	reader  definition
	columns []column
}

// Run imports what earlier runs have not. The table gets all its rows in one commit.
func (im Import) Run(ctx context.Context) error {
	parts, source, err := readSource(im.Shards, im.IgnoreMutations)
	if err != nil {
		return err
	}
	r := &importRun{Import: im}
	if r.target, err = im.table(ctx); err != nil {
		return err
	}
	if r.localEngine, err = startLocalEngine(ctx, im.Library, cmp.Or(im.WorkDir, os.TempDir())); err != nil {
		return err
	}
	defer r.close()
	if err := r.prepare(ctx, parts); err != nil {
		return err
	}
	s := &stage{cluster: im.Cluster, target: r.target, source: source, mayAppend: im.Append}
	if err := s.open(ctx); err != nil {
		return err
	}
	if s.finished {
		fmt.Fprintf(im.Out, "These parts have been imported into %s already.\n", r.target)
		return nil
	}
	if s.parts > 0 {
		fmt.Fprintf(im.Out, "Resuming after %d of %d parts.\n", s.parts, len(parts))
	}
	for _, p := range parts[min(s.parts, len(parts)):] {
		if err := r.send(ctx, s, p); err != nil {
			return fmt.Errorf("%s: %w\nThe same command resumes here", p.dir, err)
		}
		fmt.Fprintf(im.Out, "%d/%d %s\n", s.parts, len(parts), p.dir)
	}
	if err := s.finish(ctx); err != nil {
		return err
	}
	fmt.Fprintf(im.Out, "Imported %d parts into %s.\n", len(parts), r.target)
	return nil
}

// prepare makes sure that the parts, their definition and the cluster's table agree, and creates that if need be.
func (r *importRun) prepare(ctx context.Context, parts []part) error {
	existing, err := describe(ctx, r.Cluster, r.target)
	if err != nil {
		return err
	}
	if existing.id == "" && r.Schema == "" {
		return fmt.Errorf("there is no table %s: create it, or give the source's definition with --schema", r.target)
	}
	def, err := parseDefinition(cmp.Or(r.Schema, existing.statement))
	if err != nil {
		return fmt.Errorf("the definition: %w", err)
	}
	// Reading needs no Keeper, no volumes and no rules for merging.
	r.reader = def.stock()
	r.reader.engine, r.reader.ttl = "MergeTree", ""
	if _, err := r.reset(ctx, r.reader); err != nil {
		return fmt.Errorf("the definition: %w", err)
	}
	if r.columns, err = storedColumns(ctx, r.Client, workTable); err != nil {
		return err
	}
	for _, p := range parts {
		if err := p.check(r.columns); err != nil {
			return err
		}
	}
	if existing.id == "" {
		if err := exec(ctx, with(r.Cluster, asDefined...), def.create(r.target.String())); err != nil {
			return err
		}
	}
	wanted, err := storedColumns(ctx, r.Cluster, r.target)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(r.columns, func(c column) bool { return !slices.Contains(wanted, c) }); i >= 0 {
		return fmt.Errorf("table %s lacks the source's column %s", r.target, r.columns[i])
	}
	return nil
}

// send stages a part's rows. The engine gets a copy, since it renames a part and writes into it.
func (r *importRun) send(ctx context.Context, s *stage, p part) error {
	dir, err := r.reset(ctx, r.reader)
	if err != nil {
		return err
	}
	name := filepath.Base(p.dir)
	if err := os.CopyFS(filepath.Join(dir, "detached", name), os.DirFS(p.dir)); err != nil {
		return err
	}
	if err := exec(ctx, r.Client, fmt.Sprintf("ALTER TABLE %s ATTACH PART %s", workTable, sqltext.Quote(name))); err != nil {
		return err
	}
	loaded, err := r.Value(ctx, "SELECT count() FROM system.parts WHERE active AND "+workTable.condition())
	if err != nil {
		return err
	}
	if loaded != "1" {
		return fmt.Errorf("the engine has loaded %s parts of it", loaded)
	}
	return s.add(ctx, r.columns, func(ctx context.Context, w io.Writer) error {
		return with(r.Client, reading...).Run(ctx, fmt.Sprintf("SELECT %s FROM %s FORMAT %s", nameList(r.columns), workTable, rowFormat), nil, w)
	})
}
