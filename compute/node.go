package compute

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/api/console"
	"github.com/tidehouse/tidehouse/compute/internal/api/httpapi"
	"github.com/tidehouse/tidehouse/compute/internal/api/nativeapi"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/tunnel"
	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/door/session"
	"github.com/tidehouse/tidehouse/compute/internal/door/txn"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/observe/monitor"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// lingerFor lets requests that were routed here just before the node began to drain arrive.
const lingerFor = 200 * time.Millisecond

// node is a running compute node.
type node struct {
	clusterv1.UnimplementedPeerServiceServer
	cfg                Config
	log                *slog.Logger
	http, native, peer net.Listener
	tls                *certs.Source
	secret             secret.Set
	exit               *tunnel.Exit
	store              *objstore.Store
	meta               *meta.Client
	peers              *peers.Pool
	cluster            *peers.Cluster
	sessions           *session.Keeper
	transactions       *txn.Keeper
	door               *door.Door
	logins             *door.Logins
	console            *console.Console
	activity           activity.Log
	consumers          kafka.Board
	monitor            *monitor.Monitor
	engineStarts       atomic.Uint64
	gate               admission.Gate
	budget             *admission.Budget

	self      watched.Value[*storev1.Member]
	loaded    watched.Value[uint64] // the epoch whose buckets are loaded
	prepared  watched.Value[uint64] // the epoch for whose next owners the node is ready
	warmUntil time.Time             // ends the warming for the handover under way; placementLoop's alone
	poke      chan struct{}         // asks for a heartbeat now
	backend   watched.Value[*backend]
}

func (n *node) run(stop context.Context) error {
	key, err := n.join(stop)
	if err != nil {
		return ignoreAfter(stop, err)
	}
	// Work goes on after stop ends, until the node has drained.
	alive, end := context.WithCancelCause(context.WithoutCancel(stop))
	var workers sync.WaitGroup
	for _, loop := range []func(context.Context) error{
		n.heartbeatLoop, n.placementLoop, n.peersLoop,
		func(ctx context.Context) error { n.meta.Follow(ctx); return nil },
		func(ctx context.Context) error { n.meta.FollowPlacement(ctx); return nil },
		func(ctx context.Context) error { n.meta.KeepLoaded(ctx); return nil },
		func(ctx context.Context) error { n.monitor.Run(ctx); return nil },
		func(ctx context.Context) error { n.sessions.Run(ctx); return nil },
		func(ctx context.Context) error { n.transactions.Run(ctx); return nil },
		func(ctx context.Context) error { return n.backendLoop(ctx, key) },
	} {
		workers.Go(func() { end(loop(alive)) })
	}
	conns := &admission.Connections{Max: n.cfg.MaxConnections}
	web := httpapi.NewServer(&httpapi.Handler{Node: n, Name: n.cfg.ID, Console: n.console, Budget: n.budget, Hosts: n.cfg.hosts()}, conns)
	web.RegisterOnShutdown(n.console.Leave)
	web.ErrorLog = slog.NewLogLogger(n.log.Handler(), slog.LevelWarn)
	calls := rpc.NewServer(n.secret)
	clusterv1.RegisterPeerServiceServer(calls, n)
	workers.Go(func() { _ = web.Serve(n.http) })
	workers.Go(func() { _ = calls.Serve(n.peer) })
	native := nativeapi.NewServer(n, n.cfg.ID, conns, n.log)
	native.Budget = n.budget
	workers.Go(func() { native.Serve(alive, n.native) })

	if n.awaitDrain(alive, stop) {
		ctx, cancel := context.WithTimeout(alive, n.cfg.DrainTimeout)
		defer cancel()
		n.announceDrain(ctx)
		native.Drain()
		_ = web.Shutdown(ctx) // Its own queries first, since they may still need to pin.
		native.Wait(ctx)
		n.awaitHandover(ctx)
		defer context.AfterFunc(ctx, calls.Stop)()
		calls.GracefulStop()
	}
	err = context.Cause(alive)
	end(nil)
	web.Close()
	calls.Stop()
	workers.Wait()
	n.leave(context.WithoutCancel(stop))
	return err
}

// ignoreAfter takes an error for a clean stop, if one was asked for.
func ignoreAfter(stop context.Context, err error) error {
	select {
	case <-stop.Done():
		return nil
	default:
		return err
	}
}

// Ready reports whether the node should be sent statements.
func (n *node) Ready() bool {
	b := n.backend.Get()
	return b != nil && b.alive.Err() == nil && !b.failing.Load() && n.state(n.meta.Placement.Get()) == storev1.MemberState_MEMBER_STATE_READY
}

// readOnlyGroup returns the node's group if the node is read-only.
func (n *node) readOnlyGroup() string {
	if n.cfg.ReadOnly {
		return n.cfg.Group
	}
	return ""
}

// Login checks a user's password. An empty name stands for "default".
func (n *node) Login(ctx context.Context, user, password string) (*door.Client, error) {
	return n.logins.Login(ctx, user, password)
}

// Logout ends a connected client's session.
func (n *node) Logout(ctx context.Context, c *door.Client) { n.logins.Logout(ctx, c) }

// Execute runs a statement.
func (n *node) Execute(ctx context.Context, req door.Request) error { return n.door.Execute(ctx, req) }

// Engine waits for the node's engine to run.
func (n *node) Engine(ctx context.Context) (*engine.Engine, error) {
	b, err := n.awaitBackend(ctx)
	if err != nil {
		return nil, err
	}
	return b.engine, nil
}

// Pin serves another node's query.
func (n *node) Pin(stream exec.PinStream) error {
	b := n.backend.Get()
	if !b.takesWork() {
		return status.Error(codes.Unavailable, "its engine is not running")
	}
	return b.pins.Serve(stream)
}

// Transact serves a statement that has reached another node than its transaction's.
func (n *node) Transact(ctx context.Context, req *clusterv1.TransactRequest) (*clusterv1.TransactResponse, error) {
	return n.transactions.Transact(ctx, req), nil
}

// Produce does this node's share of another's insert from files.
func (n *node) Produce(ctx context.Context, req *clusterv1.ProduceRequest) (*clusterv1.ProduceResponse, error) {
	b := n.backend.Get()
	if !b.takesWork() {
		return nil, status.Error(codes.Unavailable, "its engine is not running")
	}
	return n.door.Produce(ctx, b.forDoor, req), nil
}

// Mutate does a task of another node's mutation. A node that is leaving finishes its tasks, and takes no more.
func (n *node) Mutate(ctx context.Context, req *clusterv1.MutateRequest) (*clusterv1.MutateResponse, error) {
	b := n.backend.Get()
	if !b.takesWork() || !n.Ready() || n.cfg.ReadOnly {
		return nil, status.Error(codes.FailedPrecondition, "it is not ready to write")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(b.alive, cancel)()
	return b.mutations.Serve(ctx, req)
}

// Consumers tells another node what this one reads from Kafka.
func (n *node) Consumers(_ context.Context, req *clusterv1.ConsumersRequest) (*clusterv1.ConsumersResponse, error) {
	return &clusterv1.ConsumersResponse{List: n.consumers.List(req)}, nil
}
