package dryrun

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxColumns bounds a definition. Each column of a wide part is several files, on every node that mounts it.
const maxColumns = 10_000

// where selects the table's rows in the engine's system tables.
func (t *Table) where() string {
	return "database = '" + t.database + "' AND table = " + sqltext.Quote(t.Def.Name)
}

// createQuery returns the table's definition as the engine prints it.
func (t *Table) createQuery(ctx context.Context) (string, error) {
	return engine.One(engine.Select[string](ctx, t.engine, "SELECT create_table_query FROM system.tables WHERE "+t.where()))
}

// ReadBack sets the schema and columns of Def from the engine's table. own are the table settings that the engine does not know.
func (t *Table) ReadBack(ctx context.Context, own []*storev1.Setting) error {
	created, err := t.createQuery(ctx)
	if err != nil {
		return err
	}
	s, err := storedSchema(created, t.Def.Schema.DeclaredEngine, own, t.format)
	if err != nil {
		return err
	}
	t.Def.Schema = s
	return t.readColumns(ctx)
}

// storedSchema turns the engine's CREATE TABLE into the schema that the catalog keeps, or refuses it. declared is the engine that
// the user named, if the engine was given another in its place.
func storedSchema(created, declared string, own []*storev1.Setting, format uint32) (*storev1.Schema, error) {
	s, err := schema.Parse(created)
	if err != nil {
		return nil, err
	}
	switch plain := slices.Contains(engine.PlainEngines, s.Engine); {
	case plain && len(s.Settings) > 0:
		return nil, cherr.Unsupported("Setting %s of a %s table", s.Settings[0].Name, s.Engine)
	case plain || declared != "":
		comment := s.Comment
		s, own = schema.StandIn(s.Elements, cmp.Or(declared, s.Engine)), nil
		s.Comment = comment
	case !slices.Contains(engine.TableEngines, s.Engine):
		return nil, cherr.Unsupported("Table engine %s", s.Engine)
	}
	for _, setting := range s.Settings {
		value, _ := schema.Setting(s, setting.Name)
		if _, _, err := schema.ClassifySetting(setting.Name, value); err != nil {
			return nil, err
		}
	}
	if strings.Contains(s.Elements+schema.EngineFull(s), engine.Prefix) {
		return nil, cherr.Unsupported("A table's definition that reads another table")
	}
	for _, setting := range own {
		if _, set := schema.Setting(s, setting.Name); !set {
			s.Settings = append(s.Settings, setting)
		}
	}
	if schema.NeedsContentFormat(s) && !seal.ContentDeduplication.In(format) {
		return nil, cherr.New(cherr.NotImplemented, "Settings %s and %s need stored format %d: run `tidehouse upgrade` first",
			schema.ReplicatedSetting, schema.PlainWindowSetting, seal.ContentDeduplication)
	}
	return s, nil
}

// columnRow is a row of the engine's system.columns.
type columnRow struct {
	Name           string `ch:"name"`
	Type           string `ch:"type"`
	DefaultKind    string `ch:"default_kind"`
	Default        string `ch:"default_expression"`
	Comment        string `ch:"comment"`
	Codec          string `ch:"compression_codec"`
	InPartitionKey uint8  `ch:"is_in_partition_key"`
	InSortingKey   uint8  `ch:"is_in_sorting_key"`
	InPrimaryKey   uint8  `ch:"is_in_primary_key"`
	InSamplingKey  uint8  `ch:"is_in_sampling_key"`
}

func (t *Table) readColumns(ctx context.Context) error {
	rows, err := engine.Select[columnRow](ctx, t.engine, "SELECT name, type, default_kind, default_expression, comment, compression_codec, "+
		"is_in_partition_key, is_in_sorting_key, is_in_primary_key, is_in_sampling_key "+
		"FROM system.columns WHERE "+t.where()+" ORDER BY position")
	if err != nil {
		return err
	}
	t.Def.Columns, err = storedColumns(rows, t.Def)
	return err
}

// storedColumns returns the columns that the catalog keeps, in place of those that def has so far.
func storedColumns(rows []columnRow, def *storev1.Table) ([]*storev1.Column, error) {
	var columns []*storev1.Column
	kafka := model.KindOf(def).IsKafka()
	for _, r := range rows {
		if kafka && model.IsKafkaVirtual(r.Name) {
			continue
		}
		if sqltext.Escape(r.Name) != r.Name {
			return nil, cherr.New(cherr.BadArguments, "A column's name must be UTF-8")
		}
		columns = append(columns, &storev1.Column{
			Name: r.Name, Type: sqltext.Escape(r.Type), DefaultKind: r.DefaultKind, DefaultExpression: sqltext.Escape(r.Default),
			Comment: sqltext.Escape(r.Comment), CompressionCodec: r.Codec,
			InPartitionKey: r.InPartitionKey == 1, InSortingKey: r.InSortingKey == 1,
			InPrimaryKey: r.InPrimaryKey == 1, InSamplingKey: r.InSamplingKey == 1,
		})
	}
	if len(columns) > max(maxColumns, len(def.Columns)) { // A table that is over the limit already may still be altered.
		return nil, cherr.New(cherr.TooManyColumns, "Too many columns (%d). A table or view can have %d", len(columns), maxColumns)
	}
	return columns, nil
}
