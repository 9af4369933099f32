package e2e

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"

	"github.com/tidehouse/tidehouse/internal/storage/lake"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// outlet is an Iceberg table that Tidehouse publishes to, in a bare folder or in the warehouse's catalog.
type outlet struct {
	*warehouse
	e         testcluster.Endpoint
	name      string
	inCatalog bool
}

// to is what follows the table's name in a statement.
func (o outlet) to(settings ...string) string {
	if o.inCatalog {
		settings = append(settings, fmt.Sprintf("storage_catalog_type = 'rest', storage_catalog_url = '%s', storage_catalog_credential = '%s', storage_catalog_table = 'ns.%s'",
			o.Config.URL, o.Config.Credential, o.name))
	}
	return strings.TrimSuffix(" TO IcebergS3"+o.arguments(o.name)+" SETTINGS "+strings.Join(settings, ", "), " SETTINGS ")
}

// function reads the published table.
func (o outlet) function() string { return "icebergS3" + o.arguments(o.name) }

func (o outlet) open() *lake.Table {
	o.t.Helper()
	s := o.proxy.Storage
	files, err := lake.NewFiles(o.t.Context(), lake.Access{Endpoint: "http://" + s.Addr, Region: "us-east-1", AccessKey: s.AccessKey, SecretKey: s.SecretKey})
	check(o.t, err)
	location := "s3://" + s.Bucket + "/" + s.Prefix + "/ns/" + o.name
	name, err := files.Newest(location)
	if !o.inCatalog {
		name, err = files.Hinted(location)
	}
	check(o.t, err)
	t, err := files.OpenFile(location, name, nil)
	check(o.t, err)
	return t
}

func (o outlet) folder(t *lake.Table) lake.Folder {
	return lake.Folder{Files: t.Files, Location: t.Location()}
}

// publish returns the rows that had to be written.
func (o outlet) publish(source string, settings ...string) int {
	o.t.Helper()
	written, err := strconv.Atoi(strings.Fields(run(o.t, o.e, "PUBLISH TABLE "+source+o.to(settings...)))[4])
	check(o.t, err)
	return written
}

// wantRows compares the published rows with those of a query's FROM clause.
func (o outlet) wantRows(from, columns string) {
	o.t.Helper()
	sums := "SELECT count(), sum(cityHash64(toString(tuple(" + columns + ")))) FROM "
	wantResult(o.t, o.e, sums+o.function(), run(o.t, o.e, sums+from))
}

// step runs statements and publishes. It checks the rows, how many were written unless that is negative, and the snapshot's kind.
func (o outlet) step(from, columns string, written int, operation table.Operation, statements ...string) {
	o.t.Helper()
	run(o.t, o.e, statements...)
	if got := o.publish(strings.Fields(from)[0]); written >= 0 {
		equal(o.t, fmt.Sprint("rows written after ", statements), got, written)
	}
	o.wantRows(from, columns)
	got := o.open().CurrentSnapshot().Summary.Operation
	equal(o.t, fmt.Sprint("the operation after ", statements), got, cmp.Or(operation, got))
}

// strays returns the files of Tidehouse's that no snapshot has.
func (o outlet) strays() (names []string) {
	o.t.Helper()
	t, needed := o.open(), map[string]bool{}
	for _, s := range t.Metadata().Snapshots() {
		needed[path.Base(s.ManifestList)], needed[s.Summary.Properties["tidehouse.state"]] = true, true
		manifests, err := s.Manifests(t.Files)
		check(o.t, err)
		for _, m := range manifests {
			needed[path.Base(m.FilePath())] = true
			for entry, err := range m.Entries(t.Files, true) {
				check(o.t, err)
				needed[path.Base(entry.DataFile().FilePath())] = true
			}
		}
	}
	stored, err := o.proxy.Storage.List(o.t.Context(), "ns/"+o.name+"/")
	check(o.t, err)
	for key := range stored {
		if name := path.Base(key); strings.HasPrefix(name, "tidehouse-") && !needed[name] {
			names = append(names, name)
		}
		delete(needed, path.Base(key))
	}
	equal(o.t, "files that a snapshot has and S3 lacks", fmt.Sprint(needed), "map[]")
	return names
}

func TestPublishingWritesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	e := inNewDatabase(t, stockCluster(t).Endpoint)
	o := outlet{newWarehouse(t, newStorage(t)), e, "t", false}
	insert := func(from, count int) string {
		return fmt.Sprintf("INSERT INTO t (id, day, note) SELECT number, toDate('2026-01-31') + number %% 2, concat('é', number) FROM numbers(%d, %d)", from, count)
	}
	run(t, e, "CREATE TABLE t (id UInt64, day Date, note String, wide Int256) ENGINE = MergeTree PARTITION BY toYYYYMM(day) ORDER BY id")
	wantRefusal(t, e, "PUBLISH TABLE t"+o.to(), 36, "`wide` of type Int256")
	const columns = "id, day, note"
	o.step("t", columns, 100, table.OpAppend, "ALTER TABLE t DROP COLUMN wide", insert(0, 100))
	equal(t, "the partitioning", o.open().Metadata().PartitionSpecs()[0].Field(0).Name, "day_month")
	o.step("t", columns+", extra", 10, table.OpAppend, "ALTER TABLE t ADD COLUMN extra Nullable(Int8)", insert(100, 10), "OPTIMIZE TABLE t FINAL")
	o.step("t", columns+", extra", 55, table.OpOverwrite, "ALTER TABLE t UPDATE extra = 1 WHERE id = 4")

	run(t, e, "CREATE PUBLICATION "+e.Database+" FOR TABLE t"+o.to("publish_interval_ms = 100", "snapshot_retention_seconds = 0"), "ALTER TABLE t DROP PARTITION 202601")
	eventually(t, answers(e, "SELECT state, up_to_date, rows, error FROM system.publications WHERE name = currentDatabase()", "publishing\t1\t55\t"))
	run(t, e, "DROP PUBLICATION "+e.Database)
	o.wantRows("t", columns+", extra")
	equal(t, "snapshots", len(o.open().Metadata().Snapshots()), 1)
	equal(t, "stray files", len(o.strays()), 0)
}

func TestPublishingStopsAtARenamedExcludedColumn(t *testing.T) {
	t.Parallel()
	e := inNewDatabase(t, stockCluster(t).Endpoint)
	o := outlet{newWarehouse(t, newStorage(t)), e, "t", false}
	t.Cleanup(func() { _, _ = e.Query(context.Background(), "DROP PUBLICATION "+e.Database) })
	run(t, e, "CREATE TABLE t ENGINE = MergeTree ORDER BY id AS SELECT 1 AS id, 'hush' AS private",
		"CREATE PUBLICATION "+e.Database+" FOR TABLE t EXCEPT (private)"+o.to("publish_interval_ms = 100"), "ALTER TABLE t RENAME COLUMN private TO hidden")
	const from = " FROM system.publications WHERE name = currentDatabase()"
	eventually(t, answers(e, "SELECT up_to_date OR state = 'failing'"+from, "1"))
	contains(t, "the error", run(t, e, "SELECT error"+from), "no column private")
	equal(t, "published columns", o.open().Schema().NumFields(), 1)
}

// A table that is restored or copied has its UUID and the names of its metadata files in common with the original.
func TestLongIcebergMetadataIsNotTakenForAnEarlierFileOfItsName(t *testing.T) {
	skipUnlessLong(t)
	t.Parallel()
	e := inNewDatabase(t, nodesOf(t, stockCluster(t).Admin, 2)[0].Endpoint)
	o := outlet{newWarehouse(t, newStorage(t)), e, "t", false}
	o.step("t", "id", 1, table.OpAppend, "CREATE TABLE t ENGINE = MergeTree ORDER BY id AS SELECT 1 AS id")
	o.step("t", "id", 1, table.OpAppend, "INSERT INTO t VALUES (2)")
	last := o.open()
	check(t, last.Files.Remove(last.MetadataLocation()))
	o.step("t", "id", -1, table.OpAppend, "INSERT INTO t VALUES (3)")
	equal(t, "the metadata file", o.open().MetadataLocation(), last.MetadataLocation())
	wantRefusal(t, e, "SELECT 1 SETTINGS filesystem_cache_name = 'any'", codeNotImplemented, "filesystem_cache_name")
}
