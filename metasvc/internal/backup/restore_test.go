package backup

import (
	"fmt"
	"testing"

	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestRestoredKafkaTableGoesOnFromTheBackupsOffsets(t *testing.T) {
	reader := func(name string) *storev1.Table {
		return &storev1.Table{Name: name, Kafka: &storev1.Kafka{Settings: map[string]string{"kafka_group_name": "g"}}}
	}
	contents := &storev1.BackupContents{
		Tables:     []*storev1.BackupTable{{Table: reader("q")}},
		CursorSets: []*storev1.CursorSet{{Key: "cluster/g", Cursors: []*storev1.Cursor{{Position: 5}}}},
	}
	// The group has read on, and into a new partition. Only another table that reads with it keeps it there.
	for want, other := range map[string]*storev1.Table{"[5 -1]": nil, "[]": reader("other")} {
		v := &catalog.Version{
			Tables:     map[string]*catalog.Table{"id": {}},
			CursorSets: map[string]*storev1.CursorSet{"cluster/g": {Cursors: []*storev1.Cursor{{Position: 9}, {Partition: 1, Position: 3}}}},
		}
		v.Tables["id"].Def = other
		var sought []int64
		for _, op := range (&Restoration{contents: contents}).Ops(v) {
			for _, a := range op.GetAdvanceCursors().GetMoves() {
				sought = append(sought, a.To)
			}
		}
		if fmt.Sprint(sought) != want {
			t.Errorf("beside %v it seeks to %v, want %s", other, sought, want)
		}
	}
}
