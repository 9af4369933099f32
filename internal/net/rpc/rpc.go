// Package rpc makes gRPC clients and servers that agree on limits, keepalives, TLS and the cluster secret.
package rpc

import (
	"fmt"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/secret"
)

const (
	// maxMessageBytes bounds a message. The sender checks it too, and so refuses a larger one without sending it.
	maxMessageBytes = 256 << 20
	// maxHeaderBytes bounds the text of an error. gRPC means to lower its default to 8 KiB.
	maxHeaderBytes = 16 << 20
	// A frozen or unreachable peer is noticed within twice this time. gRPC allows no less.
	pingEvery = 10 * time.Second
)

// Dial returns a lazy connection to addr that presents the secret, if there is one, on every call.
// With a nil tls it is in plain text.
func Dial(addr string, s secret.Set, tls *certs.Source) (*grpc.ClientConn, error) {
	opts := []grpc.DialOption{
		Transport(tls),
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes), grpc.MaxCallSendMsgSize(maxMessageBytes)),
		grpc.WithMaxHeaderListSize(maxHeaderBytes),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingEvery, Timeout: pingEvery}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 3 * time.Second,
		}),
	}
	conn, err := grpc.NewClient("passthrough:///"+addr, slices.Concat(opts, ClientWindows, sendSecret(s))...)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", addr, err)
	}
	return conn, nil
}

// ClientWindows and ServerWindows fix the sizes for flow control. gRPC would otherwise gauge them by a ping for each message,
// which doubles the packets of a small call.
var (
	ClientWindows = []grpc.DialOption{grpc.WithStaticStreamWindowSize(streamWindow), grpc.WithStaticConnWindowSize(4 * streamWindow)}
	ServerWindows = []grpc.ServerOption{grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(4 * streamWindow)}
)

const streamWindow = 4 << 20

// NewServer returns a server that, if there is a secret, demands it of every call but health checks.
func NewServer(s secret.Set, opts ...grpc.ServerOption) *grpc.Server {
	return NewOpenServer(s, nil, opts...)
}

// NewOpenServer is NewServer, but also lets anyone call the methods whose full names begin with one of open.
func NewOpenServer(s secret.Set, open []string, opts ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(slices.Concat([]grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.MaxSendMsgSize(maxMessageBytes),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingEvery, Timeout: pingEvery}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingEvery / 2, PermitWithoutStream: true}),
	}, ServerWindows, requireSecret(s, open), opts)...)
}

// IsLoopback reports whether host:port can be reached from this machine only.
func IsLoopback(addr string) bool {
	host, _, err := net.SplitHostPort(addr)
	return err == nil && (host == "localhost" || net.ParseIP(host).IsLoopback())
}

// Advertised returns the address at which others reach a listener: its own, unless host is set.
func Advertised(listening, host string) (string, error) {
	own, port, err := net.SplitHostPort(listening)
	switch {
	case err != nil:
		return "", err
	case host != "":
		return net.JoinHostPort(host, port), nil
	case own == "" || net.ParseIP(own).IsUnspecified():
		return "", fmt.Errorf("others cannot connect to %s: name this host with --advertise", listening)
	}
	return listening, nil
}
