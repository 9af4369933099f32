package publish

import (
	"context"
	"errors"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"

	"github.com/tidehouse/tidehouse/compute/internal/read/lakes"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/lake"
)

// target is an Iceberg table to be written, in a catalog or a bare folder. Its errors may hold secrets until they pass Explain.
type target struct{ s lakes.Source }

// newTarget takes the settings of an IcebergS3 table.
func newTarget(settings map[string]string) (target, error) {
	for _, name := range []string{"catalog_type", "iceberg_metadata_file_path", "iceberg_use_version_hint", lakes.IntervalSetting} {
		if settings[name] != "" {
			return target{}, cherr.New(cherr.BadArguments, "Setting %s is not for publishing", name)
		}
	}
	s, err := lakes.ParseSource(settings)
	switch {
	case err != nil:
	case s.Catalog.URL != "" && !strings.Contains(s.Name, "."):
		err = cherr.New(cherr.BadArguments, "Publishing to a catalog needs storage_catalog_table = 'namespace.table'")
	case strings.ContainsAny(s.Location, "*?{}#%") || strings.Contains(s.Location, "::"):
		err = cherr.New(cherr.BadArguments, "The address of a published table cannot hold any of * ? { } # %% ::")
	}
	return target{s}, err
}

func (g target) folder(ctx context.Context) (lake.Folder, error) {
	files, err := lake.NewFiles(ctx, g.s.Catalog.Storage)
	return lake.Folder{Files: files, Location: g.s.Location}, err
}

// do calls the function that fits where the table is.
func (g target) do(ctx context.Context, inFolder func(lake.Folder) error, inCatalog func(context.Context, *lake.Catalog) error) error {
	if g.s.Catalog.URL != "" {
		if inCatalog == nil {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, lakes.MetadataTimeout)
		defer cancel()
		return g.s.InCatalog(ctx, func(c *lake.Catalog) error { return inCatalog(ctx, c) })
	}
	d, err := g.folder(ctx)
	if err != nil {
		return err
	}
	return inFolder(d)
}

// Open returns the table's current state with all its snapshots, or lake.ErrNoTable. Its files work until ctx ends.
func (g target) Open(ctx context.Context) (t *lake.Table, err error) {
	err = g.do(ctx, func(d lake.Folder) (err error) {
		t, err = d.Open()
		return err
	}, func(brief context.Context, c *lake.Catalog) error {
		told, err := c.Open(brief, g.s.Name)
		if err != nil {
			return err
		}
		files, err := lake.NewFiles(ctx, told.Files.Access())
		if err == nil { // A catalog's own reply may leave snapshots out.
			t, err = files.OpenFile(strings.TrimRight(told.Location(), "/"), told.MetadataLocation(), nil)
		}
		return err
	})
	return t, err
}

// Create makes an empty table, unless there is one.
func (g target) Create(ctx context.Context, schema *iceberg.Schema, spec iceberg.PartitionSpec, properties iceberg.Properties) error {
	return g.do(ctx, func(d lake.Folder) error {
		m, err := table.NewMetadata(schema, &spec, table.UnsortedSortOrder, d.Location, properties)
		if err != nil {
			return err
		}
		return d.Create(m)
	}, func(ctx context.Context, c *lake.Catalog) error {
		name := strings.Split(g.s.Name, ".")
		exists, err := c.CheckNamespaceExists(ctx, name[:len(name)-1])
		if err == nil && !exists {
			err = c.CreateNamespace(ctx, name[:len(name)-1], nil)
		}
		if err == nil || errors.Is(err, catalog.ErrNamespaceAlreadyExists) {
			_, err = c.CreateTable(ctx, name, schema, catalog.WithLocation(g.s.Location), catalog.WithPartitionSpec(&spec),
				catalog.WithProperties(properties))
		}
		if errors.Is(err, catalog.ErrTableAlreadyExists) {
			return nil
		}
		return err
	})
}

// Commit changes the table if its branches, tags, schema and partitioning are still those of t; otherwise the error
// is table.ErrCommitFailed. It is never replayed on a later state. Only rejected tells that nothing has changed.
func (g target) Commit(ctx context.Context, t *lake.Table, updates ...table.Update) error {
	return g.do(ctx, func(d lake.Folder) error { return d.Commit(t, updates) }, func(ctx context.Context, c *lake.Catalog) error {
		m := t.Metadata()
		requirements := []table.Requirement{
			table.AssertTableUUID(m.TableUUID()), table.AssertCurrentSchemaID(m.CurrentSchema().ID),
			table.AssertLastAssignedFieldID(m.LastColumnID()), table.AssertDefaultSpecID(m.DefaultPartitionSpec()),
		}
		if m.CurrentSnapshot() == nil {
			requirements = append(requirements, table.AssertRefSnapshotID(table.MainBranch, nil))
		}
		for name, ref := range m.Refs() {
			requirements = append(requirements, table.AssertRefSnapshotID(name, &ref.SnapshotID))
		}
		_, _, err := c.CommitTable(ctx, strings.Split(g.s.Name, "."), requirements, updates)
		return err
	})
}

// rejected reports whether a commit has certainly not been made.
func rejected(err error) bool {
	return errors.Is(err, rest.ErrForbidden) || errors.Is(err, rest.ErrUnauthorized) || errors.Is(err, rest.ErrBadRequest)
}

// Announce makes the state t known to readers that do not list a folder.
func (g target) Announce(ctx context.Context, t *lake.Table) error {
	return g.do(ctx, func(d lake.Folder) error { return d.Announce(t) }, nil)
}

// Trim deletes a folder's old metadata files. A catalog looks after its own.
func (g target) Trim(ctx context.Context, t *lake.Table) error {
	return g.do(ctx, func(d lake.Folder) error { return d.Trim(t) }, nil)
}

// Explain gives an error a code, and takes the secrets out of it.
func (g target) Explain(err error) error {
	if err == nil || errors.As(err, new(*cherr.Error)) {
		return err
	}
	explained := cherr.From(g.s.Explain(err))
	explained.Text = strings.Replace(explained.Text, "Cannot read from Iceberg", "Cannot publish to Iceberg", 1)
	return explained
}
