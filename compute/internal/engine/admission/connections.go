package admission

import (
	"net"
	"sync"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// Connections bounds those that clients have open to a node's SQL ports. It is safe for concurrent use.
type Connections struct {
	Max int

	mu   sync.Mutex
	open map[net.Conn]bool
}

// Admit counts a new connection, or returns the error with which to answer and close it.
func (c *Connections) Admit(conn net.Conn) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.open) >= c.Max {
		return cherr.New(cherr.NoFreeConnection, "Too many connections. The node's --max-connections is %d", c.Max)
	}
	if c.open == nil {
		c.open = map[net.Conn]bool{}
	}
	c.open[conn] = true
	return nil
}

// Leave notes that a connection has ended, admitted or not.
func (c *Connections) Leave(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.open, conn)
}
