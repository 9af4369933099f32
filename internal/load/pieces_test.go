package load

import (
	"slices"
	"testing"
)

// metadataOf describes a file with a row group of each size, and ten rows in each.
func metadataOf(sizes ...int64) (metadata []byte, size int64) {
	var groups []fields
	size = int64(len(parquetMagic))
	for _, n := range sizes {
		meta := fields{}.withInt(metaDictionary, size).withInt(metaData, size+7).withInt(metaSize, n).withInt(metaBloom, 1<<40)
		chunks := []fields{{{chunkMeta, thriftStruct, meta.bytes()}}}
		groups = append(groups, fields{}.withInt(groupRows, 10).withStructs(groupChunks, slices.Values(chunks)))
		size += n
	}
	return fields{{6, thriftBinary, []byte("\x02me")}}.withStructs(fileGroups, slices.Values(groups)).bytes(), size + 100
}

func TestALargeParquetFileIsCutBetweenRowGroups(t *testing.T) {
	const half = pieceBytes / 2
	metadata, size := metadataOf(3*half, half, half, 50)
	_, pieces, err := cutParquet(metadata, size, Limits{})
	if err != nil || len(pieces) != 3 {
		t.Fatalf("%d pieces, %v", len(pieces), err)
	}
	p := pieces[1]
	if p.from != 4+3*half || p.to != 4+5*half || p.rows != 20 {
		t.Errorf("the second piece has %d rows from %d to %d", p.rows, p.from, p.to)
	}
	file := (&thriftReader{data: p.footer}).fields()
	meta := slices.Collect(slices.Collect(file.structs(fileGroups))[1].structs(groupChunks))[0].nested(chunkMeta)
	got := []int64{file.int(fileRows), meta.int(metaDictionary), meta.int(metaData), meta.int(metaBloom)}
	if want := []int64{20, 4 + half, 11 + half, 0}; !slices.Equal(got, want) || string(file.get(6, thriftBinary)) != "\x02me" {
		t.Errorf("its footer has %d, want %d and the other fields unchanged", got, want)
	}
}

func TestASmallParquetFileGoesAsItIs(t *testing.T) {
	for _, sizes := range [][]int64{nil, {50, 50}} {
		metadata, size := metadataOf(sizes...)
		_, pieces, err := cutParquet(metadata, size, Limits{})
		if err != nil || len(pieces) != 1 || pieces[0].from != 4 || pieces[0].to != size || pieces[0].footer != nil || pieces[0].rows != int64(10*len(sizes)) {
			t.Errorf("row groups of %d: %+v, %v", sizes, pieces, err)
		}
	}
}

func TestDamagedParquetMetadataIsRefused(t *testing.T) {
	metadata, size := metadataOf(50, 500)
	for n := range len(metadata) {
		if _, _, err := cutParquet(metadata[:n], size, Limits{}); err == nil {
			t.Errorf("the first %d bytes were accepted", n)
		}
	}
	if _, _, err := cutParquet(metadata, 200, Limits{}); err == nil {
		t.Error("a row group beyond the file's end was accepted")
	}
}
