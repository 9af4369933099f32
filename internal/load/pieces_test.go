package load

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// parquetWith writes a file of one column, with ten rows in each row group. The rows count from 0.
func parquetWith(groups int) []byte {
	column := schema.NewInt64Node("n", parquet.Repetitions.Required, -1)
	root := must(schema.NewGroupNode("schema", parquet.Repetitions.Required, schema.FieldList{column}, -1))
	var out bytes.Buffer
	w := file.NewParquetWriter(&out, root, file.WithWriterProps(parquet.NewWriterProperties(parquet.WithPageIndexEnabled(true))))
	for g := range int64(groups) {
		values := make([]int64, 10)
		for i := range values {
			values[i] = 10*g + int64(i)
		}
		must(must(must(w.AppendRowGroupChecked()).NextColumn()).(*file.Int64ColumnChunkWriter).WriteBatch(values, nil, nil))
	}
	must(0, w.Close())
	return out.Bytes()
}

// footerWith describes a file with a row group of each size, and ten rows in each.
func footerWith(sizes ...int64) (footer *metadata.FileMetaData, size int64) {
	footer = must(file.NewParquetReader(bytes.NewReader(parquetWith(len(sizes))))).MetaData()
	footer.CreatedBy, size = new("me"), pagesStart
	for i, n := range sizes {
		meta := footer.RowGroups[i].Columns[0].MetaData
		meta.DictionaryPageOffset, meta.DataPageOffset, meta.TotalCompressedSize = new(size), size+7, n
		meta.BloomFilterOffset = new(int64(1 << 40))
		size += n
	}
	return footer, size + 100
}

func cut(t *testing.T, footer *metadata.FileMetaData, size int64) ([]piece, error) {
	_, pieces, err := cutParquet(t.Context(), must(footer.Serialize(t.Context())), size, Limits{})
	return pieces, err
}

func TestALargeParquetFileIsCutBetweenRowGroups(t *testing.T) {
	const half = pieceBytes / 2
	footer, size := footerWith(3*half, half, half, 50)
	pieces, err := cut(t, footer, size)
	if err != nil || len(pieces) != 3 {
		t.Fatalf("%d pieces, %v", len(pieces), err)
	}
	p := pieces[1]
	if p.from != 4+3*half || p.to != 4+5*half || p.rows != 20 {
		t.Errorf("the second piece has %d rows from %d to %d", p.rows, p.from, p.to)
	}
	moved := must(metadata.NewFileMetaData(p.footer, nil))
	meta := moved.RowGroups[1].Columns[0].MetaData
	got := []int64{moved.NumRows, meta.GetDictionaryPageOffset(), meta.DataPageOffset, meta.GetBloomFilterOffset()}
	if want := []int64{20, 4 + half, 11 + half, 0}; !slices.Equal(got, want) || moved.GetCreatedBy() != "me" {
		t.Errorf("its footer has %d, want %d and the other fields unchanged", got, want)
	}
}

func TestThePiecesOfAParquetFileHoldItsRowsInOrder(t *testing.T) {
	const groups = pieceGroups + 2
	in := must(Spool{Dir: t.TempDir()}.copy(t.Context(), "f", bytes.NewReader(parquetWith(groups))))
	defer in.close()
	_, pieces, err := cutParquet(t.Context(), must(parquetMetadata(in)), in.size, Limits{})
	if err != nil || len(pieces) != 2 {
		t.Fatalf("%d pieces, %v", len(pieces), err)
	}
	var next int64
	for _, p := range pieces {
		var sent bytes.Buffer
		must(0, (&parquetFile{input: in}).write(t.Context(), &sent, p, new(atomic.Int64)))
		r := must(file.NewParquetReader(bytes.NewReader(sent.Bytes())))
		for g := range r.NumRowGroups() {
			values := make([]int64, 10)
			_, _, err := must(r.RowGroup(g).Column(0)).(*file.Int64ColumnChunkReader).ReadBatch(10, values, nil, nil)
			if err != nil || values[0] != next || values[9] != next+9 {
				t.Fatalf("got %d, %v; want ten numbers from %d", values, err, next)
			}
			next += 10
		}
	}
	if next != 10*groups {
		t.Errorf("the pieces hold %d rows, want %d", next, 10*groups)
	}
}

func TestASmallParquetFileGoesAsItIs(t *testing.T) {
	for _, sizes := range [][]int64{nil, {50, 50}} {
		footer, size := footerWith(sizes...)
		pieces, err := cut(t, footer, size)
		if err != nil || len(pieces) != 1 {
			t.Fatalf("row groups of %d: %+v, %v", sizes, pieces, err)
		}
		if p := pieces[0]; p.from != 4 || p.to != size || p.footer != nil || p.rows != int64(10*len(sizes)) {
			t.Errorf("row groups of %d: %+v", sizes, p)
		}
	}
}

func TestFieldsOfALaterParquetReachTheEngine(t *testing.T) {
	footer, size := footerWith(pieceBytes, pieceBytes)
	const unknown = "\x08\xc8\x01\x05later" // Field 100, a string.
	encoded := must(footer.Serialize(t.Context()))
	encoded = slices.Insert(encoded, len(encoded)-1, []byte(unknown)...)
	columns, pieces, err := cutParquet(t.Context(), encoded, size, Limits{})
	if err != nil || !bytes.Contains(columns, []byte(unknown)) || !bytes.Contains(pieces[1].footer, []byte(unknown)) {
		t.Errorf("got %q and %+v, %v", columns, pieces, err)
	}
}

func TestDamagedParquetMetadataIsRefused(t *testing.T) {
	footer, size := footerWith(50, 500)
	encoded := must(footer.Serialize(t.Context()))
	for n := range len(encoded) {
		if _, _, err := cutParquet(t.Context(), encoded[:n], size, Limits{}); err == nil {
			t.Errorf("the first %d bytes were accepted", n)
		}
	}
	if _, err := cut(t, footer, 200); err == nil {
		t.Error("a row group beyond the file's end was accepted")
	}
}

func TestChangedBytesInParquetMetadataNeverLeadOutsideTheFile(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	footer, size := footerWith(pieceBytes, pieceBytes, 50)
	intact := must(footer.Serialize(t.Context()))
	for range 5000 {
		encoded := slices.Clone(intact)
		for range 1 + random.IntN(3) {
			encoded[random.IntN(len(encoded))] = byte(random.Uint32())
		}
		_, pieces, _ := cutParquet(t.Context(), encoded, size, SharedLimits())
		for _, p := range pieces {
			if p.from < pagesStart || p.to < p.from || p.to > size {
				t.Fatalf("%x gives a piece from %d to %d", encoded, p.from, p.to)
			}
		}
	}
}

func TestParquetCannotClaimTheSameBytesAgainAndAgain(t *testing.T) {
	footer, size := footerWith(2 * pieceBytes)
	footer.RowGroups = slices.Repeat(footer.RowGroups, 100)
	_, err := cut(t, footer, size)
	wantWords(t, fmt.Sprint(err), "overlap")

	footer.RowGroups[0].NumRows = 1 << 62
	_, err = cut(t, footer, size)
	wantWords(t, fmt.Sprint(err), "damaged")
}

func TestAServerTakesARowGroupWithSeveralLeavesInEachOfTheMostColumns(t *testing.T) {
	footer, size := footerWith(50)
	footer.RowGroups[0].Columns = slices.Repeat(footer.RowGroups[0].Columns, 5*mostColumns)
	if _, _, err := cutParquet(t.Context(), must(footer.Serialize(t.Context())), size, SharedLimits()); err != nil {
		t.Error(err)
	}
}
