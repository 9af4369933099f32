package load

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// exactCast is an expression that gives a value another type, or fails if that would change it.
func exactCast(value string, from, to column) string {
	if from.Type == to.Type {
		return value
	}
	source, target := parseType(from.Type), parseType(to.Type)
	if target.family == textType && !target.nullable && source.nullable {
		return "accurateCast(ifNull(toString(" + value + "), ''), " + sqltext.Quote(to.Type) + ")"
	}
	if target.family == floatType {
		return "CAST(" + value + ", " + sqltext.Quote(to.Type) + ")"
	}
	if target.family == decimalType && source.family == floatType {
		value, source.family = "toString("+value+")", textType // Directly, 19.99 would become 19.98.
	}
	cast := "accurateCast(" + value + ", " + sqltext.Quote(to.Type) + ")"
	// accurateCast still drops decimal places, times of day and a tuple's unknown members.
	var changed string
	switch wide := finest(target); {
	case target.members != nil && mayCut.MatchString(to.Type):
		changed = fmt.Sprintf("toString(CAST(%s, %s)) != toString(%s)", cast, sqltext.Quote(from.Type), value)
	case wide != "" && source.family == textType:
		changed = fmt.Sprintf("CAST(%s, %s) != CAST(%s, %[2]s)", cast, sqltext.Quote("Nullable("+wide+")"), value)
	case wide != "" || target.family == integerType && finest(source) != "":
		changed = fmt.Sprintf("CAST(%s, %s) != %s", cast, sqltext.Quote(from.Type), value)
	default:
		return cast
	}
	message := fmt.Sprintf("Column %s has a value that %s does not hold exactly", from.Name, to.Type)
	return fmt.Sprintf("if(throwIf(ifNull(%s, 0), %s), %s, %[3]s)", changed, sqltext.Quote(message), cast)
}

var (
	mayCut   = regexp.MustCompile(`Decimal|Date|Tuple`)
	timeZone = regexp.MustCompile(`'.*'`)
)

// finest returns a type like t that has room for what t would cut off, or "" if t cuts nothing off.
func finest(t dataType) string {
	switch t.family {
	case decimalType:
		return fmt.Sprintf("Decimal(76, %d)", 76-(t.precision-t.scale))
	case dateType, timeType:
		args := strconv.Itoa(max(t.scale, 7)) // With more digits it has fewer years.
		if zone := timeZone.FindString(t.name); zone != "" {
			args += ", " + zone
		}
		return "DateTime64(" + args + ")"
	}
	return ""
}
