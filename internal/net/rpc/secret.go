package rpc

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/net/secret"
)

// SecretEnv names the environment variable that holds the cluster secret.
const SecretEnv = "TIDEHOUSE_SECRET"

// EtcdTokenEnv names the environment variable that holds the token that etcd demands.
const EtcdTokenEnv = "TIDEHOUSE_ETCD_TOKEN"

const bearer = "Bearer "

// Headers returns the values of a request's Authorization headers. It presents each of the secret's values, so two
// processes agree as long as they have one in common, whichever of them learnt of a change first.
func Headers(s secret.Set) (headers []string) {
	for _, value := range s.Values() {
		headers = append(headers, bearer+value)
	}
	return headers
}

// Admits reports whether one of a request's Authorization headers holds the secret, or none is needed.
func Admits(s secret.Set, headers []string) bool {
	return s.Empty() || slices.ContainsFunc(Headers(s), func(own string) bool { return secret.Among(headers, own) })
}

// sendSecret makes a client send the secret with each call.
func sendSecret(s secret.Set) []grpc.DialOption {
	with := func(ctx context.Context) context.Context {
		for _, header := range Headers(s) {
			ctx = metadata.AppendToOutgoingContext(ctx, "authorization", header)
		}
		return ctx
	}
	return []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(func(
			ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption,
		) error {
			return next(with(ctx), method, req, reply, conn, opts...)
		}),
		grpc.WithChainStreamInterceptor(func(
			ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption,
		) (grpc.ClientStream, error) {
			return next(with(ctx), desc, conn, method, opts...)
		}),
	}
}

func requireSecret(s secret.Set, open []string) []grpc.ServerOption {
	open = append([]string{"/grpc.health.v1.Health/"}, open...)
	return Guard(func(ctx context.Context, method string) error {
		if slices.ContainsFunc(open, func(prefix string) bool { return strings.HasPrefix(method, prefix) }) ||
			Admits(s, metadata.ValueFromIncomingContext(ctx, "authorization")) {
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
