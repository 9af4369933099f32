package lake

import (
	"context"
	"fmt"
	"testing"

	"github.com/apache/iceberg-go/table"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

func TestPublishingWritesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	o := PublishTarget{Warehouse: NewWarehouse(t, NewStorage(t)), Endpoint: e, Name: "t", InCatalog: false}
	insert := func(from, count int) string {
		return fmt.Sprintf("INSERT INTO t (id, day, note) SELECT number, toDate('2026-01-31') + number %% 2, concat('é', number) FROM numbers(%d, %d)", from, count)
	}
	Run(t, e, "CREATE TABLE t (id UInt64, day Date, note String, wide Int256) ENGINE = MergeTree PARTITION BY toYYYYMM(day) ORDER BY id")
	WantRefusal(t, e, "PUBLISH TABLE t"+o.To(), 36, "`wide` of type Int256")
	const columns = "id, day, note"
	o.Step("t", columns, 100, table.OpAppend, "ALTER TABLE t DROP COLUMN wide", insert(0, 100))
	Equal(t, "the partitioning", o.Open().Metadata().PartitionSpecs()[0].Field(0).Name, "day_month")
	o.Step("t", columns+", extra", 10, table.OpAppend, "ALTER TABLE t ADD COLUMN extra Nullable(Int8)", insert(100, 10), "OPTIMIZE TABLE t FINAL")
	o.Step("t", columns+", extra", 55, table.OpOverwrite, "ALTER TABLE t UPDATE extra = 1 WHERE id = 4")

	Run(t, e, "CREATE PUBLICATION "+e.Database+" FOR TABLE t"+o.To("publish_interval_ms = 100", "snapshot_retention_seconds = 0"), "ALTER TABLE t DROP PARTITION 202601")
	Eventually(t, Answers(e, "SELECT state, up_to_date, rows, error FROM system.publications WHERE name = currentDatabase()", "publishing\t1\t55\t"))
	Run(t, e, "DROP PUBLICATION "+e.Database)
	o.WantRows("t", columns+", extra")
	Equal(t, "snapshots", len(o.Open().Metadata().Snapshots()), 1)
	Equal(t, "stray files", len(o.Orphans()), 0)
}

func TestPublishingStopsAtARenamedExcludedColumn(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	o := PublishTarget{Warehouse: NewWarehouse(t, NewStorage(t)), Endpoint: e, Name: "t", InCatalog: false}
	t.Cleanup(func() { _, _ = e.Query(context.Background(), "DROP PUBLICATION "+e.Database) })
	Run(t, e, "CREATE TABLE t ENGINE = MergeTree ORDER BY id AS SELECT 1 AS id, 'hush' AS private",
		"CREATE PUBLICATION "+e.Database+" FOR TABLE t EXCEPT (private)"+o.To("publish_interval_ms = 100"), "ALTER TABLE t RENAME COLUMN private TO hidden")
	const from = " FROM system.publications WHERE name = currentDatabase()"
	Eventually(t, Answers(e, "SELECT up_to_date OR state = 'failing'"+from, "1"))
	Contains(t, "the error", Run(t, e, "SELECT error"+from), "no column private")
	Equal(t, "published columns", o.Open().Schema().NumFields(), 1)
}

// A table that is restored or copied has its UUID and the names of its metadata files in common with the original.
func TestLongIcebergMetadataIsNotTakenForAnEarlierFileOfItsName(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	e := InNewDatabase(t, NodesOf(t, DefaultCluster(t).Admin, 2)[0].Endpoint)
	o := PublishTarget{Warehouse: NewWarehouse(t, NewStorage(t)), Endpoint: e, Name: "t", InCatalog: false}
	o.Step("t", "id", 1, table.OpAppend, "CREATE TABLE t ENGINE = MergeTree ORDER BY id AS SELECT 1 AS id")
	o.Step("t", "id", 1, table.OpAppend, "INSERT INTO t VALUES (2)")
	last := o.Open()
	Check(t, last.Files.Remove(last.MetadataLocation()))
	o.Step("t", "id", -1, table.OpAppend, "INSERT INTO t VALUES (3)")
	Equal(t, "the metadata file", o.Open().MetadataLocation(), last.MetadataLocation())
	WantRefusal(t, e, "SELECT 1 SETTINGS filesystem_cache_name = 'any'", CodeNotImplemented, "filesystem_cache_name")
}
