package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// KillAtEnd kills a process when the test ends, and prints its log if the test has failed.
func KillAtEnd(t testing.TB, p *testcluster.Process) {
	t.Cleanup(p.Kill)
	LogOnFailure(t, p)
}

// StartEtcd starts an empty etcd for this test.
func StartEtcd(t testing.TB) *testcluster.Etcd {
	t.Helper()
	etcd, err := Lab.Etcd(t.Context())
	Check(t, err)
	t.Cleanup(etcd.Kill)
	return etcd
}

// StartMetad starts a metad for this test.
func StartMetad(t testing.TB, etcd *testcluster.Etcd, s testcluster.Storage, flags ...string) *testcluster.Metad {
	t.Helper()
	m, err := Lab.Metad(t.Context(), etcd, s, flags...)
	Check(t, err)
	KillAtEnd(t, m.Process)
	return m
}

// StartComputed starts a node for this test. metads is their addresses, separated by commas.
func StartComputed(t testing.TB, id, metads string, s testcluster.Storage, flags ...string) *testcluster.Computed {
	t.Helper()
	c, err := Lab.Computed(t.Context(), id, metads, s, flags...)
	Check(t, err)
	KillAtEnd(t, c.Process)
	return c
}

// AwaitCandidates waits until just these metads stand in etcd's election, in this order. The first leads.
func AwaitCandidates(t testing.TB, etcd *testcluster.Etcd, addrs ...string) {
	t.Helper()
	client := EtcdClient(t, etcd)
	Eventually(t, func(ctx context.Context) error {
		reply, err := client.Get(ctx, "/tidehouse/leader/", clientv3.WithPrefix(),
			clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
		if err != nil {
			return err
		}
		var got []string
		for _, kv := range reply.Kvs {
			got = append(got, string(kv.Value))
		}
		if !slices.Equal(got, addrs) {
			return fmt.Errorf("the candidates are %v, want %v", got, addrs)
		}
		return nil
	})
}

// EtcdClient returns a client that is closed when the test ends.
func EtcdClient(t testing.TB, etcd *testcluster.Etcd) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL}, Logger: zap.NewNop()})
	Check(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// EnginePID waits until the node with this process id has an engine, and returns the engine's process id.
func EnginePID(t testing.TB, computed int) (pid int) {
	t.Helper()
	Eventually(t, func(ctx context.Context) (err error) {
		pid, err = testcluster.EnginePID(ctx, computed)
		return err
	})
	return pid
}

// Freeze stops processes until thaw is called or the test ends.
func Freeze(t testing.TB, pids ...int) (thaw func()) {
	t.Helper()
	thaw = func() {
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGCONT)
		}
		pids = nil
	}
	t.Cleanup(thaw)
	for _, pid := range pids {
		Check(t, syscall.Kill(pid, syscall.SIGSTOP))
	}
	return thaw
}

// EnginePorts returns the addresses of the engine of the node that has this folder.
func EnginePorts(t *testing.T, nodeDir string) (native, web string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(nodeDir, "*", "engine", "ports"))
	if err != nil || len(paths) != 1 {
		t.Fatalf("the files of the engine's ports are %v (%v)", paths, err)
	}
	text, err := os.ReadFile(paths[0])
	Check(t, err)
	_, err = fmt.Sscan(string(text), &native, &web)
	Check(t, err)
	return "127.0.0.1:" + native, "127.0.0.1:" + web
}

// WantNoStart checks that a cluster refuses to start, with these words.
func WantNoStart(t testing.TB, c *testcluster.Cluster, words ...string) {
	t.Helper()
	env, args := c.Command()
	output, err := Lab.Run(t.Context(), env, args...)
	WantFailure(t, output, err, words...)
}
