// Package rewrite rewrites committed parts: merges, TTL and skip indexes for the buckets that a node owns,
// and the mutations that it has been given. The engine does the work on local copies; a commit swaps the
// results in, or is refused if anything that they rely on has changed. Who does the work never matters for safety.
package rewrite

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/read/functions"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Limits caps what rewriting parts may take of a node.
type Limits struct {
	// Threads is how many jobs run at once. Background work leaves one of them free, if there are several.
	Threads int
	// ScratchBytes is the disk space for all jobs' sources and results.
	ScratchBytes uint64
	// MemoryBytes is the memory for each job.
	MemoryBytes uint64
}

// jobBytes is the most that one job's sources may weigh. Its results take as much again.
func (l Limits) jobBytes() uint64 { return l.ScratchBytes / 2 / uint64(l.Threads) }

// Config is what a Worker works with.
type Config struct {
	Limits
	// Node and Started name the process.
	Node      string
	Started   int64
	Meta      *meta.Client
	Runner    *exec.Runner
	Functions *functions.Registry
	// Views are the engine's own, such as those of information_schema.
	Views []*meta.Table
	// SplitMinBytes is the size from which a table is read in shares on several nodes.
	SplitMinBytes uint64
	Writer        *scratch.Writer
	// Lost reports whether a failure came from losing the engine or its disk, and so is not the job's.
	Lost func(context.Context, error) bool
	Log  *slog.Logger
}

// Worker does one node's share. It is safe for concurrent use.
type Worker struct {
	Config
	// Jobs counts the background work, and the size of the parts that it has replaced.
	Jobs  struct{ Committed, Failed, Bytes atomic.Uint64 }
	slots chan struct{}

	mu      sync.Mutex
	running map[*clusterv1.Merge]bool
	// resting has the parts that are being worked on, or whose last job failed, and until when.
	resting map[partKey]time.Time
}

type partKey struct {
	table string
	id    uint64
}

// New returns a worker.
func New(cfg Config) *Worker {
	return &Worker{Config: cfg, slots: make(chan struct{}, cfg.Threads), running: map[*clusterv1.Merge]bool{}, resting: map[partKey]time.Time{}}
}

// Run works until ctx ends.
func (w *Worker) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for range max(1, w.Threads-1) {
		wg.Go(func() { w.mergeLoop(ctx) })
	}
	w.mutationLoop(ctx)
	wg.Wait()
}

// Running lists the jobs under way.
func (w *Worker) Running() []*clusterv1.Merge {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.running))
}

// job is parts to be rewritten in one workspace.
type job struct {
	def      *storev1.Table
	name     string // of the workspace's table
	parts    []*storev1.Part
	mutation bool
}

// do waits for a free thread, loads the job's parts and lets work on them.
func (w *Worker) do(ctx context.Context, j job, work func(context.Context, *scratch.Workspace) ([]scratch.Change, error)) ([]scratch.Change, error) {
	select {
	case w.slots <- struct{}{}:
		defer func() { <-w.slots }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	m := &clusterv1.Merge{
		Node: w.Node, TableId: j.def.Id, PartitionId: j.parts[0].UserPartitionId, Bytes: bytesOf(j.parts), UnixMillis: time.Now().UnixMilli(), Mutation: j.mutation,
	}
	for _, p := range j.parts {
		m.Parts, m.Rows = append(m.Parts, model.PartName(p)), m.Rows+p.Rows
	}
	w.mu.Lock()
	w.running[m] = true
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.running, m)
	}()
	ws, err := w.Writer.Load(ctx, j.def, j.name, j.parts)
	if err != nil {
		return nil, err
	}
	defer ws.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(ws.LimitMemory(ctx, w.MemoryBytes)) }()
	changes, err := work(ctx, ws)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return changes, err
}

// merge makes one part of each run. The runs are of different partitions.
func (w *Worker) merge(ctx context.Context, ticket *meta.Ticket, def *storev1.Table, runs [][]*storev1.Part, commands *storev1.Commands) ([]scratch.Change, error) {
	params := paramsOf(commands)
	return w.do(ctx, job{def: def, name: def.Name, parts: slices.Concat(runs...)}, func(ctx context.Context, ws *scratch.Workspace) ([]scratch.Change, error) {
		began := time.Now().Unix()
		if err := ws.Merge(ctx, commands.GetSql(), params); err != nil {
			return nil, err
		}
		changes, err := ws.Collect(ctx, ticket, def)
		if err == nil && len(changes) != len(runs) {
			err = fmt.Errorf("the engine merged %d runs of parts into %d", len(runs), len(changes))
		}
		for _, c := range changes {
			for _, result := range c.Results {
				noteApplied(result, c.Sources, began)
			}
		}
		return changes, err
	})
}

func paramsOf(commands *storev1.Commands) url.Values {
	params := url.Values{}
	for name, value := range commands.GetParams() {
		params.Set(name, value)
	}
	return params
}

// swap returns the step that commits changes.
func (w *Worker) swap(def *storev1.Table, changes []scratch.Change) *storev1.SwapParts {
	op := &storev1.SwapParts{TableId: def.Id, SchemaVersion: def.SchemaVersion}
	if len(def.BucketKey) == 0 {
		op.FillBytes = &w.SplitMinBytes
	}
	for _, c := range changes {
		for _, p := range c.Sources {
			op.Removed = append(op.Removed, p.Id)
		}
		op.Added = append(op.Added, c.Results...)
	}
	return op
}

func opOf(swap *storev1.SwapParts) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_SwapParts{SwapParts: swap}}
}
