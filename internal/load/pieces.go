package load

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// The engine holds all of a Parquet file that it is sent in memory. So a large one goes in pieces, each a
// Parquet file of its own: some of the row groups as they are stored, and a footer that says where they now lie.
const (
	pieceBytes  = 64 << 20
	pieceGroups = 1000
	// mostOverlap bounds how many times its size a file's pieces may cover.
	mostOverlap = 4
)

// Field numbers in parquet.thrift.
const (
	fileRows, fileGroups                   = 3, 4
	groupChunks, groupRows                 = 1, 3
	groupOffset, groupOrdinal              = 5, 7
	chunkPath, chunkOffset, chunkMeta      = 1, 2, 3
	metaSize, metaData, metaDictionary     = 7, 9, 11
	metaIndex, metaBloom, metaBloomSize    = 10, 14, 15
	chunkPages, chunkPagesSize             = 4, 5
	chunkPageLimits, chunkPageLimitsLength = 6, 7
)

// piece is a range of a file's bytes, and what must follow them.
type piece struct {
	from, to int64
	footer   []byte
	rows     int64
}

// cutParquet takes the metadata of a file of that size. It returns a footer without row groups, which shows the
// columns, and at least one piece.
func cutParquet(metadata []byte, size int64, limits Limits) (schema []byte, pieces []piece, err error) {
	r := &thriftReader{data: metadata}
	file := r.fields()
	if r.failed || file.get(fileGroups, thriftList) == nil {
		return nil, nil, errThrift
	}
	if schema = footerOf(file, nil, 0); len(schema) > mostSchemaBytes {
		return nil, nil, fmt.Errorf("the Parquet file's schema has more than %d MiB", mostSchemaBytes>>20)
	}
	var sent int64 // of the file, in all pieces
	var footers int
	var groups []fields
	next := piece{from: math.MaxInt64}
	flush := func() {
		next.footer = footerOf(file, groups, int64(len(parquetMagic))-next.from)
		sent, footers = sent+next.to-next.from, footers+len(next.footer)
		pieces, groups, next = append(pieces, next), nil, piece{from: math.MaxInt64}
	}
	for group := range file.structs(fileGroups) {
		if group.int(groupRows) == 0 {
			continue
		}
		from, to := extent(group)
		switch rows := group.int(groupRows); {
		case from < int64(len(parquetMagic)), to < from, to > size, rows < 0, rows > batchSpan/pieceGroups:
			return nil, nil, errThrift
		case sent > mostOverlap*size:
			return nil, nil, errors.New("the Parquet file's row groups overlap, or are far out of order")
		case footers > 2*limits.metadata():
			return nil, nil, limits.errMetadata()
		}
		if len(groups) == pieceGroups || len(groups) > 0 && max(to, next.to)-min(from, next.from) > pieceBytes {
			flush()
		}
		groups, next.from, next.to = append(groups, group), min(next.from, from), max(next.to, to)
		next.rows += group.int(groupRows)
	}
	if len(groups) > 0 {
		flush()
	}
	if len(pieces) == 0 {
		pieces = []piece{{}}
	}
	if len(pieces) == 1 {
		pieces[0] = piece{from: int64(len(parquetMagic)), to: size, rows: pieces[0].rows} // with its own footer
	}
	return schema, pieces, nil
}

// extent is the range that holds a row group's pages. It starts at 0 if some are in another file.
func extent(group fields) (from, to int64) {
	from = math.MaxInt64
	for chunk := range group.structs(groupChunks) {
		meta := chunk.nested(chunkMeta)
		start := meta.int(metaData)
		if dictionary := meta.int(metaDictionary); dictionary > 0 {
			start = min(start, dictionary)
		}
		if len(chunk.get(chunkPath, thriftBinary)) > 1 {
			start = 0
		}
		from, to = min(from, start), max(to, start+meta.int(metaSize))
	}
	return from, to
}

// footerOf ends a file of these groups, whose pages have moved by shift. Indexes lie elsewhere, and are dropped.
func footerOf(file fields, groups []fields, shift int64) []byte {
	groups, rows := slices.Clone(groups), int64(0)
	for i, group := range groups {
		chunks := func(yield func(fields) bool) {
			group.structs(groupChunks)(func(chunk fields) bool { return yield(movedChunk(chunk, shift)) })
		}
		groups[i], rows = group.without(groupOffset, groupOrdinal).withStructs(groupChunks, chunks), rows+group.int(groupRows)
	}
	metadata := file.withInt(fileRows, rows).withStructs(fileGroups, slices.Values(groups)).bytes()
	return append(binary.LittleEndian.AppendUint32(metadata, uint32(len(metadata))), parquetMagic...)
}

func movedChunk(chunk fields, shift int64) fields {
	meta := chunk.nested(chunkMeta).without(metaIndex, metaBloom, metaBloomSize)
	for _, id := range []int64{metaData, metaDictionary} {
		if offset := meta.int(id); offset > 0 {
			meta = meta.withInt(id, offset+shift)
		}
	}
	return chunk.without(chunkPages, chunkPagesSize, chunkPageLimits, chunkPageLimitsLength).
		withInt(chunkOffset, 0).with(chunkMeta, thriftStruct, meta.bytes())
}
