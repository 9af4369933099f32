// Package relay passes connections on, byte for byte.
package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// Serve runs handle beside others for each connection, until ln is closed. It returns when all are done.
func Serve(ln net.Listener, handle func(net.Conn)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for {
		switch conn, err := ln.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(10 * time.Millisecond) // Out of file descriptors, perhaps.
		default:
			wg.Go(func() { handle(conn) })
		}
	}
}

// Join copies both ways until both have ended, either fails, or ctx ends. It then closes both.
func Join(ctx context.Context, a, b net.Conn) {
	closeBoth := func() {
		a.Close()
		b.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	pass := func(dst, src net.Conn) {
		half, ok := dst.(interface{ CloseWrite() error })
		if _, err := io.Copy(dst, src); err != nil || !ok || half.CloseWrite() != nil {
			closeBoth()
		}
	}
	var wg sync.WaitGroup
	wg.Go(func() { pass(a, b) })
	pass(b, a)
	wg.Wait()
}
