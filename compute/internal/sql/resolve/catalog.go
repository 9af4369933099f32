package resolve

import (
	"cmp"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// SystemDatabase holds the engine's own tables of functions and the like, and those made from the catalog.
const SystemDatabase = model.SystemDatabase

// IsBuiltIn reports whether a database is in no catalog, and cannot be changed.
func IsBuiltIn(database string) bool {
	return database == SystemDatabase || model.IsInformationSchema(database)
}

// Catalog is the names that exist, at one version.
type Catalog interface {
	NeedDatabase(name string) error
	Table(database, name string) *meta.Table
	Tables() []*meta.Table
	Lake(database string) *storev1.Lake
	// Base returns the version whose access rules hold for these names.
	Base() *meta.Head
}

// WithViews is a catalog and the views of the information schema.
type WithViews struct {
	Catalog
	Views []*meta.Table
}

// NeedDatabase returns ClickHouse's error if the database does not exist.
func (c WithViews) NeedDatabase(name string) error {
	if IsBuiltIn(name) {
		return nil
	}
	return c.Catalog.NeedDatabase(name)
}

// Table returns the table of this name, or nil.
func (c WithViews) Table(database, name string) *meta.Table {
	if !model.IsInformationSchema(database) {
		return c.Catalog.Table(database, name)
	}
	if i := slices.IndexFunc(c.Views, func(t *meta.Table) bool { return t.Def.Database == database && t.Def.Name == name }); i >= 0 {
		return c.Views[i]
	}
	return nil
}

// Tables returns all tables, the views last.
func (c WithViews) Tables() []*meta.Table { return append(c.Catalog.Tables(), c.Views...) }

// NeedTable returns a table on which a caller has privileges, or ClickHouse's error.
func NeedTable(catalog Catalog, caller auth.Principal, p auth.Privilege, database, name string) (*meta.Table, error) {
	t, err := findTable(catalog, caller, p, database, name)
	if past, is := catalog.(*past); is && err == nil {
		return t, past.permit(caller, p, t.Def)
	}
	return t, err
}

// findTable is NeedTable by the name alone, which is not enough to read a table of the past.
func findTable(catalog Catalog, caller auth.Principal, p auth.Privilege, database, name string) (*meta.Table, error) {
	if err := caller.Need(p, database, name); err != nil {
		return nil, err
	}
	if t := catalog.Table(database, name); t != nil {
		return t, nil
	}
	if catalog.Lake(database) != nil && inNamespace(name) {
		return nil, cherr.Unsupported("Anything but SELECT and DESCRIBE for a table of a DataLakeCatalog")
	}
	return nil, cmp.Or(catalog.NeedDatabase(database), error(cherr.New(cherr.UnknownTable, "Table %s.%s does not exist", database, name)))
}

// SameColumns reports whether one table can be read or written in place of another.
func SameColumns(a, b *storev1.Table) bool {
	return slices.EqualFunc(a.Columns, b.Columns, func(x, y *storev1.Column) bool {
		return x.Name == y.Name && x.Type == y.Type && x.DefaultKind == y.DefaultKind
	}) && (a.Schema.GetElements() == b.Schema.GetElements() || slices.Equal(Defaults(a), Defaults(b)))
}
