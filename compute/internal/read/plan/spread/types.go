package spread

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// class sorts types by what may happen to a constant, which the engine sends to other nodes as text.
type class uint8

const (
	// classPlain survives: numbers, strings, addresses, enums, and collections of those.
	classPlain class = iota
	// classDate and classTime are Date and DateTime in UTC. They survive unless the session has a time zone.
	classDate
	classTime
	// classDate32 and classTime64 are Date32 and DateTime64 in UTC. They are clamped or misread far from today.
	classDate32
	classTime64
	// classZoned is a DateTime in a time zone, and classZoned64 a DateTime64. The second of two equal hours becomes the first.
	classZoned
	classZoned64
	// classOther is all that is not known to survive, such as JSON and Dynamic.
	classOther
)

// inZone returns the class of the same type in a time zone.
func (c class) inZone() class {
	switch c {
	case classTime:
		return classZoned
	case classTime64:
		return classZoned64
	}
	return c
}

// plainType matches the names of the types of classPlain, with the usual ones of standard SQL.
var plainType = regexp.MustCompile(`^(?i:u?int\d*|b?float\d*|decimal\d*|(fixed)?string|bool(ean)?|uuid|ipv[46]|enum\d*|array|tuple|map|` +
	`nullable|lowcardinality|nested|nothing|interval[a-z]+|(tiny|small|big)int|integer|(un)?signed|numeric|real|double|(var)?char|text)$`)

// isUTC reports whether a time zone is certain to be UTC, which is also that of an empty name.
func isUTC(zone string) bool { return zone == "" || zone == "UTC" || zone == "Etc/UTC" }

// classOf returns the class of a type. That of a collection is classOther if it has an element that needs care.
func classOf(typeName string) class {
	if plainType.MatchString(typeName) {
		return classPlain
	}
	t, found, collection := sqltext.Parse(typeName), classPlain, false
	if t.Len() == 0 {
		return classOther
	}
	for i := 0; i < t.Len(); i++ {
		switch token := t.At(i); {
		case token.Is("SimpleAggregateFunction"):
			i = t.Find(i+2, t.Len(), ",")
		case !token.IsName() || i > 0 && t.At(i+1).IsName(): // The name of a tuple's element.
		case token.Is("Array", "Tuple", "Map", "Nested"):
			collection = true
		case !plainType.MatchString(token.Value()):
			found = max(found, timeClass(t, i))
		}
	}
	if collection && found > classTime {
		return classOther
	}
	return found
}

// timeClass returns the class of the type that starts at a position and is not plain.
func timeClass(t *sqltext.Text, at int) class {
	var found class
	switch name := t.At(at); {
	case name.Is("Date"):
		return classDate
	case name.Is("Date32"):
		return classDate32
	case name.Is("DateTime64"), name.Is("DateTime", "TIMESTAMP") && t.At(at+2).Kind == sqltext.Number && t.At(at+1).Is("("):
		found = classTime64
	case name.Is("DateTime", "DateTime32", "TIMESTAMP"):
		found = classTime
	default:
		return classOther
	}
	if last := t.At(t.Skip(at+1) - 2); t.At(at+1).Is("(") && last.Kind == sqltext.String && !isUTC(last.Value()) {
		return found.inZone()
	}
	return found
}

var narrowDecimal = regexp.MustCompile(`Decimal\((\d|1[0-8]),`)

// isNarrowDecimal reports whether a column's type, as the engine prints it, has a Decimal of at most 18 digits.
func isNarrowDecimal(typeName string) bool {
	return strings.Contains(typeName, "Decimal") && narrowDecimal.MatchString(typeName)
}

// decimalDigits has the precision of the result of each function that makes a Decimal.
var decimalDigits = map[string]int{"toDecimal32": 9, "toDecimal64": 18, "toDecimal128": 38, "toDecimal256": 76}

// exceedsDecimal reports whether a call gives a Decimal with more digits than its type declares. The engine allows that
// for a number, but another node reads the text of the result as an error, or as NULL.
func exceedsDecimal(function, literal, scale string) bool {
	digits, makesDecimal := decimalDigits[function]
	if !makesDecimal {
		return false
	}
	value, _ := strconv.ParseFloat(literal, 64) // What is no number gives 0.
	fraction, _ := strconv.Atoi(scale)
	return math.Abs(value) >= math.Pow10(digits-fraction)
}

var (
	anyDate     = regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)
	localTime   = regexp.MustCompile(`^(19[89]|2[01]\d)\d-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?$`)
	timeInRange = regexp.MustCompile(`^(19[89]|2[01]\d)\d-\d\d-\d\d|^[1-6]\d{9}(\.\d*)?$`)
)

// survives reports whether the constant of a class that is made from a literal is the same after being sent as text.
func (c class) survives(literal string) bool {
	switch c {
	case classDate32:
		return anyDate.MatchString(literal)
	case classTime64:
		return timeInRange.MatchString(literal)
	case classZoned, classZoned64: // Read from a clock's text, it is already the first of two equal hours.
		return localTime.MatchString(literal)
	}
	return c <= classTime
}
