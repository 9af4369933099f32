package proxy

import (
	"bufio"
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	maxIdleConns = 64
	// Shorter than any server's idle timeout, so that a request never crosses the node's own close.
	maxIdleTime = 2 * time.Second
)

// upstream is an HTTP/1.1 connection to a node. Any TLS lies between the socket and r and w.
type upstream struct {
	*net.TCPConn
	r         *bufio.Reader
	w         *bufio.Writer
	idleSince time.Time
}

// pool holds a node's idle connections. It stands in for http.Transport, which resends some requests on its own and
// learns only some time later that an idle connection was closed.
type pool struct {
	mu     sync.Mutex
	conns  []*upstream // newest last
	closed bool
}

func (n *node) dial(ctx context.Context) (*net.TCPConn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", n.addr)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// connect returns a connection that the node had not closed a moment ago.
func (n *node) connect(ctx context.Context) (*upstream, error) {
	for u := n.idle.take(); u != nil; u = n.idle.take() {
		if time.Since(u.idleSince) < maxIdleTime && u.quiet() {
			return u, nil
		}
		u.Close()
	}
	conn, err := n.dial(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	stream, err := n.tls.Secure(ctx, conn, n.addr)
	if err != nil {
		return nil, err
	}
	return &upstream{TCPConn: conn, r: bufio.NewReaderSize(stream, 16<<10), w: bufio.NewWriterSize(stream, 16<<10)}, nil
}

// quiet asks the kernel, without waiting, whether the connection is open and has nothing to read.
func (u *upstream) quiet() bool {
	raw, err := u.SyscallConn()
	if err != nil || u.r.Buffered() > 0 {
		return false
	}
	var readErr error
	err = raw.Read(func(fd uintptr) bool {
		var b [1]byte
		_, readErr = syscall.Read(int(fd), b[:])
		return true
	})
	return err == nil && errors.Is(readErr, syscall.EAGAIN)
}

func (p *pool) take() *upstream {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.conns) == 0 {
		return nil
	}
	u := p.conns[len(p.conns)-1]
	p.conns = p.conns[:len(p.conns)-1]
	return u
}

func (p *pool) put(u *upstream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.conns) == maxIdleConns {
		u.Close()
		return
	}
	u.idleSince = time.Now()
	p.conns = append(p.conns, u)
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, u := range p.conns {
		u.Close()
	}
	p.conns, p.closed = nil, true
}
