package rpc

import (
	"context"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/net/secret"
)

// echo fails with the start of what it is sent.
type echo struct {
	grpc_health_v1.UnimplementedHealthServer
}

const echoBytes = 100_000

func (echo) Check(_ context.Context, req *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	return nil, status.Error(codes.NotFound, req.Service[:echoBytes])
}

func TestMessagesAndErrorsPassGRPCsOwnLimits(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := NewServer(secret.Set{})
	defer server.Stop()
	grpc_health_v1.RegisterHealthServer(server, echo{})
	go func() { _ = server.Serve(ln) }()
	conn, err := Dial(ln.Addr().String(), secret.Set{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	send := func(bytes int) *status.Status {
		_, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: strings.Repeat("x", bytes)})
		return status.Convert(err)
	}
	if got := send(8 << 20); got.Code() != codes.NotFound || len(got.Message()) != echoBytes {
		t.Errorf("got %.200s", got)
	}
	if got := send(maxMessageBytes); got.Code() != codes.ResourceExhausted || !strings.Contains(got.Message(), "trying to send") {
		t.Errorf("got %.200s", got)
	}
}
