package publish

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strconv"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// queryParams returns the settings of every query.
func queryParams() url.Values {
	return url.Values{
		"log_queries": {"0"}, "max_threads": {"1"}, "max_query_size": {strconv.Itoa(16 << 20)}, "prefer_column_name_to_alias": {"1"},
		"read_from_filesystem_cache_if_exists_otherwise_bypass_cache": {"1"},
	}
}

// writeFile has the engine make a query's rows a Parquet file, and uploads it. Without rows, it uploads nothing.
func (w *fileWriter) writeFile(ctx context.Context, req engine.Request) (*clusterv1.PublishResponse, error) {
	local, err := os.CreateTemp(w.Engine.Dir(), "publish")
	if err != nil {
		return nil, err
	}
	defer local.Close()
	if err := os.Remove(local.Name()); err != nil {
		return nil, err
	}
	for name, value := range map[string]string{
		"default_format": "Parquet", "output_format_parquet_compression_method": "zstd",
		"output_format_parquet_string_as_string": "1", "output_format_parquet_fixed_string_as_fixed_byte_array": "1",
	} {
		req.Params.Set(name, value)
	}
	resp, err := w.Engine.Do(ctx, req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	size, err := io.Copy(local, engine.Result(resp))
	if err != nil {
		return nil, err
	}
	footer, size, err := label(local, size, w.schema)
	if err == nil && size > 0 {
		err = w.files.Upload(w.name, io.NewSectionReader(local, 0, size), size)
	}
	return &clusterv1.PublishResponse{Size: uint64(size), Footer: footer}, err
}

const parquetMagic = "PAR1"

var errParquet = errors.New("the engine's Parquet does not have the expected form")

// label writes Iceberg's field ids, which the engine cannot, into a Parquet file's footer. It returns that, and the new size.
// For a file without rows it returns neither.
func label(f *os.File, size int64, sc *iceberg.Schema) ([]byte, int64, error) {
	var tail [8]byte
	if _, err := f.ReadAt(tail[:], size-8); err != nil || string(tail[4:]) != parquetMagic {
		return nil, 0, errors.Join(errParquet, err)
	}
	content := make([]byte, min(int64(binary.LittleEndian.Uint32(tail[:])), size-8))
	start := size - 8 - int64(len(content))
	if _, err := f.ReadAt(content, start); err != nil {
		return nil, 0, err
	}
	footer, err := metadata.NewFileMetaData(content, nil)
	if err != nil || footer.GetNumRows() == 0 {
		return nil, 0, err
	}
	nodes, elements := flatten(nil, sc.Fields()), footer.FileMetaData.Schema[1:]
	if len(nodes) != len(elements) {
		return nil, 0, errParquet
	}
	for i, n := range nodes {
		e := elements[i]
		if e.Name != n.Name {
			return nil, 0, fmt.Errorf("%w: it has %s for %s", errParquet, e.Name, n.Name)
		}
		if n.ID > 0 {
			e.FieldID = new(int32(n.ID))
		}
		if n.Type == iceberg.PrimitiveTypes.Binary {
			e.LogicalType, e.ConvertedType = nil, nil
		}
	}
	if content, err = footer.Serialize(context.Background()); err != nil {
		return nil, 0, err
	}
	ending := append(binary.LittleEndian.AppendUint32(content, uint32(len(content))), parquetMagic...)
	_, err = f.WriteAt(ending, start)
	return content, start + int64(len(ending)), err
}

// flatten appends fields in the order of a Parquet schema, whose repeated groups have no id.
func flatten(nodes, fields []iceberg.NestedField) []iceberg.NestedField {
	for _, f := range fields {
		nodes = append(nodes, f)
		switch t := f.Type.(type) {
		case *iceberg.ListType:
			nodes = flatten(append(nodes, iceberg.NestedField{Name: "list"}), t.Fields())
		case *iceberg.MapType:
			nodes = flatten(append(nodes, iceberg.NestedField{Name: "key_value"}), t.Fields())
		case *iceberg.StructType:
			nodes = flatten(nodes, t.Fields())
		}
	}
	return nodes
}

// metricsModes keeps out of the manifest the bounds by which a reader could skip a file wrongly: those of floats, which
// leave NaN out, of UUIDs, which readers order differently, and any that the engine left out for a row group, as for long strings.
func metricsModes(footer *metadata.FileMetaData, sc *iceberg.Schema) iceberg.Properties {
	modes, leaf := iceberg.Properties{}, 0
	for _, n := range flatten(nil, sc.Fields()) {
		if _, primitive := n.Type.(iceberg.PrimitiveType); !primitive {
			continue
		}
		bounded := n.Type != iceberg.PrimitiveTypes.Float32 && n.Type != iceberg.PrimitiveTypes.Float64 &&
			n.Type != iceberg.PrimitiveTypes.UUID
		for _, rowGroup := range footer.RowGroups {
			chunk := rowGroup.Columns[leaf].MetaData
			s := chunk.Statistics
			bounded = bounded && s != nil && (len(s.MinValue) > 0 && len(s.MaxValue) > 0 || s.GetNullCount() == chunk.NumValues)
		}
		if name, _ := sc.FindColumnName(n.ID); !bounded {
			modes[table.MetricsModeColumnConfPrefix+"."+name] = "counts"
		}
		leaf++
	}
	return modes
}
