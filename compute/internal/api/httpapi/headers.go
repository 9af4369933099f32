package httpapi

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

const (
	// headerCopies is how often a request's URL and headers are in memory: as they came, parsed, and sent on to the engine.
	headerCopies = 4
	// refusalTimeout bounds the telling of a client whose headers find no room.
	refusalTimeout = time.Second
)

// CountHeaders returns a listener whose requests' URLs and headers count in a budget as they arrive. It goes beneath TLS.
func CountHeaders(ln net.Listener, budget *admission.Budget) net.Listener {
	return countingListener{ln, budget}
}

type countingListener struct {
	net.Listener
	budget *admission.Budget
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &countingConn{Conn: conn}
	c.account = l.budget.Open(context.Background(), c.reset)
	return c, nil
}

// countingConn counts what is read from it while no request is being handled.
type countingConn struct {
	net.Conn
	account  *admission.Account
	handling atomic.Bool
	// served is the connection as the server has it, with any TLS.
	served net.Conn
}

// beneath returns the countingConn under a server's connection, or nil.
func beneath(served net.Conn) *countingConn {
	if secured, ok := served.(*tls.Conn); ok {
		served = secured.NetConn()
	}
	conn, _ := served.(*countingConn)
	return conn
}

// LoggedIn notes that a request's client has logged in. Until then, it may be cut off for the memory of its headers.
func LoggedIn(r *http.Request) {
	if conn, ok := r.Context().Value(connKey{}).(*countingConn); ok {
		conn.account.LoggedIn()
	}
}

// follow takes note of the connection's new state in the server.
func (c *countingConn) follow(state http.ConnState) {
	switch state {
	case http.StateActive: // A request's headers have been read.
		c.handling.Store(true)
	case http.StateIdle:
		c.account.Clear()
		c.handling.Store(false)
	case http.StateClosed, http.StateHijacked:
		c.account.Close()
	default:
	}
}

func (c *countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n == 0 || c.handling.Load() {
		return n, err
	}
	if refusal := c.account.Reserve(admission.Headers, headerCopies*int64(n)); refusal != nil {
		c.refuse(cherr.From(refusal))
		return 0, io.EOF
	}
	return n, err
}

func (c *countingConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.reset()
	}
	return n, err
}

// reset closes the connection so that the client gets an error. Over HTTP/1.0, a plain close would be the end of a whole result.
func (c *countingConn) reset() {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // Fails only on a connection that has failed.
	}
	c.Close()
}

// refuse answers a request that no handler will see, and closes the connection.
func (c *countingConn) refuse(e *cherr.Error) {
	defer c.Close()
	_ = c.SetDeadline(time.Now().Add(refusalTimeout))
	// Not in this goroutine: during a handshake, TLS would wait for this very read.
	go fmt.Fprintf(c.served, "HTTP/1.1 %d %s\r\nConnection: close\r\nX-ClickHouse-Exception-Code: %d\r\nContent-Length: %d\r\n\r\n%s\n",
		e.Status, http.StatusText(e.Status), e.Code, len(e.Text)+1, e.Text)
	_, _ = io.Copy(io.Discard, c.Conn) // Closing with bytes unread would reset the connection before the client has its answer.
}

// CloseWrite lets the server end a response before it closes the connection.
func (c *countingConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}
