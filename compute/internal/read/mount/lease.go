package mount

import (
	"context"
	"time"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Lease is a claim on some mounts, which are pinned and unpinned together. It is safe for concurrent use.
//
// Invariant: from when a mount is added until the lease ends, the mount holds the same parts. A lease ends only while it has no pin,
// and takes none afterwards. So whoever has a pin may query the mounts.
type Lease struct {
	manager *Manager
	done    chan struct{}

	// The rest is guarded by manager.mu.
	mounts []*mount
	pins   int
	used   time.Time
	// closed says that it takes no more pins. It ends as soon as it has none.
	closed, ended bool
}

// Table is a mount as the holder of a lease sees it.
type Table struct {
	// Database is the engine's database in which the table stands, under Def.Name.
	Database string
	Def      *storev1.Table
}

// NewLease returns a lease with no mounts and one pin.
func (m *Manager) NewLease() *Lease {
	return &Lease{manager: m, done: make(chan struct{}), pins: 1}
}

// Mount adds a mount of these buckets to the lease, and waits until it is loaded. The caller has a pin. Other leases may come to wait
// for the same load, so ctx should not be that of one query.
func (l *Lease) Mount(ctx context.Context, def *storev1.Table, buckets []*clusterv1.BucketSummary) (Table, error) {
	mt, err := l.manager.mountFor(ctx, l, def, buckets)
	if err != nil {
		return Table{}, err
	}
	return Table{Database: mt.database, Def: mt.def}, nil
}

// Pin adds a pin, unless the lease is closed or has ended.
func (l *Lease) Pin() bool {
	l.manager.mu.Lock()
	defer l.manager.mu.Unlock()
	if l.closed {
		return false
	}
	l.pins++
	if l.pins == 1 {
		for _, mt := range l.mounts {
			mt.addPinnedLeases(1)
		}
	}
	return true
}

// Unpin takes a pin away. The caller will use no result of a query that is still reading.
func (l *Lease) Unpin() {
	l.manager.mu.Lock()
	defer l.manager.mu.Unlock()
	l.pins--
	l.used = time.Now()
	for _, mt := range l.mounts {
		mt.used = l.used
		if l.pins == 0 {
			mt.addPinnedLeases(-1)
		}
	}
	if l.closed && l.pins == 0 {
		l.end()
	}
}

// Freeze keeps the lease's mounts from ever being advanced, so that a query which outlasts its pin reads what it meant to, or fails.
// The caller has a pin.
func (l *Lease) Freeze() {
	l.manager.mu.Lock()
	defer l.manager.mu.Unlock()
	for _, mt := range l.mounts {
		mt.frozen = true
	}
}

// MarkPrepared says that the lease's mounts were made for queries that have yet to come, which spares them eviction for a while.
// The caller has a pin.
func (l *Lease) MarkPrepared() {
	l.manager.mu.Lock()
	defer l.manager.mu.Unlock()
	for _, mt := range l.mounts {
		mt.prepared = true
	}
}

// Close makes the lease take no more pins, and end with its last. The caller has a pin.
func (l *Lease) Close() {
	l.manager.mu.Lock()
	defer l.manager.mu.Unlock()
	l.closed = true
}

// EndIfIdle ends the lease, unless it has a pin. Its mounts stay for other leases.
func (l *Lease) EndIfIdle() {
	l.manager.mu.Lock()
	defer l.manager.mu.Unlock()
	if l.pins == 0 {
		l.end()
	}
}

// Ended returns a channel that closes when the lease ends.
func (l *Lease) Ended() <-chan struct{} { return l.done }

// Usage is how a lease stands at one moment.
type Usage struct {
	Pinned, Ended bool
	// Used is when a pin last ended.
	Used time.Time
}

// Usage returns how the lease stands now.
func (l *Lease) Usage() Usage {
	l.manager.mu.Lock()
	defer l.manager.mu.Unlock()
	return Usage{Pinned: l.pins > 0, Ended: l.ended, Used: l.used}
}

// add gives a pinned lease a mount, unless it has it. The caller holds manager.mu.
func (l *Lease) add(mt *mount) {
	if !mt.leases[l] {
		mt.leases[l] = true
		mt.addPinnedLeases(1)
		l.mounts = append(l.mounts, mt)
	}
}

// end takes the mounts from a lease that has no pin. The caller holds manager.mu.
func (l *Lease) end() {
	if l.ended {
		return
	}
	for _, mt := range l.mounts {
		delete(mt.leases, l)
	}
	l.mounts, l.closed, l.ended = nil, true, true
	close(l.done)
}
