package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/tidehouse/tidehouse/internal/storage/lake"
	"github.com/tidehouse/tidehouse/internal/testutil/laketest"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// warehouse is a REST catalog with the namespace ns, whose S3 is behind a proxy.
type warehouse struct {
	*laketest.Catalog
	t      testing.TB
	proxy  *testcluster.Proxy
	client *lake.Catalog
}

func newWarehouse(t testing.TB, storage testcluster.Storage) *warehouse {
	t.Helper()
	w := &warehouse{t: t, proxy: newProxy(t, storage)}
	s := w.proxy.Storage
	w.Catalog = laketest.Start(t, lake.Access{Endpoint: "http://" + s.Addr, Region: "us-east-1", AccessKey: s.AccessKey, SecretKey: s.SecretKey}, "s3://"+s.Bucket+"/"+s.Prefix)
	var err error
	w.client, err = lake.Connect(t.Context(), w.Config)
	check(t, err)
	check(t, w.client.CreateNamespace(t.Context(), table.Identifier{"ns"}, nil))
	return w
}

// arguments are those of IcebergS3 for a table.
func (w *warehouse) arguments(name string) string {
	s := w.proxy.Storage
	return fmt.Sprintf("('%s/ns/%s', '%s', '%s')", s.URL(), name, s.AccessKey, s.SecretKey)
}

func (w *warehouse) engine() string {
	return fmt.Sprintf("DataLakeCatalog('%s') SETTINGS catalog_type = 'rest', warehouse = 'test', catalog_credential = '%s'", w.Config.URL, w.Config.Credential)
}

// fetched returns the data files of a table that have been asked for since the last call, by this method.
func (w *warehouse) fetched(method, name string) map[string]bool {
	defer w.proxy.Reset()
	files := map[string]bool{}
	for _, r := range w.proxy.Requests(nil) {
		if r.Method == method && strings.HasPrefix(r.Key, "ns/"+name+"/data/") {
			files[r.Key] = true
		}
	}
	return files
}

// icebergTable is written by iceberg-go.
type icebergTable struct {
	*table.Table
	t testing.TB
}

// create makes a table of id, kind and score, partitioned by kind. Properties come in pairs.
func (w *warehouse) create(name string, properties ...string) *icebergTable {
	w.t.Helper()
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int32, Required: true},
		iceberg.NestedField{ID: 2, Name: "kind", Type: iceberg.PrimitiveTypes.String}, iceberg.NestedField{ID: 3, Name: "score", Type: iceberg.PrimitiveTypes.Float64})
	spec := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{2}, FieldID: 1000, Name: "kind", Transform: iceberg.IdentityTransform{}})
	given := iceberg.Properties{}
	for i := 0; i < len(properties); i += 2 {
		given[properties[i]] = properties[i+1]
	}
	made, err := w.client.CreateTable(w.t.Context(), table.Identifier{"ns", name}, schema, catalog.WithPartitionSpec(&spec), catalog.WithProperties(given))
	check(w.t, err)
	return &icebergTable{made, w.t}
}

// change commits a transaction, and returns the id of the current snapshot.
func (it *icebergTable) change(steps func(*table.Transaction) error) int64 {
	it.t.Helper()
	tx := it.NewTransaction()
	check(it.t, steps(tx))
	var err error
	it.Table, err = tx.Commit(it.t.Context())
	if check(it.t, err); it.CurrentSnapshot() == nil {
		return 0
	}
	return it.CurrentSnapshot().SnapshotID
}

func (it *icebergTable) records(schema *iceberg.Schema, rows ...string) arrow.RecordBatch {
	it.t.Helper()
	columns, err := table.SchemaToArrowSchema(schema, nil, true, false)
	check(it.t, err)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns, strings.NewReader("["+strings.Join(rows, ",")+"]"))
	check(it.t, err)
	return batch
}

// add appends rows in JSON.
func (it *icebergTable) add(rows ...string) int64 {
	it.t.Helper()
	batch := it.records(it.Schema(), rows...)
	return it.change(func(tx *table.Transaction) error {
		return tx.AppendTable(it.t.Context(), array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch}), 1<<20, nil)
	})
}

// addIDs appends the ids of a half-open range, in three kinds. more is further fields.
func (it *icebergTable) addIDs(from, to int, more string) int64 {
	it.t.Helper()
	var rows []string
	for id := from; id < to; id++ {
		rows = append(rows, fmt.Sprintf(`{"id": %d, "kind": %q%s}`, id, []string{"a", "it's b", "c/é=%"}[id%3], more))
	}
	return it.add(rows...)
}

func (it *icebergTable) alter(steps func(*table.UpdateSchema) *table.UpdateSchema) {
	it.t.Helper()
	it.change(func(tx *table.Transaction) error { return steps(tx.UpdateSchema(true, false)).Commit() })
}

func (it *icebergTable) addColumn(name string) {
	it.t.Helper()
	it.alter(func(u *table.UpdateSchema) *table.UpdateSchema {
		return u.AddColumn([]string{name}, iceberg.PrimitiveTypes.Int64, "", false, nil)
	})
}

func (it *icebergTable) rename(from, to string) {
	it.t.Helper()
	it.alter(func(u *table.UpdateSchema) *table.UpdateSchema { return u.RenameColumn([]string{from}, to) })
}

func (it *icebergTable) deleteID(id int32) int64 {
	it.t.Helper()
	return it.change(func(tx *table.Transaction) error {
		return tx.Delete(it.t.Context(), iceberg.EqualTo(iceberg.Reference("id"), id), nil)
	})
}

// rewrite replaces every data file by a copy, as a compaction would.
func (it *icebergTable) rewrite() {
	it.t.Helper()
	ctx := it.t.Context()
	tasks, err := it.Scan().PlanFiles(ctx)
	check(it.t, err)
	io, err := it.FS(ctx)
	check(it.t, err)
	it.change(func(tx *table.Transaction) error {
		rewrite := tx.NewRewrite(nil)
		for _, task := range tasks {
			old, name := task.File, strings.TrimSuffix(task.File.FilePath(), ".parquet")+"-copy.parquet"
			content, err := io.(*lake.Files).ReadFile(old.FilePath())
			check(it.t, err)
			check(it.t, io.(*lake.Files).WriteFile(name, content))
			file, err := iceberg.NewDataFileBuilder(it.Spec(), iceberg.EntryContentData, name, iceberg.ParquetFile, old.Partition(), nil, nil, old.Count(), old.FileSizeBytes())
			check(it.t, err)
			rewrite.DeleteFile(old).AddDataFile(file.ValueCounts(old.ValueCounts()).Build())
		}
		return rewrite.Commit(ctx)
	})
}
