// Package peers is how a compute node calls the others: a pool of connections, pins on their snapshots, and questions to all at once.
package peers

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/grpc"

	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/tasks"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Pool keeps one connection to each other node. It is safe for concurrent use.
type Pool struct {
	secret secret.Set
	tls    *certs.Source
	// pins has the streams of pins, each of which outlasts its query for a moment.
	pins *tasks.Group

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn // by address; nil once the pool is closed
}

var errClosed = errors.New("this node is stopping")

// NewPool returns a pool without connections. The caller closes it.
func NewPool(s secret.Set, tls *certs.Source) *Pool {
	return &Pool{secret: s, tls: tls, pins: tasks.NewGroup(context.Background()), conns: map[string]*grpc.ClientConn{}}
}

// Close closes the connections, which breaks the streams of pins, and waits for those.
func (p *Pool) Close() {
	p.mu.Lock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.conns = nil
	p.mu.Unlock()
	p.pins.Close()
}

// Client returns a client for a member. It connects at the first call, not here.
func (p *Pool) Client(m *storev1.Member) (clusterv1.PeerServiceClient, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns == nil {
		return nil, errClosed
	}
	if conn := p.conns[m.Peer]; conn != nil {
		return clusterv1.NewPeerServiceClient(conn), nil
	}
	conn, err := rpc.Dial(m.Peer, p.secret, p.tls)
	if err != nil {
		return nil, err
	}
	p.conns[m.Peer] = conn
	return clusterv1.NewPeerServiceClient(conn), nil
}

// Keep closes the connections to all but these members. That ends the calls to a node that was dropped from the cluster, even a frozen one.
func (p *Pool) Keep(members []*storev1.Member) {
	wanted := map[string]bool{}
	for _, m := range members {
		wanted[m.Peer] = true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for addr, conn := range p.conns {
		if !wanted[addr] {
			conn.Close()
			delete(p.conns, addr)
		}
	}
}
