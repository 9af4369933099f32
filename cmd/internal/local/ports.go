package local

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync/atomic"
)

const loopback = "127.0.0.1"

// portCursor only advances, so no port is handed out twice. It starts at random to keep clusters apart.
var portCursor = func() *atomic.Int64 {
	var cursor atomic.Int64
	cursor.Store(rand.Int64N(1 << 30))
	return &cursor
}()

// stableAddr returns a free address outside the range from which the kernel picks ports for outgoing connections.
// It therefore stays free while the child that listens there restarts.
func stableAddr(host string) (addr string, err error) {
	first, last := 32768, 65535 // Covers the defaults of Linux and macOS.
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		_, _ = fmt.Sscan(string(text), &first, &last)
	}
	from, to := stableRange(first, last)
	for range 200 {
		addr = net.JoinHostPort(host, strconv.Itoa(from+int(portCursor.Add(1))%(to-from)))
		var l net.Listener
		if l, err = net.Listen("tcp", addr); err == nil {
			return addr, l.Close()
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}

// stableRange returns ports [from, to) that avoid the ephemeral ones [first, last], if those leave room.
func stableRange(first, last int) (from, to int) {
	const lowest, end, enough = 10000, 65536, 500
	switch {
	case first-lowest >= enough:
		return lowest, first
	case end-last > enough:
		return last + 1, end
	}
	return lowest, end
}

// dialable turns a listener's address into one that this machine can connect to.
func dialable(l net.Listener) string {
	addr := l.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		return net.JoinHostPort(loopback, strconv.Itoa(addr.Port))
	}
	return addr.String()
}
