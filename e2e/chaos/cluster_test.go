package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	steadyNodes = 3
	topic       = "events"
	partitions  = 3
	// maxSkew keeps any clock within what S3 accepts of a signature.
	maxSkew = 600
)

// cluster is every part, each pair of them joined by a link.
type cluster struct {
	*testing.T
	lab *testcluster.Lab

	etcds, metads, nodes []*member
	// spare is a node that runs only while the cluster is scaled out.
	spare   *member
	spareUp func()
	broker  *kfake.Cluster
	// brokerLink is what nodes reach the broker by.
	brokerLink *link
	storage    testcluster.Storage
	etcd       *clientv3.Client
	// ownDisks says that each node has a small file system to itself.
	ownDisks bool
	// stop ends all processes.
	stop func()
}

func (c *cluster) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) await(condition func(context.Context) error) error {
	return testcluster.Await(c.Context(), func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return condition(ctx)
	})
}

func (c *cluster) freeAddr() (addr string) {
	c.check(testcluster.FreeAddrs(&addr))
	return addr
}

func (c *cluster) link(name, listen, target string) *link {
	l, err := newLink(name, listen, target)
	c.check(err)
	c.Cleanup(l.close)
	return l
}

// startCluster runs binary. Each member's clock is off by its own amount, if the binary can do that.
func startCluster(t *testing.T, binary string, r *rand.Rand) *cluster {
	lab, err := testcluster.NewLabWith(t.Context(), binary)
	c := &cluster{T: t, lab: lab, ownDisks: exec.Command("unshare", "-rm", "mount", "-t", "tmpfs", "none", os.TempDir()).Run() == nil}
	c.check(err)
	lab.UseMemory()
	t.Cleanup(func() { c.check(lab.Close()) })
	minio, err := lab.MinIO(t.Context())
	c.check(err)
	c.storage = minio.NewStorage()
	c.addBroker()
	c.addEtcd()
	for i := range 3 {
		c.addMetad(i, r)
	}
	for i := range steadyNodes + 1 {
		c.addNode(i, r)
	}
	c.nodes, c.spare = c.nodes[:steadyNodes], c.nodes[steadyNodes]
	c.spareUp = c.spare.hold()

	ctx, cancel := context.WithCancel(t.Context())
	var keepers sync.WaitGroup
	c.stop = func() {
		cancel()
		keepers.Wait()
	}
	t.Cleanup(c.stop)
	for _, m := range c.members() {
		keepers.Go(func() { m.keep(ctx, func(err error) { t.Error(err) }) })
	}
	for _, n := range c.nodes {
		c.check(c.await(testcluster.Endpoint{Addr: n.addr}.Ping))
	}
	return c
}

func (c *cluster) members() []*member {
	return slices.Concat(c.etcds, c.metads, c.nodes, []*member{c.spare})
}

// linkedListener listens at one address and names another, at which a link leads to it.
type linkedListener struct {
	net.Listener
	addr net.Addr
}

func (l linkedListener) Addr() net.Addr { return l.addr }

func (c *cluster) addBroker() {
	var err error
	c.broker, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, topic), kfake.ListenFn(func(network, _ string) (net.Listener, error) {
		ln, err := net.Listen(network, "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		c.brokerLink = c.link("the broker", "127.0.0.1:0", ln.Addr().String())
		return linkedListener{ln, c.brokerLink.Addr()}, nil
	}))
	c.check(err)
	c.Cleanup(c.broker.Close)
}

func (c *cluster) addEtcd() {
	self, err := os.Executable()
	c.check(err)
	var peers, endpoints []string
	for i := range 3 {
		m := &member{name: fmt.Sprint("etcd-", i), addr: c.freeAddr()}
		m.in = c.link("etcd's other members to "+m.name, "127.0.0.1:0", c.freeAddr())
		c.etcds, peers, endpoints = append(c.etcds, m), append(peers, m.name+"=http://"+m.in.Addr().String()), append(endpoints, m.addr)
	}
	for _, m := range c.etcds {
		m.dir, err = c.lab.Folder(m.name)
		c.check(err)
		file := m.dir + ".yaml"
		c.check(os.WriteFile(file, fmt.Appendf(nil, etcdConfig, m.name, m.dir, m.addr, m.in.target, m.in.Addr(), strings.Join(peers, ",")), 0o600))
		m.launch = func() (*testcluster.Process, error) { return c.lab.StartProgram(self, nil, etcdRole, file) }
	}
	c.etcd, err = clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()})
	c.check(err)
	c.Cleanup(func() { c.etcd.Close() })
}

// wire gives a member its links: to S3, to servers, and from its fellows to its address own. Since it can advertise only
// another host, that last one listens at the same port of another loopback address. It returns the member's environment,
// its flags for all that, and the addresses at which it finds the servers.
func (c *cluster) wire(m *member, own, host string, servers []*member, r *rand.Rand) (env, flags, addrs []string) {
	var err error
	m.s3, err = testcluster.NewProxy(c.storage)
	c.check(err)
	c.Cleanup(func() { m.s3.Close() })
	m.s3Link = c.link(m.name+" to S3", "127.0.0.1:0", m.s3.Storage.Addr)
	storage := c.storage
	storage.Addr = m.s3Link.Addr().String()
	m.metrics = c.freeAddr()
	_, port, _ := net.SplitHostPort(own)
	m.in = c.link("its fellows to "+m.name, net.JoinHostPort(host, port), own)
	for _, server := range servers {
		l := c.link(m.name+" to "+server.name, "127.0.0.1:0", server.addr)
		m.out, addrs = append(m.out, l), append(addrs, l.Addr().String())
	}
	return append(storage.Env(), fmt.Sprint(skewEnv, "=", r.IntN(2*maxSkew)-maxSkew)), []string{"--s3", storage.URL(), "--advertise", host, "--metrics", m.metrics}, addrs
}

func (c *cluster) addMetad(i int, r *rand.Rand) {
	m := &member{name: fmt.Sprint("metad-", i), addr: c.freeAddr()}
	env, flags, etcds := c.wire(m, m.addr, fmt.Sprint("127.0.1.", 1+i), c.etcds, r)
	args := slices.Concat([]string{
		"metad", "--listen", m.addr, "--etcd", "http://" + strings.Join(etcds, ",http://"), "--retention", "5s", "--checkpoint-every", "2s",
	}, flags)
	m.launch = func() (*testcluster.Process, error) { return c.lab.Start(env, args...) }
	c.metads = append(c.metads, m)
}

func (c *cluster) addNode(i int, r *rand.Rand) {
	m, peer := &member{name: fmt.Sprint("node-", i), addr: c.freeAddr()}, c.freeAddr()
	var err error
	m.dir, err = c.lab.Folder(m.name)
	c.check(err)
	env, flags, metads := c.wire(m, peer, fmt.Sprint("127.0.2.", 1+i), c.metads, r)
	command := slices.Concat([]string{
		c.lab.Binary, "computed", "--id", m.name, "--dir", m.dir, "--metad", strings.Join(metads, ","), "--http", m.addr, "--native", "127.0.0.1:0",
		"--peer", peer, "--split-min-bytes", "0", "--cache-bytes", "64MiB", "--memory-bytes", "2GiB",
	}, flags)
	if c.ownDisks { // In a namespace of its own, the file system goes with the process.
		script := fmt.Sprintf(`mount -t tmpfs -o size=%dm none "$0" && exec "$@"`, diskMiB)
		command = slices.Concat([]string{"unshare", "-rm", "sh", "-c", script, m.dir}, command)
	}
	m.launch = func() (*testcluster.Process, error) { return c.lab.StartProgram(command[0], env, command[1:]...) }
	c.nodes = append(c.nodes, m)
}

// disk is a node's folder as the node sees it.
func (m *member) disk() string { return filepath.Join(fmt.Sprintf("/proc/%d/root", m.pid()), m.dir) }

// leader returns the metad that has won the election.
func (c *cluster) leader() (leader *member) {
	c.check(c.await(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		reply, err := c.etcd.Get(ctx, "/tidehouse/leader/", clientv3.WithFirstCreate()...)
		if err != nil {
			return err
		}
		for _, m := range c.metads {
			if len(reply.Kvs) > 0 && string(reply.Kvs[0].Value) == m.in.Addr().String() {
				leader = m
				return nil
			}
		}
		return errors.New("no metad leads")
	}))
	return leader
}
