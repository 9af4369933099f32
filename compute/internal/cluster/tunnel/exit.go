package tunnel

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/relay"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/tasks"
)

// Exit serves tunnels on a node's peer port. As a net.Listener it yields the port's other connections, for gRPC.
// Tunnels outlast its Close: the queries of a node that is draining may still need new ones.
type Exit struct {
	ln     net.Listener
	tasks  *tasks.Group
	secret secret.Set
	engine atomic.Pointer[target]

	others chan net.Conn
	open   context.Context
	close  context.CancelFunc
}

// target is the engine that tunnels lead to.
type target struct {
	alive      context.Context
	name, addr string
}

// NewExit takes over ln, until Stop.
func NewExit(ln net.Listener, s secret.Set) *Exit {
	x := &Exit{ln: ln, tasks: tasks.NewGroup(context.Background()), secret: s, others: make(chan net.Conn)}
	x.open, x.close = context.WithCancel(x.tasks.Context())
	x.tasks.Go(func(ctx context.Context) { relay.Serve(ln, func(conn net.Conn) { x.dispatch(ctx, conn) }) })
	return x
}

// Stop closes the port and its tunnels, and waits for them. The connections that Accept has returned are the caller's to close.
func (x *Exit) Stop() {
	x.ln.Close()
	x.tasks.Close()
}

// SetEngine joins the tunnels that ask for this engine to its native port, for as long as it is alive.
func (x *Exit) SetEngine(alive context.Context, id, addr string) {
	_, name, _ := parseID(id)
	x.engine.Store(&target{alive, name, addr})
}

// Accept returns the next connection that is not a tunnel.
func (x *Exit) Accept() (net.Conn, error) {
	select {
	case conn := <-x.others:
		return conn, nil
	case <-x.open.Done():
		return nil, net.ErrClosed
	}
}

// Close ends Accept.
func (x *Exit) Close() error {
	x.close()
	return nil
}

// Addr is the peer port's.
func (x *Exit) Addr() net.Addr { return x.ln.Addr() }

// dispatch serves a connection that asks for a tunnel, and hands any other to Accept.
func (x *Exit) dispatch(ctx context.Context, conn net.Conn) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	// Deadlines fail only on a connection that has failed.
	_ = conn.SetDeadline(time.Now().Add(openTimeout))
	var first [len(http.MethodConnect)]byte // HTTP/2 begins with more than this.
	if _, err := io.ReadFull(conn, first[:]); err != nil {
		conn.Close()
		return
	}
	if string(first[:]) == http.MethodConnect {
		x.serve(ctx, conn)
		return
	}
	_ = conn.SetDeadline(time.Time{})
	select {
	case x.others <- &rewound{conn, first[:]}:
	case <-x.open.Done():
		conn.Close()
	}
}

// serve answers a CONNECT, and carries the tunnel until either end closes it, its engine stops, or ctx ends.
func (x *Exit) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	t := x.engine.Load()
	status := x.admit(conn, t)
	var engine net.Conn
	if status == http.StatusOK {
		var err error
		if engine, err = (&net.Dialer{Timeout: openTimeout}).DialContext(ctx, "tcp", t.addr); err != nil {
			status = http.StatusBadGateway
		}
	}
	fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\n\r\n", status, http.StatusText(status))
	if status == http.StatusOK {
		_ = conn.SetDeadline(time.Time{})
		defer context.AfterFunc(ctx, func() { engine.Close() })()
		relay.Join(t.alive, conn, engine)
	}
}

// admit reads the rest of a CONNECT and returns its answer. The request chooses no address: it only confirms the engine.
func (x *Exit) admit(conn net.Conn, t *target) (status int) {
	head, err := readHead(conn, http.MethodConnect)
	if err != nil {
		return http.StatusBadRequest
	}
	switch req, err := http.ReadRequest(bufio.NewReader(strings.NewReader(head))); {
	case err != nil:
		return http.StatusBadRequest
	case !rpc.Admits(x.secret, req.Header.Values("Authorization")):
		return http.StatusUnauthorized
	case t == nil || t.name == "" || t.name != req.RequestURI || t.alive.Err() != nil:
		return http.StatusGone
	}
	return http.StatusOK
}

// rewound is a connection whose first bytes are read again.
type rewound struct {
	net.Conn
	first []byte
}

func (r *rewound) Read(p []byte) (int, error) {
	if len(r.first) == 0 {
		return r.Conn.Read(p)
	}
	n := copy(p, r.first)
	r.first = r.first[n:]
	return n, nil
}
