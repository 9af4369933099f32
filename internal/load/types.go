package load

import (
	"math"
	"math/big"
	"regexp"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// The years that Date32 holds.
const firstYear, lastYear = 1900, 2299

// family groups the types whose values are checked alike.
type family uint8

const (
	otherType family = iota // left to the engine, which refuses what it cannot parse
	textType
	boolType
	integerType
	floatType
	decimalType
	dateType
	timeType
	arrayType
	mapType
	tupleType
	objectType
)

// dataType is what a column's type says about the values that it can hold.
type dataType struct {
	name     string
	family   family
	nullable bool

	bits            int
	lowest, highest *big.Int // of an integer
	precision       int
	scale           int
	from, until     int64          // in Unix seconds
	zone            *time.Location // if the type names one

	members []dataType // an array's element, a map's key and value, or a tuple's
	label   string     // as a member of a named tuple
}

var integerName = regexp.MustCompile(`^(U?)Int(\d+)$`)

// parseType reads a type as the engine prints it.
func parseType(name string) dataType {
	text := sqltext.Parse(name)
	var args []string
	if text.At(1).Is("(") {
		args = text.List(2, text.Len()-1)
	}
	arg := func(i int) string { return append(args[:len(args):len(args)], "", "")[i] }
	t := dataType{name: name}
	switch head := text.At(0).Text; head {
	case "Nullable", "LowCardinality":
		t = parseType(arg(0))
		t.nullable = t.nullable || head == "Nullable"
	case "SimpleAggregateFunction":
		t = parseType(arg(1))
	case "String", "FixedString":
		t.family = textType
	case "Bool":
		t.family = boolType
	case "Float32", "BFloat16":
		t.family, t.bits = floatType, 32
	case "Float64":
		t.family, t.bits = floatType, 64
	case "Decimal":
		t.family, t.precision, t.scale = decimalType, atoi(arg(0)), atoi(arg(1))
	case "Date":
		t.family, t.until = dateType, (math.MaxUint16+1)*secondsPerDay
	case "Date32":
		t.family, t.from, t.until = dateType, startOf(firstYear), startOf(lastYear+1)
	case "DateTime":
		t.family, t.until, t.zone = timeType, math.MaxUint32+1, zoneNamed(sqltext.Parse(arg(0)).At(0).Value())
	case "DateTime64":
		t.zone = zoneNamed(sqltext.Parse(arg(1)).At(0).Value())
		t.family, t.scale, t.from, t.until = timeType, atoi(arg(0)), startOf(1), startOf(10_000)
		if t.scale > 7 {
			t.from, t.until = startOf(firstYear), math.MaxInt64/int64(time.Second)
		}
	case "JSON":
		t.family = objectType
	case "Dynamic", "Variant":
		t.nullable = true
	case "Array", "Map", "Tuple":
		t.family = map[string]family{"Array": arrayType, "Map": mapType, "Tuple": tupleType}[head]
		for _, a := range args {
			t.members = append(t.members, parseMember(a))
		}
	default:
		if m := integerName.FindStringSubmatch(head); m != nil {
			t.family, t.bits, t.lowest = integerType, atoi(m[2]), new(big.Int)
			t.highest = new(big.Int).Lsh(big.NewInt(1), uint(t.bits))
			if m[1] == "" {
				t.lowest.Neg(t.highest.Rsh(t.highest, 1))
			}
			t.highest.Sub(t.highest, big.NewInt(1))
		}
	}
	return t
}

func startOf(year int) int64 { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).Unix() }

func parseMember(definition string) dataType {
	text := sqltext.Parse(definition)
	if !text.At(1).IsName() {
		return parseType(definition)
	}
	t := parseType(text.Slice(1, text.Len()))
	t.label = text.At(0).Value()
	return t
}
