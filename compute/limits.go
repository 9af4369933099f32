package compute

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tidehouse/tidehouse/internal/bytesize"
	"github.com/tidehouse/tidehouse/internal/memlimit"
)

const (
	bytesPerSlot, maxSlots = 64 << 20, 100
	// A connection's own buffers and goroutines take about a tenth of bytesPerConnection, and count in no budget.
	bytesPerConnection, maxConnections = 512 << 10, 4096
)

// checkLimits also fills in their defaults.
func (c *Config) checkLimits() error {
	switch {
	case min(c.SpillBytes, int64(c.MaxConcurrentQueries), int64(c.MaxQueuedQueries), int64(c.MaxConnections)) < 0:
		return errors.New("a limit cannot be negative")
	case c.MemoryBytes == 0:
		c.MemoryBytes = memlimit.Detect()
	case c.MemoryBytes < memlimit.Least:
		return fmt.Errorf("a node needs at least %v of memory", bytesize.Size(memlimit.Least))
	}
	slots, connections := maxSlots, maxConnections
	if c.MemoryBytes > 0 {
		slots = int(min(max(c.MemoryBytes, memlimit.Least)/bytesPerSlot, maxSlots))
		connections = int(min(max(c.MemoryBytes, memlimit.Least)/bytesPerConnection, maxConnections))
	}
	c.SpillBytes, c.MaxConcurrentQueries, c.MaxQueuedQueries = cmp.Or(c.SpillBytes, 16<<30), cmp.Or(c.MaxConcurrentQueries, slots), cmp.Or(c.MaxQueuedQueries, 1000)
	c.MaxConnections = cmp.Or(c.MaxConnections, connections)
	return nil
}
