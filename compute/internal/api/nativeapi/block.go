package nativeapi

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// blockSize is a block's header. The block without columns ends a series of them.
type blockSize struct {
	columns, rows uint64
	// usual says that the header gives the bucket -1, as all but partial aggregates do.
	usual bool
}

func (r *reader) blockHeader() (size blockSize) {
	const end, overflows, bucket = 0, 1, 2
	for last := uint64(end); ; {
		field := r.varint()
		switch {
		case field == end:
			size.columns, size.rows = r.within(r.varint(), maxColumns, "columns in a block"), r.within(r.varint(), maxValues, "rows in a block")
			if size.columns == 0 && size.rows > 0 {
				r.refuse(cherr.IncorrectData, "A block has %d rows and no columns", size.rows)
			}
			return size
		case field == overflows && last < field:
			r.skip(1)
		case field == bucket && last < field:
			size.usual = int32(r.fixed(4)) == -1
		default:
			r.refuse(cherr.IncorrectData, "A block's header has the unexpected field %d", field)
		}
		last = field
	}
}

// columnHeader reads what stands before a column's values.
func (r *reader) columnHeader(revision uint64) (name, typeName string) {
	name, typeName = r.text(maxTypeBytes, "The name of a column"), r.text(maxTypeBytes, "The name of a type")
	if revision >= withCustomSerialization && r.fixed(1) != 0 {
		r.fail(errOpaque)
	}
	return name, typeName
}

// skipBlock passes a block that is not compressed. If it stops with errOpaque, first is the start of the first
// column's header, which the next block will share.
func (r *reader) skipBlock(revision uint64) (size blockSize, first []byte) {
	size = r.blockHeader()
	for i := uint64(0); i < size.columns && r.err == nil; i++ {
		name, typeName := r.columnHeader(revision)
		if i == 0 {
			first = append(binary.AppendUvarint(nil, uint64(len(name))), name[:min(len(name), maxNameBytes)]...)
		}
		r.skipColumn(typeName, size.rows)
	}
	return size, first
}

// clientBlock reads the block of a client's Data packet, and gives all of its bytes, without compression, to emit.
// The protocol does not say how long a block is, so this measures each column. Where one is opaque, an insert's
// block is taken to run up to the next packet.
func (r *reader) clientBlock(revision uint64, compressed, insert bool, emit func([]byte)) blockSize {
	plain, frames := r, &unframer{from: r}
	if compressed {
		plain = newReader(frames)
		defer r.account.Release(admission.Frames)
	}
	plain.echo = emit
	defer func() { plain.echo = nil }()
	size, first := plain.skipBlock(revision)
	opaque := errors.Is(plain.err, errOpaque)
	if opaque {
		plain.err = nil
	}
	held := func() uint64 { return uint64(plain.src.Buffered() + len(frames.due)) }
	switch {
	case opaque && !insert:
		plain.fail(cherr.Unsupported("An external table with an AggregateFunction or Geometry column, or one of an unknown type,"))
	case opaque && compressed:
		for plain.skip(held()); plain.err == nil && r.atFrame(); plain.skip(held()) {
			plain.peek(1)
		}
	case opaque && !size.usual: // If the next one were missed, the engine could take its header for the end of the data.
		r.fail(cherr.Unsupported("A block with a bucket's number and an AggregateFunction or Geometry column, without compression,"))
	case opaque:
		r.skipToData(size.columns, first)
	case compressed && held() > 0:
		plain.refuse(cherr.IncorrectData, "A compressed frame holds %d bytes beyond the end of its block", held())
	}
	r.fail(plain.err)
	return size
}

// atFrame tells another frame of a client's block from the packet after it, which is Data or Cancel.
func (r *reader) atFrame() bool {
	p := r.peek(1)
	if p == nil || len(p) == 1 && p[0] == clientCancel {
		return false
	}
	if p[0] != clientData {
		return true
	}
	const packetHeader = 2
	p = r.peek(packetHeader + frameHeaderBytes)
	return p != nil && (p[1] != 0 || !knownMethod(frame(p[packetHeader:]).method()))
}

// dataStart is how a Data packet for an insert starts: no table's name, and a block header up to its bucket.
var dataStart = []byte{clientData, 0, 1, 0, 2}

// skipToData passes bytes up to the next Data packet of an insert: a block like the last, or the empty one,
// after which a client sends nothing until it has an answer. If values happen to look like such a packet, the
// engine finds the block cut short. If a packet is missed, it finds a bad header. Either way the insert fails.
func (r *reader) skipToData(columns uint64, first []byte) {
	const headerBytes = 10 // up to the count of columns
	for r.err == nil {
		p := r.peek(headerBytes + 2)
		if p == nil {
			return
		}
		if at := bytes.Index(p, dataStart); at != 0 {
			if at < 0 {
				at = len(p) - len(dataStart)
			}
			r.consume(p[:at])
			continue
		}
		if bucket := int32(binary.LittleEndian.Uint32(p[len(dataStart):])); (bucket == 0 || bucket == -1) && p[headerBytes-1] == 0 {
			if string(p[headerBytes:]) == "\x00\x00" || r.atLikeBlock(headerBytes, columns, first) {
				return
			}
		}
		r.skip(1)
	}
}

// atLikeBlock reports whether, that far ahead, there stand this count of columns, any of rows, and first.
// It waits for no byte beyond the first that differs.
func (r *reader) atLikeBlock(at int, columns uint64, first []byte) bool {
	next := func() byte {
		at++
		if p := r.peek(at); p != nil {
			return p[at-1]
		}
		return 0
	}
	follows := func(want []byte) bool {
		for _, b := range want {
			if next() != b {
				return false
			}
		}
		return r.err == nil
	}
	if !follows(binary.AppendUvarint(nil, columns)) {
		return false
	}
	for i := 1; next() >= 0x80 && i < binary.MaxVarintLen64; {
		i++
	}
	return follows(first)
}
