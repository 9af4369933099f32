package etcdserver

import (
	"context"
	"net"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func freeAddr(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

func TestDataSurvivesARestartOnOtherPorts(t *testing.T) {
	dir := t.TempDir()
	for run := range int64(2) {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		cfg := Config{Dir: dir, Listen: freeAddr(t), Peer: freeAddr(t)}
		done := make(chan error, 1)
		go func() { done <- Run(ctx, cfg) }()
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{cfg.Listen}})
		if err != nil {
			t.Fatal(err)
		}
		resp, err := client.Put(ctx, "key", "value", clientv3.WithPrevKV())
		if err != nil || (resp.PrevKv != nil) != (run == 1) {
			t.Errorf("run %d: got %v, %v; want an earlier value on the second run only", run, resp, err)
		}
		client.Close()
		cancel()
		if err := <-done; err != nil {
			t.Fatal(err)
		}
	}
}

func TestTokenIsDemanded(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	cfg := Config{Dir: t.TempDir(), Listen: freeAddr(t), Peer: freeAddr(t), Token: "right"}
	done := make(chan error, 1)
	go func() { done <- Run(ctx, cfg) }()
	for _, token := range []string{"right", "wrong", ""} {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{cfg.Listen}, Token: token, Logger: zap.NewNop()})
		if err != nil {
			t.Fatal(err)
		}
		want := codes.Unauthenticated
		if token == cfg.Token {
			want = codes.OK
		}
		if _, err := client.Put(ctx, "key", "value"); status.Code(err) != want {
			t.Errorf("with the token %q: got %v, want %v", token, err, want)
		}
		client.Close()
	}
	cancel()
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}

func TestAnExposedServerNeedsAToken(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Run(ctx, Config{Dir: t.TempDir(), Listen: freeAddr(t), Peer: freeAddr(t), Exposed: true}); err == nil {
		t.Error("it started without one")
	}
}
