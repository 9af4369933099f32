package compute

import (
	"context"
	"path/filepath"
	"slices"
	"sync"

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
	"github.com/tidehouse/tidehouse/internal/memlimit"
)

// assembly wires a backend together, from the lowest layer to the highest. Its fields are what later steps need of earlier ones.
type assembly struct {
	node     *node
	backend  *backend
	splitMin uint64

	lakes     *lakerelay.Relay
	entrances *tunnel.Entrances
	cache     *datacache.Cache

	defaults  settings.Defaults
	resolver  *resolve.Resolver
	functions *functions.Registry
	runner    *exec.Runner

	inserts *insert.Pipeline
	kafka   *ingest.Sink
	iceberg *iceberg.Ingester

	loops   sync.WaitGroup
	closers []func()
}

// onClose adds to what close does. The last to be added comes first.
func (a *assembly) onClose(closers ...func()) { a.closers = append(a.closers, closers...) }

// close ends all that has been started, and waits for it. The engine goes first, since work may be waiting for it.
func (a *assembly) close() {
	a.backend.end(nil)
	if e := a.backend.engine; e != nil {
		e.Stop()
	}
	for _, closer := range slices.Backward(a.closers) {
		closer()
	}
}

// startEngine starts the engine, after the loopback servers by which it reaches S3, lakes and other nodes.
func (a *assembly) startEngine(dir string, key []byte) (err error) {
	n, b := a.node, a.backend
	// An eighth of the budget is for parts' indexes and marks, the rest for the engine's cache of column data.
	indexBytes, engineDir := n.cfg.CacheBytes/8, filepath.Join(dir, "engine")
	b.gateway, err = gateway.Start(gateway.Config{
		Source: n.store, IndexDir: filepath.Join(dir, "indexes"), IndexBytes: indexBytes, EngineCache: engine.CacheFolderIn(engineDir),
		Log: n.log,
	})
	if err != nil {
		return err
	}
	a.onClose(b.gateway.Close)
	if a.lakes, err = lakerelay.Start(); err != nil {
		return err
	}
	a.entrances = tunnel.NewEntrances(b.alive, n.secret, n.tls, n.log)
	a.onClose(a.lakes.Close, a.entrances.Close)
	n.engineStarts.Add(1)
	b.engine, err = n.startEngine(b.alive, a.entrances, engine.Config{
		Library: n.cfg.Engine, Dir: engineDir, Key: key, Extra: n.cfg.EngineConfig,
		MemoryBytes: memlimit.Divide(n.cfg.MemoryBytes).Engine, SpillBytes: n.cfg.SpillBytes, Budget: n.budget,
	})
	if err != nil {
		return err
	}
	a.cache = datacache.New(b.alive, b.engine, b.gateway, n.cfg.CacheBytes-indexBytes, n.log)
	return nil
}

// addReading asks the engine what it has built in, and adds all that a query passes through.
func (a *assembly) addReading(ctx context.Context) error {
	n, b, e := a.node, a.backend, a.backend.engine
	views, err := builtin.Views(ctx, e)
	if err != nil {
		return err
	}
	if a.defaults, err = settings.LoadDefaults(ctx, e); err != nil {
		return err
	}
	if a.functions, err = functions.Load(ctx, e); err != nil {
		return err
	}
	a.resolver = &resolve.Resolver{Parser: parse.NewParser(e), Views: views}
	system, err := systables.New(ctx, systables.Config{
		Node: n.cfg.ID, Engine: e, Meta: n.meta, Peers: n.cluster, Resolver: a.resolver, SplitMinBytes: a.splitMin,
	})
	if err != nil {
		return err
	}
	b.mounts = mount.NewManager(b.alive, mount.Config{Engine: e, Gateway: b.gateway, Cache: a.cache, Meta: n.meta, Log: n.log})
	b.snapshots = snapshot.NewRegistry(b.alive, snapshot.Config{Engine: e, Mounts: b.mounts, Lakes: a.lakes, Log: n.log})
	b.pins = exec.NewPinServer(b.alive, e, n.meta, a.functions, b.snapshots)
	a.onClose(b.mounts.Close, b.snapshots.Close, b.pins.Close)
	a.runner = exec.New(exec.Config{
		Node: n.cfg.ID, Engine: e, Meta: n.meta, Snapshots: b.snapshots, Mounts: b.mounts, Cache: a.cache, Peers: n.peers,
		Functions: a.functions, System: system, Resolver: a.resolver, SplitMinBytes: a.splitMin, Log: n.log,
	})
	b.warmer = &warm.Warmer{
		Node: n.cfg.ID, Engine: e, Meta: n.meta, Snapshots: b.snapshots, Mounts: b.mounts, Cache: a.cache, Peers: n.peers,
		SplitMinBytes: a.splitMin,
	}
	return nil
}

// addWriting adds what makes parts, and what both jobs and statements use of sources and publications.
func (a *assembly) addWriting() {
	n, b, e := a.node, a.backend, a.backend.engine
	writer := scratch.New(e, n.store, b.gateway)
	limits := rewrite.Limits{
		Threads: n.cfg.MergeThreads, ScratchBytes: uint64(n.cfg.MergeScratchBytes), MemoryBytes: uint64(n.cfg.MergeMemoryBytes),
	}
	b.rewriter = rewrite.New(rewrite.Config{
		Limits: limits, Node: n.cfg.ID, Runner: a.runner, Writer: writer, Functions: a.functions, Resolver: a.resolver,
		SplitMinBytes: a.splitMin,
	})
	b.merges = &merge.Scheduler{Node: n.cfg.ID, Meta: n.meta, Rewriter: b.rewriter, Log: n.log}
	b.mutations = &mutate.Runner{
		Node: n.cfg.ID, Started: n.self.Get().Started, Meta: n.meta, Peers: n.peers, Rewriter: b.rewriter, EngineLost: b.lostTo, Log: n.log,
	}
	a.inserts = insert.New(insert.Config{
		Node: n.cfg.ID, SplitMinBytes: a.splitMin, Peers: n.peers, Functions: a.functions,
		Engine: e, Meta: n.meta, Runner: a.runner, Writer: writer, Converter: b.rewriter, Queued: n.gate.Queued,
	})
	// The loops end in between: jobs may be waiting for the pipeline, and use the writer.
	a.onClose(writer.Close, a.loops.Wait, a.inserts.Close)
	a.kafka = &ingest.Sink{
		Engine: e, Meta: n.meta, Runner: a.runner, Writer: writer, Inserts: a.inserts, Resolver: a.resolver,
		DryRun: dryrun.Service{Engine: e, Runner: a.runner, Meta: n.meta},
	}
	a.iceberg = &iceberg.Ingester{Engine: e, Meta: n.meta, Runner: a.runner, Inserts: a.inserts, Resolver: a.resolver}
	b.publisher = publish.Publisher{
		Node: n.cfg.ID, SplitMinBytes: a.splitMin, Peers: n.peers, Engine: e, Meta: n.meta, Mounts: b.mounts, Log: n.log,
	}
}

// addHandlers adds what the door needs to run statements.
func (a *assembly) addHandlers() {
	n, b := a.node, a.backend
	handlers := door.Routes(door.Services{
		Node: n.cfg.ID, Started: n.self.Get().Started, Engine: b.engine, Defaults: a.defaults, Meta: n.meta, Peers: n.peers,
		Cluster: n.cluster, Runner: a.runner, Inserts: a.inserts, Kafka: a.kafka, Iceberg: a.iceberg, Publisher: b.publisher,
		Rewriter: b.rewriter,
	})
	b.forDoor = &door.Backend{
		Engine: b.engine, Defaults: a.defaults, Resolver: a.resolver, Handlers: handlers, Inserts: a.inserts,
		Failing: b.failing.Load, LostTo: b.lostTo,
	}
}

// startLoops starts the jobs, and the loops that tend the node. They end with the backend.
func (a *assembly) startLoops() {
	n, b, e := a.node, a.backend, a.backend.engine
	kinds := []jobs.Kind{
		b.merges.Kind(),
		b.mutations.Kind(),
		kafka.Source{Meta: n.meta, Board: &n.consumers, Sink: a.kafka}.Kind(),
		iceberg.Source{Meta: n.meta, Sink: a.iceberg}.Kind(),
		b.publisher.Kind(),
	}
	purger := &purge.Purger{Meta: n.meta, Mounts: b.mounts, Cache: a.cache, Gateway: b.gateway, Log: n.log}
	stalls := &admission.StallWatcher{Gate: &n.gate, Budget: n.budget, Engine: admission.Engine{
		MemoryBytes: e.MemoryBytes(), Memory: e.MemoryByQuery, Starved: func() bool { return b.mounts.Starved() || b.failing.Load() },
	}}
	a.loops.Go(func() { jobs.Supervise(b.alive, n.meta, n.cfg.ID, kinds...) })
	a.loops.Go(func() { purger.Run(b.alive) })
	a.loops.Go(func() { a.entrances.CloseUnused(b.alive, e.Remotes) })
	a.loops.Go(func() { n.checkHealth(b) })
	a.loops.Go(func() { stalls.Run(b.alive) })
	a.loops.Go(func() { n.budget.LimitDisk(b.alive, &n.gate, e.SpilledBytes, e.SpillByQuery) })
	a.loops.Go(func() { n.gate.LimitMemory(b.alive, e.MemoryByQuery) })
}
