package publish

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// transforms has the functions that cut time, in UTC, at least as finely as one of Iceberg's.
var transforms = map[string]iceberg.Transform{
	"toYear": iceberg.YearTransform{}, "toStartOfYear": iceberg.YearTransform{}, "toStartOfQuarter": iceberg.YearTransform{},
	"toYYYYMM": iceberg.MonthTransform{}, "toStartOfMonth": iceberg.MonthTransform{},
	"toYYYYMMDD": iceberg.DayTransform{}, "toDate": iceberg.DayTransform{}, "toDate32": iceberg.DayTransform{},
	"toStartOfDay":  iceberg.DayTransform{},
	"toStartOfHour": iceberg.HourTransform{},
}

// notAvro finds what a manifest cannot have in the name of a partition's field.
var notAvro = regexp.MustCompile(`^\d|\W`)

// spec returns the elements of the partition key that Iceberg can express. zone is the server's time zone.
func (s *source) spec(sc *iceberg.Schema, zone string) iceberg.PartitionSpec {
	var fields []iceberg.PartitionField
	for _, element := range schema.KeyElements(s.def.Schema.PartitionBy) {
		for i, c := range s.columns {
			transform, id := transformOf(element, c, zone), sc.Field(i).ID
			used := slices.ContainsFunc(fields, func(f iceberg.PartitionField) bool { return f.SourceID() == id })
			if transform == nil || s.across || used {
				continue
			}
			name := notAvro.ReplaceAllString(c.Name, "_")
			if transform != (iceberg.IdentityTransform{}) {
				name += "_" + transform.String()
			}
			hasName := func(f iceberg.PartitionField) bool { return f.Name == name }
			for name != c.Name && s.shape.Columns[name] != (columnShape{}) || slices.ContainsFunc(fields, hasName) {
				name += "_"
			}
			fields = append(fields, iceberg.PartitionField{
				SourceIDs: []int{id}, FieldID: iceberg.PartitionDataIDStart + len(fields), Name: name, Transform: transform,
			})
		}
	}
	return iceberg.NewPartitionSpec(fields...)
}

// transformOf returns nil unless an element of the partition key is a transform of this column.
func transformOf(element string, c column, zone string) iceberg.Transform {
	if isColumn(element, c.Name) {
		switch c.iceberg.(type) {
		case iceberg.BooleanType, iceberg.Int32Type, iceberg.Int64Type, iceberg.StringType, iceberg.DateType:
			return iceberg.IdentityTransform{}
		}
		return nil
	}
	function, args := splitCall(element)
	if len(args) == 0 || !isColumn(args[0], c.Name) {
		return nil
	}
	for _, t := range sqltext.Lex(c.Type + " " + strings.Join(args[1:], " ")) {
		if t.Kind == sqltext.String {
			zone = t.Value()
		}
	}
	switch c.iceberg.(type) {
	case iceberg.DateType:
		if function != "toStartOfHour" {
			return transforms[function]
		}
	case iceberg.TimestampTzType:
		if slices.Contains([]string{"UTC", "Etc/UTC", "UCT", "Etc/UCT", "Universal", "Zulu", "GMT"}, zone) {
			return transforms[function]
		}
	}
	return nil
}

func sameSpec(a, b iceberg.PartitionSpec) bool {
	describe := func(spec iceberg.PartitionSpec) (text string) {
		for _, f := range spec.Fields() {
			text += fmt.Sprint(f.SourceID(), f.Transform, " ")
		}
		return text
	}
	return describe(a) == describe(b)
}

// partitionValues makes sure that all rows of one of the engine's tables are in one Iceberg partition. For each of the partition's
// fields, by its id, it returns a value of the field's column, unless that is NULL.
func (w *fileWriter) partitionValues(ctx context.Context, from string) (map[int32][]byte, error) {
	values := map[int32][]byte{}
	for _, f := range w.spec.Fields() {
		c := w.source.columns[slices.IndexFunc(w.schema.Fields(), func(field iceberg.NestedField) bool { return field.ID == f.SourceID() })]
		value := c.value()
		switch c.iceberg.(type) {
		case iceberg.StringType:
		case iceberg.TimestampTzType:
			value = "toUnixTimestamp64Micro(" + value + ")"
		default:
			value = "toInt64(" + value + ")"
		}
		// The aliases are reserved names, so that none hides a column.
		sql := fmt.Sprintf("SELECT ifNull(toString(min(%[1]s)), '') AS _th_least, ifNull(toString(max(%[1]s)), '') AS _th_most, "+
			"count(%[1]s) AS _th_filled, count() AS _th_rows FROM %s", value, from)
		found, err := engine.One(engine.Ask[struct {
			Least  string `ch:"_th_least"`
			Most   string `ch:"_th_most"`
			Filled uint64 `ch:"_th_filled"`
			Rows   uint64 `ch:"_th_rows"`
		}](ctx, w.Engine, engine.Request{SQL: sql, Params: queryParams()}))
		if err != nil {
			return nil, err
		}
		if found.Filled == 0 {
			continue
		}
		values[int32(f.FieldID)] = []byte(found.Least)
		least, most := transformed(f.Transform, c.iceberg, found.Least), transformed(f.Transform, c.iceberg, found.Most)
		if found.Filled != found.Rows || least != most {
			return nil, cherr.New(cherr.BadArguments, "Column %s has values in one partition that Iceberg's %s would part, as dates "+
				"past the range of the key's function are", c.Name, f.Transform)
		}
	}
	return values, nil
}

// partitionOf returns, by field id, the Iceberg partition that has these results of partitionValues.
func partitionOf(spec iceberg.PartitionSpec, sc *iceberg.Schema, values map[int32][]byte) map[int]any {
	partition := map[int]any{}
	for _, f := range spec.Fields() {
		if value, filled := values[int32(f.FieldID)]; filled {
			columnType, _ := sc.FindTypeByID(f.SourceID())
			partition[f.FieldID] = transformed(f.Transform, columnType, string(value))
		}
	}
	return partition
}

func transformed(transform iceberg.Transform, t iceberg.Type, text string) any {
	n, _ := strconv.ParseInt(text, 10, 64) // Only a string is no number.
	var value iceberg.Literal
	switch t.(type) {
	case iceberg.BooleanType:
		value = iceberg.BoolLiteral(n != 0)
	case iceberg.Int32Type:
		value = iceberg.Int32Literal(n)
	case iceberg.Int64Type:
		value = iceberg.Int64Literal(n)
	case iceberg.DateType:
		value = iceberg.DateLiteral(n)
	case iceberg.TimestampTzType:
		value = iceberg.TimestampLiteral(n)
	default:
		value = iceberg.StringLiteral(text)
	}
	return transform.Apply(iceberg.Optional[iceberg.Literal]{Valid: true, Val: value}).Val.Any()
}
