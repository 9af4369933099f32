package lake

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestNodesShareAPublicationAndOneMayDie(t *testing.T) {
	t.Parallel()
	c, w := StartCluster(t, testcluster.Options{Nodes: 3, Flags: []string{"--split-min-bytes", "1MiB"}}), NewWarehouse(t, NewStorage(t))
	nodes := NodesOf(t, c.Admin, 3)
	e := nodes[0].Endpoint
	const columns, rows = "n, p, noise", " SELECT number, number % 2, hex(randomString(200)) FROM numbers(20000)"
	Run(t, e, "SYSTEM STOP MERGES",
		"CREATE TABLE t (n Int64, p Int8, noise String) ENGINE = ReplacingMergeTree PARTITION BY p ORDER BY (p, n) SETTINGS buckets = 6",
		"INSERT INTO t"+rows, "INSERT INTO t"+rows+" WHERE number % 7 = 0")

	// A node writes one file at a time, so three uploads at once are those of three nodes.
	publish := func(name string, meanwhile func()) PublishTarget {
		t.Helper()
		o := PublishTarget{Warehouse: w, Endpoint: e, Name: name, InCatalog: name == "listed"}
		uploads := testcluster.Writes("ns/" + name + "/data/")
		lift := w.Proxy.Inject(testcluster.Stall, uploads)
		defer lift()
		finish := SendAsync(t, e, testcluster.Request{SQL: "PUBLISH TABLE t" + o.To()})
		Eventually(t, func(context.Context) error {
			if n := len(w.Proxy.Requests(uploads)); n < 3 {
				return fmt.Errorf("%d files are being uploaded", n)
			}
			return nil
		})
		meanwhile()
		lift()
		Check(t, finish().Err())
		o.WantRows("t FINAL", columns)
		Equal(t, "snapshots", len(o.Open().Metadata().Snapshots()), 1)
		return o
	}
	listed := publish("listed", func() {})
	Equal(t, "files that no snapshot has", fmt.Sprint(listed.Orphans()), "[]")
	WantResult(t, e, "SELECT count() FROM "+listed.Function()+" WHERE p = 1", "10000")

	// A failure that is the rows' own reaches the client as it does from one node, and leaves no file.
	Run(t, e, "CREATE TABLE bad AS t", "INSERT INTO bad"+rows, "INSERT INTO bad VALUES (-1, 1, unhex('FF'))")
	bad := PublishTarget{Warehouse: w, Endpoint: e, Name: "bad"}
	WantRefusal(t, e, "PUBLISH TABLE bad"+bad.To(), CodeThrowIf, "column noise")
	Run(t, e, "ALTER TABLE bad DELETE WHERE n < 0 SETTINGS mutations_sync = 2")
	Equal(t, "rows written once it is mended", bad.Publish("bad"), 20000)
	Equal(t, "files that no snapshot has", fmt.Sprint(bad.Orphans()), "[]")

	bare := publish("bare", func() { Check(t, syscall.Kill(nodes[2].PID, syscall.SIGKILL)) })
	Equal(t, "rows written again", bare.Publish("t"), 0) // It sweeps, in case the dead node's upload has arrived late.
	Equal(t, "files that no snapshot has", fmt.Sprint(bare.Orphans()), "[]")
	if logs := c.Logs(); !strings.Contains(logs, "which this one takes over") || strings.Contains(logs, w.Proxy.Storage.SecretKey) {
		t.Errorf("the logs lack the failure, or have a secret:\n%s", logs)
	}
}
