package storage

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/net/proxy"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// releaseCommit is the last release, whose newest format is 1.
const releaseCommit = "6f518b7"

// releasedBuild returns the path of that release's tidehouse, built from the checkout's history.
func releasedBuild(t *testing.T) string {
	if program := os.Getenv("TIDEHOUSE_RELEASE"); program != "" {
		return program
	}
	dir := t.TempDir()
	archive, program := filepath.Join(dir, "source.tar"), filepath.Join(dir, "tidehouse")
	for _, args := range [][]string{
		{"git", "-C", Checkout, "archive", "-o", archive, releaseCommit},
		{"tar", "-C", dir, "-xf", archive},
		{"go", "-C", dir, "build", "-ldflags=-w", "-buildvcs=false", "-o", program, "./cmd/tidehouse"},
	} {
		if out, err := exec.CommandContext(t.Context(), args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", args, err, out)
		}
	}
	return program
}

// slot is a metad or a node, which one build after another runs with the same arguments.
type slot struct {
	name, addr string
	args       []string
	process    *testcluster.Process
}

// rollingCluster is three metads, and two nodes behind a load balancer.
type rollingCluster struct {
	t             *testing.T
	etcd          *testcluster.Etcd
	storage       testcluster.Storage
	metads, nodes []*slot
	balancer      *proxy.Nodes
	front         testcluster.Endpoint
	clients       []*Loop
	feeds         *feeds
}

func newRollingCluster(t *testing.T) *rollingCluster {
	r := &rollingCluster{t: t, etcd: StartEtcd(t), storage: NewStorage(t), balancer: proxy.NewNodes()}
	addrs := make([]string, 5)
	Check(t, testcluster.FreeAddrs(&addrs[0], &addrs[1], &addrs[2], &addrs[3], &addrs[4]))
	for _, addr := range addrs[:3] {
		r.metads = append(r.metads, &slot{name: "metad " + addr, addr: addr, args: []string{"metad", "--listen", addr, "--etcd", r.etcd.URL, "--checkpoint-every", "500ms"}})
	}
	for i, id := range []string{"a", "b"} {
		r.nodes = append(r.nodes, &slot{name: "node " + id, addr: addrs[3+i], args: slices.Concat([]string{"computed"}, SplitAll, []string{
			"--id", id, "--dir", t.TempDir(), "--metad", strings.Join(addrs[:3], ","), "--http", addrs[3+i], "--native", "127.0.0.1:0",
		})})
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	server := proxy.NewHTTP(r.balancer, func() bool { return true })
	go func() { _ = server.Serve(ln) }()
	t.Cleanup(func() { server.Close() })
	r.front.Addr = ln.Addr().String()
	return r
}

func (r *rollingCluster) start(program string, args ...string) *testcluster.Process {
	p, err := Lab.StartProgram(program, r.storage.Env(), append(slices.Clone(args), "--s3", r.storage.URL())...)
	Check(r.t, err)
	KillAtEnd(r.t, p)
	return p
}

// route sends new requests to all nodes but one.
func (r *rollingCluster) route(without *slot) {
	var targets []proxy.Target
	for _, n := range r.nodes {
		targets = append(targets, proxy.Target{Addr: n.addr, Ready: n != without && n.process != nil})
	}
	r.balancer.Set(targets)
}

// roll gives each slot to a build in turn, and lets the clients work in between.
func (r *rollingCluster) roll(program string, seats ...*slot) {
	for _, s := range seats {
		if r.feeds != nil {
			r.feeds.appendToLake() // So that the process may be stopped in the middle of a batch.
		}
		if r.route(s); s.process != nil {
			Check(r.t, s.process.Stop(r.t.Context()))
		}
		s.process = r.start(program, s.args...)
		Eventually(r.t, func(ctx context.Context) error {
			if slices.Contains(r.nodes, s) {
				return testcluster.Endpoint{Addr: s.addr}.Ping(ctx)
			}
			output, err := RunAdmin(r.t, testcluster.Admin{Addr: s.addr}, nil, "status")
			if err != nil || !strings.Contains(output, s.addr) {
				return fmt.Errorf("%s is not listed in %s (%w)", s.name, output, err)
			}
			return nil
		})
		r.route(nil)
		r.work()
	}
}

func (r *rollingCluster) work() {
	for _, c := range r.clients {
		c.Advance(3)
	}
	if r.feeds != nil {
		r.feeds.advance(r.front)
	}
}

// wantRefused checks that a process exits because of the cluster's format.
func (r *rollingCluster) wantRefused(p *testcluster.Process) {
	r.t.Helper()
	err := p.Wait(r.t.Context())
	WantFailure(r.t, p.Output(), err, "format 2, and this build reads up to 1")
}

// formats returns those of the records in a folder of S3. A pack's is that of its last record.
func formats(t *testing.T, s testcluster.Storage, folder string) string {
	client, err := s.Client()
	Check(t, err)
	keys, err := s.List(t.Context(), folder)
	Check(t, err)
	found := map[uint16]bool{}
	for key := range keys {
		object, err := client.GetObject(t.Context(), s.Bucket, s.Key(key), minio.GetObjectOptions{})
		Check(t, err)
		data, err := io.ReadAll(object)
		if Check(t, object.Close()); minio.ToErrorResponse(err).Code == minio.NoSuchKey {
			continue // It has been trimmed.
		}
		Check(t, err)
		if end := len(data) - 4; folder == layout.Packs {
			data = data[end-int(binary.BigEndian.Uint32(data[end:])):]
		}
		found[binary.BigEndian.Uint16(data[4:])] = true
	}
	return fmt.Sprint(slices.Sorted(maps.Keys(found)))
}

func TestLongRollingUpgrade(t *testing.T) {
	SkipUnlessLong(t)
	old, next, r := releasedBuild(t), Lab.Binary, newRollingCluster(t)
	all, admin := slices.Concat(r.metads, r.nodes), testcluster.Admin{Addr: r.metads[0].addr}
	folders := []string{layout.Packs, layout.Segments, layout.Checkpoints, layout.Manifests}
	type member struct {
		Build  string
		Leader bool
		Newest int `json:"newest_format"`
	}
	type status struct {
		Format        int
		Nodes, Metads []member
	}
	wantHeldBackBy := func(behind ...*slot) {
		t.Helper()
		output, err := RunAdmin(t, admin, nil, "upgrade")
		WantFailure(t, output, err, "stays at format 1")
		for _, s := range all {
			Equal(t, "whether it names "+s.name, strings.Contains(output, s.name+" "), slices.Contains(behind, s))
		}
	}

	r.roll(old, all...)
	Run(t, r.front, BatchTable)
	books := FillLedger(t, r.front)
	sources := startFeeds(t, r.front)
	r.feeds = sources
	var sent Batches
	var acknowledged atomic.Int64
	r.clients = []*Loop{Repeat(t, books.Verifier(r.front)), Repeat(t, func(ctx context.Context) error {
		if err := sent.Insert(ctx, r.front); err != nil {
			return err
		}
		return Answers(r.front, "SELECT count() FROM t", fmt.Sprint(3*acknowledged.Add(1)))(ctx)
	})}
	before := RunAdminJSON[status](t, admin, nil, "upgrade")
	Equal(t, "the format that old builds come to", before.Format, 1)

	r.roll(next, r.metads...)
	wantHeldBackBy(r.nodes...)
	r.roll(next, r.nodes...)
	for _, folder := range folders {
		if got := formats(t, r.storage, folder); got != "[1]" && (got != "[]" || folder != layout.Segments) {
			t.Errorf("before the operator has agreed, %s has formats %s", folder, got)
		}
	}
	r.roll(old, all...)
	r.roll(next, slices.Concat(r.nodes, r.metads[:2])...)
	r.roll(old, r.metads[2]) // It is now last in line.
	wantHeldBackBy(r.metads[2])

	// A member that is away is not asked.
	away := r.metads[2].process
	thaw := Freeze(t, away.PID())
	AwaitCandidates(t, r.etcd, r.metads[0].addr, r.metads[1].addr)
	after := RunAdminJSON[status](t, admin, nil, "upgrade")
	thaw()
	r.wantRefused(away)
	r.metads[2].process = nil
	if m := after.Nodes[0]; after.Format != 2 || len(after.Metads) != 2 || after.Metads[0].Leader == after.Metads[1].Leader || m.Newest != 2 || m.Build == before.Nodes[0].Build {
		t.Errorf("the status was %+v and is %+v", before, after)
	}
	for _, folder := range folders {
		Eventually(t, func(context.Context) error {
			if got := formats(t, r.storage, folder); !strings.Contains(got, "2") {
				return fmt.Errorf("%s has formats %s", folder, got)
			}
			return nil
		})
	}
	r.wantRefused(r.start(old, r.metads[2].args...))
	r.wantRefused(r.start(old, "computed", "--id", "a", "--dir", t.TempDir(), "--metad", admin.Addr, "--http", "127.0.0.1:0", "--native", "127.0.0.1:0"))
	r.wantRefused(r.start(old, "metad", "--listen", "127.0.0.1:0", "--etcd", StartEtcd(t).URL, "--restore"))
	output, err := RunAdmin(t, admin, nil, "upgrade", "1")
	WantFailure(t, output, err, "cannot go back")

	r.roll(next, r.metads[2], r.metads[0], r.nodes[0]) // A new leader and a new node read both formats, and write the second.
	for _, c := range r.clients {
		c.Stop()
		t.Log("rounds of a client:", c.Rounds.Load())
	}
	sent.Verify(t, r.front)
	Equal(t, "the format", RunAdminJSON[status](t, admin, nil, "status").Format, 2)
	Equal(t, "the formats of packs", formats(t, r.storage, layout.Packs), "[1 2]")
	CleanFsck(t, admin)

	for _, s := range slices.Backward(all) {
		Check(t, s.process.Stop(t.Context()))
	}
	r.metads[0].args = []string{"metad", "--listen", admin.Addr, "--etcd", StartEtcd(t).URL, "--restore"}
	r.clients, r.feeds, r.metads[0].process, r.nodes[0].process = nil, nil, nil, nil
	r.roll(next, r.metads[0], r.nodes[0])
	Equal(t, "the format after losing etcd", RunAdminJSON[status](t, admin, nil, "status").Format, 2)
	restored := testcluster.Endpoint{Addr: r.nodes[0].addr}
	sent.Verify(t, restored)
	sources.giveLakeKeys(restored)
	sources.advance(restored)
}
