package insert

import (
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestOnlyAYoungDealtTableGetsSmallerParts(t *testing.T) {
	const splitMin = 64 << 20
	for name, c := range map[string]struct {
		change func(*meta.Table)
		asked  settings.Values
		views  int
		want   uint64
	}{
		"young":       {want: splitMin / 2},
		"grown":       {change: func(t *meta.Table) { t.Buckets[0].Bytes = 1 << 30 }},
		"keyed":       {change: func(t *meta.Table) { t.Def.BucketKey = []string{"k"} }},
		"partitioned": {change: func(t *meta.Table) { t.Def.Schema.PartitionBy = "day" }},
		"one bucket":  {change: func(t *meta.Table) { t.Def.Buckets = 1 }},
		"with a view": {views: 1},
		"user's size": {asked: settings.Values{"min_insert_block_size_rows": "5"}},
	} {
		table := &meta.Table{Def: &storev1.Table{Schema: &storev1.Schema{}, Buckets: 32}, Buckets: []*clusterv1.BucketSummary{{}}}
		if c.change != nil {
			c.change(table)
		}
		if got := blockBytes(append([]*meta.Table{table}, make([]*meta.Table, c.views)...), c.asked, splitMin); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
