package proxy

import (
	"context"
	"net"

	"github.com/tidehouse/tidehouse/internal/net/relay"
)

// ServeTCP joins each connection to the next ready node, so any TLS is the node's own. When ctx ends, it closes l
// and every connection.
func ServeTCP(ctx context.Context, l net.Listener, nodes *Nodes) {
	context.AfterFunc(ctx, func() { l.Close() })
	relay.Serve(l, func(client net.Conn) {
		defer client.Close()
		s := search{nodes: nodes}
		for n := s.next(ctx, nil); n != nil; n = s.next(ctx, nil) {
			if server, err := n.dial(ctx); err == nil {
				relay.Join(ctx, client, server)
				return
			}
		}
	})
}
