package load

import (
	"context"
	"errors"
	"fmt"
	"math"
)

// The engine holds all of a Parquet file that it is sent in memory. So a large one goes in pieces, each a
// Parquet file of its own: some of the row groups as they are stored, and a footer that says where they now lie.
const (
	pieceBytes  = 64 << 20
	pieceGroups = 1000
	// mostOverlap bounds how many times its size a file's pieces may cover.
	mostOverlap = 4
	// pagesStart is the offset at which a Parquet file's pages begin.
	pagesStart = int64(len(parquetMagic))
)

// piece is a range of a file's bytes, and the footer that must follow them.
type piece struct {
	from, to int64
	groups   []int // the offsets of its row groups in the file's metadata
	footer   []byte
	rows     int64
}

// cutParquet takes the encoded metadata of a file of that size. It returns a footer without row groups, which shows the
// columns, and at least one piece.
func cutParquet(ctx context.Context, encoded []byte, size int64, limits Limits) (schema []byte, pieces []piece, err error) {
	file, err := openFooter(ctx, encoded, limits)
	if err != nil {
		return nil, nil, err
	}
	if schema, err = file.encode(ctx, piece{}); err != nil {
		return nil, nil, err
	}
	if len(schema) > mostSchemaBytes {
		return nil, nil, fmt.Errorf("the Parquet file's schema has more than %d MiB", mostSchemaBytes>>20)
	}
	if pieces, err = planPieces(ctx, file, size); err != nil {
		return nil, nil, err
	}
	if len(pieces) == 1 {
		return schema, []piece{{from: pagesStart, to: size, rows: pieces[0].rows}}, nil // The range includes the file's own footer.
	}

	footerBytes := 0 // Each footer repeats the schema, so together they can be much larger than the file's.
	for i := range pieces {
		if pieces[i].footer, err = file.encode(ctx, pieces[i]); err != nil {
			return nil, nil, err
		}
		footerBytes += len(pieces[i].footer)
		if footerBytes > 2*limits.metadata() {
			return nil, nil, limits.errMetadata()
		}
	}
	return schema, pieces, nil
}

// planPieces divides the row groups that have rows, in order, among at least one piece. It leaves the footers empty.
func planPieces(ctx context.Context, file *footer, size int64) ([]piece, error) {
	pieces := []piece{{from: math.MaxInt64}}
	var covered int64 // by the pieces before the last
	err := file.eachGroup(ctx, func(offset int) error {
		rows := file.decoded.RowGroups[0].NumRows
		from, to := file.groupExtent()
		switch {
		case rows == 0:
			return nil
		case from < pagesStart, to < from, to > size, rows < 0, rows > batchSpan/pieceGroups:
			return errDamagedFooter
		case covered > mostOverlap*size:
			return errors.New("the Parquet file's row groups overlap, or are far out of order")
		}
		last := &pieces[len(pieces)-1]
		if len(last.groups) == pieceGroups || len(last.groups) > 0 && max(to, last.to)-min(from, last.from) > pieceBytes {
			covered += last.to - last.from
			pieces = append(pieces, piece{from: from, to: to, groups: []int{offset}, rows: rows})
			return nil
		}
		last.from, last.to = min(last.from, from), max(last.to, to)
		last.groups = append(last.groups, offset)
		last.rows += rows
		return nil
	})
	return pieces, err
}
