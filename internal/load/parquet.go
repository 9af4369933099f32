package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

const parquetMagic = "PAR1"

// parquetFile is left to the engine, which gets a footer to describe and then the pieces to read.
type parquetFile struct {
	*input
	columns []column
	pieces  []piece
}

func surveyParquet(ctx context.Context, client sqlclient.Client, in *input) (*parquetFile, error) {
	metadata, err := parquetMetadata(in)
	if err != nil {
		return nil, err
	}
	footer, pieces, err := cutParquet(ctx, metadata, in.size, in.limits)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.name, err)
	}
	const asDeclared = "3"
	client = client.With("schema_inference_make_columns_nullable", asDeclared)
	source := fmt.Sprintf("format(Parquet, x'%x%x')", parquetMagic, footer)
	columns, err := describe(ctx, client.With("max_query_size", strconv.Itoa(len(source)+1<<10)), source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.name, err)
	}
	if len(columns) > mostColumns {
		return nil, fmt.Errorf("%s has more than %d columns", in.name, mostColumns)
	}
	return &parquetFile{in, columns, pieces}, nil
}

// isParquet tells the format from a heading that begins with the same letters.
func isParquet(start []byte) bool {
	return strings.HasPrefix(string(start), parquetMagic) &&
		slices.ContainsFunc(start[:min(len(start), 64)], func(b byte) bool { return b < '\t' || b == 0x15 })
}

// unpack returns an input whose stored bytes are Parquet, whose end can then be read first.
func (s Spool) unpack(ctx context.Context, in *input) (plain *input, err error) {
	magic := make([]byte, len(parquetMagic))
	err = in.raw(func(r *io.SectionReader) error {
		_, err := r.ReadAt(magic, 0)
		return err
	})
	if err != nil || string(magic) == parquetMagic {
		return in, err
	}
	err = in.read(ctx, new(atomic.Int64), func(r io.Reader) (err error) {
		plain, err = s.copy(ctx, in.name, r)
		return err
	})
	return plain, err
}

// parquetMetadata reads what stands at the file's end, before its own length and the magic number.
func parquetMetadata(in *input) (metadata []byte, err error) {
	err = in.raw(func(r *io.SectionReader) error {
		var end [8]byte
		last := in.size - int64(len(end))
		_, err := r.ReadAt(end[:], last)
		size := int64(binary.LittleEndian.Uint32(end[:]))
		if err != nil || string(end[4:]) != parquetMagic || size > last {
			return fmt.Errorf("%s: the Parquet file is cut short or damaged", in.name)
		}
		if size > int64(in.limits.metadata()) {
			return fmt.Errorf("%s: %w", in.name, in.limits.errMetadata())
		}
		metadata = make([]byte, size)
		_, err = r.ReadAt(metadata, last-size)
		return err
	})
	return metadata, err
}

func (l Limits) errMetadata() error {
	return fmt.Errorf("the Parquet file's metadata takes more than %d MiB%s", l.metadata()>>20, l.remedy())
}

func (f *parquetFile) write(ctx context.Context, w io.Writer, p piece, done *atomic.Int64) error {
	return f.raw(func(r *io.SectionReader) error {
		pages := io.NewSectionReader(countingFile{ctx, r, done}, p.from, p.to-p.from)
		_, err := io.Copy(w, io.MultiReader(strings.NewReader(parquetMagic), pages, bytes.NewReader(p.footer)))
		return err
	})
}

// parquetColumns are the first file's, made Nullable where another's are.
func parquetColumns(files []*parquetFile) []column {
	columns := slices.Clone(files[0].columns)
	for _, f := range files[1:] {
		for _, c := range f.columns {
			if i := find(c.Name, columns); i >= 0 && c.Type == "Nullable("+columns[i].Type+")" {
				columns[i].Type = c.Type
			}
		}
	}
	return columns
}

// statement is the INSERT for the file. targets has the index in table of each of its columns, and extra, if
// not empty, is an expression for the column orderColumn.
func (f *parquetFile) statement(into string, table []column, targets []int, extra string) string {
	var structure, names, values []string
	for i, c := range f.columns {
		if targets[i] < 0 {
			continue
		}
		to := table[targets[i]]
		structure = append(structure, sqltext.Name(c.Name)+" "+c.Type)
		names, values = append(names, sqltext.Name(to.Name)), append(values, exactCast(sqltext.Name(c.Name), c, to))
	}
	if extra != "" {
		names, values = append(names, orderColumn), append(values, extra)
	}
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM input(%s) FORMAT Parquet",
		into, strings.Join(names, ", "), strings.Join(values, ", "), sqltext.Quote(strings.Join(structure, ", ")))
}
