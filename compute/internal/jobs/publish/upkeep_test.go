package publish

import (
	"fmt"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

func TestSnapshotsExpireByTheAgeOfTheirSuccessors(t *testing.T) {
	start := time.Now()
	// Each snapshot's parent; the last is current, and only that is young.
	for _, c := range []struct {
		name    string
		parents []int64
		want    string
	}{
		{"in a line", []int64{0, 1, 2}, "[1]"},
		{"after a rollback", []int64{0, 1, 2, 1}, "[2]"},
		{"beside a dropped branch", []int64{0, 1, 1, 2}, "[1]"},
	} {
		m, err := table.NewMetadata(iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "n", Type: iceberg.PrimitiveTypes.Int32}), iceberg.UnpartitionedSpec, table.UnsortedSortOrder, "s3://b/t", nil)
		for i := 0; err == nil && i < len(c.parents); i++ {
			id := int64(i + 1)
			s := &table.Snapshot{SnapshotID: id, SequenceNumber: id, TimestampMs: start.UnixMilli() + id, ManifestList: "s3://b/t/list",
				Summary: &table.Summary{Operation: table.OpAppend, Properties: iceberg.Properties{stateKey: "state"}}}
			if c.parents[i] != 0 {
				s.ParentSnapshotID = &c.parents[i]
			}
			m, err = table.UpdateTableMetadata(m, []table.Update{table.NewAddSnapshotUpdate(s), table.NewSetSnapshotRefUpdate(table.MainBranch, id, table.BranchRef, -1, -1, -1)}, "")
		}
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(expired(m, start.Add(time.Duration(len(c.parents)-1)*time.Millisecond))); got != c.want {
			t.Errorf("%s: %s expire, want %s", c.name, got, c.want)
		}
	}
}
