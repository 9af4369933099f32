package ddl

import (
	"context"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/dryrun"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// TableDefiner works out the definitions of new tables.
type TableDefiner struct {
	DryRun  dryrun.Service
	Kafka   alter.KafkaChecker
	Iceberg IcebergDescriber
}

// newDefinition returns the start of a definition, with an id that no table has had.
func newDefinition(n tableName) *storev1.Table {
	return &storev1.Table{Id: layout.NewID(), Database: n.database, Name: n.name, Buckets: 1}
}

// define returns the definition of a new table.
func (d TableDefiner) define(ctx context.Context, sc scope.Scope, n tableName, spec *tableSpec) (*storev1.Table, error) {
	def := newDefinition(n)
	def.Schema = &storev1.Schema{DeclaredEngine: spec.declaredEngine}
	def.Target, def.Kafka, def.Lake = spec.target, spec.kafka, spec.lake
	complete := d.complete
	if spec.lake != nil {
		complete = d.completeIceberg
	}
	return def, engine.UnmaskError(complete(ctx, sc, def, spec), n.database)
}

// complete has the engine create the table, and gives def its schema, columns and buckets.
func (d TableDefiner) complete(ctx context.Context, sc scope.Scope, def *storev1.Table, spec *tableSpec) error {
	if err := checkTarget(sc.Caller, def); err != nil {
		return err
	}
	like, own, err := planLike(sc, def, spec)
	if err != nil {
		return err
	}
	trial, err := d.DryRun.New(ctx, sc, def)
	if err != nil {
		return err
	}
	defer trial.Close()
	if like != nil {
		if err := trial.CreateHelper(ctx, schema.Logical(like)); err != nil {
			return err
		}
	}
	if err := trial.Create(ctx, spec.sql(trial.Helper()), own); err != nil {
		return err
	}
	if model.KindOf(def).IsKafka() {
		if err := d.Kafka.Check(ctx, sc, def); err != nil {
			return err
		}
		def.Schema.Elements = schema.WithKafkaVirtuals(def.Schema.Elements)
	}
	if err := trial.ChooseBuckets(ctx); err != nil || like == nil || spec.hasEngine {
		return err
	}
	if key := schema.AdoptedColumns(like); schema.CanAdopt(def, key) { // So that the two can trade partitions without a rewrite.
		trial.AdoptKey(ctx, key)
	}
	return nil
}

// planLike returns the definition that CREATE TABLE … AS copies, or nil, and the new table's own settings. Without an ENGINE of its
// own, def takes over what the engine cannot copy for it.
func planLike(sc scope.Scope, def *storev1.Table, spec *tableSpec) (like *storev1.Table, own []*storev1.Setting, err error) {
	if spec.like.name == "" {
		return nil, spec.own, nil
	}
	t, err := sc.TableToRead(auth.RouteDefinition, spec.like.database, spec.like.name)
	if cherr.Has(err, cherr.UnknownTable) {
		return nil, nil, cherr.New(cherr.CannotGetCreateQuery, "Table %s doesn't exist", sqltext.Name(spec.like.name))
	}
	if err != nil {
		return nil, nil, err
	}
	like = t.Def
	switch kind := model.KindOf(like); {
	case spec.hasEngine && kind.IsKafka(): // Its virtual columns are not copied.
		return &storev1.Table{Schema: schema.StandIn(schema.DeclaredElements(like), "")}, spec.own, nil
	case spec.hasEngine:
		return like, spec.own, nil
	case kind == model.IcebergTable:
		return nil, nil, cherr.Unsupported("CREATE TABLE AS an Iceberg table, without an ENGINE,")
	case kind.IsKafka():
		return nil, nil, cherr.Unsupported("CREATE TABLE AS a Kafka table, without an ENGINE,")
	case kind.HasQuery():
		return nil, nil, cherr.New(cherr.IncorrectQuery, "Cannot CREATE a table AS %s, it is a %s", spec.like, schema.EngineName(like))
	}
	def.Schema.DeclaredEngine, def.Target = like.Schema.DeclaredEngine, like.Target
	return like, slices.Concat(spec.own, schema.OwnSettings(like.Schema)), checkTarget(sc.Caller, def)
}
