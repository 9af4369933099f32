package harness

import (
	"context"
	"fmt"
	"io/fs"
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

// Warehouse is a REST catalog with the namespace ns, whose S3 is behind a proxy.
type Warehouse struct {
	*laketest.Catalog
	T      testing.TB
	Proxy  *testcluster.Proxy
	client *lake.Catalog
}

// NewWarehouse starts a catalog whose tables lie in this storage.
func NewWarehouse(t testing.TB, storage testcluster.Storage) *Warehouse {
	t.Helper()
	w := &Warehouse{T: t, Proxy: NewProxy(t, storage)}
	s := w.Proxy.Storage
	w.Catalog = laketest.Start(t, lakeAccess(s), "s3://"+s.Bucket+"/"+s.Prefix)
	var err error
	w.client, err = lake.Connect(t.Context(), w.Config)
	Check(t, err)
	Check(t, w.client.CreateNamespace(t.Context(), table.Identifier{"ns"}, nil))
	return w
}

func lakeAccess(s testcluster.Storage) lake.Access {
	return lake.Access{Endpoint: "http://" + s.Addr, Region: "us-east-1", AccessKey: s.AccessKey, SecretKey: s.SecretKey}
}

// Arguments are those of IcebergS3 for a table.
func (w *Warehouse) Arguments(name string) string {
	s := w.Proxy.Storage
	return fmt.Sprintf("('%s/ns/%s', '%s', '%s')", s.URL(), name, s.AccessKey, s.SecretKey)
}

// Engine returns the engine clause of a database that stands for the catalog.
func (w *Warehouse) Engine() string {
	return fmt.Sprintf("DataLakeCatalog('%s') SETTINGS catalog_type = 'rest', warehouse = 'test', catalog_credential = '%s'",
		w.Config.URL, w.Config.Credential)
}

// Fetched returns the data files of a table that have been asked for since the last call, by this method.
func (w *Warehouse) Fetched(method, name string) map[string]bool {
	defer w.Proxy.Reset()
	files := map[string]bool{}
	for _, r := range w.Proxy.Requests(nil) {
		if r.Method == method && strings.HasPrefix(r.Key, "ns/"+name+"/data/") {
			files[r.Key] = true
		}
	}
	return files
}

// Create makes a table of id, kind and score, partitioned by kind. Properties come in pairs.
func (w *Warehouse) Create(name string, properties ...string) *IcebergTable {
	w.T.Helper()
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int32, Required: true},
		iceberg.NestedField{ID: 2, Name: "kind", Type: iceberg.PrimitiveTypes.String},
		iceberg.NestedField{ID: 3, Name: "score", Type: iceberg.PrimitiveTypes.Float64})
	byKind := iceberg.PartitionField{SourceIDs: []int{2}, FieldID: 1000, Name: "kind", Transform: iceberg.IdentityTransform{}}
	spec := iceberg.NewPartitionSpec(byKind)
	given := iceberg.Properties{}
	for i := 0; i < len(properties); i += 2 {
		given[properties[i]] = properties[i+1]
	}
	made, err := w.client.CreateTable(w.T.Context(), table.Identifier{"ns", name}, schema,
		catalog.WithPartitionSpec(&spec), catalog.WithProperties(given))
	Check(w.T, err)
	return &IcebergTable{made, w.T}
}

// IcebergTable is written by iceberg-go.
type IcebergTable struct {
	*table.Table
	t testing.TB
}

// Objects returns all the files of a table, and the path of one data file.
func (it *IcebergTable) Objects() (all LakeFiles, dataFile string) {
	io, err := it.FS(it.t.Context())
	Check(it.t, err)
	all, files := LakeFiles{}, io.(*lake.Files)
	Check(it.t, files.WalkDir(it.Location(), func(name string, _ fs.DirEntry, _ error) (err error) {
		all[URLPath(name)], err = files.ReadFile(name)
		if strings.HasSuffix(name, ".parquet") {
			dataFile = URLPath(name)
		}
		return err
	}))
	return all, dataFile
}

// Change commits a transaction, and returns the id of the current snapshot.
func (it *IcebergTable) Change(steps func(*table.Transaction) error) int64 {
	it.t.Helper()
	tx := it.NewTransaction()
	Check(it.t, steps(tx))
	var err error
	it.Table, err = tx.Commit(it.t.Context())
	Check(it.t, err)
	if it.CurrentSnapshot() == nil {
		return 0
	}
	return it.CurrentSnapshot().SnapshotID
}

// Records parses rows in JSON.
func (it *IcebergTable) Records(schema *iceberg.Schema, rows ...string) arrow.RecordBatch {
	it.t.Helper()
	columns, err := table.SchemaToArrowSchema(schema, nil, true, false)
	Check(it.t, err)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns, strings.NewReader("["+strings.Join(rows, ",")+"]"))
	Check(it.t, err)
	return batch
}

// Add appends rows in JSON.
func (it *IcebergTable) Add(rows ...string) int64 {
	it.t.Helper()
	batch := it.Records(it.Schema(), rows...)
	return it.Change(func(tx *table.Transaction) error {
		return tx.AppendTable(it.t.Context(), array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch}), 1<<20, nil)
	})
}

// AddIDs appends the ids of a half-open range, in three kinds. more is further fields.
func (it *IcebergTable) AddIDs(from, to int, more string) int64 {
	it.t.Helper()
	var rows []string
	for id := from; id < to; id++ {
		rows = append(rows, fmt.Sprintf(`{"id": %d, "kind": %q%s}`, id, []string{"a", "it's b", "c/é=%"}[id%3], more))
	}
	return it.Add(rows...)
}

// Alter commits a change of the schema.
func (it *IcebergTable) Alter(steps func(*table.UpdateSchema) *table.UpdateSchema) {
	it.t.Helper()
	it.Change(func(tx *table.Transaction) error { return steps(tx.UpdateSchema(true, false)).Commit() })
}

// AddColumn adds an optional column of type long.
func (it *IcebergTable) AddColumn(name string) {
	it.t.Helper()
	it.Alter(func(u *table.UpdateSchema) *table.UpdateSchema {
		return u.AddColumn([]string{name}, iceberg.PrimitiveTypes.Int64, "", false, nil)
	})
}

// Rename renames a column.
func (it *IcebergTable) Rename(from, to string) {
	it.t.Helper()
	it.Alter(func(u *table.UpdateSchema) *table.UpdateSchema { return u.RenameColumn([]string{from}, to) })
}

// DeleteID deletes the rows with this id, and returns the id of the new snapshot.
func (it *IcebergTable) DeleteID(id int32) int64 {
	it.t.Helper()
	return it.Change(func(tx *table.Transaction) error {
		return tx.Delete(it.t.Context(), iceberg.EqualTo(iceberg.Reference("id"), id), nil)
	})
}

// Rewrite replaces every data file by a copy, as a compaction would.
func (it *IcebergTable) Rewrite() {
	it.t.Helper()
	ctx := it.t.Context()
	tasks, err := it.Scan().PlanFiles(ctx)
	Check(it.t, err)
	io, err := it.FS(ctx)
	Check(it.t, err)
	it.Change(func(tx *table.Transaction) error {
		rewrite := tx.NewRewrite(nil)
		for _, task := range tasks {
			old, name := task.File, strings.TrimSuffix(task.File.FilePath(), ".parquet")+"-copy.parquet"
			content, err := io.(*lake.Files).ReadFile(old.FilePath())
			Check(it.t, err)
			Check(it.t, io.(*lake.Files).WriteFile(name, content))
			file, err := iceberg.NewDataFileBuilder(it.Spec(), iceberg.EntryContentData, name, iceberg.ParquetFile,
				old.Partition(), nil, nil, old.Count(), old.FileSizeBytes())
			Check(it.t, err)
			rewrite.DeleteFile(old).AddDataFile(file.ValueCounts(old.ValueCounts()).Build())
		}
		return rewrite.Commit(ctx)
	})
}

// LakeFiles are a bucket's files, by the path of their URL.
type LakeFiles map[string][]byte

// URLPath returns the URL path of a file that is named s3://bucket/key.
func URLPath(name string) string { return strings.TrimPrefix(name, "s3:/") }

// FollowOften is the settings clause of an Iceberg table that looks for new snapshots every 50 ms.
const FollowOften = " SETTINGS iceberg_follow_interval_ms = 50"

// AwaitFollowing waits for the state of the table src at a snapshot, and returns its error.
func AwaitFollowing(t testing.TB, e testcluster.Endpoint, state string, snapshot int64) string {
	t.Helper()
	const from = " FROM system.iceberg_tables WHERE database = currentDatabase() AND table = 'src'"
	Eventually(t, func(ctx context.Context) error {
		if err := Answers(e, "SELECT state, snapshot_id"+from, fmt.Sprint(state, "\t", snapshot))(ctx); err != nil {
			return fmt.Errorf("%w: %s", err, Run(t, e, "SELECT error"+from))
		}
		return nil
	})
	return Run(t, e, "SELECT error"+from)
}
