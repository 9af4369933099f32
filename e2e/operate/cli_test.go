package operate

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sample"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// mainJob is what the README has a new user do, with the lab's binary.
func mainJob(t *testing.T, lab *testcluster.Lab) {
	c, err := lab.NewCluster(testcluster.Options{Nodes: 2, Flags: []string{"--sample"}})
	Check(t, err)
	t.Cleanup(func() { Check(t, c.Close()) })
	LogOnFailure(t, c)
	Check(t, c.Start(t.Context()))
	command := func(args ...string) string {
		output, err := lab.Run(t.Context(), nil, args...)
		if err != nil {
			t.Fatalf("tidehouse %v: %v\n%s", args, err, output)
		}
		return output
	}
	const query = "SELECT count(), sum(event_id) FROM events"
	want := fmt.Sprintf("%d\t%d\n", sample.Rows, sample.Rows*(sample.Rows-1)/2)
	Equal(t, "the sample", command("sql", "--http", c.Addr, query), want)
	Contains(t, "the banner", c.Process.Output(), "http://"+c.Addr+"/console", c.Admin.Addr, "events")
	Contains(t, "--version", command("--version"), "ClickHouse "+command("sql", "--http", c.Addr, "SELECT version()"))

	command("scale", "3", "--admin", c.Admin.Addr)
	var status struct {
		Version, Epoch int
		Nodes          []struct {
			ID, State, HTTP, Native string
			PID, Buckets            int
		}
	}
	Check(t, json.Unmarshal([]byte(command("status", "--json", "--admin", c.Admin.Addr)), &status))
	if len(status.Nodes) != 3 || status.Version < 2 || status.Epoch < 3 {
		t.Fatalf("status: %+v", status)
	}
	for _, n := range status.Nodes {
		if n.State != "ready" || n.PID == 0 || n.Native == "" || n.Buckets < 10 || n.Buckets > 11 {
			t.Errorf("status: %+v", n)
		}
		Equal(t, "the sample on "+n.ID, command("sql", "--http", n.HTTP, query), want)
	}
	output, err := lab.Run(t.Context(), nil, "sql", "--http", c.Addr, "SELECT * FROM missing")
	WantFailure(t, output, err, "UNKNOWN_TABLE")

	Check(t, c.Stop(t.Context()))
	for _, n := range status.Nodes {
		if alive(n.PID) {
			t.Errorf("%s has outlived `up`", n.ID)
		}
	}
	c.Options.Nodes = 1
	Check(t, c.Start(t.Context()))
	Equal(t, "the sample after a restart", command("sql", "--http", c.Addr, query), want)
}

func TestOneCommandRunsTheMainJob(t *testing.T) {
	t.Parallel()
	mainJob(t, Lab)
}

func TestPortInUseIsAClearError(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	defer taken.Close()
	for _, flag := range []string{"--http", "--native", "--admin"} {
		c := NewCluster(t, testcluster.Options{Flags: []string{flag, taken.Addr().String()}})
		WantNoStart(t, c, flag+" "+taken.Addr().String(), "in use")
		if _, err := os.Stat(c.Dir); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s: the cluster's folder was made (%v)", flag, err)
		}
	}
}

func TestSecondUpOnAFolderIsRefused(t *testing.T) {
	t.Parallel()
	first := DefaultCluster(t)
	before := NodesOf(t, first.Admin, 2)
	WantNoStart(t, first, first.Dir, "already running")
	WantNoStart(t, NewCluster(t, testcluster.Options{Flags: []string{"--dir", first.Dir}}), first.Dir, "already running")
	Equal(t, "the first cluster's nodes", fmt.Sprint(NodesOf(t, first.Admin, 2)), fmt.Sprint(before))
	WantResult(t, first.Endpoint, "SELECT 1", "1")
}

func TestBadStorageIsAClearError(t *testing.T) {
	t.Parallel()
	good := NewStorage(t)
	unreachable, wrongKey, noBucket := good, good, good
	Check(t, testcluster.FreeAddrs(&unreachable.Addr))
	wrongKey.SecretKey, noBucket.Bucket = "wrong", "missing"
	c := NewCluster(t, testcluster.Options{})
	for _, bad := range []struct {
		storage testcluster.Storage
		words   []string
	}{
		{unreachable, []string{"cannot reach S3", unreachable.Addr}},
		{wrongKey, []string{"credentials", good.Addr}},
		{noBucket, []string{"bucket", "missing"}},
	} {
		c.Options.Storage = &bad.storage
		WantNoStart(t, c, bad.words...)
	}
	objects, err := good.List(t.Context(), "")
	Check(t, err)
	Equal(t, "objects written", len(objects), 0)

	c.Options.Storage = &good
	Check(t, c.Start(t.Context()))
	Run(t, c.Endpoint, "CREATE DATABASE works")
}

func TestMissingNpmIsAClearError(t *testing.T) {
	t.Parallel()
	empty := t.TempDir()
	c := NewCluster(t, testcluster.Options{Env: []string{"PATH=" + empty, "HOME=" + empty, "XDG_CACHE_HOME=" + empty, "TIDEHOUSE_ENGINE="}})
	WantNoStart(t, c, "npm is not on the PATH", "--engine")
}

func alive(pid int) bool { return syscall.Kill(pid, 0) == nil }
