package sqlclient

import (
	"net"
	"sync"
)

// writeFirstConn reads nothing until a request is on its way. What a server of another protocol says unasked is then reported as
// a bad reply, however early it comes. The HTTP client would otherwise log it, and fail without a reason.
type writeFirstConn struct {
	net.Conn
	written     chan struct{}
	markWritten func()
}

func newWriteFirstConn(conn net.Conn) writeFirstConn {
	written := make(chan struct{})
	return writeFirstConn{conn, written, sync.OnceFunc(func() { close(written) })}
}

func (c writeFirstConn) Read(p []byte) (int, error) {
	<-c.written
	return c.Conn.Read(p)
}

func (c writeFirstConn) Write(p []byte) (int, error) {
	c.markWritten()
	return c.Conn.Write(p)
}

func (c writeFirstConn) Close() error {
	c.markWritten()
	return c.Conn.Close()
}
