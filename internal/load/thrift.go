package load

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"
)

// This is as much of Thrift's compact protocol as it takes to change some fields of a Parquet footer and keep
// the others byte for byte.
const (
	thriftTrue = iota + 1
	thriftFalse
	thriftByte
	thriftI16
	thriftI32
	thriftI64
	thriftDouble
	thriftBinary
	thriftList
	thriftSet
	thriftMap
	thriftStruct
)

// mostFields is several times what any struct of Parquet's has.
const mostFields = 64

var errThrift = errors.New("the Parquet file's metadata is damaged")

type field struct {
	id    int64
	kind  byte
	value []byte
}

type fields []field

// thriftReader consumes data. After a mistake it sets failed, and returns zeros.
type thriftReader struct {
	data   []byte
	depth  int
	failed bool
}

func (r *thriftReader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.data, r.failed = nil, true
		return []byte{0}
	}
	taken := r.data[:n]
	r.data = r.data[n:]
	return taken
}

func (r *thriftReader) uvarint() uint64 {
	value, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.data, r.failed = nil, true
		return 0
	}
	r.data = r.data[n:]
	return value
}

func (r *thriftReader) fields() (all fields) {
	var id int64
	for head := r.take(1)[0]; head != 0; head = r.take(1)[0] {
		if id += int64(head >> 4); head>>4 == 0 {
			id, _ = binary.Varint(r.value(thriftI16))
		}
		f := field{id: id, kind: head & 15}
		if f.kind != thriftTrue && f.kind != thriftFalse {
			f.value = r.value(f.kind)
		}
		if all = append(all, f); len(all) > mostFields {
			r.data, r.failed = nil, true
		}
	}
	return all
}

// items yields the bytes of each item of a list. Each takes at least a byte, whatever count the list claims.
func (r *thriftReader) items(yield func([]byte) bool) {
	head := r.take(1)[0]
	n := uint64(head >> 4)
	if n == 15 {
		n = r.uvarint()
	}
	for n > 0 && !r.failed && yield(r.value(head&15)) {
		n--
	}
}

// value returns the bytes of the next value. Parquet has no maps.
func (r *thriftReader) value(kind byte) []byte {
	const deepest = 32
	start := r.data
	switch r.depth++; {
	case r.depth > deepest, kind < thriftTrue, kind == thriftMap, kind > thriftStruct:
		r.data, r.failed = nil, true
	case kind <= thriftByte:
		r.take(1)
	case kind <= thriftI64:
		r.uvarint()
	case kind == thriftDouble:
		r.take(8)
	case kind == thriftBinary:
		r.take(r.uvarint())
	case kind == thriftStruct:
		r.fields()
	default:
		r.items(func([]byte) bool { return true })
	}
	r.depth--
	return start[:len(start)-len(r.data)]
}

// get returns nil if the field is absent or of another kind.
func (all fields) get(id int64, kind byte) []byte {
	if i := slices.IndexFunc(all, func(f field) bool { return f.id == id && f.kind == kind }); i >= 0 {
		return all[i].value
	}
	return nil
}

func (all fields) int(id int64) int64 {
	n, _ := binary.Varint(all.get(id, thriftI64))
	return n
}

func (all fields) nested(id int64) fields {
	return (&thriftReader{data: all.get(id, thriftStruct)}).fields()
}

func (all fields) structs(id int64) iter.Seq[fields] {
	return func(yield func(fields) bool) {
		r := &thriftReader{data: all.get(id, thriftList)}
		r.items(func(item []byte) bool { return yield((&thriftReader{data: item}).fields()) })
	}
}

func (all fields) without(ids ...int64) fields {
	return slices.DeleteFunc(slices.Clone(all), func(f field) bool { return slices.Contains(ids, f.id) })
}

func (all fields) with(id int64, kind byte, value []byte) fields {
	return append(all.without(id), field{id, kind, value})
}

func (all fields) withInt(id, n int64) fields {
	return all.with(id, thriftI64, binary.AppendVarint(nil, n))
}

func (all fields) withStructs(id int64, list iter.Seq[fields]) fields {
	var items []byte
	var count uint64
	for item := range list {
		items, count = append(items, item.bytes()...), count+1
	}
	return all.with(id, thriftList, append(binary.AppendUvarint([]byte{15<<4 | thriftStruct}, count), items...))
}

func (all fields) bytes() (out []byte) {
	for _, f := range all {
		out = append(binary.AppendVarint(append(out, f.kind), f.id), f.value...)
	}
	return append(out, 0)
}
