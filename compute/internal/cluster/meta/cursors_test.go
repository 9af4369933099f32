package meta

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestATableCursorMovesByAStepThatTheClustersFormatHas(t *testing.T) {
	table := func(at *storev1.Following) *storev1.Table {
		return &storev1.Table{Id: "id", SchemaVersion: 7, Lake: &storev1.Lake{Settings: map[string]string{"url": "u"}, Following: at}}
	}
	advance := func(move *storev1.CursorMove) *storev1.Op {
		return model.AdvanceStep(&storev1.AdvanceCursors{TableId: "id", SchemaVersion: 7, InTable: true,
			Moves: []*storev1.CursorMove{move}})
	}
	five, nine := new(int64(5)), new(int64(9))
	failing := &storev1.Following{SnapshotId: five, UnixMillis: 1, Stopped: true, Error: "failed"}
	for name, c := range map[string]struct {
		format uint32
		at     *storev1.Following
		to     *int64
		want   *storev1.Op
	}{
		"format 1, first": {1, nil, nine, model.AlterStep(table(&storev1.Following{SnapshotId: nine, UnixMillis: 100}))},
		"format 1, next": {1, failing, nine, model.AlterStep(table(&storev1.Following{SnapshotId: nine, UnixMillis: 100,
			Stopped: true}))},
		"format 1, remove": {1, failing, nil, model.AlterStep(table(&storev1.Following{UnixMillis: 100, Stopped: true}))},
		"format 2, first":  {2, nil, nine, advance(&storev1.CursorMove{To: 9})},
		"format 2, next":   {2, failing, nine, advance(&storev1.CursorMove{From: five, To: 9})},
		"format 2, remove": {2, failing, nil, advance(&storev1.CursorMove{From: five, Remove: true})},
	} {
		def := table(proto.CloneOf(c.at))
		if got := tableCursorStep(c.format, def, c.to, time.UnixMilli(100)); !proto.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
		if !proto.Equal(def, table(c.at)) {
			t.Errorf("%s: the definition that was given has become %v", name, def)
		}
	}
}
