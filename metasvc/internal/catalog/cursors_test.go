package catalog

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// The bytes are written out, so that a change of any field's number fails the test.
func TestKafkaOffsetsKeepTheEncodingOfFormat1(t *testing.T) {
	const (
		first = "\x9a\x01\x11" + "\x1a\x03c/g" + "\x22\x0a" + "\x0a\x01t\x10\x01\x20\x05\x2a\x01i"        // Partition 1 of t, whose id is i, to 5.
		next  = "\x9a\x01\x12" + "\x1a\x03c/g" + "\x22\x0b" + "\x0a\x01t\x10\x01\x18\x05\x20\x09\x30\x03" // From 5 to 9, in epoch 3.
		want  = "\x0a\x03c/g" + "\x12\x0e" + "\x0a\x01t\x10\x01\x18\x09\x20\x02\x2a\x01i\x30\x03"         // At 9 since version 2.
	)
	c := New()
	for i, encoded := range []string{first, next} {
		step := &storev1.Op{}
		if err := proto.Unmarshal([]byte(encoded), step); err != nil {
			t.Fatal(err)
		}
		if err := c.Replay(&storev1.LogEntry{Version: uint64(i + 1), Edits: []*storev1.Edit{{Ops: []*storev1.Op{step}}}}); err != nil {
			t.Fatal(err)
		}
	}
	if got := encode(c.Checkpoint().CursorSets[0]); string(got) != want {
		t.Errorf("the checkpoint has %q, want %q", got, want)
	}
}

func TestATableCursorEndsUpAlikeInBothFormats(t *testing.T) {
	def := &storev1.Table{Id: tableID, Database: DefaultDatabase, Name: "t", Buckets: 1}
	def.Lake = &storev1.Lake{Following: &storev1.Following{SnapshotId: new(int64(-5)), Error: "failed"}}
	older, newer := New(), New()
	commit(t, older, def)
	commit(t, newer, def)
	commit(t, older, &storev1.AlterTable{Table: model.WithTableCursor(older.head.Tables[tableID].Def, new(int64(9)), 2000)})
	commit(t, newer, &storev1.AdvanceCursors{
		TableId: tableID, SchemaVersion: 1, InTable: true, Moves: []*storev1.CursorMove{{From: new(int64(-5)), To: 9}},
	})
	if got, want := newer.Checkpoint().Tables[0], older.Checkpoint().Tables[0]; !proto.Equal(got, want) {
		t.Errorf("format 2 stores %v, and format 1 %v", got, want)
	}
}

func TestRefusalsToMoveATableCursor(t *testing.T) {
	type moves = []*storev1.CursorMove
	five := new(int64(5))
	for name, c := range map[string]struct {
		table   string
		version uint64
		moves   moves
		want    clusterv1.Reason
	}{
		"from elsewhere":       {tableID, 1, moves{{From: new(int64(4)), To: 9}}, clusterv1.Reason_REASON_DUPLICATE},
		"from the beginning":   {tableID, 1, moves{{To: 9}}, clusterv1.Reason_REASON_DUPLICATE},
		"another definition":   {tableID, 2, moves{{From: five, To: 9}}, clusterv1.Reason_REASON_SCHEMA_CHANGED},
		"a named cursor":       {tableID, 1, moves{{Stream: "s", To: 9}}, clusterv1.Reason_REASON_INVALID},
		"no move":              {tableID, 1, nil, clusterv1.Reason_REASON_INVALID},
		"a table without one":  {otherID, 2, moves{{To: 9}}, clusterv1.Reason_REASON_INVALID},
		"a table that is gone": {"gone", 1, moves{{To: 9}}, clusterv1.Reason_REASON_NO_TABLE},
	} {
		cat, lake := New(), &storev1.Lake{Following: &storev1.Following{SnapshotId: five}}
		commit(t, cat, &storev1.Table{Id: tableID, Database: DefaultDatabase, Name: "t", Buckets: 1, Lake: lake},
			&storev1.Table{Id: otherID, Database: DefaultDatabase, Name: "u", Buckets: 1})
		outcome := send(cat, ticketAt(2), &storev1.AdvanceCursors{TableId: c.table, SchemaVersion: c.version, InTable: true, Moves: c.moves})
		if got := outcome.GetRefused().GetReason(); got != c.want {
			t.Errorf("%s: got %v, want %v", name, outcome, c.want)
		}
		if at := *model.TableCursor(cat.head.Tables[tableID].Def); at != 5 {
			t.Errorf("%s: the cursor has moved to %d", name, at)
		}
	}
}
