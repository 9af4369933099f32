package meta

import (
	"context"
	"time"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Cursors returns those of a set, no older than any commit that was acknowledged before the call.
func (c *Client) Cursors(ctx context.Context, set string) ([]*storev1.Cursor, error) {
	resp, err := call(ctx, c, clusterv1.MetaServiceClient.Offsets, &clusterv1.OffsetsRequest{Set: set})
	return resp.GetCursors(), err
}

// AdvanceTableCursor returns the step that moves a table's own cursor from where def has it, or removes it if to is nil.
// The step is refused as Outdated unless def is still the table's definition.
func (c *Client) AdvanceTableCursor(def *storev1.Table, to *int64) *storev1.Op {
	return tableCursorStep(c.Format(), def, to, time.Now())
}

func tableCursorStep(format uint32, def *storev1.Table, to *int64, now time.Time) *storev1.Op {
	if !seal.TableCursors.In(format) {
		// A metad of format 1 would take the move for one in a set. It is sent the definition that the move leads to.
		return model.AlterStep(model.WithTableCursor(def, to, now.UnixMilli()))
	}
	move := &storev1.CursorMove{From: model.TableCursor(def), Remove: to == nil}
	if to != nil {
		move.To = *to
	}
	return model.AdvanceStep(&storev1.AdvanceCursors{
		TableId: def.Id, SchemaVersion: def.SchemaVersion, InTable: true, Moves: []*storev1.CursorMove{move},
	})
}
