package storage

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestNodesShareABackupAndARestoreAndOneMayDie(t *testing.T) {
	t.Parallel()
	const packs = 12 // As many as three nodes copy at once.
	type copied struct{ Packs, Nodes int }
	c, vault := StartCluster(t, testcluster.Options{Nodes: 3}), NewProxy(t, NewStorage(t))
	nodes := NodesOf(t, c.Admin, 3)
	e, keys := nodes[0].Endpoint, vault.Storage.Env()
	PauseMaintenance(t, e)
	Run(t, e, "CREATE TABLE t (n UInt64, noise String) ENGINE = MergeTree ORDER BY n")
	Run(t, e, Numbered("INSERT INTO t SELECT %d, randomString(1000) FROM numbers(1500)", 0, packs)...)
	const digest = "SELECT count(), sum(cityHash64(n, noise)) FROM "
	want := Run(t, e, digest+"t")

	first := vault.Storage.URL() + "/first"
	Equal(t, "the backup", RunAdminJSON[copied](t, c.Admin, keys, "backup", "--to", first), copied{packs, 3})
	Equal(t, "the restore", RunAdminJSON[copied](t, c.Admin, keys, "restore", "--from", first, "--table", "t", "--as", "u"), copied{packs, 3})
	WantResult(t, e, digest+"u", want)
	Run(t, e, "DROP TABLE u")

	// Every pack is on its way when a node dies.
	second, writes := vault.Storage.URL()+"/second", testcluster.Writes("second/backup-packs/")
	lift := vault.Inject(testcluster.Stall, writes)
	var backup sync.WaitGroup
	defer backup.Wait()
	defer lift()
	var output string
	var failure error
	backup.Go(func() { output, failure = RunAdmin(t, c.Admin, keys, "backup", "--json", "--to", second) })
	Eventually(t, func(context.Context) error {
		if n := len(vault.Requests(writes)); n < packs {
			return fmt.Errorf("%d packs are being written", n)
		}
		return nil
	})
	Check(t, syscall.Kill(nodes[2].PID, syscall.SIGKILL))
	lift()
	backup.Wait()
	Check(t, failure)
	Contains(t, "the backup's report", output, `"nodes":2`)
	RunAdminJSON[copied](t, c.Admin, keys, "restore", "--from", second, "--table", "t", "--as", "v")
	WantResult(t, e, digest+"v", want)
	if logs := c.Logs(); !strings.Contains(logs, "which metad takes over") || strings.Contains(logs, vault.Storage.SecretKey) {
		t.Errorf("the logs lack the failure, or have a secret:\n%s", logs)
	}
}
