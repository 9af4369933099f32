// Package proxy gives a changing set of compute nodes one stable address for each protocol.
//
// It passes bytes through unchanged and hides a node's departure wherever that is safe.
// It never sends a write a second time if the first may have arrived.
package proxy

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/certs"
)

const (
	// patience is how long a client waits for a ready node.
	patience = 10 * time.Second
	// retryAfter is the pause before nodes that have all failed a client are tried again.
	retryAfter  = 100 * time.Millisecond
	dialTimeout = 2 * time.Second
)

// Target is a member of the cluster.
type Target struct {
	Addr string
	// Only a ready target is given new work. The others may finish what they have.
	Ready bool
}

// Nodes is the set of targets behind one proxy.
type Nodes struct {
	patience time.Duration
	// TLS, if set before the first Set, is for HTTP connections to the nodes.
	TLS *certs.Source

	mu      sync.Mutex
	members map[string]*node
	ready   []*node
	turn    int
	changed chan struct{} // closed and replaced by Set
}

// node is one address, for as long as it is a member.
type node struct {
	addr  string
	tls   *certs.Source
	gone  context.Context // ends when it is no longer a member
	leave context.CancelFunc
	idle  pool
}

// NewNodes returns an empty set.
func NewNodes() *Nodes {
	return &Nodes{patience: patience, changed: make(chan struct{})}
}

// Set replaces the targets. Set(nil) closes every idle connection.
func (ns *Nodes) Set(targets []Target) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	old := ns.members
	ns.members, ns.ready = make(map[string]*node, len(targets)), nil
	for _, t := range targets {
		n := old[t.Addr]
		if n == nil {
			n = &node{addr: t.Addr, tls: ns.TLS}
			n.gone, n.leave = context.WithCancel(context.Background())
			context.AfterFunc(n.gone, n.idle.close)
		}
		ns.members[t.Addr] = n
		if t.Ready {
			ns.ready = append(ns.ready, n)
		}
	}
	for addr, n := range old {
		if ns.members[addr] == nil {
			n.leave()
		}
	}
	close(ns.changed)
	ns.changed = make(chan struct{})
}

func (ns *Nodes) anyReady() bool {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return len(ns.ready) > 0
}

// pick returns a ready node that is not in avoid: prefer if it is one, else the next in turn.
// If there is none, it returns a channel that is closed when that may have changed.
func (ns *Nodes) pick(prefer *node, avoid []*node) (*node, <-chan struct{}) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if slices.Contains(ns.ready, prefer) && !slices.Contains(avoid, prefer) {
		return prefer, nil
	}
	for range ns.ready {
		n := ns.ready[ns.turn%len(ns.ready)]
		ns.turn++
		if !slices.Contains(avoid, n) {
			return n, nil
		}
	}
	return nil, ns.changed
}

// search is one client's attempts to find a node that works.
type search struct {
	nodes    *Nodes
	tried    []*node
	deadline time.Time // set when the search first has to wait
}

// next returns a node other than those returned before, or, after a pause, one of those again.
// It returns nil when ctx ends or patience runs out.
func (s *search) next(ctx context.Context, prefer *node) *node {
	for {
		n, changed := s.nodes.pick(prefer, s.tried)
		if n != nil {
			s.tried = append(s.tried, n)
			return n
		}
		if s.deadline.IsZero() {
			s.deadline = time.Now().Add(s.nodes.patience)
		} else if time.Now().After(s.deadline) {
			return nil
		}
		select {
		case <-changed:
		case <-time.After(retryAfter):
		case <-ctx.Done():
			return nil
		}
		s.tried = s.tried[:0]
	}
}
