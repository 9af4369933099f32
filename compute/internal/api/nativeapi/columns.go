package nativeapi

import "github.com/tidehouse/tidehouse/internal/clickhouse/cherr"

const nullDiscriminator = 255

// The versions of the formats of Dynamic and JSON.
const (
	dynamicV1, dynamicV2, dynamicFlat  = 1, 2, 3
	jsonV1, jsonText, jsonV2, jsonFlat = 0, 1, 2, 3
)

// walker finds the end of one column, without decoding its values.
type walker struct {
	*reader
	types uint64
}

// skipColumn passes the values of a column. It may stop anywhere within them with errOpaque.
func (r *reader) skipColumn(typeName string, rows uint64) {
	if rows == 0 {
		return
	}
	w := &walker{reader: r}
	s := w.parse(newTypeText(typeName), 0)
	w.prefix(&s, 0)
	w.values(&s, rows)
}

// prefix reads what stands before all of a column's values, and settles the shape of Dynamic and JSON by it.
func (w *walker) prefix(s *shape, depth int) {
	if w.within(uint64(depth), 2*maxTypeDepth, "levels of nested values"); w.err != nil {
		return
	}
	switch s.kind {
	case dictionaryShape:
		w.skip(8) // Its version.
		return
	case variantShape:
		w.plainDiscriminators()
	case dynamicShape:
		*s = w.dynamicPrefix(depth)
	case jsonShape:
		*s = w.jsonPrefix(s.inner)
	default:
	}
	for i := range s.inner {
		w.prefix(&s.inner[i], depth+1)
	}
}

func (w *walker) plainDiscriminators() {
	if w.fixed(8) != 0 {
		w.fail(errOpaque)
	}
}

func (w *walker) dynamicPrefix(depth int) shape {
	version := w.fixed(8)
	if version == dynamicV1 {
		w.varint() // A limit that nothing uses.
	} else if version != dynamicV2 && version != dynamicFlat {
		w.fail(errOpaque)
	}
	var types []shape
	var named []typeText
	count := w.within(w.varint(), 1<<16-1, "types in a Dynamic")
	if version != dynamicFlat {
		w.within(count, nullDiscriminator-1, "types in a Dynamic")
	}
	for range count {
		name := w.text(maxDynamicTypeBytes, "The name of a type in a Dynamic")
		if w.err != nil {
			break
		}
		if version == dynamicFlat {
			types = append(types, w.parse(newTypeText(name), depth/2))
		} else {
			named = append(named, newTypeText(name))
		}
	}
	if version == dynamicFlat {
		// NULL is the index after the last type's.
		return shape{kind: variantShape, width: 1 + min(1, count>>8), inner: types}
	}
	w.plainDiscriminators()
	return w.variant(append(named, newTypeText(sharedVariant)), depth/2)
}

func (w *walker) jsonPrefix(typed []shape) shape {
	version := w.fixed(8)
	switch version {
	case jsonText:
		return shape{kind: stringShape}
	case jsonV1:
		w.varint() // A limit that nothing uses.
	case jsonV2, jsonFlat:
	default:
		w.fail(errOpaque)
	}
	paths := w.within(w.varint(), maxTypes, "paths in a JSON")
	w.skipStrings(paths)
	w.types += paths
	if w.within(w.types, maxTypes, "types in one column"); w.err != nil {
		return shape{}
	}
	s := tupleOf(typed...)
	for range paths {
		s.inner = append(s.inner, shape{kind: dynamicShape})
	}
	if version != jsonFlat { // The other paths, each with its value.
		s.inner = append(s.inner, arrayOf(tupleOf(shape{kind: stringShape}, shape{kind: stringShape})))
	}
	return s
}

// values passes n values, once their prefix has been read.
func (w *walker) values(s *shape, n uint64) {
	if w.within(n, maxValues, "values in a column") == 0 || w.err != nil {
		return
	}
	switch s.kind {
	case stringShape:
		w.skipStrings(n)
	case nullableShape:
		w.skip(n)
		w.values(&s.inner[0], n)
	case arrayShape:
		w.skip(8 * (n - 1)) // Of the offsets, the last counts the elements.
		w.values(&s.inner[0], w.fixed(8))
	case tupleShape:
		for i := range s.inner {
			w.values(&s.inner[i], n)
		}
	case dictionaryShape:
		w.dictionary(&s.inner[0], n)
	case variantShape:
		w.variants(s, n)
	default:
		w.skip(n * s.width)
	}
}

func (w *walker) dictionary(keys *shape, n uint64) {
	const indexWidth, sharedKeys, ownKeys = 0xff, 1 << 8, 1 << 9
	for n > 0 && w.err == nil {
		flags := w.fixed(8)
		if flags&indexWidth > 3 || flags&(sharedKeys|ownKeys) != ownKeys {
			w.refuse(cherr.IncorrectData, "A LowCardinality column has the flags %#x", flags)
		}
		w.values(keys, w.fixed(8))
		rows := w.fixed(8)
		if rows == 0 || rows > n {
			w.refuse(cherr.IncorrectData, "A LowCardinality column has %d values where %d are due", rows, n)
		}
		w.skip(rows << (flags & indexWidth))
		n -= rows
	}
}

func (w *walker) variants(s *shape, n uint64) {
	counts := make([]uint64, len(s.inner)+1) // The last is for NULL.
	null := uint64(len(s.inner))
	if s.width == 1 {
		w.each(n, func(p []byte) {
			for _, d := range p {
				counts[min(uint64(d), null)]++
			}
		})
	} else {
		for ; n > 0 && w.err == nil; n-- {
			counts[min(w.fixed(int(s.width)), null)]++
		}
	}
	for i := range s.inner {
		w.values(&s.inner[i], counts[i])
	}
}
