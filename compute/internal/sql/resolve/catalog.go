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

// IsBuiltIn reports whether a database is in no catalog, and cannot be changed.
func IsBuiltIn(database string) bool {
	return database == model.SystemDatabase || model.IsInformationSchema(database)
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

// TableToChange returns a table of the current version on which a caller has privileges, or ClickHouse's error.
func TableToChange(catalog Catalog, caller auth.Principal, need auth.Privilege, database, name string) (*meta.Table, error) {
	if err := caller.Need(need, database, name); err != nil {
		return nil, err
	}
	return existingTable(catalog, database, name)
}

// TableToRead returns a table that a caller may read by a route, or ClickHouse's error.
func TableToRead(catalog Catalog, caller auth.Principal, route auth.Route, database, name string) (*meta.Table, error) {
	t, err := findTable(catalog, caller, route, database, name)
	if err == nil {
		err = caller.AuthorizeRead(catalog.Base(), route, t.Def)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// findTable returns a table whose name a caller may use for a route. Reading it still takes auth.Principal.AuthorizeRead.
func findTable(catalog Catalog, caller auth.Principal, route auth.Route, database, name string) (*meta.Table, error) {
	if err := caller.AuthorizeName(route, database, name); err != nil {
		return nil, err
	}
	return existingTable(catalog, database, name)
}

func existingTable(catalog Catalog, database, name string) (*meta.Table, error) {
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
