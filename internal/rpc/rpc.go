// Package rpc makes gRPC clients and servers that agree on limits, keepalives and the cluster secret.
package rpc

import (
	"context"
	"crypto/subtle"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// SecretEnv names the environment variable that holds the cluster secret.
const SecretEnv = "TIDEHOUSE_SECRET"

const (
	maxMessageBytes = 256 << 20
	// A frozen or unreachable peer is noticed within twice this time. gRPC allows no less.
	pingEvery = 10 * time.Second
)

// Dial returns a lazy connection to addr that presents secret, if there is one, on every call.
func Dial(addr, secret string) (*grpc.ClientConn, error) {
	opts := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingEvery, Timeout: pingEvery}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 3 * time.Second,
		}),
	}
	if secret != "" {
		opts = append(opts, grpc.WithPerRPCCredentials(bearer(secret)))
	}
	conn, err := grpc.NewClient("passthrough:///"+addr, opts...)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", addr, err)
	}
	return conn, nil
}

// NewServer returns a server that, if secret is set, demands it of every call but health checks.
func NewServer(secret string, opts ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append([]grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingEvery, Timeout: pingEvery}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingEvery / 2, PermitWithoutStream: true}),
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := bearer(secret).check(ctx, info.FullMethod); err != nil {
				return nil, err
			}
			return next(ctx, req)
		}),
		grpc.ChainStreamInterceptor(func(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if err := bearer(secret).check(ss.Context(), info.FullMethod); err != nil {
				return err
			}
			return next(srv, ss)
		}),
	}, opts...)...)
}

// IsLoopback reports whether host:port can be reached from this machine only.
func IsLoopback(addr string) bool {
	host, _, err := net.SplitHostPort(addr)
	return err == nil && (host == "localhost" || net.ParseIP(host).IsLoopback())
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

func (b bearer) check(ctx context.Context, method string) error {
	if b == "" || strings.HasPrefix(method, "/grpc.health.v1.Health/") {
		return nil
	}
	for _, got := range metadata.ValueFromIncomingContext(ctx, "authorization") {
		if subtle.ConstantTimeCompare([]byte(got), []byte("Bearer "+b)) == 1 {
			return nil
		}
	}
	return status.Error(codes.Unauthenticated, "wrong or missing cluster secret: set "+SecretEnv)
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
