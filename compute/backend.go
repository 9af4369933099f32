package compute

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/tunnel"
	"github.com/tidehouse/tidehouse/compute/internal/command/systables"
	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/compute/internal/jobs"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/merge"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/mutate"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/publish"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/iceberg"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka/ingest"
	"github.com/tidehouse/tidehouse/compute/internal/read/datacache"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/read/functions"
	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	"github.com/tidehouse/tidehouse/compute/internal/read/lakerelay"
	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	"github.com/tidehouse/tidehouse/compute/internal/read/purge"
	"github.com/tidehouse/tidehouse/compute/internal/read/snapshot"
	"github.com/tidehouse/tidehouse/compute/internal/read/warm"
	"github.com/tidehouse/tidehouse/compute/internal/sql/builtin"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/compute/internal/write/dryrun"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/memlimit"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/watched"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// backendWait is how long a statement waits for the engine to start, or to start again.
	backendWait = 10 * time.Second
	// startTries lets a start survive the disk being wiped under it.
	startTries = 3
	// silentPings is how many in a row, two seconds apart, an engine may miss.
	silentPings = 5
)

var errWiped = errors.New("the node's folder was wiped")

// backend is the engine and all that depends on the node's disk. If either is lost, the whole is made anew.
type backend struct {
	alive     context.Context
	end       context.CancelCauseFunc
	engine    *engine.Engine
	mounts    *mount.Manager
	snapshots *snapshot.Registry
	pins      *exec.PinServer
	forDoor   *door.Backend
	gateway   *gateway.Gateway
	warmer    *warm.Warmer
	// rewriter rewrites parts for merges, mutations and inserts. merges counts what it has done for the first.
	rewriter *rewrite.Worker
	merges   *merge.Scheduler
	// witness is a file that is there as long as the disk has not been wiped.
	witness string
	// failing says that the engine runs, but cannot run a trivial query.
	failing atomic.Bool
}

// healthy reports whether the backend can serve, and ends it if its disk was wiped.
func (b *backend) healthy() bool {
	if _, err := os.Stat(b.witness); err != nil {
		b.end(errWiped)
	}
	return b.alive.Err() == nil
}

// takesWork reports whether a backend, which may be nil, can run another node's work now.
func (b *backend) takesWork() bool { return b != nil && b.healthy() && !b.failing.Load() }

// lostTo reports whether a failure came from losing the engine or its disk, and then ends the backend.
// The failure may show before the process is reaped, or before a wipe has reached the witness.
func (b *backend) lostTo(ctx context.Context, err error) bool {
	text := err.Error()
	switch {
	case strings.Contains(text, filepath.Dir(b.witness)) && (strings.Contains(strings.ToLower(text), "no such file") || cherr.Has(err, cherr.FileDoesNotExist)):
		b.end(errWiped)
	case errors.Is(err, engine.ErrUnreachable), errors.Is(err, mount.ErrNotLoaded):
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		watched.Receive(ctx, b.alive.Done())
	}
	return !b.healthy()
}

func (n *node) awaitBackend(ctx context.Context) (*backend, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, backendWait, door.ErrUnavailable)
	defer cancel()
	return n.backend.Await(ctx, func(b *backend) bool { return b != nil && b.healthy() })
}

func (n *node) backendForDoor(ctx context.Context) (*door.Backend, error) {
	b, err := n.awaitBackend(ctx)
	if err != nil {
		return nil, err
	}
	return b.forDoor, nil
}

func (n *node) backendLoop(ctx context.Context, key []byte) error {
	for failures := 0; ; {
		started, err := n.runBackend(ctx, key)
		if failures++; started {
			failures = 0
		}
		if ctx.Err() != nil || failures == startTries {
			return ignoreAfter(ctx, err)
		}
		n.log.Warn("starting the engine again", "reason", err)
	}
}

// runBackend serves from a fresh folder until the backend ends, and says why it did.
func (n *node) runBackend(ctx context.Context, key []byte) (started bool, err error) {
	b := &backend{}
	b.alive, b.end = context.WithCancelCause(ctx)
	defer b.end(nil)
	dir, release, err := claimDir(ctx, n.cfg.Dir)
	if err != nil {
		return false, err
	}
	defer release()
	b.witness = filepath.Join(dir, "witness")
	if err := os.WriteFile(b.witness, nil, 0o600); err != nil {
		return false, err
	}
	// An eighth of the budget is for parts' indexes and marks, the rest for the engine's cache of column data.
	indexBytes := n.cfg.CacheBytes / 8
	engineDir := filepath.Join(dir, "engine")
	g, err := gateway.Start(gateway.Config{
		Source: n.store, IndexDir: filepath.Join(dir, "indexes"), IndexBytes: indexBytes, EngineCache: engine.CacheFolderIn(engineDir), Log: n.log,
	})
	if err != nil {
		return false, err
	}
	defer g.Close()
	b.gateway = g
	lakes, err := lakerelay.Start()
	if err != nil {
		return false, err
	}
	defer lakes.Close()
	entrances := tunnel.NewEntrances(b.alive, n.secret, n.tls, n.log)
	defer entrances.Close()
	n.engineStarts.Add(1)
	e, err := n.startEngine(b.alive, entrances, engine.Config{
		Library: n.cfg.Engine, Dir: engineDir, Key: key, Extra: n.cfg.EngineConfig,
		MemoryBytes: memlimit.Divide(n.cfg.MemoryBytes).Engine, SpillBytes: n.cfg.SpillBytes, Budget: n.budget,
	})
	if err != nil {
		return false, err
	}
	defer e.Stop()
	cache := datacache.New(b.alive, e, g, n.cfg.CacheBytes-indexBytes, n.log)
	mounts := mount.NewManager(b.alive, mount.Config{Engine: e, Gateway: g, Cache: cache, Meta: n.meta, Log: n.log})
	defer mounts.Close()
	snapshots := snapshot.NewRegistry(b.alive, snapshot.Config{Engine: e, Mounts: mounts, Lakes: lakes, Log: n.log})
	defer snapshots.Close()
	views, err := builtin.Views(ctx, e)
	if err != nil {
		return false, err
	}
	resolver := &resolve.Resolver{Parser: parse.NewParser(e), Views: views}
	funcs, err := functions.Load(ctx, e)
	if err != nil {
		return false, err
	}
	splitMin := uint64(n.cfg.SplitMinBytes)
	system, err := systables.New(ctx, systables.Config{
		Node: n.cfg.ID, Engine: e, Meta: n.meta, Peers: n.cluster, Resolver: resolver, SplitMinBytes: splitMin,
	})
	if err != nil {
		return false, err
	}
	runner := exec.New(exec.Config{
		Node: n.cfg.ID, Engine: e, Meta: n.meta, Snapshots: snapshots, Mounts: mounts, Cache: cache, Peers: n.peers,
		Functions: funcs, System: system, Resolver: resolver, SplitMinBytes: splitMin, Log: n.log,
	})
	b.engine, b.mounts, b.snapshots = e, mounts, snapshots
	b.pins = exec.NewPinServer(b.alive, e.ID(), n.meta, funcs, snapshots)
	defer b.pins.Close()
	defaults, err := settings.LoadDefaults(ctx, e)
	if err != nil {
		return false, err
	}
	writer := scratch.New(e, n.store, g)
	defer writer.Close()
	worker := rewrite.New(rewrite.Config{
		Limits: rewrite.Limits{Threads: n.cfg.MergeThreads, ScratchBytes: uint64(n.cfg.MergeScratchBytes), MemoryBytes: uint64(n.cfg.MergeMemoryBytes)},
		Node:   n.cfg.ID, Runner: runner, Writer: writer,
		Functions: funcs, Resolver: resolver, SplitMinBytes: splitMin,
	})
	inserts := insert.New(insert.Config{
		Node: n.cfg.ID, SplitMinBytes: uint64(n.cfg.SplitMinBytes), Peers: n.peers, Functions: funcs,
		Engine: e, Meta: n.meta, Runner: runner, Writer: writer, Converter: worker, Queued: n.gate.Queued,
	})
	kafkaSink := &ingest.Sink{
		Engine: e, Meta: n.meta, Runner: runner, Writer: writer, Inserts: inserts, Resolver: resolver,
		DryRun: dryrun.Service{Engine: e, Runner: runner, Meta: n.meta},
	}
	icebergSink := &iceberg.Ingester{Engine: e, Meta: n.meta, Runner: runner, Inserts: inserts, Resolver: resolver}
	publisher := publish.Publisher{Engine: e, Meta: n.meta, Mounts: mounts, Log: n.log}
	handlers := door.Routes(door.Services{
		Node: n.cfg.ID, Started: n.self.Get().Started, Engine: e, Defaults: defaults, Meta: n.meta, Peers: n.peers, Cluster: n.cluster,
		Runner: runner, Inserts: inserts, Kafka: kafkaSink, Iceberg: icebergSink, Publisher: publisher,
	})
	b.forDoor = &door.Backend{
		Engine: e, Defaults: defaults, Resolver: resolver, Handlers: handlers, Inserts: inserts, Failing: b.failing.Load, LostTo: b.lostTo,
	}
	b.warmer = &warm.Warmer{
		Node: n.cfg.ID, Engine: e, Meta: n.meta, Snapshots: snapshots, Mounts: mounts, Cache: cache, Peers: n.peers, SplitMinBytes: splitMin,
	}
	b.rewriter = worker
	b.merges = &merge.Scheduler{Node: n.cfg.ID, Meta: n.meta, Rewriter: worker, Log: n.log}
	mutations := &mutate.Runner{Started: n.self.Get().Started, Meta: n.meta, Rewriter: worker, EngineLost: b.lostTo, Log: n.log}
	kinds := []jobs.Kind{
		b.merges.Kind(),
		mutations.Kind(),
		kafka.Source{Meta: n.meta, Board: &n.consumers, Sink: kafkaSink}.Kind(),
		iceberg.Source{Meta: n.meta, Sink: icebergSink}.Kind(),
		publisher.Kind(),
	}
	var working sync.WaitGroup
	purger := &purge.Purger{Meta: n.meta, Mounts: mounts, Cache: cache, Gateway: g, Log: n.log}
	working.Go(func() { purger.Run(b.alive) })
	working.Go(func() { entrances.CloseUnused(b.alive, e.Remotes) })
	stalls := &admission.StallWatcher{Gate: &n.gate, Budget: n.budget, Engine: admission.Engine{
		MemoryBytes: e.MemoryBytes(), Memory: e.MemoryByQuery, Starved: func() bool { return mounts.Starved() || b.failing.Load() },
	}}
	working.Go(func() { n.checkHealth(b) })
	working.Go(func() { stalls.Run(b.alive) })
	working.Go(func() { n.budget.LimitDisk(b.alive, &n.gate, e.SpilledBytes, e.SpillByQuery) })
	working.Go(func() { n.gate.LimitMemory(b.alive, e.MemoryByQuery) })
	working.Go(func() { jobs.Supervise(b.alive, n.meta, n.cfg.ID, kinds...) })
	defer working.Wait()
	defer inserts.Close()
	defer e.Stop() // First, since work may be waiting for it.
	n.backend.Set(b)
	n.update(func(m *storev1.Member) { m.Engine = e.ID() })
	n.log.Info("serving", "http", n.self.Get().Http)
	return true, b.watch()
}

// watch tends the backend until it ends, and ends it if the engine dies or hangs.
func (b *backend) watch() error {
	for silent := 0; b.healthy(); {
		select {
		case now := <-time.After(time.Second):
			b.snapshots.Evict()
			b.mounts.Evict(now)
			ctx, cancel := context.WithTimeout(b.alive, time.Second)
			if b.engine.Ping(ctx) == nil {
				silent = 0
			} else if silent++; silent == silentPings {
				b.end(errors.New("the engine stopped answering"))
			}
			cancel()
		case <-b.engine.Exited():
			b.end(errors.New("the engine died"))
		case <-b.alive.Done():
		}
	}
	return context.Cause(b.alive)
}

// claimDir locks the node's folder, clears what earlier runs left, and returns a new folder within it.
// The name is never used again, so an engine that is still dying cannot disturb the next.
func claimDir(ctx context.Context, root string) (dir string, release func(), err error) {
	if err := os.MkdirAll(root, 0o700); err != nil {
		return "", nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lock := flock.New(filepath.Join(root, "computed.lock"))
	if ok, err := lock.TryLockContext(ctx, 20*time.Millisecond); !ok {
		return "", nil, fmt.Errorf("cannot lock %s; is another node using it? (%w)", root, err)
	}
	entries, _ := os.ReadDir(root)
	for _, old := range entries {
		if layout.IsID(old.Name()) {
			_ = os.RemoveAll(filepath.Join(root, old.Name()))
		}
	}
	dir = filepath.Join(root, layout.NewID())
	release = func() {
		_ = os.RemoveAll(dir)
		_ = lock.Close()
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		release()
		return "", nil, err
	}
	return dir, release, nil
}
