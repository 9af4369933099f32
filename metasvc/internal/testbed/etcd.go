// Package testbed gives metad's tests a real etcd, and a store in memory that fails on demand.
package testbed

import (
	"context"
	"net"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tidehouse/tidehouse/internal/embedded/etcdserver"
)

// Etcd runs an empty etcd until the test ends. Each prefix in it can stand for an etcd of its own.
func Etcd(t testing.TB) *clientv3.Client {
	t.Helper()
	cfg := etcdserver.Config{Dir: t.TempDir()}
	var taken []net.Listener
	for _, addr := range []*string{&cfg.Listen, &cfg.Peer} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		Check(t, err)
		*addr, taken = l.Addr().String(), append(taken, l)
	}
	for _, l := range taken {
		l.Close()
	}
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- etcdserver.Run(ctx, cfg) }()
	t.Cleanup(func() { stop(); Check(t, <-done) })
	Await(t, "etcd to listen", func() bool {
		conn, err := net.Dial("tcp", cfg.Listen)
		return err == nil && conn.Close() == nil
	})
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{cfg.Listen}, Logger: zap.NewNop()})
	Check(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// Elect deposes the leader of a prefix, and returns the next one's fence.
func Elect(t testing.TB, etcd clientv3.KV, prefix string) clientv3.Cmp {
	t.Helper()
	resp, err := etcd.Put(Context(t), prefix+"leader", "")
	Check(t, err)
	return clientv3.Compare(clientv3.ModRevision(prefix+"leader"), "=", resp.Header.Revision)
}

// patience turns a hang into a failure.
const patience = 30 * time.Second

// Context ends with the test, or when it has taken far too long.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// Await polls a condition.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Check ends the test at an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
