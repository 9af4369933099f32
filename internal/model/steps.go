package model

import storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"

// CreateStep returns the step that adds a definition to the catalog.
func CreateStep(def *storev1.Table) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_CreateTable{CreateTable: def}}
}

// AlterStep returns the step that replaces a table's definition. It is refused unless def has the table's current schema version.
func AlterStep(def *storev1.Table) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_AlterTable{AlterTable: &storev1.AlterTable{Table: def}}}
}

// DropStep returns the step that drops a table. With ifEmpty it is refused if the table has rows.
func DropStep(def *storev1.Table, ifEmpty bool) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_DropTable{DropTable: &storev1.DropTable{TableId: def.Id, IfEmpty: ifEmpty}}}
}

// MoveStep returns the step that removes, moves or copies parts.
func MoveStep(move *storev1.MoveParts) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_MoveParts{MoveParts: move}}
}
