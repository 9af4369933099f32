package testcluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// These ports lie below those that kernels give to outgoing connections and those that `up` picks for its
// children, so one stays free between being chosen and being bound, and while its server restarts.
const firstPort, portCount = 2000, 4000

var (
	portOffset = rand.IntN(portCount)
	portsTried atomic.Int32
)

// FreeAddrs sets each of addrs to a free loopback host:port.
func FreeAddrs(addrs ...*string) (err error) {
	for _, addr := range addrs {
		if *addr, err = freeAddr(); err != nil {
			return err
		}
	}
	return nil
}

func freeAddr() (addr string, err error) {
	for range 200 {
		addr = fmt.Sprint("127.0.0.1:", firstPort+(portOffset+int(portsTried.Add(1)))%portCount)
		var l net.Listener
		if l, err = net.Listen("tcp", addr); err == nil {
			return addr, l.Close()
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}
