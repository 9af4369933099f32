package systables

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/secrets"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

var noID = strings.Repeat("0", 32)

const databaseColumns = "name String, engine String, engine_full String, comment String, database String ALIAS name"

func databases(_ context.Context, r request, add func(...any)) error {
	all := slices.AppendSeq([]string{model.SystemDatabase, "information_schema", "INFORMATION_SCHEMA"}, maps.Keys(r.Head.Databases))
	for _, name := range slices.Sorted(slices.Values(all)) {
		if model.IsInformationSchema(name) {
			add(name, "Memory", "Memory", "")
		} else if !model.IsTemporary(name) && (name == model.SystemDatabase || r.Caller.Need(auth.Show, name, "") == nil) {
			full := schema.DatabaseEngine(r.Head.Databases[name])
			engine, _, _ := strings.Cut(full, "(")
			add(name, engine, full, r.Head.Databases[name].GetComment())
		}
	}
	return nil
}

const tableColumns = "database String, name String, uuid UUID, engine String, is_temporary UInt8, has_own_data UInt8, " +
	"data_paths Array(String) DEFAULT if(has_own_data, ['packs/'], []), dependencies_database Array(String), " +
	"dependencies_table Array(String), engine_full String, declared String EPHEMERAL, " +
	"create_table_query String DEFAULT ifNull(formatQuerySingleLineOrNull(declared), ''), query String EPHEMERAL, " +
	"as_select String DEFAULT ifNull(formatQuerySingleLineOrNull(query), ''), partition_key String, sorting_key String, " +
	"primary_key String, sampling_key String, storage_policy String DEFAULT if(has_own_data, 'default', ''), merges_stopped UInt8, " +
	"total_rows Nullable(UInt64), total_bytes Nullable(UInt64), parts Nullable(UInt64), active_parts Nullable(UInt64) DEFAULT parts, " +
	"comment String, buckets UInt32, bucket_key String, table String ALIAS name"

func definitions(_ context.Context, r request, add func(...any)) error {
	key := func(clause string) string { return strings.Join(schema.KeyElements(clause), ", ") }
	for _, t := range r.tables(auth.RouteDefinition) {
		def, s, stores := t.Def, t.Def.Schema, model.KindOf(t.Def).Stores()
		var parts, rows, bytes any
		if stores {
			parts, rows, bytes = t.Totals()
		}
		viewDatabases, views, query := []string{}, []string{}, ""
		for _, view := range r.Head.ViewsOf(def) {
			if r.has(auth.RouteDefinition, view) {
				viewDatabases, views = append(viewDatabases, view.Def.Database), append(views, view.Def.Name)
			}
		}
		if model.KindOf(def) != model.Dictionary {
			query = credential.MaskSQL(secrets.MaskCalls(def.View.GetQuery()))
		}
		add(databaseOf(t), def.Name, cmp.Or(def.Id, noID), schema.EngineName(def), model.IsTemporary(def.Database), stores,
			viewDatabases, views, schema.DeclaredEngine(def), schema.Declared(def), query,
			s.PartitionBy, key(s.OrderBy), key(cmp.Or(s.PrimaryKey, s.OrderBy)), s.SampleBy,
			model.MergesStopped(r.Head.Switches, t.State), rows, bytes, parts, s.Comment, def.Buckets, strings.Join(def.BucketKey, ", "))
	}
	for _, name := range names() {
		add(model.SystemDatabase, name, noID, "System", 0, 0, nil, nil, "", "", "", "", "", "", "", 0, nil, nil, nil, "", 0, "")
	}
	return nil
}

const columnColumns = "database String, table String, name String, type String, position UInt64, default_kind String, " +
	"default_expression String, comment String, is_in_partition_key UInt8, is_in_sorting_key UInt8, is_in_primary_key UInt8, " +
	"is_in_sampling_key UInt8, compression_codec String, character_octet_length Nullable(UInt64), numeric_precision Nullable(UInt64), " +
	"numeric_precision_radix Nullable(UInt64), numeric_scale Nullable(UInt64), datetime_precision Nullable(UInt64), " +
	"column String ALIAS name"

func columns(_ context.Context, r request, add func(...any)) error {
	list := func(database, table string, columns []*storev1.Column) {
		for i, column := range columns {
			m := measure(column.Type)
			add(database, table, column.Name, column.Type, i+1, column.DefaultKind, column.DefaultExpression, column.Comment,
				column.InPartitionKey, column.InSortingKey, column.InPrimaryKey, column.InSamplingKey, column.CompressionCodec,
				m.octets, m.precision, m.radix, m.scale, m.timePrecision)
		}
	}
	for _, t := range r.tables(auth.RouteDefinition) {
		list(databaseOf(t), t.Def.Name, t.Def.Columns)
	}
	own := tables()
	for _, name := range names() {
		if t, ok := own[name]; ok {
			list(model.SystemDatabase, name, t.shown())
		} else {
			list(model.SystemDatabase, name, r.engineColumns[name])
		}
	}
	return nil
}

// measures are a type's sizes as the SQL standard has them. Each is a number, or nil if it does not apply.
type measures struct{ octets, precision, radix, scale, timePrecision any }

func measure(typeName string) measures {
	t := sqltext.Parse(strings.TrimPrefix(typeName, "Nullable("))
	number := func(text string) int { n, _ := strconv.Atoi(text); return n }
	name := t.At(0).Text
	switch bits := number(strings.TrimPrefix(strings.TrimPrefix(name, "U"), "Int")); {
	case bits > 0:
		return measures{precision: bits, radix: 2, scale: 0}
	case name == "Bool":
		return measures{precision: 8, radix: 2, scale: 0}
	case name == "Decimal":
		return measures{precision: number(t.At(2).Text), radix: 10, scale: number(t.At(4).Text)}
	case name == "FixedString":
		return measures{octets: number(t.At(2).Text)}
	case name == "Date", name == "Date32", name == "DateTime", name == "DateTime64":
		return measures{timePrecision: number(t.At(2).Text)}
	}
	return measures{}
}

const indexColumns = "database String, table String, name String, type String, type_full String, expr String, granularity UInt64"

func indexes(_ context.Context, r request, add func(...any)) error {
	for _, table := range r.tables(auth.RouteDefinition) {
		t := sqltext.Parse(table.Def.Schema.Elements)
		for at := 0; at < t.Len(); at = t.Find(at, t.Len(), ",") + 1 {
			if t.At(at).Text != "INDEX" { // INDEX name expression TYPE type GRANULARITY n
				continue
			}
			kind, end := t.Find(at+3, t.Len(), "TYPE"), t.Find(at, t.Len(), ",")
			granularity, _ := strconv.ParseUint(t.At(end-1).Text, 10, 64)
			add(databaseOf(table), table.Def.Name, t.At(at+1).Value(), t.At(kind+1).Text, t.Slice(kind+1, end-2),
				strings.Join(schema.KeyElements(t.Slice(at+2, kind)), ", "), granularity)
		}
	}
	return nil
}

const dictionaryColumns = "database String, name String, uuid UUID, source String, comment String"

func dictionaries(_ context.Context, r request, add func(...any)) error {
	for _, t := range r.tables(auth.RouteDefinition) {
		if d := t.Def.View.GetDictionary(); d != nil {
			add(t.Def.Database, t.Def.Name, t.Def.Id, "ClickHouse: "+d.Table.GetDatabase()+"."+d.Table.GetName(), t.Def.Schema.Comment)
		}
	}
	return nil
}
