package spread

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Two kinds of constant survive the way to a node as they are written, but not whatever is computed from them. now64() may be moved
// out of the years whose text is read back rightly. A Decimal may get more digits than its type has, and arrives as NULL if it is Nullable.

// arithmetic is what a statement has of those.
type arithmetic struct {
	// looseNow says that a now64() may be part of a larger constant, and looseDecimal the same of a constant Decimal.
	looseNow, looseDecimal bool
	// shifts says that something is added or subtracted, and computes that there is any arithmetic.
	shifts, computes bool
	// nullable says that a constant may be Nullable.
	nullable bool
}

var (
	shiftingFunction  = regexp.MustCompile(`^(?i:add|subtract|change|plus$|minus$|(date|timestamp)_?(add|sub)$)`)
	computingFunction = regexp.MustCompile(`^(?i:multiply|divide|intDiv|negate|round|ceil|floor|` +
		`arraySum|arrayCumSum|arrayDifference|arrayReduce|tuple\w)`)
	keepsNoNull = words("nulls isnull isnotnull ifnull assumenotnull")
)

// note takes in the token at a position, and the conversion that was read there.
func (a *arithmetic) note(f *fragment, at int, c conversion) {
	token, name := f.At(at), ""
	if token.IsName() && f.At(at+1).Is("(") {
		name = token.Value()
	}
	shifts := token.Is("+", "-") && !f.At(at+1).Is(">") || name != "" && shiftingFunction.MatchString(name)
	a.shifts = a.shifts || shifts
	a.computes = a.computes || shifts || token.Is("*", "/") && !isStar(f.Text, at) && !f.At(at-1).Is("(") ||
		name != "" && computingFunction.MatchString(name)
	a.nullable = a.nullable || opensScalar(f.Text, at) || mentions(token, "null") && !keepsNoNull[strings.ToLower(token.Text)] &&
		!f.At(at-1).Is("IS") && !f.Has(at-2, "IS", "NOT")
	if c.varies || c.to == 0 {
		return
	}
	if strings.EqualFold(name, "now64") {
		a.looseNow = a.looseNow || !onlyCompared(f.Text, c.from, pastSmallShifts(f, c.to))
	} else if givesDecimal(f, at, c) {
		a.looseDecimal = a.looseDecimal || !onlyCompared(f.Text, c.from, c.to)
	}
}

func (a *arithmetic) obstacle() string {
	switch {
	case a.looseNow && a.shifts:
		return "arithmetic that may take now64() far from today"
	case a.looseDecimal && a.computes && a.nullable:
		return "arithmetic that may overfill a Nullable Decimal constant"
	}
	return ""
}

func mentions(token sqltext.Token, word string) bool {
	const longestType = 200
	return (token.IsName() || token.Kind == sqltext.String) && len(token.Text) < longestType &&
		strings.Contains(strings.ToLower(token.Text), word)
}

// givesDecimal reports whether a conversion's function, or the type at its end, is a Decimal.
func givesDecimal(f *fragment, at int, c conversion) bool {
	const typeTokens = 12
	for i := max(c.from, c.to-typeTokens); i < c.to; i++ {
		if mentions(f.At(i), "decimal") && !mentions(f.At(i), "todecimal") || f.At(i).Is("NUMERIC") {
			return true
		}
	}
	return mentions(f.At(at), "decimal")
}

var unitSeconds = map[string]float64{
	"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400, "month": 31 * 86400, "quarter": 92 * 86400,
	"year": 366 * 86400,
}

// pastSmallShifts returns the position after the literal seconds and intervals that are added or subtracted from one on,
// as far as they come to less than 40 years.
func pastSmallShifts(f *fragment, at int) int {
	for left := 40 * unitSeconds["year"]; f.At(at).Is("+", "-"); {
		count, unit, end := at+1, "second", f.Skip(at+1)
		if name, isCall := strings.CutPrefix(f.At(at+1).Text, "toInterval"); isCall && f.At(f.Skip(at+3)).Is(")") {
			count, unit, end = at+3, name, f.Skip(at+2)
		} else if f.At(at + 1).Is("INTERVAL") {
			count, unit, end = at+2, f.At(f.Skip(at+2)).Text, f.Skip(at+2)+1
		}
		text := literalOf(f.At(count))
		if f.At(count).Is("{") && f.query != nil {
			text = f.query.Params.Get(engine.ParameterPrefix + f.At(count+1).Value())
		}
		n, err := strconv.ParseUint(text, 10, 32)
		seconds := unitSeconds[strings.TrimSuffix(strings.ToLower(unit), "s")]
		left -= float64(n) * seconds
		if err != nil || seconds == 0 || left < 0 {
			break
		}
		at = end
	}
	return at
}
