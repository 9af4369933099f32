package pipeline

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// kafkaTime is the timestamp that Kafka keeps with a message.
const kafkaTime = "assumeNotNull(_timestamp)"

var integerType = regexp.MustCompile(`^(LowCardinality\()?(Nullable\()?U?Int\d+\)*$`)

// Column says how one value is read from the topic, converted, and stored in the table.
type Column struct {
	// Name is its name in the table.
	Name string `json:"name"`
	// Field is its name in the messages and in the Kafka table, if that is not Name.
	Field string `json:"field"`
	// Read is its type in the Kafka table, or empty if it is not in the messages. A column that is copied is read as it is stored.
	Read string `json:"read"`
	// Stored is its type in the table, or empty if it is only read.
	Stored string `json:"stored"`
	// Expression is how the view computes it, or empty if it is copied.
	Expression string `json:"expression"`
}

func (c Column) field() string { return cmp.Or(c.Field, c.Name) }

// fillsGaps reports whether a column is the time of the key, and gets Kafka's timestamp where a message lacks it.
func (s *schema) fillsGaps(c Column) bool {
	return c.Name == s.time && c.Expression == "" && isNullable(c.Read) && !isNullable(c.Stored) && strings.HasPrefix(c.Stored, "DateTime")
}

// readType returns a column's type in the Kafka table. A copied column has its stored type there, so that no cast can change a value.
func (s *schema) readType(c Column) string {
	switch {
	case c.Read == "" || c.Stored == "" || c.Expression != "":
		return c.Read
	case s.fillsGaps(c):
		return "Nullable(" + c.Stored + ")"
	}
	return unwrapped("LowCardinality", c.Stored)
}

// selection returns the item of the view's SELECT list for a stored column. queue is the Kafka table's name.
func (s *schema) selection(c Column, queue string) string {
	value := sqltext.Name(c.field())
	if slices.ContainsFunc(s.columns, func(other Column) bool { return other.Name == c.field() && other.Name != c.Name }) {
		value = sqltext.Name(queue, c.field()) // The other column's alias would hide the field.
	}
	switch {
	case c.Expression != "" && integerType.MatchString(c.Stored):
		value = "accurateCast(" + c.Expression + ", " + sqltext.Quote(unwrapped("LowCardinality", c.Stored)) + ")"
	case c.Expression != "":
		value = c.Expression
	case s.fillsGaps(c):
		value = "ifNull(" + value + ", " + kafkaTime + ")"
	case c.field() == c.Name:
		return value
	}
	return value + " AS " + sqltext.Name(c.Name)
}

// unwrapped returns the argument of a type such as Nullable(String), or the type itself if it has no such wrapper.
func unwrapped(wrapper, typ string) string {
	if inner, ok := strings.CutPrefix(typ, wrapper+"("); ok {
		return strings.TrimSuffix(inner, ")")
	}
	return typ
}

func notNullable(typ string) string { return unwrapped("Nullable", typ) }

func isNullable(typ string) bool { return typ != notNullable(typ) }
