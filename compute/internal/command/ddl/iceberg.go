package ddl

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/iceberg"
	"github.com/tidehouse/tidehouse/compute/internal/read/lakes"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// IcebergDescriber asks the engine for the columns of an Iceberg table, which need not be in the catalog. r is nil for its present.
type IcebergDescriber interface {
	LakeColumns(ctx context.Context, def *storev1.Table, r *clusterv1.LakeReading) ([]*storev1.Column, error)
}

// completeIceberg is complete for an Iceberg table, which gets the columns that it has now. Any that the user lists must be those.
func (d TableDefiner) completeIceberg(ctx context.Context, sc scope.Scope, def *storev1.Table, spec *tableSpec) error {
	if err := checkIcebergSpec(sc.Caller, spec); err != nil {
		return err
	}
	if settings := def.Lake.Settings; settings["storage_catalog_type"] != "" {
		settings[resolve.LakeCatalogTable] = cmp.Or(settings[resolve.LakeCatalogTable], def.Name)
	}
	columns, err := d.Iceberg.LakeColumns(ctx, def, nil)
	if err != nil {
		return err
	}
	if !spec.listsColumns() {
		spec.replace(spec.start, spec.start, " ("+schema.Elements(columns)+") ")
	}
	if err := d.complete(ctx, sc.With(sc.WithParam("flatten_nested", "0")), def, spec); err != nil {
		return err
	}
	if !resolve.SameColumns(def, &storev1.Table{Columns: columns}) {
		return cherr.New(cherr.BadArguments, "Leave the columns out, or give those of the Iceberg table: %s", schema.Elements(columns))
	}
	if len(sc.Head.ViewsOf(def)) > 0 {
		def.Lake = stoppedForOldViews(def).Lake
	}
	return nil
}

// checkIcebergSpec refuses all but a new name for an Iceberg table that exists.
func checkIcebergSpec(user auth.Principal, spec *tableSpec) error {
	if err := user.Need(auth.S3, "", ""); err != nil {
		return err
	}
	if spec.like.name != "" || spec.fill != "" || spec.lake.Settings["catalog_type"] != "" {
		return cherr.Unsupported("AS, or the setting catalog_type, with ENGINE = %s", schema.LakeEngine)
	}
	if t := spec.text; t.Find(spec.start, t.Len(), "BY") < t.Len() {
		return cherr.Unsupported("Creating a table in Iceberg, with PARTITION BY or ORDER BY,")
	}
	return nil
}

// stoppedForOldViews returns the definition of an Iceberg table that takes a name which materialized views read already. It is not
// followed until an operator has said which of its rows those views lack.
func stoppedForOldViews(def *storev1.Table) *storev1.Table {
	return iceberg.Edit(def, func(at *storev1.Following) {
		at.Stopped, at.Error = true, "The table got its name after its materialized views, which may have some of its rows. "+
			"Say where to begin with SYSTEM SEEK CONSUME, and then SYSTEM START CONSUME"
	})
}

// planIcebergSettings returns an Iceberg table's definition with other settings. Those that say where the table is, and so where its
// secrets go, cannot change.
func planIcebergSettings(s *alter.Statement, commands alter.Commands) (*storev1.Table, error) {
	if err := cmp.Or(s.Need(auth.AlterDefinition), s.Caller.Need(auth.S3, "", "")); err != nil {
		return nil, err
	}
	def := proto.CloneOf(s.Target.Def)
	fixed := func(name string) bool { return !resolve.IsLakeSecret(name) && name != lakes.IntervalSetting }
	if !commands.All(alter.Command.ChangesSettings) || slices.ContainsFunc(applySettings(def.Lake.Settings, commands), fixed) {
		return nil, cherr.Unsupported("An ALTER of an Iceberg table, other than of its credentials or %s,", lakes.IntervalSetting)
	}
	return def, nil
}
