package publish

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// kind is how one of the engine's types is published.
type kind struct {
	iceberg  iceberg.Type // without field ids
	nullable bool
	// cast is the engine's type that gives the right Parquet.
	cast string
	// unfit returns, for a value of that type, the condition under which Iceberg cannot hold it. It is nil if there is none.
	unfit func(value string) string
}

var (
	intKind    = kind{iceberg: iceberg.PrimitiveTypes.Int32, cast: "Int32"}
	longKind   = kind{iceberg: iceberg.PrimitiveTypes.Int64, cast: "Int64"}
	floatKind  = kind{iceberg: iceberg.PrimitiveTypes.Float32, cast: "Float32"}
	dateKind   = kind{iceberg: iceberg.PrimitiveTypes.Date, cast: "Date32"}
	momentKind = kind{iceberg: iceberg.PrimitiveTypes.TimestampTz, cast: "DateTime64(6, 'UTC')"}
	textKind   = kind{iceberg: iceberg.PrimitiveTypes.String, cast: "String", unfit: func(v string) string {
		return "ifNull(NOT isValidUTF8(" + v + "), 0)"
	}}

	plainKinds = map[string]kind{
		"Bool": {iceberg: iceberg.PrimitiveTypes.Bool, cast: "Bool"},
		"Int8": intKind, "Int16": intKind, "Int32": intKind, "UInt8": intKind, "UInt16": intKind, "UInt32": longKind, "Int64": longKind,
		"UInt64":   {iceberg: iceberg.DecimalTypeOf(20, 0), cast: "Decimal(20, 0)"},
		"BFloat16": floatKind, "Float32": floatKind, "Float64": {iceberg: iceberg.PrimitiveTypes.Float64, cast: "Float64"},
		"Date": dateKind, "Date32": dateKind, "DateTime": momentKind,
		"String": textKind, "Enum8": textKind, "Enum16": textKind, "IPv4": textKind, "IPv6": textKind,
		"UUID": {iceberg: iceberg.PrimitiveTypes.UUID, cast: "UUID"},
	}
)

// splitCall cuts a type or a function's call into its name and arguments.
func splitCall(text string) (name string, arguments []string) {
	t := sqltext.Parse(text)
	if t.At(1).Is("(") && t.Skip(1) == t.Len() {
		return t.At(0).Text, t.List(2, t.Len()-1)
	}
	return text, nil
}

// kindOf reports false for a type that Iceberg cannot hold. With binary, a String is bytes and not text.
func kindOf(typeName string, binary bool) (k kind, ok bool) {
	name, args := splitCall(typeName)
	number := func(i int) int {
		n, _ := strconv.Atoi(args[i]) // The engine has printed it.
		return n
	}
	switch {
	case name == "String" && binary:
		return kind{iceberg: iceberg.PrimitiveTypes.Binary, cast: name}, true
	case len(args) == 0:
	case name == "LowCardinality", name == "SimpleAggregateFunction":
		return kindOf(args[len(args)-1], binary)
	case name == "Nullable":
		k, ok = kindOf(args[0], binary)
		k.nullable, k.cast = true, "Nullable("+k.cast+")"
		return k, ok && !strings.HasPrefix(args[0], "Tuple")
	case name == "DateTime64":
		return momentKind, number(0) <= 6
	case name == "Decimal" && len(args) == 2 && number(0) <= 38:
		return kind{iceberg: iceberg.DecimalTypeOf(number(0), number(1)), cast: typeName}, true
	case name == "FixedString":
		return kind{iceberg: iceberg.FixedTypeOf(number(0)), cast: typeName}, true
	case name == "Array":
		return listKind(args[0], binary)
	case name == "Nested":
		return listKind("Tuple("+strings.Join(args, ", ")+")", binary)
	case name == "Map":
		return mapKind(args[0], args[1], binary)
	case name == "Tuple":
		return structKind(args, binary)
	}
	k, ok = plainKinds[name]
	return k, ok
}

// inAny returns the condition that an array has an unfit element.
func (k kind) inAny(array string) string {
	if k.unfit == nil {
		return "0"
	}
	element := fmt.Sprint("_element", len(k.cast)) // Inner types are shorter, so nested lambdas differ.
	return fmt.Sprintf("arrayExists(%s -> %s, %s)", element, k.unfit(element), array)
}

func listKind(elementType string, binary bool) (kind, bool) {
	element, ok := kindOf(elementType, binary)
	k := kind{iceberg: &iceberg.ListType{Element: element.iceberg, ElementRequired: !element.nullable}, cast: "Array(" + element.cast + ")"}
	if element.unfit != nil {
		k.unfit = element.inAny
	}
	return k, ok
}

func mapKind(keyType, valueType string, binary bool) (kind, bool) {
	key, keyOK := kindOf(keyType, binary)
	value, valueOK := kindOf(valueType, binary)
	return kind{
		iceberg: &iceberg.MapType{KeyType: key.iceberg, ValueType: value.iceberg, ValueRequired: !value.nullable},
		cast:    "Map(" + key.cast + ", " + value.cast + ")",
		unfit: func(v string) string {
			return fmt.Sprintf("(arrayUniq(mapKeys(%[1]s)) < length(%[1]s) OR %s OR %s)", v, key.inAny("mapKeys("+v+")"),
				value.inAny("mapValues("+v+")"))
		},
	}, keyOK && valueOK && !key.nullable
}

func structKind(elements []string, binary bool) (kind, bool) {
	fields, casts, kinds := make([]iceberg.NestedField, len(elements)), make([]string, len(elements)), make([]kind, len(elements))
	for i, element := range elements {
		name, t := strconv.Itoa(i+1), sqltext.Parse(element)
		if t.Len() > 1 && !t.At(1).Is("(") {
			name, element = t.At(0).Value(), t.Slice(1, t.Len())
		}
		k, ok := kindOf(element, binary)
		if !ok {
			return k, false
		}
		fields[i], casts[i], kinds[i] = iceberg.NestedField{Name: name, Type: k.iceberg, Required: !k.nullable}, k.cast, k
		if t.Len() > 1 && !t.At(1).Is("(") {
			casts[i] = sqltext.Name(name) + " " + k.cast
		}
	}
	cast := "Tuple(" + strings.Join(casts, ", ") + ")"
	return kind{iceberg: &iceberg.StructType{FieldList: fields}, cast: cast, unfit: func(v string) string {
		condition := "0"
		for i, k := range kinds {
			if k.unfit != nil {
				condition += " OR " + k.unfit(fmt.Sprintf("tupleElement(%s, %d)", v, i+1))
			}
		}
		return "(" + condition + ")"
	}}, true
}

// numbered returns a copy of a type whose fields have the ids after *last.
func numbered(t iceberg.Type, last *int) iceberg.Type {
	next := func() int {
		*last++
		return *last
	}
	switch t := t.(type) {
	case *iceberg.ListType:
		return &iceberg.ListType{ElementID: next(), Element: numbered(t.Element, last), ElementRequired: t.ElementRequired}
	case *iceberg.MapType:
		return &iceberg.MapType{
			KeyID: next(), KeyType: numbered(t.KeyType, last),
			ValueID: next(), ValueType: numbered(t.ValueType, last), ValueRequired: t.ValueRequired,
		}
	case *iceberg.StructType:
		fields := make([]iceberg.NestedField, len(t.FieldList))
		for i, f := range t.FieldList {
			fields[i] = iceberg.NestedField{ID: next(), Name: f.Name, Type: numbered(f.Type, last), Required: f.Required}
		}
		return &iceberg.StructType{FieldList: fields}
	}
	return t
}

// alike reports whether two types differ only in their field ids.
func alike(a, b iceberg.Type) bool { return numbered(a, new(int)).Equals(numbered(b, new(int))) }
