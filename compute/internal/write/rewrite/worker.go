// Package rewrite makes new parts of given ones: it merges them, builds their skip indexes, or runs ALTER commands on them.
// The engine does that on local copies in a scratch table. The caller chooses the parts, and commits the results.
package rewrite

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/read/functions"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Limits caps what rewriting parts may take of a node.
type Limits struct {
	// Threads is how many tasks run at once. Background work leaves one of them free, if there are several.
	Threads int
	// ScratchBytes is the disk space for all tasks' sources and results.
	ScratchBytes uint64
	// MemoryBytes is the memory for each task.
	MemoryBytes uint64
}

// TaskBytes is the most that one task's sources may weigh. Its results take as much again.
func (l Limits) TaskBytes() uint64 { return l.ScratchBytes / 2 / uint64(l.Threads) }

// Config is what a Worker works with.
type Config struct {
	Limits
	// Node is the id under which Running lists the tasks.
	Node      string
	Runner    *exec.Runner
	Functions *functions.Registry
	// Resolver binds the names in SQL to a version of the catalog.
	Resolver *resolve.Resolver
	// SplitMinBytes is the size from which a table is read in shares on several nodes.
	SplitMinBytes uint64
	Writer        *scratch.Writer
}

// Worker rewrites parts within one node's limits. It is safe for concurrent use.
type Worker struct {
	Config
	slots chan struct{}

	mu      sync.Mutex
	running map[*clusterv1.Merge]bool
}

// New returns a worker.
func New(cfg Config) *Worker {
	return &Worker{Config: cfg, slots: make(chan struct{}, cfg.Threads), running: map[*clusterv1.Merge]bool{}}
}

// Running lists the tasks under way.
func (w *Worker) Running() []*clusterv1.Merge {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.running))
}

// task is parts to be rewritten in one workspace.
type task struct {
	def      *storev1.Table
	name     string // of the workspace's table
	parts    []*storev1.Part
	mutation bool
}

// workFunc changes the parts in a scratch table, and uploads the results.
type workFunc func(context.Context, *scratch.Workspace) ([]scratch.Change, error)

// do waits for a free thread, loads the task's parts into a scratch table, and calls work with that.
func (w *Worker) do(ctx context.Context, t task, work workFunc) ([]scratch.Change, error) {
	select {
	case w.slots <- struct{}{}:
		defer func() { <-w.slots }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	m := &clusterv1.Merge{
		Node: w.Node, TableId: t.def.Id, PartitionId: t.parts[0].UserPartitionId,
		Bytes: BytesOf(t.parts), UnixMillis: time.Now().UnixMilli(), Mutation: t.mutation,
	}
	for _, p := range t.parts {
		m.Parts = append(m.Parts, model.PartName(p))
		m.Rows += p.Rows
	}
	w.mu.Lock()
	w.running[m] = true
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.running, m)
	}()
	ws, err := w.Writer.Load(ctx, t.def, t.name, t.parts)
	if err != nil {
		return nil, err
	}
	defer ws.Close()
	var limiter sync.WaitGroup
	defer limiter.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limiter.Go(func() { cancel(ws.LimitMemory(ctx, w.MemoryBytes)) })
	changes, err := work(ctx, ws)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return changes, err
}

func paramsOf(commands *storev1.Commands) url.Values {
	params := url.Values{}
	for name, value := range commands.GetParams() {
		params.Set(name, value)
	}
	return params
}

// Swap returns the step that commits changes to a table with this definition.
func (w *Worker) Swap(def *storev1.Table, changes []scratch.Change) *storev1.SwapParts {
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
