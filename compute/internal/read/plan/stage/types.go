package stage

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// baseType returns a type without LowCardinality and Nullable around it.
func baseType(name string) string {
	for _, wrapper := range []string{"LowCardinality(", "Nullable("} {
		if inner, wrapped := strings.CutPrefix(name, wrapper); wrapped {
			name = strings.TrimSuffix(inner, ")")
		}
	}
	return name
}

// storable reports whether a table can have a column of a type.
func storable(name string) bool {
	return !slices.ContainsFunc(sqltext.Lex(name), func(t sqltext.Token) bool {
		return t.Kind == sqltext.Word && (t.Text == "Nothing" || t.Text == "Set" || t.Text == "Function")
	})
}

// integerClass is the hashClass of all integers of up to 64 bits.
const integerClass = "integer"

var (
	integerType = regexp.MustCompile(`^U?Int(8|16|32|64)$`)
	// Equal values of these types have equal bytes. Those of floats do not: 0 equals -0.
	exactType = regexp.MustCompile(`^(String|Bool|UUID|IPv[46]|Date(32)?|U?Int(128|256)|(FixedString|Decimal|Enum8|Enum16)\(.*)$`)
	timeType  = regexp.MustCompile(`^DateTime(64\(\d)?`)
	// A column of these types is unlikely to have more than some thousands of values.
	smallType = regexp.MustCompile(`^(U?Int(8|16)|Bool|Date(32)?|Enum.*)$`)
)

// hashClass is the same for two types if an exchange sends their equal values to one node. It is "" for a type that cannot be a key.
func hashClass(name string) string {
	switch base := baseType(name); {
	case integerType.MatchString(base):
		return integerClass
	case exactType.MatchString(base):
		return base
	default:
		return timeType.FindString(base) // A time zone changes no value.
	}
}

func hasFewValues(name string) bool {
	return strings.HasPrefix(name, "LowCardinality(") || smallType.MatchString(baseType(name))
}

var fixedWidths = map[string]float64{
	"UInt8": 1, "Int8": 1, "Bool": 1, "Enum8": 1, "UInt16": 2, "Int16": 2, "Date": 2, "Enum16": 2, "LowCardinality": 2,
	"UInt32": 4, "Int32": 4, "Float32": 4, "Date32": 4, "DateTime": 4, "IPv4": 4,
	"UInt64": 8, "Int64": 8, "Float64": 8, "DateTime64": 8, "Decimal": 8, "UUID": 16, "IPv6": 16, "FixedString": 16, "String": 32,
}

// widthOf guesses how many bytes a row of these columns has in memory.
func widthOf(columns []Column) (bytes float64) {
	const otherWidth = 64
	for _, c := range columns {
		family, _, _ := strings.Cut(strings.TrimPrefix(c.Type, "Nullable("), "(")
		if width, known := fixedWidths[strings.TrimSuffix(family, ")")]; known {
			bytes += width
		} else {
			bytes += otherWidth
		}
	}
	return bytes
}
