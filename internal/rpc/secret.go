package rpc

import (
	"context"
	"crypto/subtle"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// SecretEnv names the environment variable that holds the cluster secret.
const SecretEnv = "TIDEHOUSE_SECRET"

// EtcdTokenEnv names the one that holds the token that etcd demands.
const EtcdTokenEnv = "TIDEHOUSE_ETCD_TOKEN"

// Bearer is the cluster secret, or empty if there is none.
type Bearer string

// Header is the value of an Authorization header.
func (b Bearer) Header() string { return "Bearer " + string(b) }

// Admits reports whether one of a request's Authorization headers holds the secret, or none is needed.
func (b Bearer) Admits(headers []string) bool { return b == "" || Presented(headers, b.Header()) }

// Presented reports whether a secret is among values, in a time that does not depend on how near they come.
func Presented(values []string, secret string) bool {
	return slices.ContainsFunc(values, func(got string) bool { return subtle.ConstantTimeCompare([]byte(got), []byte(secret)) == 1 })
}

// GetRequestMetadata presents the secret with each gRPC call.
func (b Bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": b.Header()}, nil
}

// RequireTransportSecurity allows plain text.
func (Bearer) RequireTransportSecurity() bool { return false }

func (b Bearer) guard(open []string) []grpc.ServerOption {
	open = append([]string{"/grpc.health.v1.Health/"}, open...)
	return Guard(func(ctx context.Context, method string) error {
		if slices.ContainsFunc(open, func(prefix string) bool { return strings.HasPrefix(method, prefix) }) ||
			b.Admits(metadata.ValueFromIncomingContext(ctx, "authorization")) {
			return nil
		}
		return status.Error(codes.Unauthenticated, "wrong or missing cluster secret: set "+SecretEnv)
	})
}

// Guard makes a server refuse each call or stream for which check fails.
func Guard(check func(ctx context.Context, method string) error) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := check(ctx, info.FullMethod); err != nil {
				return nil, err
			}
			return next(ctx, req)
		}),
		grpc.ChainStreamInterceptor(func(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if err := check(ss.Context(), info.FullMethod); err != nil {
				return err
			}
			return next(srv, ss)
		}),
	}
}
