package nativeapi

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

const notHTTP = "HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\n\r\n" +
	"This port is for the native protocol. HTTP is served on another, by default 8123.\r\n"

// conn is one client's connection, and so one session. One goroutine reads all of its packets, and each statement
// runs in another, so a client that cancels or leaves is noticed at once.
type conn struct {
	*Server
	socket net.Conn
	in     *reader
	out    *output
	// account is cleared after each statement.
	account *admission.Account

	revision uint64
	facts    *facts
	client   *door.Client
	// last is the statement that is running, or ran last.
	last *task

	// patience is how long one read may take, if not for ever.
	patience time.Duration
	// expiry closes a connection that does not log in, or is not used, in time.
	expiry *time.Timer

	mu             sync.Mutex
	busy, draining bool
}

func newConn(ctx context.Context, s *Server, socket net.Conn) *conn {
	account := s.Budget.Open(ctx, func() { go socket.Close() }) // Closing a TLS connection may wait for the client.
	c := &conn{Server: s, socket: socket, account: account, out: newOutput(socket, &account.Receiving)}
	c.in = &reader{src: bufio.NewReaderSize(c, clientBufferBytes), account: account}
	c.expiry = time.AfterFunc(s.handshakeTimeout, func() { socket.Close() })
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	var deadline time.Time
	if c.patience > 0 {
		deadline = time.Now().Add(c.patience)
	}
	_ = c.socket.SetReadDeadline(deadline) // Fails only on a connection that has failed.
	if c.patience > 0 || c.last.running() && c.last.relay.awaitsBlocks() {
		c.account.Sending.Begin()
	}
	defer c.account.Sending.End()
	return c.socket.Read(p)
}

func (c *conn) serve(ctx context.Context) {
	defer c.conns.Leave(c.socket)
	defer c.account.Close()
	defer c.socket.Close()
	defer c.expiry.Stop()
	defer context.AfterFunc(ctx, func() { c.socket.Close() })()
	err := c.guard(func() error { return c.greet(ctx) })
	if c.client != nil {
		defer c.node.Logout(context.WithoutCancel(ctx), c.client)
	}
	for err == nil {
		err = c.guard(func() error { return c.next(ctx) })
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = cherr.New(cherr.SocketTimeout, "The client has stalled in the middle of a packet for %v", stallTimeout)
	}
	refusal, refused := errors.AsType[*cherr.Error](err)
	if !refused {
		c.socket.Close() // A statement may be waiting to write to it.
		refusal = cherr.New(cherr.QueryWasCancelled, "The client has left")
	}
	if c.last.running() {
		c.last.cancel(refusal) // Its end is the last packet.
	} else if refused {
		c.last.wait()
		c.out.send(exceptionPacket(refusal))
	}
	if refused {
		c.linger()
	}
	c.last.wait()
}

// linger reads on for a while. Closing with bytes unread would reset the connection before the client has its answer.
func (c *conn) linger() {
	_ = c.socket.SetReadDeadline(time.Now().Add(lingerTimeout))
	_, _ = io.Copy(io.Discard, c.socket)
}

func (c *conn) greet(ctx context.Context) error {
	if err := c.conns.Admit(c.socket); err != nil {
		return err
	}
	if p := c.in.peek(1); p != nil && (p[0] == 'G' || p[0] == 'P') {
		c.out.send([]byte(notHTTP))
		c.linger()
		return io.EOF
	}
	var h hello
	c.in.counting(admission.Headers, func() { h = c.in.hello() })
	if c.in.err != nil {
		return c.in.err
	}
	client, err := c.node.Login(ctx, h.user, h.password)
	if err != nil {
		return c.exception(err)
	}
	client.Address, client.Agent, client.Connected = c.socket.RemoteAddr().String(), h.agent, true
	if h.database != "" {
		client.Database = h.database
	}
	c.client, c.revision = client, h.revision
	if c.facts, err = c.engineFacts(ctx); err != nil {
		return c.exception(err)
	}
	c.out.send(c.facts.helloPacket(c.revision, c.name))
	if c.revision >= withAddendum {
		c.in.name() // The key of a quota.
	}
	c.account.Clear()
	c.rest()
	return c.in.err
}

// next serves one packet. An error ends the connection, and the client is told if it is a *cherr.Error.
func (c *conn) next(ctx context.Context) error {
	c.patience = 0
	c.in.peek(1)
	c.patience = stallTimeout
	switch kind := c.in.varint(); {
	case c.in.err != nil:
	case kind == clientPing:
		c.out.send([]byte{serverPong})
		if !c.last.running() {
			c.last.wait()
			c.rest()
		}
	case kind == clientCancel:
		if c.last.running() {
			c.last.cancel(errCancelled)
		}
	case kind == clientData:
		return c.data()
	case kind != clientQuery && kind != clientTablesStatus:
		return cherr.New(cherr.UnknownPacket, "Packet %d from the client is not known", kind)
	case c.last.running():
		return cherr.New(cherr.UnexpectedPacket, "A request came before the last statement had ended")
	case !c.work():
		return net.ErrClosed
	case kind == clientTablesStatus:
		defer c.rest()
		return c.tablesStatus(ctx)
	default:
		if q := c.in.query(c.revision, c.facts.settings); c.in.err == nil {
			c.last = c.start(ctx, q)
		}
	}
	return c.in.err
}

// data serves a Data packet of an insert. If that has failed, the client may not have heard yet, and its blocks are dropped.
func (c *conn) data() error {
	t := c.last
	if t == nil || t.relay.whole.Load() || !t.relay.takesBlocks() {
		return cherr.New(cherr.UnexpectedPacket, "A Data packet came while no INSERT was waiting for one")
	}
	c.in.name()
	select {
	case <-t.relay.asked:
	case <-t.done:
	}
	if t.running() {
		return t.relay.pass(c.in)
	}
	c.in.clientBlock(c.revision, t.relay.query.compressed, true, nil)
	return c.in.err
}

// work marks the connection as busy, unless the node is leaving.
func (c *conn) work() bool {
	c.last.wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expiry.Stop()
	c.busy = !c.draining
	return c.busy
}

// rest marks the connection as idle, and closes it if the node is leaving.
func (c *conn) rest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expiry.Reset(c.idleTimeout)
	if c.busy = false; c.draining {
		c.socket.Close()
	}
}

// drain closes the connection as soon as it is idle.
func (c *conn) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.draining = true; !c.busy {
		c.socket.Close()
	}
}
