package door

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// draft is a table's definition being worked out on an empty table in the engine, which does all the
// checking and normalising that one server would.
type draft struct {
	*call
	scratch string // the engine's database
	def     *storev1.Table
}

// maxColumns bounds a definition. Each column of a wide part is several files, on every node that mounts it.
const maxColumns = 10_000

// spareName is for a second table beside the draft's. No user's table has it.
const spareName = engine.Prefix + "spare"

func (d *draft) table() string { return sqltext.Name(d.scratch, d.def.Name) }

// newDraft returns a draft of a definition. The caller drops it.
func (c *call) newDraft(ctx context.Context, def *storev1.Table) (*draft, func(), error) {
	scratch, drop, err := c.Engine.NewScratch(ctx)
	return &draft{call: c, scratch: scratch, def: def}, drop, err
}

// define returns the definition of a new table.
func (c *call) define(ctx context.Context, database, name string, spec *tableSpec) (*storev1.Table, error) {
	d, drop, err := c.newDraft(ctx, &storev1.Table{
		Id: layout.NewID(), Database: database, Name: name, Schema: &storev1.Schema{DeclaredEngine: spec.alias}, Target: spec.target, Kafka: spec.kafka,
	})
	if err != nil {
		return nil, err
	}
	defer drop()
	return d.def, unmasked(d.create(ctx, spec), database)
}

func (d *draft) create(ctx context.Context, spec *tableSpec) error {
	if spec.lake != nil && d.def.Lake == nil {
		return d.createLake(ctx, spec)
	}
	own, spare := spec.own, sqltext.Name(d.scratch, spareName)
	if err := d.mayAlias(spec); err != nil {
		return err
	}
	if spec.like != "" {
		like, err := resolve.NeedTable(d.Catalog(), d.Caller, auth.Show, spec.likeDatabase, spec.like)
		if cherr.Has(err, cherr.UnknownTable) {
			return cherr.New(cherr.CannotGetCreateQuery, "Table %s doesn't exist", sqltext.Name(spec.like))
		}
		if err != nil {
			return err
		}
		if like.Def.Lake != nil && !spec.hasEngine {
			return cherr.Unsupported("CREATE TABLE AS an Iceberg table, without an ENGINE,")
		}
		if like.Def.Kafka != nil {
			if !spec.hasEngine {
				return cherr.Unsupported("CREATE TABLE AS a Kafka table, without an ENGINE,")
			}
			like = &meta.Table{Def: &storev1.Table{Schema: schema.StandIn(schema.DeclaredElements(like.Def), "")}}
		}
		if err := d.Engine.Exec(ctx, "CREATE TABLE "+spare+" "+schema.Logical(like.Def)); err != nil {
			return err
		}
		if !spec.hasEngine && like.Def.View != nil {
			return cherr.New(cherr.IncorrectQuery, "Cannot CREATE a table AS %s.%s, it is a %s", spec.likeDatabase, spec.like, schema.EngineName(like.Def))
		}
		if !spec.hasEngine {
			d.def.Schema.DeclaredEngine, d.def.Target = like.Def.Schema.DeclaredEngine, like.Def.Target
			if err := d.mayAlias(&tableSpec{alias: like.Def.Schema.DeclaredEngine, target: like.Def.Target}); err != nil {
				return err
			}
			own = append(own, schema.OwnSettings(like.Def.Schema)...)
		}
	}
	if err := d.Runner.Exec(ctx, d.Source, d.WithSQL("CREATE TABLE "+d.table()+" "+spec.sql(spare))); err != nil {
		return err
	}
	if err := d.readBack(ctx, own); err != nil {
		return err
	}
	if d.def.Kafka != nil {
		if err := d.checkKafka(ctx, d.def); err != nil {
			return err
		}
		d.def.Schema.Elements = schema.WithFacts(d.def.Schema.Elements)
	}
	return d.chooseBuckets(ctx)
}

func (d *draft) where() string {
	return "database = '" + d.scratch + "' AND table = " + sqltext.Quote(d.def.Name)
}

// createQuery returns the draft's definition as the engine has it.
func (d *draft) createQuery(ctx context.Context) (string, error) {
	return engine.One(engine.Select[string](ctx, d.Engine, "SELECT create_table_query FROM system.tables WHERE "+d.where()))
}

// readBack takes the schema and columns from the engine's table.
func (d *draft) readBack(ctx context.Context, own []*storev1.Setting) error {
	created, err := d.createQuery(ctx)
	if err != nil {
		return err
	}
	s, err := schema.Parse(created)
	if err != nil {
		return err
	}
	switch declared, plain := d.def.Schema.DeclaredEngine, slices.Contains(engine.PlainEngines, s.Engine); {
	case plain && len(s.Settings) > 0:
		return cherr.Unsupported("Setting %s of a %s table", s.Settings[0].Name, s.Engine)
	case plain || declared != "":
		comment := s.Comment
		s, own = schema.StandIn(s.Elements, cmp.Or(declared, s.Engine)), nil
		s.Comment = comment
	case !slices.Contains(engine.TableEngines, s.Engine):
		return cherr.Unsupported("Table engine %s", s.Engine)
	}
	for _, setting := range s.Settings {
		value, _ := schema.Setting(s, setting.Name)
		if _, _, err := judgeTableSetting(parse.Setting{Name: setting.Name, Value: value}); err != nil {
			return err
		}
	}
	if strings.Contains(s.Elements+schema.EngineFull(s), engine.Prefix) {
		return cherr.Unsupported("A table's definition that reads another table")
	}
	for _, setting := range own {
		if _, set := schema.Setting(s, setting.Name); !set {
			s.Settings = append(s.Settings, setting)
		}
	}
	if err := d.checkContentFormat(s); err != nil {
		return err
	}
	d.def.Schema = s
	return d.readColumns(ctx)
}

func (d *draft) readColumns(ctx context.Context) error {
	most := max(maxColumns, len(d.def.Columns)) // A table from before the limit may still be altered.
	d.def.Columns = nil
	rows, err := engine.Select[struct {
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
	}](ctx, d.Engine, "SELECT name, type, default_kind, default_expression, comment, compression_codec, "+
		"is_in_partition_key, is_in_sorting_key, is_in_primary_key, is_in_sampling_key FROM system.columns WHERE "+d.where()+" ORDER BY position")
	for _, r := range rows {
		if d.def.Kafka != nil && model.IsKafkaFact(r.Name) {
			continue
		}
		if sqltext.Escape(r.Name) != r.Name {
			return cherr.New(cherr.BadArguments, "A column's name must be UTF-8")
		}
		d.def.Columns = append(d.def.Columns, &storev1.Column{
			Name: r.Name, Type: sqltext.Escape(r.Type), DefaultKind: r.DefaultKind, DefaultExpression: sqltext.Escape(r.Default),
			Comment: sqltext.Escape(r.Comment), CompressionCodec: r.Codec,
			InPartitionKey: r.InPartitionKey == 1, InSortingKey: r.InSortingKey == 1,
			InPrimaryKey: r.InPrimaryKey == 1, InSamplingKey: r.InSamplingKey == 1,
		})
	}
	if len(d.def.Columns) > most {
		return cherr.New(cherr.TooManyColumns, "Too many columns (%d). A table or view can have %d", len(d.def.Columns), maxColumns)
	}
	return err
}

// chooseBuckets sets the bucket count and key, so that rows which the table's engine may combine always meet.
func (d *draft) chooseBuckets(ctx context.Context) (err error) {
	def, s := d.def, d.def.Schema
	if def.Buckets, err = schema.BucketCount(s); err != nil {
		return err
	}
	if def.BucketKey = nil; s.DeclaredEngine != "" {
		def.Buckets = 1 // Its rows stay in the order in which they came.
	}
	by, chosen := schema.Setting(s, schema.BucketBySetting)
	if schema.Merging(s) {
		def.BucketKey = schema.KeyColumns(def)
	}
	if chosen {
		if def.BucketKey, err = d.chosenKey(ctx, by, def.BucketKey); err != nil {
			return err
		}
	}
	if def.Buckets == 1 || schema.Merging(s) && len(def.BucketKey) == 0 {
		def.Buckets, def.BucketKey = 1, nil
	}
	err = d.checkPhysical(ctx)
	if err != nil && !chosen && len(def.BucketKey) > 0 && ctx.Err() == nil {
		// Not all that can be sorted by can be hashed in a partition key. One bucket is always right.
		def.Buckets, def.BucketKey = 1, nil
		return d.checkPhysical(ctx)
	}
	return err
}

// checkPhysical makes sure that the table loads as mounts and scratch tables will have it.
func (d *draft) checkPhysical(ctx context.Context) error {
	spare := sqltext.Name(d.scratch, spareName+layout.NewID())
	return d.Engine.Exec(ctx, "CREATE TABLE "+spare+" "+schema.Physical(d.def))
}

// chosenKey reads bucket_by. For a merging engine it may depend only on the allowed expressions.
func (d *draft) chosenKey(ctx context.Context, by string, allowed []string) ([]string, error) {
	formatted, err := d.Engine.Format(ctx, "SELECT f("+by+"\n)")
	if err != nil {
		return nil, err
	}
	t := sqltext.Parse(sqltext.Escape(formatted))
	if t.Skip(2) != t.Len() || t.Len() == 4 || strings.Contains(formatted, "(SELECT ") || strings.Contains(formatted, engine.Prefix) {
		return nil, cherr.New(cherr.BadArguments, "Setting bucket_by must be an expression over the table's columns")
	}
	key := schema.KeyElements(t.Slice(3, t.Len()-1))
	types, err := engine.Ask[engine.Described](ctx, d.Engine, engine.Request{SQL: "DESCRIBE (SELECT " + strings.Join(key, ", ") + " FROM " + d.table() + ")"})
	if err != nil {
		return nil, err
	}
	if len(types) != len(key) || slices.ContainsFunc(types, func(c engine.Described) bool { return !schema.Hashable(c.Type) }) {
		return nil, cherr.New(cherr.BadArguments, "Setting bucket_by cannot hash floats or values of varying type")
	}
	rest := slices.DeleteFunc(slices.Clone(key), func(e string) bool { return slices.Contains(allowed, e) })
	if !schema.Merging(d.def.Schema) || len(rest) == 0 {
		return key, nil
	}
	sql := "DESCRIBE (SELECT " + strings.Join(rest, ", ") + " FROM (SELECT " + strings.Join(append(allowed, "0"), ", ") + " FROM " + d.table() + "))"
	if err := d.Engine.Run(ctx, engine.Request{SQL: sql}); err != nil {
		return nil, cherr.New(cherr.BadArguments, "For a %s, bucket_by may use only these columns of the sorting key: %s", d.def.Schema.Engine, strings.Join(allowed, ", "))
	}
	return key, nil
}
