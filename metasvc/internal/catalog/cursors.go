package catalog

import (
	"maps"
	"slices"

	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (s *step) advanceCursors(op *storev1.AdvanceCursors) *clusterv1.Refusal {
	if op.InTable {
		return s.advanceInTable(op)
	}
	if t := s.head.Tables[op.TableId]; op.TableId != "" && (t == nil || t.Def == nil || t.Def.SchemaVersion != op.SchemaVersion) {
		return refuse(clusterv1.Reason_REASON_DUPLICATE, "The Kafka table was changed or dropped meanwhile")
	}
	cursors, refusal := moveCursors(s.head.CursorSets[op.Set].GetCursors(), op, s.version)
	if refusal != nil {
		return refusal
	}
	sets := map[string]*storev1.CursorSet{}
	maps.Copy(sets, s.head.CursorSets)
	sets[op.Set] = &storev1.CursorSet{Key: op.Set, Cursors: cursors}
	s.head.CursorSets = sets
	return nil
}

// advanceInTable moves the cursor that a table has in its definition. The result is the definition that a node sends in an
// AlterTable while the cluster is at format 1, so checkpoints, backups and past versions have that cursor alike in both formats.
func (s *step) advanceInTable(op *storev1.AdvanceCursors) *clusterv1.Refusal {
	t, refusal := s.openAt(op.TableId, op.SchemaVersion)
	if refusal != nil {
		return refusal
	}
	if model.KindOf(t.Def) != model.IcebergTable || len(op.Moves) != 1 || keyOf(op.Moves[0]) != (cursorKey{}) {
		return refuse(clusterv1.Reason_REASON_INVALID, "Table %s.%s has no such cursor", t.Def.Database, t.Def.Name)
	}
	var cursors []*storev1.Cursor
	if position := model.TableCursor(t.Def); position != nil {
		cursors = []*storev1.Cursor{{Position: *position}}
	}
	if cursors, refusal = moveCursors(cursors, op, s.version); refusal != nil {
		return refusal
	}
	var position *int64
	if len(cursors) > 0 {
		position = &cursors[0].Position
	}
	return s.alterTable(&storev1.AlterTable{Table: model.WithTableCursor(t.Def, position, s.millis)})
}

// cursorKey names a cursor within its set.
type cursorKey struct {
	stream    string
	partition int32
}

func keyOf(c interface {
	GetStream() string
	GetPartition() int32
}) cursorKey {
	return cursorKey{c.GetStream(), c.GetPartition()}
}

// moveCursors returns the cursors after a step's moves, and leaves the given ones alone. It is the one check of the invariant
// at Cursor.position, and so what makes each of a source's rows count once, whichever nodes believe that they own its job.
func moveCursors(cursors []*storev1.Cursor, op *storev1.AdvanceCursors, version uint64) ([]*storev1.Cursor, *clusterv1.Refusal) {
	cursors = slices.Clone(cursors)
	places := make(map[cursorKey]int, len(cursors))
	for i, c := range cursors {
		places[keyOf(c)] = i
	}
	for _, move := range op.Moves {
		i, known := places[keyOf(move)]
		if !known {
			i = len(cursors)
			cursors = append(cursors, nil)
			places[keyOf(move)] = i
		}
		old := cursors[i] // nil if there is none
		continues := (old == nil) == (move.From == nil) && old.GetPosition() == move.GetFrom()
		if !continues && !op.Seek {
			return nil, refuse(clusterv1.Reason_REASON_DUPLICATE, "Another consumer has moved on in partition %d of %s", move.Partition,
				move.Stream)
		}
		cursors[i] = movedCursor(old, move, version)
	}
	return slices.DeleteFunc(cursors, func(c *storev1.Cursor) bool { return c == nil }), nil
}

// movedCursor returns a cursor after a move, or nil if that removes it. old may be nil.
func movedCursor(old *storev1.Cursor, move *storev1.CursorMove, version uint64) *storev1.Cursor {
	if move.Remove {
		return nil
	}
	c := &storev1.Cursor{
		Stream: move.Stream, Partition: move.Partition, Position: move.To, Version: version, StreamId: move.StreamId, Epoch: move.Epoch,
	}
	if move.From != nil {
		c.StreamId = old.GetStreamId()
	}
	return c
}
