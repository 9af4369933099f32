package metasvc

import (
	"slices"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestADropNeverSharesAVersionWithEarlierEdits(t *testing.T) {
	add := &storev1.Op{Kind: &storev1.Op_AddParts{AddParts: &storev1.AddParts{}}}
	dropTable := &storev1.Op{Kind: &storev1.Op_DropTable{DropTable: &storev1.DropTable{}}}
	dropDatabase := &storev1.Op{Kind: &storev1.Op_DropDatabase{DropDatabase: &storev1.DropDatabase{}}}
	var batch []*commit
	for _, op := range []*storev1.Op{add, add, dropTable, add, dropDatabase} {
		batch = append(batch, &commit{edit: &storev1.Edit{Ops: []*storev1.Op{op}}})
	}
	want := [][]*commit{batch[:2], batch[2:4], batch[4:]}
	if got := cutBeforeDrops(batch); !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %v, want %v", got, want)
	}
}
