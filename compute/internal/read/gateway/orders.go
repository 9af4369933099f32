package gateway

import (
	"slices"
	"sync"
	"sync/atomic"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ReadOrder is the order in which the engine scans the parts of one table. The gateway reads ahead along those that are active.
type ReadOrder struct {
	list   *readOrders
	active atomic.Bool
	// sequence returns the parts, and the position of each by its Key. Only reading from S3 needs them, so the first call works them out.
	sequence func() ([]*storev1.Location, map[string]int)
}

// AddReadOrder returns a new order, which is not active. parts is called once at most, at any time, and must take no lock.
// The caller removes the order once the table changes or goes.
func (g *Gateway) AddReadOrder(parts func() []*storev1.Location) *ReadOrder {
	o := &ReadOrder{list: g.orders}
	o.sequence = sync.OnceValues(func() ([]*storev1.Location, map[string]int) {
		list := parts()
		positions := make(map[string]int, len(list))
		for i, at := range list {
			positions[Key(at)] = i
		}
		return list, positions
	})
	g.orders.mu.Lock()
	defer g.orders.mu.Unlock()
	g.orders.all = append(g.orders.all, o)
	return o
}

// SetActive says whether a query may be reading the table. It takes no lock.
func (o *ReadOrder) SetActive(active bool) { o.active.Store(active) }

// Remove makes the gateway forget the order.
func (o *ReadOrder) Remove() {
	o.list.mu.Lock()
	defer o.list.mu.Unlock()
	o.list.all = slices.DeleteFunc(o.list.all, func(other *ReadOrder) bool { return other == o })
}

// readOrders is the orders of all tables.
type readOrders struct {
	mu  sync.Mutex
	all []*ReadOrder
}

// around returns the parts of an active order that has the part with this key, and its position among them; or none.
func (r *readOrders) around(key string) (parts []*storev1.Location, at int) {
	var active []*ReadOrder
	r.mu.Lock()
	for _, o := range r.all {
		if o.active.Load() {
			active = append(active, o)
		}
	}
	r.mu.Unlock()
	for _, o := range active {
		parts, positions := o.sequence()
		if at, ok := positions[key]; ok {
			return parts, at
		}
	}
	return nil, 0
}
