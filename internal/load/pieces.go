package load

import (
	"encoding/binary"
	"math"
	"slices"
)

// The engine holds all of a Parquet file that it is sent in memory. So a large one goes in pieces, each a
// Parquet file of its own: some of the row groups as they are stored, and a footer that says where they now lie.
const (
	pieceBytes  = 64 << 20
	pieceGroups = 1000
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
func cutParquet(metadata []byte, size int64) (schema []byte, pieces []piece, err error) {
	r := &thriftReader{data: metadata}
	file := r.fields()
	if r.failed || file.get(fileGroups, thriftList) == nil {
		return nil, nil, errThrift
	}
	schema = footerOf(file, nil, 0)
	var groups []fields
	next := piece{from: math.MaxInt64}
	flush := func() {
		next.footer = footerOf(file, groups, int64(len(parquetMagic))-next.from)
		pieces, groups, next = append(pieces, next), nil, piece{from: math.MaxInt64}
	}
	for _, group := range file.structs(fileGroups) {
		if group.int(groupRows) == 0 {
			continue
		}
		from, to := extent(group)
		if from < int64(len(parquetMagic)) || to < from || to > size || group.int(groupRows) < 0 {
			return nil, nil, errThrift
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
	for _, chunk := range group.structs(groupChunks) {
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
		chunks := group.structs(groupChunks)
		for j, chunk := range chunks {
			meta := chunk.nested(chunkMeta).without(metaIndex, metaBloom, metaBloomSize)
			for _, id := range []int64{metaData, metaDictionary} {
				if offset := meta.int(id); offset > 0 {
					meta = meta.withInt(id, offset+shift)
				}
			}
			chunks[j] = chunk.without(chunkPages, chunkPagesSize, chunkPageLimits, chunkPageLimitsLength).
				withInt(chunkOffset, 0).with(chunkMeta, thriftStruct, meta.bytes())
		}
		groups[i], rows = group.without(groupOffset, groupOrdinal).withStructs(groupChunks, chunks), rows+group.int(groupRows)
	}
	metadata := file.withInt(fileRows, rows).withStructs(fileGroups, groups).bytes()
	return append(binary.LittleEndian.AppendUint32(metadata, uint32(len(metadata))), parquetMagic...)
}
