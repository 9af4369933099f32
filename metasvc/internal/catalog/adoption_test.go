package catalog

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestOneEditGivesAKeyOnlyToAnEmptyTable(t *testing.T) {
	def := &storev1.Table{Id: tableID, Database: DefaultDatabase, Name: "t", Buckets: 2}
	keyed := proto.CloneOf(def)
	keyed.BucketKey = []string{"k"}
	m := &storev1.Mutation{Id: "m", Kind: storev1.MutationKind_MUTATION_KIND_ALTER, Table: keyed}
	adopt := []proto.Message{
		&storev1.BeginMutation{TableId: tableID, SchemaVersion: 1, Mutation: m}, &storev1.SwapParts{TableId: tableID, MutationId: "m"},
	}
	used, _ := filled(t)
	if got := send(used, ticketAt(2), adopt...).GetRefused().GetReason(); got != clusterv1.Reason_REASON_CONFLICT {
		t.Errorf("a table with parts: got %s", got)
	}

	c, insert := New(), insertOf(partIn(0, 0, 0, layout.PackName(ticketAt(1), 1)))
	commit(t, c, def)
	if outcome := send(c, ticketAt(1), adopt...); outcome.GetCommitted() != 2 {
		t.Fatal(outcome)
	}
	if got := send(c, ticketAt(1), insert).GetRefused().GetReason(); got != clusterv1.Reason_REASON_SCHEMA_CHANGED {
		t.Errorf("an insert from before: got %s", got)
	}
	insert.SchemaVersion = 2
	commit(t, c, insert)
	if got := changes(c, 1, c.head.Number); got != "1" {
		t.Errorf("the changes since before the key: got %q, want one part and no disruption", got)
	}
}

func TestARemovalCanRelyOnItsPartitionBeingUnchanged(t *testing.T) {
	pack := layout.PackName(ticketAt(2), 1)
	merge := &storev1.SwapParts{TableId: tableID, SchemaVersion: 1, Removed: []uint64{1, 2}, Added: []*storev1.Part{partIn(0, 1, 2, pack)}}
	elsewhere := partIn(0, 0, 0, pack)
	elsewhere.PartitionId = "other"
	for name, c := range map[string]struct {
		meanwhile proto.Message
		refused   bool
	}{
		"a merge":             {merge, false},
		"another partition":   {insertOf(elsewhere), false},
		"an insert":           {insertOf(partIn(0, 0, 0, pack)), true},
		"a part that is gone": {&storev1.MoveParts{TableId: tableID, SchemaVersion: 1, PartId: new(uint64(4))}, true},
	} {
		catalog, _ := filled(t)
		commit(t, catalog, c.meanwhile)
		removal := &storev1.MoveParts{TableId: tableID, SchemaVersion: 1, PartitionId: new("all"), UnchangedSince: new(uint64(2))}
		if got := send(catalog, ticketAt(2), removal).GetRefused(); (got != nil) != c.refused {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
