package storage

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestS3AloneRestoresALostEtcd(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, testcluster.Options{})
	Run(t, c.Endpoint, "CREATE DATABASE books")
	books := FillLedger(t, c.In("books"))
	before, err := c.Admin.Status(t.Context())
	Check(t, err)
	Check(t, c.Stop(t.Context()))
	for _, lost := range []string{"etcd", "nodes"} {
		Check(t, os.RemoveAll(filepath.Join(c.Dir, lost)))
	}
	WantNoStart(t, c, "--restore")

	c.Options.Flags = []string{"--restore"}
	Check(t, c.Start(t.Context()))
	Check(t, books.Verifier(c.In("books"))(t.Context()))
	after, err := c.Admin.Status(t.Context())
	Check(t, err)
	if after.Version < before.Version+1_000_000 {
		t.Errorf("version %d follows %d, so it may have been given out and lost", after.Version, before.Version)
	}
	Run(t, c.In("books"), "INSERT INTO accounts VALUES (1000, 7)")
	WantResult(t, c.In("books"), "SELECT balance FROM accounts WHERE account = 1000", "7")
	CleanFsck(t, c.Admin)
}

func TestAClusterOnTheOldEtcdStopsBeforeItDeletes(t *testing.T) {
	t.Parallel()
	s := NewStorage(t)
	proxy := NewProxy(t, s)
	old := StartMetad(t, StartEtcd(t), proxy.Storage, "--retention", "1ms", "--checkpoint-every", "200ms")
	node := StartComputed(t, "old", old.Addr, proxy.Storage)
	PauseMaintenance(t, node.Endpoint)
	Run(t, node.Endpoint, "CREATE TABLE t ENGINE = MergeTree ORDER BY n AS SELECT number AS n FROM numbers(100)")
	AwaitCheckpoint(t, old.Admin, s)

	c := StartCluster(t, testcluster.Options{Storage: &s, Flags: []string{"--restore"}})
	proxy.Reset()
	Run(t, node.Endpoint, "DROP TABLE t")
	err := old.Wait(t.Context())
	WantFailure(t, old.Output(), err, "another cluster uses this prefix")
	if deletes := proxy.Requests(func(r testcluster.S3Request) bool { return r.Method == http.MethodDelete }); deletes != nil {
		t.Errorf("the old cluster asked for %+v", deletes)
	}
	WantResult(t, c.Endpoint, "SELECT sum(n) FROM t", "4950")
	CleanFsck(t, c.Admin)
}
