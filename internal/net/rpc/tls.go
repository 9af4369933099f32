package rpc

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tidehouse/tidehouse/internal/net/certs"
)

// Listen puts TLS on a server's listener, unless tls is nil.
func Listen(ln net.Listener, tls *certs.Source) net.Listener { return tls.Listen(ln, "h2") }

// Transport makes a client use TLS, or plain text if tls is nil.
func Transport(tls *certs.Source) grpc.DialOption {
	if tls == nil {
		return grpc.WithTransportCredentials(insecure.NewCredentials())
	}
	return grpc.WithTransportCredentials(reloadingTLS{credentials.NewTLS(nil), tls})
}

// reloadingTLS takes new settings for each handshake, where gRPC would keep the first.
type reloadingTLS struct {
	credentials.TransportCredentials
	source *certs.Source
}

func (f reloadingTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config := f.source.Client(authority)
	return credentials.NewTLS(config).ClientHandshake(ctx, config.ServerName, conn)
}

func (f reloadingTLS) Clone() credentials.TransportCredentials { return f }
