package door

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/read/lakes"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// createLake defines an Iceberg table, with the columns that it has now. Any that the user lists must be those.
func (d *draft) createLake(ctx context.Context, spec *tableSpec) error {
	if err := d.Caller.Need(auth.S3, "", ""); err != nil {
		return err
	}
	settings := spec.lake.Settings
	if spec.like != "" || spec.fill != "" || settings["catalog_type"] != "" {
		return cherr.Unsupported("AS, or the setting catalog_type, with ENGINE = %s", schema.LakeEngine)
	}
	if t := spec.text; t.Find(spec.start, t.Len(), "BY") < t.Len() {
		return cherr.Unsupported("Creating a table in Iceberg, with PARTITION BY or ORDER BY,")
	}
	if settings["storage_catalog_type"] != "" {
		settings[resolve.LakeCatalogTable] = cmp.Or(settings[resolve.LakeCatalogTable], d.def.Name)
	}
	d.def.Lake = spec.lake
	columns, err := d.LakeColumns(ctx, d.def, nil)
	if err != nil {
		return err
	}
	if !spec.text.At(spec.start).Is("(") {
		spec.edits = append(spec.edits, sqltext.Edit{From: spec.start, To: spec.start, With: " (" + schema.Elements(columns) + ") "})
	}
	d.Statement = d.WithParam("flatten_nested", "0")
	if err := d.create(ctx, spec); err != nil {
		return err
	}
	if !resolve.SameColumns(d.def, &storev1.Table{Columns: columns}) {
		return cherr.New(cherr.BadArguments, "Leave the columns out, or give those of the Iceberg table: %s", schema.Elements(columns))
	}
	if len(d.Head.ViewsOf(d.def)) > 0 {
		d.def.Lake = underViews(d.def).Lake
	}
	return nil
}

// modifyLake changes the settings of an Iceberg table that do not say where it is, or where its secrets go.
func (a *alteration) modifyLake(ctx context.Context, commands []string) error {
	if err := cmp.Or(a.need(auth.AlterDefinition, false), a.Caller.Need(auth.S3, "", "")); err != nil {
		return err
	}
	def := proto.CloneOf(a.table.Def)
	for _, command := range commands {
		t := sqltext.Parse(command)
		settings := parse.SettingsAt(t, 1)
		if !t.At(1).Is("SETTING") || slices.ContainsFunc(settings, func(s parse.Setting) bool {
			return !resolve.IsLakeSecret(s.Name) && s.Name != lakes.IntervalSetting
		}) {
			return cherr.Unsupported("An ALTER of an Iceberg table, other than of its credentials or %s,", lakes.IntervalSetting)
		}
		for _, s := range settings {
			if def.Lake.Settings[s.Name] = s.Value; t.At(0).Is("RESET") {
				delete(def.Lake.Settings, s.Name)
			}
		}
	}
	if _, err := a.LakeColumns(ctx, def, nil); err != nil {
		return err
	}
	return a.Meta.Commit(ctx, a.Head, alterOp(def))
}

// readCatalog reads the arguments and settings of ENGINE = DataLakeCatalog, and checks that it answers.
func (c *call) readCatalog(ctx context.Context, cur *sqltext.Cursor, db *storev1.Database) error {
	if err := cmp.Or(c.Caller.Need(auth.CreateDatabase, db.Name, ""), c.Caller.Need(auth.S3, "", "")); err != nil {
		return err
	}
	settings, err := resolve.LakeArguments(c.Statement, cur.Text, cur.Pos)
	if err != nil {
		return err
	}
	if at := cur.Skip(cur.Pos); cur.At(at).Is("SETTINGS") {
		for _, s := range parse.SettingsAt(cur.Text, at) {
			settings[s.Name] = s.Value
		}
	}
	if settings["catalog_type"] == "" {
		return cherr.New(cherr.BadArguments, "A %s needs SETTINGS catalog_type = 'rest'", schema.CatalogEngine)
	}
	if db.Lake = (&storev1.Lake{Settings: settings}); c.Head.Databases[db.Name] != nil {
		return nil
	}
	return lakes.Reach(ctx, settings)
}
