package proxy

import (
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// ServeTCP joins each connection to the next ready node. When ctx ends, it closes l and every connection.
func ServeTCP(ctx context.Context, l *net.TCPListener, nodes *Nodes) {
	context.AfterFunc(ctx, func() { l.Close() })
	var wg sync.WaitGroup
	defer wg.Wait()
	for ctx.Err() == nil {
		client, err := l.AcceptTCP()
		if err != nil {
			time.Sleep(10 * time.Millisecond) // Out of file descriptors, perhaps.
			continue
		}
		wg.Go(func() {
			defer client.Close()
			s := search{nodes: nodes}
			for n := s.next(ctx, nil); n != nil; n = s.next(ctx, nil) {
				if server, err := n.dial(ctx); err == nil {
					join(ctx, client, server)
					return
				}
			}
		})
	}
}

// join copies both ways until both have ended, or either fails.
func join(ctx context.Context, a, b *net.TCPConn) {
	closeBoth := func() {
		a.Close()
		b.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	pass := func(dst, src *net.TCPConn) {
		if _, err := io.Copy(dst, src); err != nil || dst.CloseWrite() != nil {
			closeBoth()
		}
	}
	var wg sync.WaitGroup
	wg.Go(func() { pass(a, b) })
	pass(b, a)
	wg.Wait()
}
