package stage

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// tableLayout says where the rows of a table are that can pass its filters.
func (in *input) tableLayout() (l layout) {
	if in.split == nil {
		return layout{}
	}
	var wanted []int
	if k, isKeyed := in.bucketKey(); isKeyed {
		l.keys, wanted = []key{k}, in.lookUp(k)
	}
	for i, bucket := range in.split.Table.Buckets {
		if bucket.Parts > 0 && (wanted == nil || slices.Contains(wanted, i)) {
			l.nodes = append(l.nodes, in.split.Owners[i])
		}
	}
	if l.nodes = l.nodes.with(nil); l.nodes == nil {
		l.nodes = receiver
	}
	if wanted != nil {
		in.size = &size{total: in.roughRows(), scanned: lookupRows * float64(len(wanted)), rows: lookupRows * float64(len(wanted))}
	}
	return l
}

// bucketKey returns the table's, if it has one that is made of plain columns.
func (in *input) bucketKey() (k key, ok bool) {
	def := in.split.Table.Def
	var types []string
	for _, element := range def.BucketKey {
		index, found := in.byName[schema.ColumnName(element)]
		if !found || index < 0 || len(in.source.Names) > 0 {
			return key{}, false
		}
		k.columns, types = append(k.columns, columnID{index: index}), append(types, baseType(in.columns[index].Type))
	}
	k.scheme = scheme{types: strings.Join(types, ", "), owners: arrayOf(in.split.Owners), buckets: def.Buckets}
	return k, len(types) > 0
}

const (
	// maxLookups bounds the keys whose buckets are worked out. More are likely to be on all nodes anyway.
	maxLookups = 64
	// lookupRows is a guess at the rows of one key.
	lookupRows = 1000
)

// lookUp returns the buckets of the values that the filters allow a key to have, or nil if they do not list those.
func (in *input) lookUp(k key) (buckets []int) {
	keys := [][]string{nil}
	for _, c := range k.columns {
		var values []string
		for _, f := range append(slices.Clip(in.filters), in.prewhere) {
			if listed := listedValues(f, c.index, in.columns[c.index].Type); listed != nil && (values == nil || len(listed) < len(values)) {
				values = listed
			}
		}
		if values == nil || len(keys)*len(values) > maxLookups {
			return nil
		}
		var longer [][]string
		for _, prefix := range keys {
			for _, value := range values {
				longer = append(longer, append(slices.Clip(prefix), value))
			}
		}
		keys = longer
	}
	hashes := make([]string, len(keys))
	for i, values := range keys {
		hashes[i] = schema.BucketOf(values, k.scheme.buckets)
	}
	answer, err := in.reader.p.Facts.Values(join("SELECT toString(arrayJoin([" + strings.Join(hashes, ", ") + "]))"))
	if err != nil { // A value does not fit its column.
		return nil
	}
	for _, text := range answer {
		bucket, err := strconv.Atoi(text)
		if err != nil {
			return nil
		}
		buckets = append(buckets, bucket)
	}
	return buckets
}

// readsText matches the types that a string is converted to in the same way by a comparison and by a cast.
var readsText = regexp.MustCompile(`^(U?Int\d+|String|FixedString\(\d+\)|UUID|Date|IPv[46])$`)

// listedValues returns the values, each in a column's type, that a filter of the form c = v or c IN (v, …) allows it. Otherwise it
// returns nil.
func listedValues(filter formula, column int, typeName string) (values []string) {
	const mark = "column"
	others := slices.ContainsFunc(filter, func(t term) bool { return t.column != nil && t.column.index != column || t.Database != nil })
	text := filter.sql(func(int) string { return " " + mark + " " }).text()
	if others || len(text) > 1<<16 {
		return nil
	}
	t, literals := sqltext.Parse(text), []string(nil)
	switch last := t.Len() - 1; {
	case t.Has(0, mark, "="):
		literals = []string{strings.TrimPrefix(t.Slice(2, t.Len()), "=")}
	case t.Has(last-1, "=", mark) && !t.At(last-2).Is("<", ">", "!", "="):
		literals = []string{t.Slice(0, last-1)}
	case t.Has(0, mark, "IN") && t.At(2).Is("(", "[") && t.Skip(2) == t.Len():
		literals = t.List(3, last)
	}
	for _, literal := range literals {
		if !fitsExactly(literal, baseType(typeName)) {
			return nil
		}
		values = append(values, "accurateCast("+literal+", "+sqltext.Quote(baseType(typeName))+")")
	}
	return values
}

var wholeNumber = regexp.MustCompile(`^-?\d{1,19}$`)

// fitsExactly reports whether text is a literal or a parameter's value that only one value of a type can be equal to.
func fitsExactly(text, typeName string) bool {
	t := sqltext.Parse(text)
	switch {
	case wholeNumber.MatchString(strings.TrimSpace(text)):
		return integerType.MatchString(typeName)
	case t.Len() == 1 && t.At(0).Kind == sqltext.String:
		return readsText.MatchString(typeName)
	case t.Len() == 6 && t.Has(0, "_CAST", "(") && (t.At(2).Kind == sqltext.String || t.At(2).Kind == sqltext.Number):
		given := t.At(4).Value()
		return readsText.MatchString(typeName) && (given == typeName || hashClass(given) == integerClass && hashClass(typeName) == integerClass)
	}
	return false
}
