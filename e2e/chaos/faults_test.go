package chaos

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// fault is one kind of trouble. begin returns whom it has hit, and the way to end it.
type fault struct {
	name  string
	begin func(c *cluster, r *rand.Rand) (victim string, heal func())
}

// These two have their figures reported.
const killNode, killLeader = "kill a node", "kill the leader"

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// all returns a function that calls each.
func all(each ...func()) func() {
	return func() {
		for _, f := range each {
			f()
		}
	}
}

type chooser = func(*cluster, *rand.Rand) *member

func aNode(c *cluster, r *rand.Rand) *member     { return pick(r, c.nodes) }
func anEtcd(c *cluster, r *rand.Rand) *member    { return pick(r, c.etcds) }
func theLeader(c *cluster, _ *rand.Rand) *member { return c.leader() }

func to(name string, choose chooser, do func(*cluster, *rand.Rand, *member) (heal func())) fault {
	return fault{name, func(c *cluster, r *rand.Rand) (string, func()) {
		m := choose(c, r)
		return m.name, do(c, r, m)
	}}
}

func kill(_ *cluster, _ *rand.Rand, m *member) func()   { return m.end(syscall.SIGKILL) }
func freeze(_ *cluster, _ *rand.Rand, m *member) func() { return m.freeze() }

func cutting(name string, choose chooser, links func(*cluster, *rand.Rand, *member) []*link) fault {
	return fault{name, func(c *cluster, r *rand.Rand) (string, func()) {
		w, reset := pick(r, []way{there, back, bothWays}), r.IntN(2) == 0
		var names []string
		var mends []func()
		for _, l := range links(c, r, choose(c, r)) {
			names, mends = append(names, l.name), append(mends, l.cut(w, reset))
		}
		return fmt.Sprintf("%s (%v)", strings.Join(names, ", "), w), all(mends...)
	}}
}

func allOut(_ *cluster, _ *rand.Rand, m *member) []*link  { return m.out }
func oneOut(_ *cluster, r *rand.Rand, m *member) []*link  { return []*link{pick(r, m.out)} }
func inbound(_ *cluster, _ *rand.Rand, m *member) []*link { return []*link{m.in} }
func toS3(_ *cluster, _ *rand.Rand, m *member) []*link    { return []*link{m.s3Link} }

// failS3 applies a fault to a share of everyone's requests that match.
func (c *cluster) failS3(r *rand.Rand, f testcluster.Fault, share float64, match func(testcluster.S3Request) bool) (lift func()) {
	var lifts []func()
	for _, m := range slices.Concat(c.metads, c.nodes, []*member{c.spare}) {
		own := rand.New(rand.NewPCG(r.Uint64(), 0))
		lifts = append(lifts, m.s3.Inject(f, func(req testcluster.S3Request) bool { return match(req) && own.Float64() < share }))
	}
	return all(lifts...)
}

func anyRequest(testcluster.S3Request) bool { return true }

func inS3(name string, f testcluster.Fault, share float64, match func(testcluster.S3Request) bool) fault {
	return fault{name, func(c *cluster, r *rand.Rand) (string, func()) { return "everyone", c.failS3(r, f, share, match) }}
}

// crashAt kills a member at its next request to S3 of a kind, either before that takes effect or just after.
func crashAt(step string, choose chooser, method, folder string) fault {
	return fault{"crash " + step, func(c *cluster, r *rand.Rand) (string, func()) {
		m, after := choose(c, r), r.IntN(2) == 0
		f, once := map[bool]testcluster.Fault{false: testcluster.Refuse, true: testcluster.Abandon}[after], sync.Once{}
		return fmt.Sprintf("%s (after it took effect: %v)", m.name, after), m.s3.Inject(f, func(req testcluster.S3Request) (now bool) {
			if req.Method == method && strings.HasPrefix(req.Key, folder) {
				once.Do(func() {
					m.signal(syscall.SIGKILL, true)
					now = true
				})
			}
			return now
		})
	}}
}

// crashUnanswered kills a member whose commits have gone out, before it hears of them.
func crashUnanswered(_ *cluster, _ *rand.Rand, m *member) func() {
	var mends []func()
	for _, l := range m.out {
		mends = append(mends, l.cut(back, true))
	}
	return all(func() { m.signal(syscall.SIGKILL, true) }, all(mends...))
}

// deposeWithFollower freezes the leader until another has taken over, and leaves one node with no other metad to talk to.
func deposeWithFollower(c *cluster, r *rand.Rand, old *member) func() {
	var mends []func()
	for i, l := range pick(r, c.nodes).out {
		if c.metads[i] != old {
			mends = append(mends, l.cut(bothWays, true))
		}
	}
	defer old.freeze()()
	c.check(c.await(func(context.Context) error {
		if c.leader() == old {
			return fmt.Errorf("%s still leads", old.name)
		}
		return nil
	}))
	return all(mends...)
}

func wipeDisk(_ *cluster, _ *rand.Rand, m *member) func() {
	_ = os.RemoveAll(m.disk()) // It races with the node's writes.
	return func() {}
}

// diskMiB is the size of each node's own file system.
const diskMiB = 512

func fillDisk(c *cluster, _ *rand.Rand, m *member) func() {
	if !c.ownDisks {
		c.Log("no disk is filled: this machine allows no user namespaces")
		return func() {}
	}
	// Without a name, the file is nothing that the node could delete.
	f, err := os.CreateTemp(m.disk(), "")
	if err != nil {
		return func() {}
	}
	_ = os.Remove(f.Name())
	// A node that is just starting has not mounted its own disk yet. The file is then on the machine's, which must not be filled.
	for block, written := make([]byte, 1<<20), 0; err == nil && written <= diskMiB; written++ {
		_, err = f.Write(block)
	}
	return func() { f.Close() }
}

func isCached(path string) bool {
	return strings.Contains(path, "/cache/") || strings.Contains(path, "/indexes/")
}

// flipCached changes a byte in a fifth of the files in a node's caches.
func flipCached(_ *cluster, r *rand.Rand, m *member) func() {
	own := rand.New(rand.NewPCG(r.Uint64(), 0))
	_ = filepath.WalkDir(m.disk(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !isCached(path) || own.IntN(5) > 0 {
			return nil // Files come and go.
		}
		if f, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
			defer f.Close()
			size, _ := f.Seek(0, 2)
			at, b := own.Int64N(max(size, 1)), []byte{0}
			if _, err := f.ReadAt(b, at); err == nil {
				_, _ = f.WriteAt([]byte{b[0] ^ 1<<own.IntN(8)}, at)
			}
		}
		return nil
	})
	return func() {}
}

var faults = []fault{
	to(killNode, aNode, kill),
	to(killLeader, theLeader, kill),
	to("kill a member of etcd", anEtcd, kill),
	to("kill an engine", aNode, func(c *cluster, _ *rand.Rand, m *member) func() { return m.signalEngine(c.Context(), syscall.SIGKILL) }),
	to("freeze a node", aNode, func(c *cluster, _ *rand.Rand, m *member) func() {
		return all(m.signalEngine(c.Context(), syscall.SIGSTOP), m.freeze())
	}),
	to("freeze a node without its engine", aNode, freeze),
	to("freeze an engine", aNode, func(c *cluster, _ *rand.Rand, m *member) func() { return m.signalEngine(c.Context(), syscall.SIGSTOP) }),
	to("freeze the leader", theLeader, freeze),
	to("freeze a member of etcd", anEtcd, freeze),
	to("depose a leader that keeps a node", theLeader, deposeWithFollower),

	cutting("cut a node from metad", aNode, allOut),
	cutting("cut a node from one metad", aNode, oneOut),
	cutting("cut a node from other nodes", aNode, inbound),
	cutting("cut a node from S3", aNode, toS3),
	cutting("cut the leader from etcd", theLeader, allOut),
	cutting("cut the leader from a member of etcd", theLeader, oneOut),
	cutting("cut the leader from other metads", theLeader, inbound),
	cutting("cut the leader from S3", theLeader, toS3),
	cutting("cut a member of etcd from the others", anEtcd, inbound),
	cutting("cut the broker off", aNode, func(c *cluster, _ *rand.Rand, _ *member) []*link { return []*link{c.brokerLink} }),

	inS3("S3 refuses", testcluster.Refuse, 0.3, anyRequest),
	inS3("S3 stalls", testcluster.Stall, 0.1, anyRequest),
	inS3("S3 loses replies", testcluster.LoseReply, 0.3, anyRequest),
	inS3("S3 truncates bodies", testcluster.Truncate, 0.3, testcluster.Reads("")),
	inS3("S3 flips bytes of packs", testcluster.Flip, 0.3, testcluster.Reads(layout.Packs)),
	to("kill a node while S3 refuses", aNode, func(c *cluster, r *rand.Rand, m *member) func() {
		return all(c.failS3(r, testcluster.Refuse, 0.3, anyRequest), m.end(syscall.SIGKILL))
	}),

	to("wipe a disk", aNode, wipeDisk),
	to("fill a disk", aNode, fillDisk),
	to("flip bytes in a cache", aNode, flipCached),
	{"fill etcd", func(c *cluster, _ *rand.Rand) (string, func()) {
		c.check(c.await(func(ctx context.Context) error { return fillEtcd(ctx, c.etcd) }))
		return "etcd", func() { c.check(c.await(func(ctx context.Context) error { return emptyEtcd(ctx, c.etcd) })) }
	}},

	crashAt("on uploading a pack", aNode, http.MethodPut, layout.Packs),
	to("crash a node in its commits", aNode, crashUnanswered),
	to("crash the leader in its commits", theLeader, crashUnanswered),
	crashAt("on archiving the log", theLeader, http.MethodPut, layout.Segments),
	crashAt("on writing a manifest", theLeader, http.MethodPut, layout.Manifests),
	crashAt("on writing a checkpoint", theLeader, http.MethodPut, layout.Checkpoints),
	crashAt("on trimming the log", theLeader, http.MethodDelete, layout.Segments),
	crashAt("on trimming manifests", theLeader, http.MethodDelete, layout.Manifests),
	crashAt("on repacking", theLeader, http.MethodPut, layout.Packs),
	crashAt("on collecting a pack", theLeader, http.MethodDelete, layout.Packs),

	to("restart a node", aNode, func(_ *cluster, _ *rand.Rand, m *member) func() { return m.end(syscall.SIGTERM) }),
	{"scale out and in", func(c *cluster, _ *rand.Rand) (string, func()) {
		c.spareUp()
		return c.spare.name, func() { c.spareUp = c.spare.end(syscall.SIGTERM) }
	}},
}

// lasting is how long a fault stays. Most outlast a lease and a node's silence, and some every patience of a call's.
func lasting(r *rand.Rand) time.Duration {
	return time.Duration(pick(r, []int{1, 4, 6, 6, 8, 14})) * time.Second
}
