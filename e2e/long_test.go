package e2e

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func skipUnlessLong(t *testing.T) {
	if os.Getenv("TIDEHOUSE_LONG") != "1" {
		t.Skip("set TIDEHOUSE_LONG=1, or run `make test-long`")
	}
}

func TestLongHugeInsertStreamsInBoundedMemoryAndDisk(t *testing.T) {
	skipUnlessLong(t)
	const rowBytes, rows, mib = 256, 8 << 20, 1 << 20
	c := up(t, testcluster.Options{})
	pauseMaintenance(t, c.Endpoint)
	run(t, c.Endpoint, "CREATE TABLE t (id UInt64, noise FixedString(248)) ENGINE = MergeTree ORDER BY id")
	node := nodesOf(t, c.Admin, 1)[0]

	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed(t))
	noise := func() io.Reader { return io.LimitReader(rand.NewChaCha8(key), rows*rowBytes) }
	var peakDisk int64
	sampler := repeat(t, func(context.Context) error {
		peakDisk = max(peakDisk, testcluster.DirBytes(filepath.Join(c.Dir, "nodes")))
		time.Sleep(20 * time.Millisecond)
		return nil
	})
	began := time.Now()
	reply, err := c.Do(t.Context(), testcluster.Request{SQL: "INSERT INTO t FORMAT RowBinary", Body: noise()})
	check(t, err)
	check(t, reply.Err())
	sampler.stop()
	stored := number(t, c.Endpoint, "SELECT total_bytes FROM system.tables WHERE name = 't'")
	t.Logf("%d MiB became %d MiB of parts in %v; D/nodes held at most %d MiB", rows*rowBytes/mib, stored/mib, time.Since(began).Round(time.Second), peakDisk/mib)
	if stored < rows*rowBytes || peakDisk > stored/2 {
		t.Error("want parts as large as the input, and no more than half of that on disk at once")
	}
	for _, p := range []struct {
		name  string
		pid   int
		limit int64
	}{{"up", c.Process.PID(), 256}, {"computed", node.PID, 512}, {"engine", engineOf(t, node.PID), 2048}} {
		peak, err := testcluster.PeakRSS(p.pid)
		check(t, err)
		t.Logf("peak RSS of %s: %d MiB", p.name, peak/mib)
		if peak > p.limit*mib {
			t.Errorf("%s took over %d MiB", p.name, p.limit)
		}
	}

	// A row's first and last 8 bytes stand for it.
	var want uint64
	row, again := make([]byte, rowBytes), noise()
	for range rows {
		_, err := io.ReadFull(again, row)
		check(t, err)
		want += binary.LittleEndian.Uint64(row) ^ binary.LittleEndian.Uint64(row[rowBytes-8:])
	}
	// The table is large by the default settings too. What a node has read is in its cache, which would hold it all.
	nodes := scale(t, c, 3)
	eventually(t, answers(nodes[0].Endpoint, "SELECT uniqExact(node) FROM system.parts", "3"))
	wantResult(t, nodes[0].Endpoint, "SELECT count(), sum(bitXor(id, reinterpretAsUInt64(substring(noise, 241)))) FROM t", fmt.Sprintf("%d\t%d", rows, want))
	for _, n := range nodes {
		share := 100 * float64(testcluster.DirBytes(c.NodeDir(n.ID))) / float64(stored)
		if t.Logf("after a scan, %s caches %.1f%% of the table", n.ID, share); share > 45 {
			t.Errorf("%s has read over 45%%", n.ID)
		}
	}
}

// It tests the last commit, not the working tree.
func TestLongInstalledBinaryRunsTheMainJob(t *testing.T) {
	skipUnlessLong(t)
	const module = "github.com/tidehouse/tidehouse"
	output := func(cmd *exec.Cmd) string {
		text, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, text)
		}
		return strings.TrimSpace(string(text))
	}
	dir := t.TempDir()
	origin, commit := filepath.Join(dir, "origin.git"), output(exec.CommandContext(t.Context(), "git", "rev-parse", "HEAD"))
	output(exec.CommandContext(t.Context(), "git", "clone", "--bare", "..", origin))

	install := exec.CommandContext(t.Context(), "go", "install", module+"/cmd/tidehouse@"+commit)
	install.Dir = dir
	install.Env = append(os.Environ(), "GOBIN="+dir, "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+origin+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	output(install)
	installed, err := testcluster.NewLabWith(t.Context(), filepath.Join(dir, "tidehouse"))
	check(t, err)
	t.Cleanup(func() { check(t, installed.Close()) })
	contains(t, "the binary's build", output(exec.CommandContext(t.Context(), "go", "version", "-m", installed.Binary)), commit[:12])
	mainJob(t, installed)
}
