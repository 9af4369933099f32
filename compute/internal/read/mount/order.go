package mount

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// order is a mount's parts as the engine goes through them.
type order struct {
	parts []*storev1.Location
	place map[string]int // by the gateway's key
}

// compareParts orders parts as the engine does.
func compareParts(a, b *storev1.Part) int {
	return cmp.Or(cmp.Compare(a.PartitionId, b.PartitionId), cmp.Compare(a.Bucket, b.Bucket), cmp.Compare(a.MinSequence, b.MinSequence))
}

// orderOf puts the work off, since only reading from S3 needs it.
func orderOf(parts map[string]*storev1.Part) func() order {
	return sync.OnceValue(func() order {
		o := order{place: make(map[string]int, len(parts))}
		for i, p := range slices.SortedFunc(maps.Values(parts), compareParts) {
			o.parts, o.place[gateway.Key(p.Location)] = append(o.parts, p.Location), i
		}
		return o
	})
}

// Around returns the parts of a pinned mount that has this one, and its place among them.
func (m *Manager) Around(part string) (parts []*storev1.Location, at int) {
	var orders []func() order
	m.mu.Lock()
	for _, mt := range m.mounts {
		if !mt.idle() && mt.loading.ended() {
			orders = append(orders, mt.order)
		}
	}
	m.mu.Unlock()
	for _, get := range orders {
		if at, ok := get().place[part]; ok {
			return get().parts, at
		}
	}
	return nil, 0
}
