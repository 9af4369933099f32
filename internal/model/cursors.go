package model

import (
	"google.golang.org/protobuf/proto"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// AdvanceStep returns the step that moves cursors.
func AdvanceStep(advance *storev1.AdvanceCursors) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_AdvanceCursors{AdvanceCursors: advance}}
}

// TableCursor returns the position of a table's own cursor, or nil if it has none. Only an Iceberg table can have one:
// the last snapshot whose rows its materialized views have had.
func TableCursor(def *storev1.Table) *int64 {
	if following := def.GetLake().GetFollowing(); following != nil {
		return following.SnapshotId
	}
	return nil
}

// WithTableCursor returns a copy of an Iceberg table's definition whose cursor has moved, or is removed if position is nil.
// The error that was recorded at the old position is dropped.
func WithTableCursor(def *storev1.Table, position *int64, unixMillis int64) *storev1.Table {
	def = proto.CloneOf(def)
	def.Lake.Following = &storev1.Following{SnapshotId: position, UnixMillis: unixMillis, Stopped: def.Lake.Following.GetStopped()}
	return def
}
