// Package resolvetest has a catalog for the unit tests of resolved queries.
package resolvetest

import (
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Catalog has these tables, and the databases shop and logs.
type Catalog []*meta.Table

// Tables implements resolve.Catalog.
func (c Catalog) Tables() []*meta.Table { return c }

// Lake implements resolve.Catalog.
func (Catalog) Lake(string) *storev1.Lake { return nil }

// Base implements resolve.Catalog.
func (Catalog) Base() *meta.Head { return &meta.Head{} }

// NeedDatabase implements resolve.Catalog.
func (Catalog) NeedDatabase(name string) error {
	if name != "shop" && name != "logs" {
		return cherr.New(cherr.UnknownDatabase, "Database %s does not exist", name)
	}
	return nil
}

// Table implements resolve.Catalog.
func (c Catalog) Table(database, name string) *meta.Table {
	for _, t := range c {
		if t.Def.Database == database && t.Def.Name == name {
			return t
		}
	}
	return nil
}
