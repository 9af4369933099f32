package door

import (
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// windowOps returns the step that makes a table forget, at once, the inserts that its new definition has no room for.
func windowOps(old, next *storev1.Table) []*storev1.Op {
	window := schema.ContentWindow(next.Schema).Inserts
	if window >= schema.ContentWindow(old.Schema).Inserts {
		return nil
	}
	use := &storev1.UseContent{Tables: []*storev1.TableContent{{TableId: old.Id, Window: window}}}
	return []*storev1.Op{{Kind: &storev1.Op_UseContent{UseContent: use}}}
}

// checkContentFormat refuses the settings of deduplication by content while older builds may be in the cluster.
func (c *call) checkContentFormat(s *storev1.Schema) error {
	if schema.NeedsContentFormat(s) && c.Meta.Format() < model.ContentFormat {
		return cherr.New(cherr.NotImplemented, "Settings %s and %s need stored format %d: run `tidehouse upgrade` first",
			schema.ReplicatedSetting, schema.PlainWindowSetting, model.ContentFormat)
	}
	return nil
}
