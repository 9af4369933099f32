// Package compute is one compute node, computed. It runs ClickHouse as a child process, serves SQL, and
// keeps nothing that cannot be had again from S3 and metad.
package compute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/door/session"
	"github.com/tidehouse/tidehouse/compute/internal/door/txn"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/buildid"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/memlimit"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	minCacheBytes = 16 << 20
	// maxLinger leaves most of the default DrainTimeout to the last statements.
	maxLinger = 10 * time.Second
)

// Config configures one node.
type Config struct {
	// ID is unique in the cluster. A process that starts with an id in use takes it over.
	ID string
	// Group names the node's compute group, by default "default". A statement runs on the nodes of one group.
	Group string
	// ReadOnly refuses changes, and leaves merges and Kafka to other nodes.
	ReadOnly bool
	// WarmTimeout bounds how long the node warms its caches before it takes buckets over; by default 15 s. If
	// negative, it does not.
	WarmTimeout time.Duration
	// Linger is how long a leaving node goes on taking statements once it is no longer ready: at least 200 ms, and at most 10 s.
	Linger time.Duration
	// DrainTimeout is how long a leaving node lets its statements run on; by default 25 s.
	DrainTimeout time.Duration
	// Dir holds caches and scratch files, in a folder that the node empties. It may be wiped at any time.
	Dir string
	// Metad lists the host:port of one or more metads.
	Metad []string
	// S3 is the same URL as metad's.
	S3 string
	// HTTP and Native are where SQL is served. Without a Password they must be loopback addresses.
	HTTP, Native string
	// Peer is where other nodes call this one and reach its engine. Without a Secret it must be a loopback address.
	Peer string
	// Advertise is the host at which others reach this node, if that is not the one that it listens on.
	Advertise string
	// Password is that of the SQL user "default". Secret is the cluster's, as given to metad.
	Password, Secret string
	// PasswordFile and SecretFile may take their places. Each line of one is a value that holds, and changes are followed.
	PasswordFile, SecretFile string
	// TLSCert and TLSKey, PEM files, turn TLS on for every port and for calls to metad and other nodes, whose
	// certificates must be signed by an authority in TLSCA, by default the system's, and name their host or else
	// TLSServerName. A changed file is used from the next connection on.
	TLSCert, TLSKey, TLSCA, TLSServerName string
	// Engine is the path of the engine's library, and EngineConfig that of an XML file of further settings, if any.
	Engine, EngineConfig string
	// CacheBytes bounds the caches of table data.
	CacheBytes int64
	// SplitMinBytes is the size from which a table is scanned on several nodes.
	SplitMinBytes int64
	// MergeThreads is how many merges and mutations run at once; by default 2. MergeScratchBytes is the disk
	// space for all of them, by default 16 GiB, and MergeMemoryBytes the memory for each merge, by default 4 GiB.
	MergeThreads                        int
	MergeScratchBytes, MergeMemoryBytes int64
	// SlowQuery is the time from which a statement is marked and logged as slow; by default a second. If negative, none is.
	SlowQuery time.Duration
	// Metrics, if set, is where Prometheus metrics are served, and to those who have the Secret, Go's profiles.
	Metrics string
	// MemoryBytes is for this process and its engine together; by default its control group's, or the machine's. Run bounds
	// the engine's share and what requests hold. SpillBytes is the disk space for what outgrows memory, by default 16 GiB.
	MemoryBytes, SpillBytes int64
	// MaxConcurrentQueries is how many statements run at once; by default one for each 64 MiB of memory, up to 100.
	// MaxQueuedQueries is how many more may wait, by default 1000.
	MaxConcurrentQueries, MaxQueuedQueries int
	// MaxConnections bounds those to HTTP and Native together; by default two for each MiB of memory, up to 4096.
	MaxConnections int
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Run serves until ctx ends or the node is drained. It then finishes its work, leaves the cluster and returns nil.
// A node starts its engine by running this program again, in which main is then never reached.
func Run(ctx context.Context, cfg Config) error {
	if err := cfg.check(); err != nil {
		return err
	}
	n := &node{cfg: cfg, log: cmp.Or(cfg.Logger, slog.Default()), poke: make(chan struct{}, 1)}
	n.gate.Slots, n.gate.Places = cfg.MaxConcurrentQueries, cfg.MaxQueuedQueries
	n.budget = admission.NewBudget(memlimit.Divide(cfg.MemoryBytes), cfg.Dir, cfg.SpillBytes)
	password, err := secret.Load(sqlclient.PasswordEnv, cfg.Password, cfg.PasswordFile, n.log)
	if err != nil {
		return err
	}
	if n.secret, err = secret.Load(rpc.SecretEnv, cfg.Secret, cfg.SecretFile, n.log); err != nil {
		return err
	}
	if n.tls, err = certs.LoadServer(certs.Files{Cert: cfg.TLSCert, Key: cfg.TLSKey, CA: cfg.TLSCA, ServerName: cfg.TLSServerName}, n.log); err != nil {
		return err
	}
	self := &storev1.Member{
		Id: cfg.ID, Started: time.Now().UnixNano(), Pid: int32(os.Getpid()), State: storev1.MemberState_MEMBER_STATE_JOINING, Group: cfg.Group, ReadOnly: cfg.ReadOnly,
		Build: buildid.Name(), NewestFormat: seal.Newest,
	}
	for _, port := range []struct {
		addr       string
		listener   *net.Listener
		advertised *string
	}{{cfg.HTTP, &n.http, &self.Http}, {cfg.Native, &n.native, &self.Native}, {cfg.Peer, &n.peer, &self.Peer}} {
		ln, err := net.Listen("tcp", port.addr)
		if err != nil {
			return err
		}
		defer ln.Close()
		*port.listener = ln
		if *port.advertised, err = rpc.Advertised(ln.Addr().String(), cfg.Advertise); err != nil {
			return err
		}
	}
	n.self.Set(self)
	n.wrapListeners()
	defer n.exit.Stop()
	if n.store, err = objstore.Open(ctx, cfg.S3); err != nil {
		return err
	}
	if n.meta, err = meta.Dial(cfg.Metad, n.secret, n.tls, n.store, n.store.Format); err != nil {
		return err
	}
	defer n.meta.Close()
	n.peers = peers.NewPool(n.secret, n.tls)
	defer n.peers.Close()
	n.cluster = &peers.Cluster{Node: cfg.ID, Local: n, Meta: n.meta, Pool: n.peers}
	n.sessions = &session.Keeper{Meta: n.meta, Node: n.cfg.ID}
	n.transactions = &txn.Keeper{Meta: n.meta, Node: n.cfg.ID}
	n.door = &door.Door{
		Node: cfg.ID, ReadOnlyGroup: n.readOnlyGroup(), Meta: n.meta, Activity: &n.activity, Gate: &n.gate, Sessions: n.sessions,
		Transactions: txn.Router{Keeper: n.transactions, Peers: n.peers}, Backend: n.backendForDoor, Log: n.log,
	}
	n.logins = door.NewLogins(n.meta, n.sessions, password)
	closeConsole, err := n.openConsole()
	if err != nil {
		return err
	}
	defer closeConsole()
	stop, err := n.observe()
	if err != nil {
		return err
	}
	defer stop()
	return n.run(ctx)
}

func (c *Config) check() (err error) {
	c.MergeThreads, c.MergeScratchBytes, c.MergeMemoryBytes = cmp.Or(c.MergeThreads, 2), cmp.Or(c.MergeScratchBytes, 16<<30), cmp.Or(c.MergeMemoryBytes, 4<<30)
	c.Group, c.WarmTimeout = cmp.Or(c.Group, model.DefaultGroup), cmp.Or(c.WarmTimeout, 15*time.Second)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 25*time.Second)
	if err := model.CheckGroup(c.Group); err != nil {
		return err
	}
	switch {
	case c.ID == "" || c.Dir == "" || c.Engine == "":
		return errors.New("a node needs an id, a folder and an engine")
	case c.CacheBytes < minCacheBytes || min(c.SplitMinBytes, int64(c.MergeThreads), c.MergeScratchBytes, c.MergeMemoryBytes) < 0:
		return fmt.Errorf("the cache must have at least %d bytes, and sizes cannot be negative", minCacheBytes)
	case c.DrainTimeout <= c.Linger:
		return errors.New("a node must have longer to drain than it lingers")
	case c.Linger > maxLinger:
		return fmt.Errorf("a node can linger for at most %v", maxLinger)
	case c.Password+c.PasswordFile == "" && (!rpc.IsLoopback(c.HTTP) || !rpc.IsLoopback(c.Native)):
		return errors.New("SQL would be served on an address that is not loopback: set TIDEHOUSE_PASSWORD to allow that")
	case c.Secret+c.SecretFile == "" && !rpc.IsLoopback(c.Peer):
		return fmt.Errorf("%s is not a loopback address: set %s to listen on it", c.Peer, rpc.SecretEnv)
	}
	if err := c.checkLimits(); err != nil {
		return err
	}
	if c.Engine, err = filepath.Abs(c.Engine); err != nil {
		return err
	}
	c.Dir, err = filepath.Abs(c.Dir)
	return err
}
