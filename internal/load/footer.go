package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/thrift/lib/go/thrift"
)

var errDamagedFooter = errors.New("the Parquet file's metadata is damaged")

// These are fields of FileMetaData in parquet.thrift.
const numRowsField, rowGroupsField = 3, 4

// footer is a Parquet file's metadata, of which only one row group at a time is decoded.
//
// metadata.NewFileMetaData would take ten times the metadata's size, or whatever length a list claims. It also interprets the
// schema, which is the engine's to judge, and drops what it does not know. Here all but the row groups stays byte for byte.
type footer struct {
	encoded      []byte
	rows, groups span // the values of num_rows and row_groups in encoded
	limits       Limits

	source   *thrift.TMemoryBuffer
	protocol *boundedProtocol
	// decoded has one row group, the last that was decoded. arrow-go exports a row group's fields only as part of a file's.
	decoded *metadata.FileMetaData
}

type span struct{ from, to int }

// openFooter checks that the metadata is well-formed Thrift, and finds the row groups in it.
func openFooter(ctx context.Context, encoded []byte, limits Limits) (*footer, error) {
	f := &footer{encoded: encoded, limits: limits, decoded: &metadata.FileMetaData{}}
	f.source = &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(encoded)}
	p := thrift.NewTCompactProtocolConf(f.source, &thrift.TConfiguration{MaxMessageSize: int32(len(encoded))})
	f.protocol = &boundedProtocol{TProtocol: p}
	allocate(&f.decoded.FileMetaData)
	f.decoded.RowGroups = slices.Grow(f.decoded.RowGroups, 1)[:1]
	allocate(&f.decoded.RowGroups[0])
	for {
		_, kind, id, err := p.ReadFieldBegin(ctx)
		if err == nil && kind == thrift.STOP && f.rows.to > 0 && f.groups.to > 0 {
			return f, nil
		}
		from := f.offset()
		if err != nil || kind == thrift.STOP || p.Skip(ctx, kind) != nil {
			return nil, errDamagedFooter
		}
		switch {
		case id == numRowsField && kind == thrift.I64:
			f.rows = span{from, f.offset()}
		case id == rowGroupsField && kind == thrift.LIST:
			f.groups = span{from, f.offset()}
		}
	}
}

// allocate and reset work on a type that is internal to another module, and so cannot be named.
func allocate[T any](p **T) { *p = new(T) }
func reset[T any](p *T)     { *p = *new(T) }

func (f *footer) offset() int     { return len(f.encoded) - f.source.Len() }
func (f *footer) seek(offset int) { *f.source.Buffer = *bytes.NewBuffer(f.encoded[offset:]) }

// eachGroup decodes each row group into f.decoded in turn, and calls visit with its offset in the metadata.
func (f *footer) eachGroup(ctx context.Context, visit func(offset int) error) error {
	f.seek(f.groups.from)
	_, count, err := f.protocol.TProtocol.ReadListBegin(ctx)
	if err != nil {
		return errDamagedFooter
	}
	for range count {
		offset := f.offset()
		if err := f.decodeGroup(ctx, offset); err != nil {
			return err
		}
		if err := visit(offset); err != nil {
			return err
		}
	}
	return nil
}

func (f *footer) decodeGroup(ctx context.Context, offset int) error {
	f.seek(offset)
	f.protocol.budget = f.limits.metadata() / bytesPerItem
	reset(f.decoded.RowGroups[0])
	switch err := f.decoded.RowGroups[0].Read(ctx, f.protocol); {
	case f.protocol.budget < 0:
		return fmt.Errorf("a row group of the Parquet file has too much metadata%s", f.limits.remedy())
	case err != nil:
		return errDamagedFooter
	}
	return nil
}

// encode returns what ends a Parquet file that holds only the row groups of p, with their pages right after the magic number.
func (f *footer) encode(ctx context.Context, p piece) ([]byte, error) {
	groups := thrift.NewTMemoryBuffer()
	out := thrift.NewTCompactProtocolConf(groups, nil)
	if err := out.WriteListBegin(ctx, thrift.STRUCT, len(p.groups)); err != nil {
		return nil, err
	}
	for _, offset := range p.groups {
		if err := f.decodeGroup(ctx, offset); err != nil {
			return nil, err
		}
		f.moveGroup(pagesStart - p.from)
		if err := f.decoded.RowGroups[0].Write(ctx, out); err != nil {
			return nil, errDamagedFooter
		}
	}
	first, second := f.rows, f.groups
	firstValue, secondValue := binary.AppendVarint(nil, p.rows), groups.Bytes()
	if first.from > second.from {
		first, second, firstValue, secondValue = second, first, secondValue, firstValue
	}
	encoded := slices.Concat(f.encoded[:first.from], firstValue, f.encoded[first.to:second.from], secondValue, f.encoded[second.to:])
	return append(binary.LittleEndian.AppendUint32(encoded, uint32(len(encoded))), parquetMagic...), nil
}

// groupExtent is the range that holds the decoded row group's pages. It starts at 0 if some are in another file or not described.
func (f *footer) groupExtent() (from, to int64) {
	from = math.MaxInt64
	for _, chunk := range f.decoded.RowGroups[0].Columns {
		if chunk.MetaData == nil || chunk.GetFilePath() != "" {
			return 0, 0
		}
		start := chunk.MetaData.DataPageOffset
		if dictionary := chunk.MetaData.GetDictionaryPageOffset(); dictionary > 0 {
			start = min(start, dictionary)
		}
		from, to = min(from, start), max(to, start+chunk.MetaData.TotalCompressedSize)
	}
	return from, to
}

// moveGroup adds shift to the offsets of the decoded row group's pages. It drops the group's indexes and Bloom filters,
// which lie outside its extent.
func (f *footer) moveGroup(shift int64) {
	group := f.decoded.RowGroups[0]
	group.FileOffset, group.Ordinal = nil, nil
	for _, chunk := range group.Columns {
		chunk.FileOffset = 0
		chunk.OffsetIndexOffset, chunk.OffsetIndexLength, chunk.ColumnIndexOffset, chunk.ColumnIndexLength = nil, nil, nil, nil
		meta := chunk.MetaData
		meta.IndexPageOffset, meta.BloomFilterOffset, meta.BloomFilterLength = nil, nil, nil
		meta.DataPageOffset += shift
		if meta.GetDictionaryPageOffset() > 0 {
			*meta.DictionaryPageOffset += shift
		}
	}
}

// A decoded row group's memory is counted in items of lists, each of which takes up to about 32 bytes.
const (
	itemsPerStruct = 4
	// bytesPerItem turns the limit on the metadata's size into one on a row group's items. A column has about 35.
	bytesPerItem = 8
)

// boundedProtocol fails once the lists and structs that are read through it have used up the budget.
// A list is charged for the length that it claims, before it is allocated.
type boundedProtocol struct {
	thrift.TProtocol
	budget int
}

func (p *boundedProtocol) charge(items int) error {
	p.budget -= items
	if p.budget < 0 {
		return errors.New("too many items")
	}
	return nil
}

func (p *boundedProtocol) ReadListBegin(ctx context.Context) (thrift.TType, int, error) {
	kind, length, err := p.TProtocol.ReadListBegin(ctx)
	if err != nil {
		return kind, 0, err
	}
	return kind, length, p.charge(length)
}

func (p *boundedProtocol) ReadStructBegin(ctx context.Context) (string, error) {
	if err := p.charge(itemsPerStruct); err != nil {
		return "", err
	}
	return p.TProtocol.ReadStructBegin(ctx)
}
