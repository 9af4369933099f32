package local

import (
	"io"
	"io/fs"
	"log"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidehouse/tidehouse/cmd/internal/local/supervise"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

func testConfig(t *testing.T) Config {
	cfg := Defaults()
	cfg.Dir = filepath.Join(t.TempDir(), "cluster")
	cfg.HTTP, cfg.Native, cfg.Admin = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	cfg.Password, cfg.Secret = "", ""
	return cfg
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func TestBadConfigurationNamesWhatToChange(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"--nodes":            func(c *Config) { c.Nodes = 0 },
		"--cache-bytes":      func(c *Config) { c.CacheBytes = minCacheBytes - 1 },
		"want host:port":     func(c *Config) { c.HTTP = "8123" },
		"TIDEHOUSE_PASSWORD": func(c *Config) { c.HTTP, c.Secret = ":8123", "s" },
		"--native":           func(c *Config) { c.Native = "0.0.0.0:9000" },
		"TIDEHOUSE_SECRET":   func(c *Config) { c.Admin, c.Password = "[::]:7070", "p" },
		"want a loopback":    func(c *Config) { c.Kafka, c.Password, c.Secret = ":9092", "p", "s" },
		"want s3://":         func(c *Config) { c.S3 = "bucket/prefix" },
		"not in the URL":     func(c *Config) { c.S3 = "http://key:secret@127.0.0.1/bucket" },
	} {
		cfg := testConfig(t)
		change(&cfg)
		wantError(t, cfg.validate(), want)
	}
	cfg := testConfig(t)
	cfg.HTTP, cfg.Admin, cfg.Password, cfg.Secret = ":8123", ":7070", "p", "s"
	if err := cfg.validate(); err != nil {
		t.Errorf("with credentials: %v", err)
	}
}

func TestPortInUseChangesNothing(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	cfg := testConfig(t)
	cfg.Native = taken.Addr().String()
	_, err = reserve(cfg)
	wantError(t, err, "--native "+cfg.Native, "already in use")
	if _, err := os.Stat(cfg.Dir); err == nil {
		t.Error("the folder was created")
	}
}

func TestFolderServesOneClusterAtATime(t *testing.T) {
	cfg := testConfig(t)
	first, err := reserve(cfg)
	if err != nil {
		t.Fatal(err)
	}
	cfg.HTTP = dialable(first.http)
	_, err = reserve(cfg)
	wantError(t, err, cfg.Dir, "another `tidehouse up`")
	first.release()
	next, err := reserve(cfg)
	if err != nil {
		t.Fatal(err)
	}
	next.release()
}

func TestSteadyPortsAvoidEphemeralOnes(t *testing.T) {
	for _, ephemeral := range [][2]int{{32768, 60999}, {49152, 65535}, {1024, 60999}} {
		if from, to := stableRange(ephemeral[0], ephemeral[1]); from >= to || (to > ephemeral[0] && from <= ephemeral[1]) {
			t.Errorf("chose [%d, %d) beside %v", from, to, ephemeral)
		}
	}
}

func TestLocalKeysLastAndReplaceTheUsersOwn(t *testing.T) {
	dir := t.TempDir()
	keys, err := s3Credentials(dir)
	if again, _ := s3Credentials(dir); err != nil || !slices.Equal(keys, again) {
		t.Fatalf("the keys changed, or: %v", err)
	}
	if info, err := os.Stat(filepath.Join(dir, "s3-credentials")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the keys' file: %v, %v", info, err)
	}
	env := localS3Env([]string{"AWS_SESSION_TOKEN=mine", "AWS_PROFILE=mine", "AWS_ACCESS_KEY_ID=mine", "HOME=/h"}, keys)
	if strings.Contains(strings.Join(env, " "), "mine") || !slices.Contains(env, "HOME=/h") || !slices.Contains(env, keys[1]) {
		t.Errorf("the children's environment is %q", env)
	}
}

func TestLastWordsPreferTheChildsOwnError(t *testing.T) {
	exit := supervise.Exit{Status: "exit status 1", Failed: true, Output: "log line\nmetad: wrong credentials\n"}
	if got := exitReason("metad", exit); got != "wrong credentials" {
		t.Errorf("got %q", got)
	}
	exit.Status, exit.Failed = "signal: killed", false
	if got := exitReason("metad", exit); got != exit.Status {
		t.Errorf("got %q", got)
	}
}

func TestAnEarlierRunsNodesDoNotCountAsReady(t *testing.T) {
	status := &adminv1.ClusterStatus{Nodes: []*adminv1.Node{
		{Id: "node-1", Pid: 11, State: adminv1.NodeState_NODE_STATE_READY},
		{Id: "node-2", Pid: 12, State: adminv1.NodeState_NODE_STATE_READY},
	}}
	if ready, foreign := checkMembers(status, map[string]int{"node-1": 11, "node-2": 22}); ready || foreign != 1 {
		t.Errorf("with a stale node-2: ready %v, %d strangers", ready, foreign)
	}
	if ready, foreign := checkMembers(status, map[string]int{"node-1": 11, "node-2": 12}); !ready || foreign != 0 {
		t.Errorf("with both: ready %v, %d strangers", ready, foreign)
	}
}

func TestResizeStartsTheLowestFreeAndStopsTheHighest(t *testing.T) {
	for _, c := range []struct {
		leaving     map[int]bool
		want        int
		start, stop []int
	}{
		{nil, 2, []int{1, 2}, nil},
		{map[int]bool{1: false, 3: false}, 2, nil, nil},
		{map[int]bool{2: false, 4: false}, 5, []int{1, 3, 5}, nil},
		{map[int]bool{2: false, 9: false, 10: false}, 1, nil, []int{9, 10}},
		{map[int]bool{1: true, 2: false}, 2, []int{3}, []int{1}},
	} {
		if start, stop := planResize(c.leaving, c.want); !slices.Equal(start, c.start) || !slices.Equal(stop, c.stop) {
			t.Errorf("%v to %d: start %v and stop %v, want %v and %v", c.leaving, c.want, start, stop, c.start, c.stop)
		}
	}
}

// fakeProcess exits as soon as it is asked to.
type fakeProcess struct {
	once sync.Once
	done chan struct{}
}

func (p *fakeProcess) PID() int              { return 1 }
func (p *fakeProcess) Retire()               { p.Stop() }
func (p *fakeProcess) Stop()                 { p.once.Do(func() { close(p.done) }) }
func (p *fakeProcess) Done() <-chan struct{} { return p.done }

func TestNodesThatLeaveLoseTheirFolders(t *testing.T) {
	f := &fleet{dir: t.TempDir(), console: log.New(io.Discard, "", 0), nodes: map[slot]*fleetNode{}}
	f.launch = func(_, dir string, _ group) process {
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Error(err)
		}
		return &fakeProcess{done: make(chan struct{})}
	}
	for _, nodes := range []uint32{4, 3} {
		if _, err := f.Resize(t.Context(), &clusterv1.ResizeRequest{Nodes: nodes}); err != nil {
			t.Fatal(err)
		}
	}
	for _, id := range []string{"node-1", "node-1", "unknown"} {
		if _, err := f.Retire(t.Context(), &clusterv1.RetireRequest{NodeId: id}); err != nil {
			t.Fatal(err)
		}
	}
	want := []string{"node-2", "node-3"}
	if got := slices.Sorted(maps.Keys(f.pids())); !slices.Equal(got, want) {
		t.Errorf("%v stay, want %v", got, want)
	}
	f.close()
	if got, _ := fs.Glob(os.DirFS(f.dir), "*"); !slices.Equal(got, want) {
		t.Errorf("%v have folders, want %v", got, want)
	}
	wantError(t, f.resize(group{}, 1), "stopping")
}
