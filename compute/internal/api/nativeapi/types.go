package nativeapi

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// errOpaque means that a column's length cannot be worked out here. That is so for the states of aggregate
// functions, each of which has a format of its own, and for types that are not known.
var errOpaque = errors.New("opaque column")

type shapeKind int

const (
	fixedShape shapeKind = iota
	stringShape
	nullableShape
	arrayShape
	tupleShape
	dictionaryShape
	variantShape
	// The last two stand for a shape that a column's prefix tells.
	dynamicShape
	jsonShape
)

// shape is how a type's values lie in a block.
type shape struct {
	kind shapeKind
	// width is the size of a fixed value, or of a variant's discriminator.
	width uint64
	inner []shape
}

func fixedOf(width uint64) shape      { return shape{kind: fixedShape, width: width} }
func arrayOf(element shape) shape     { return shape{kind: arrayShape, inner: []shape{element}} }
func tupleOf(elements ...shape) shape { return shape{kind: tupleShape, inner: elements} }

var widths = map[string]uint64{
	"Nothing": 1, "Bool": 1, "Int8": 1, "UInt8": 1, "Enum8": 1,
	"Int16": 2, "UInt16": 2, "Enum16": 2, "Date": 2, "BFloat16": 2,
	"Int32": 4, "UInt32": 4, "Float32": 4, "Decimal32": 4, "Date32": 4, "DateTime": 4, "Time": 4, "IPv4": 4,
	"Int64": 8, "UInt64": 8, "Float64": 8, "Decimal64": 8, "DateTime64": 8, "Time64": 8,
	"Int128": 16, "UInt128": 16, "Decimal128": 16, "UUID": 16, "IPv6": 16, "Point": 16,
	"Int256": 32, "UInt256": 32, "Decimal256": 32,
}

// sharedVariant is the type in which a Dynamic keeps, as strings, values of more types than it has room for.
const sharedVariant = "SharedVariant"

// geometries are arrays of points, nested this deep.
var geometries = map[string]int{"Ring": 1, "LineString": 1, "Polygon": 2, "MultiLineString": 2, "MultiPolygon": 3}

// typeText is the name of a type, or the part of it between two tokens.
type typeText struct {
	*sqltext.Text
	from, to int
}

func newTypeText(name string) typeText {
	t := sqltext.Parse(name)
	return typeText{t, 0, t.Len()}
}

func (t typeText) String() string { return t.Slice(t.from, t.to) }

func (t typeText) arguments() (list []typeText) {
	for from, end := t.from+2, t.to-1; from < end; {
		to := t.Find(from, end, ",")
		list, from = append(list, typeText{t.Text, from, to}), to+1
	}
	return list
}

// split returns the name that stands before the type of a tuple's element or a JSON path, if any, and the type.
func (t typeText) split() (string, typeText) {
	var path []string
	for at := t.from; at+1 < t.to && t.At(at).IsName(); at += 2 {
		if path = append(path, t.At(at).Value()); t.At(at + 1).IsName() {
			return strings.Join(path, "."), typeText{t.Text, at + 1, t.to}
		}
		if !t.At(at + 1).Is(".") {
			break
		}
	}
	return "", t
}

func (t typeText) number() uint64 {
	n, _ := strconv.ParseUint(t.String(), 10, 24)
	return n
}

// parse returns the shape of a type.
func (w *walker) parse(t typeText, depth int) shape {
	w.types++
	w.within(uint64(depth), maxTypeDepth, "levels of nested types")
	if w.within(w.types, maxTypes, "types in one column"); w.err != nil {
		return shape{}
	}
	name, args := t.At(t.from).Text, t.arguments()
	switch {
	case t.from >= t.to, t.to > t.from+1 && (!t.At(t.from+1).Is("(") || t.Skip(t.from+1) != t.to):
	case widths[name] > 0:
		return fixedOf(widths[name])
	case strings.HasPrefix(name, "Interval"):
		return fixedOf(8)
	case name == "String" || name == sharedVariant:
		return shape{kind: stringShape}
	case name == "FixedString" && len(args) == 1 && args[0].number() > 0:
		return fixedOf(args[0].number())
	case name == "Decimal" && len(args) > 0:
		class, _ := slices.BinarySearch([]uint64{9, 18, 38}, args[0].number())
		return fixedOf(4 << class)
	case name == "QBit" && len(args) == 2 && widths[args[0].String()] > 0 && args[1].number() > 0:
		return fixedOf(8 * widths[args[0].String()] * ((args[1].number() + 7) / 8)) // A padded bit string for each bit of an element.
	case geometries[name] > 0:
		s := fixedOf(widths["Point"])
		for range geometries[name] {
			s = arrayOf(s)
		}
		return s
	case name == "SimpleAggregateFunction" && len(args) == 2:
		return w.parse(args[1], depth+1)
	case name == "Nullable" && len(args) == 1:
		return shape{kind: nullableShape, inner: w.parseAll(args, depth)}
	case name == "LowCardinality" && len(args) == 1:
		keys := w.parseAll(args, depth)
		if keys[0].kind == nullableShape {
			keys = keys[0].inner // NULL is a place in the dictionary.
		}
		return shape{kind: dictionaryShape, inner: keys}
	case name == "Tuple" && len(args) == 0:
		return fixedOf(1)
	case name == "Tuple":
		return tupleOf(w.parseAll(args, depth)...)
	case (name == "Array" || name == "Map" || name == "Nested") && len(args) > 0:
		return arrayOf(tupleOf(w.parseAll(args, depth)...))
	case name == "Variant":
		return w.variant(args, depth)
	case name == "Dynamic":
		return shape{kind: dynamicShape}
	case name == "JSON":
		return shape{kind: jsonShape, inner: w.parseAll(typedPaths(args), depth)}
	}
	w.fail(errOpaque)
	return shape{}
}

func (w *walker) parseAll(types []typeText, depth int) []shape {
	shapes := make([]shape, len(types))
	for i, t := range types {
		_, t = t.split()
		shapes[i] = w.parse(t, depth+1)
	}
	return shapes
}

// variant returns the shape of a Variant, whose discriminators count its types in the order of their names.
func (w *walker) variant(types []typeText, depth int) shape {
	slices.SortFunc(types, func(a, b typeText) int { return cmp.Compare(a.String(), b.String()) })
	w.within(uint64(len(types)), nullDiscriminator, "types in a Variant")
	return shape{kind: variantShape, width: 1, inner: w.parseAll(types, depth)}
}

// typedPaths picks from the arguments of JSON those that give a path its type, in the order of their values.
func typedPaths(args []typeText) (types []typeText) {
	byPath := map[string]typeText{}
	for _, arg := range args {
		if path, t := arg.split(); path != "" && !arg.At(arg.from).Is("SKIP") {
			byPath[path] = t
		}
	}
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		types = append(types, byPath[path])
	}
	return types
}
