package schema

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Tidehouse's own table settings. They stand in a Schema, but the engine never sees them.
const (
	BucketsSetting  = "buckets"
	BucketBySetting = "bucket_by"
)

func isOwn(s *storev1.Setting) bool {
	return s.Name == BucketsSetting || s.Name == BucketBySetting || s.Name == ReplicatedSetting
}

// OwnSettings returns those of Tidehouse's own settings that a schema sets.
func OwnSettings(s *storev1.Schema) []*storev1.Setting {
	return slices.DeleteFunc(slices.Clone(s.Settings), func(s *storev1.Setting) bool { return !isOwn(s) })
}

// Logical returns what follows the name in CREATE TABLE, for the table as one server would have it.
func Logical(def *storev1.Table) string { return body(forEngine(def.Schema, nil)) }

// Physical returns what follows the name in CREATE TABLE, for an engine's table that holds this table's
// parts. A keyed table's bucket leads its partition key. overrides replace the user's settings.
func Physical(def *storev1.Table, overrides ...*storev1.Setting) string {
	s := forEngine(def.Schema, overrides)
	// The catalog remembers the inserts. The engine would log them in the table's folder, which for a mount is read-only.
	s.Settings = slices.DeleteFunc(s.Settings, func(setting *storev1.Setting) bool {
		return setting.Name == PlainWindowSetting && !slices.Contains(overrides, setting)
	})
	if len(def.BucketKey) > 0 {
		s.PartitionBy = Tuple(append([]string{BucketOf(def.BucketKey, def.Buckets)}, KeyElements(s.PartitionBy)...))
	}
	return body(s)
}

func forEngine(s *storev1.Schema, overrides []*storev1.Setting) *storev1.Schema {
	s = proto.CloneOf(s)
	s.Settings = append(slices.DeleteFunc(s.Settings, func(own *storev1.Setting) bool {
		overridden := slices.ContainsFunc(overrides, func(o *storev1.Setting) bool { return o.Name == own.Name })
		return overridden || isOwn(own)
	}), overrides...)
	return s
}

func body(s *storev1.Schema) string {
	sql := "(" + s.Elements + ") ENGINE = " + EngineFull(s)
	if s.Comment != "" {
		sql += " COMMENT " + sqltext.Quote(s.Comment)
	}
	return sql
}

// EngineFull returns the engine with its keys and settings, as system.tables shows it.
func EngineFull(s *storev1.Schema) string {
	sql := s.Engine
	if len(s.EngineArgs) > 0 {
		sql += "(" + strings.Join(s.EngineArgs, ", ") + ")"
	}
	for _, k := range keyClauses(s) {
		if *k.body != "" {
			sql += " " + k.keywords + " " + *k.body
		}
	}
	separator := " SETTINGS "
	for _, setting := range s.Settings {
		sql += separator + setting.Name + " = " + setting.Value
		separator = ", "
	}
	return sql
}

// ReadColumns returns the column list for a table that only passes reads on.
func ReadColumns(def *storev1.Table) string {
	columns, defaults := make([]string, len(def.Columns)), resolve.Defaults(def)
	for i, c := range def.Columns {
		columns[i] = strings.TrimSpace(sqltext.Name(c.Name) + " " + c.Type + " " + c.DefaultKind + " " + defaults[i])
	}
	return "(" + strings.Join(columns, ", ") + ")"
}

// TypedColumns is ReadColumns without defaults.
func TypedColumns(def *storev1.Table) string {
	columns := make([]string, len(def.Columns))
	for i, c := range def.Columns {
		columns[i] = sqltext.Name(c.Name) + " " + c.Type
	}
	return "(" + strings.Join(columns, ", ") + ")"
}

// CheckedColumns is ReadColumns with the table's constraints.
func CheckedColumns(def *storev1.Table) string {
	columns, t := strings.TrimSuffix(ReadColumns(def), ")"), sqltext.Parse(def.Schema.Elements)
	for _, element := range t.List(0, t.Len()) {
		if isConstraint(element) {
			columns += ", " + element
		}
	}
	return columns + ")"
}

// WithoutConstraints returns a copy of a definition that has no constraints, for rows that may be older than those.
func WithoutConstraints(def *storev1.Table) *storev1.Table {
	def, t := proto.CloneOf(def), sqltext.Parse(def.Schema.Elements)
	def.Schema.Elements = strings.Join(slices.DeleteFunc(t.List(0, t.Len()), isConstraint), ", ")
	return def
}

// isConstraint tells a constraint from the other elements of a table. A column's name is always quoted.
func isConstraint(element string) bool { return strings.HasPrefix(element, "CONSTRAINT ") }
