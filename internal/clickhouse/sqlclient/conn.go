package sqlclient

import (
	"net"
	"sync"
)

// askingFirst reads nothing until a request is on its way. What a server of another protocol says unasked is then reported as
// a bad reply, however early it comes. The HTTP client would otherwise log it, and fail without a reason.
type askingFirst struct {
	net.Conn
	asked chan struct{}
	ask   func()
}

func newAskingFirst(conn net.Conn) askingFirst {
	asked := make(chan struct{})
	return askingFirst{conn, asked, sync.OnceFunc(func() { close(asked) })}
}

func (c askingFirst) Read(p []byte) (int, error) {
	<-c.asked
	return c.Conn.Read(p)
}

func (c askingFirst) Write(p []byte) (int, error) {
	c.ask()
	return c.Conn.Write(p)
}

func (c askingFirst) Close() error {
	c.ask()
	return c.Conn.Close()
}
