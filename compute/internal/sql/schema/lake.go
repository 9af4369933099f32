package schema

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// The engines of an Iceberg table, and of a database that stands for a catalog.
const (
	LakeEngine    = "IcebergS3"
	CatalogEngine = "DataLakeCatalog"
)

// DatabaseEngine returns a database's engine as users see it. db is nil for a built-in one.
func DatabaseEngine(db *storev1.Database) string {
	if db.GetLake() == nil {
		return "Atomic"
	}
	return declaredLake(CatalogEngine, db.Lake)
}

func declaredLake(engine string, lake *storev1.Lake) string {
	shown := func(name string) string {
		if resolve.IsLakeSecret(name) {
			return "'[HIDDEN]'"
		}
		return sqltext.Quote(lake.Settings[name])
	}
	var arguments, settings []string
	names := []string{resolve.LakeURL, resolve.LakeAccessKey, resolve.LakeSecretKey, resolve.LakeSessionToken}
	for _, name := range names {
		if lake.Settings[name] != "" {
			arguments = append(arguments, shown(name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(lake.Settings)) {
		if !slices.Contains(names, name) {
			settings = append(settings, name+" = "+shown(name))
		}
	}
	engine += "(" + strings.Join(arguments, ", ") + ")"
	if len(settings) > 0 {
		engine += " SETTINGS " + strings.Join(settings, ", ")
	}
	return engine
}

// Elements returns the list of some columns' names and types, without its brackets.
func Elements(columns []*storev1.Column) string {
	typed := TypedColumns(&storev1.Table{Columns: columns})
	return typed[1 : len(typed)-1]
}
