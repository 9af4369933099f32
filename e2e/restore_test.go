package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestS3AloneRestoresALostEtcd(t *testing.T) {
	t.Parallel()
	c := up(t, testcluster.Options{})
	run(t, c.Endpoint, "CREATE DATABASE books")
	books := fillLedger(t, c.In("books"))
	before, err := c.Admin.Status(t.Context())
	check(t, err)
	check(t, c.Stop(t.Context()))
	for _, lost := range []string{"etcd", "nodes"} {
		check(t, os.RemoveAll(filepath.Join(c.Dir, lost)))
	}
	wantNoStart(t, c, "--restore")

	c.Options.Flags = []string{"--restore"}
	check(t, c.Start(t.Context()))
	check(t, books.holds(c.In("books"))(t.Context()))
	after, err := c.Admin.Status(t.Context())
	check(t, err)
	if after.Version < before.Version+1_000_000 {
		t.Errorf("version %d follows %d, so it may have been given out and lost", after.Version, before.Version)
	}
	run(t, c.In("books"), "INSERT INTO accounts VALUES (1000, 7)")
	wantResult(t, c.In("books"), "SELECT balance FROM accounts WHERE account = 1000", "7")
	cleanFsck(t, c.Admin)
}

func TestAClusterOnTheOldEtcdStopsBeforeItDeletes(t *testing.T) {
	t.Parallel()
	s := newStorage(t)
	proxy := newProxy(t, s)
	old := startMetad(t, startEtcd(t), proxy.Storage, "--retention", "1ms", "--checkpoint-every", "200ms")
	node := startComputed(t, "old", old.Addr, proxy.Storage)
	pauseMaintenance(t, node.Endpoint)
	run(t, node.Endpoint, "CREATE TABLE t ENGINE = MergeTree ORDER BY n AS SELECT number AS n FROM numbers(100)")
	awaitCheckpoint(t, old.Admin, s)

	c := up(t, testcluster.Options{Storage: &s, Flags: []string{"--restore"}})
	proxy.Reset()
	run(t, node.Endpoint, "DROP TABLE t")
	err := old.Wait(t.Context())
	wantFailure(t, old.Output(), err, "another cluster uses this prefix")
	if deletes := proxy.Requests(func(r testcluster.S3Request) bool { return r.Method == http.MethodDelete }); deletes != nil {
		t.Errorf("the old cluster asked for %+v", deletes)
	}
	wantResult(t, c.Endpoint, "SELECT sum(n) FROM t", "4950")
	cleanFsck(t, c.Admin)
}
