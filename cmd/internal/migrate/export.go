package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Export writes one version of a table as a stock server's parts, with the statements that attach them.
type Export struct {
	Job
	// Dir must be new or empty.
	Dir string
	// AsOf is a value for the setting as_of, or empty for the present.
	AsOf string
}

// Run writes table.sql last, so a folder that has it is whole.
func (ex Export) Run(ctx context.Context) error {
	if entries, _ := os.ReadDir(ex.Dir); len(entries) > 0 {
		return fmt.Errorf("%s is not empty", ex.Dir)
	}
	t, err := ex.table(ctx)
	if err != nil {
		return err
	}
	if ex.AsOf != "" {
		ex.Cluster = ex.Cluster.With("as_of", ex.AsOf)
	}
	var count strings.Builder
	counted, err := with(ex.Cluster, reading...).Do(ctx, fmt.Sprintf("SELECT count() FROM %s FORMAT TSV", t), nil, &count)
	if err != nil {
		return err
	}
	if counted.Version == 0 {
		return errors.New("the reply has no X-Tidehouse-Version: the server is not Tidehouse, or a proxy has dropped the header")
	}
	ex.Cluster = ex.Cluster.With("as_of", strconv.FormatUint(counted.Version, 10))
	described, err := describe(ctx, ex.Cluster, t)
	if err != nil {
		return err
	}
	def, err := described.definition(t)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(ex.Dir, 0o700); err != nil {
		return err
	}
	w, err := startLocalEngine(ctx, ex.Library, ex.Dir)
	if err != nil {
		return err
	}
	defer w.close()
	total := number(strings.TrimSpace(count.String()))
	parts, err := ex.write(ctx, w, t, def.stock(), total)
	if err == nil {
		err = ex.deliver(t, def.exported(), parts)
	}
	if err == nil {
		fmt.Fprintf(ex.Out, "Exported version %d of %s: %d rows in %d parts.\n", counted.Version, t, total, len(parts))
	}
	return err
}

// write has the local engine make parts of the table's rows, and returns their folders in the order that FINAL must see.
func (ex Export) write(ctx context.Context, w *localEngine, t table, def definition, total uint64) (dirs []string, err error) {
	const never = " = 1000000000"
	def = def.with("fsync_after_insert = 1", "fsync_part_directory = 1", "parts_to_delay_insert"+never, "parts_to_throw_insert"+never,
		"max_parts_in_total"+never)
	if _, err := w.reset(ctx, def); err != nil {
		return nil, err
	}
	columns, err := storedColumns(ctx, w.Client, workTable)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(columns, func(c column) bool { return c.name == "_part" }) {
		return nil, errors.New("a table with a column called _part cannot be exported")
	}
	sources, err := selectRows[struct {
		Name   string
		Bucket string `json:"bucket_number"`
	}](ctx, ex.Cluster,
		"SELECT name, toString(bucket) AS bucket_number FROM system.parts WHERE "+t.condition()+" ORDER BY partition_id, min_block_number")
	if err != nil {
		return nil, err
	}
	err = insert(ctx, w.Client, workTable, columns, func(ctx context.Context, out io.Writer) error {
		for _, p := range sources {
			sql := fmt.Sprintf("SELECT %s FROM %s WHERE _part = %s FORMAT %s", nameList(columns), t, sqltext.Quote(p.Name), rowFormat)
			if err := with(ex.Cluster, reading...).With("read_buckets", p.Bucket).Run(ctx, sql, nil, out); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	made, err := selectRows[struct {
		Path  string
		Count uint64 `json:",string"`
	}](ctx, w.Client,
		"SELECT path, toString(rows) AS count FROM system.parts WHERE active AND "+workTable.condition()+" ORDER BY min_block_number")
	var written uint64
	for _, p := range made {
		dirs, written = append(dirs, p.Path), written+p.Count
	}
	if err == nil && written != total {
		err = fmt.Errorf("the parts have %d of the table's %d rows", written, total)
	}
	return dirs, err
}

// deliver moves parts into place. Each gets a statement of its own, since a server numbers them as they come.
func (ex Export) deliver(t table, def definition, parts []string) error {
	dir, name := filepath.Join(ex.Dir, "parts"), sqltext.Name(t.name)
	if err := os.Mkdir(dir, 0o750); err != nil {
		return err
	}
	var attach []byte
	for _, p := range parts {
		if err := os.Rename(p, filepath.Join(dir, filepath.Base(p))); err != nil {
			return err
		}
		attach = fmt.Appendf(attach, "ALTER TABLE %s ATTACH PART %s;\n", name, sqltext.Quote(filepath.Base(p)))
	}
	if err := os.WriteFile(filepath.Join(ex.Dir, "attach.sql"), attach, 0o600); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(ex.Dir, "table.sql"), []byte(def.create(name)+";\n"), 0o600)
}
