// Package mutate runs mutations: UPDATE, DELETE, OPTIMIZE, and the ALTERs that rewrite parts. A mutation has no cursor.
// All its new parts appear in the one edit that ends it, which the catalog accepts only while it is the first one pending.
//
// One node runs a mutation. It cuts the work into tasks, which the nodes of its group do for it, and commits what they return.
package mutate

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/jobs"
	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	firstRetry, longestRetry = 500 * time.Millisecond, 3 * time.Second
	// maxFailures is how often in a row a mutation may fail for a passing reason, such as an outage of S3, before it is given up.
	maxFailures = 10
	// maxErrorBytes bounds the error that the catalog keeps.
	maxErrorBytes = 4096
)

// Runner runs the mutations that fall to one process, and tasks of those that fall to others.
type Runner struct {
	// Node is this node's id. Started tells this process from earlier ones of the node.
	Node     string
	Started  int64
	Meta     *meta.Client
	Peers    *peers.Pool
	Rewriter *rewrite.Worker
	// EngineLost reports whether a failure came from losing the engine or its disk, and so is not the mutation's.
	EngineLost func(context.Context, error) bool
	Log        *slog.Logger
}

// Kind has a job for the first pending mutation of each table. It stops when that ends, is killed or passes to another node.
func (r *Runner) Kind() jobs.Kind {
	return jobs.Kind{Wanted: r.wanted, EveryVersion: true, FirstRetry: firstRetry, LongestRetry: longestRetry}
}

func (r *Runner) wanted(s jobs.State) (wanted []jobs.Job) {
	for t := range s.Head.Unordered() {
		m := assigned(s, r.Started, t)
		if m == nil {
			continue
		}
		wanted = append(wanted, jobs.Job{
			ID:     m.Id,
			Pass:   func(ctx context.Context) (time.Duration, error) { return r.pass(ctx, t.Def.Id, m.Id) },
			Failed: func(ctx context.Context, f jobs.Failure) { r.failed(ctx, t.Def, m.Id, f) },
		})
	}
	return wanted
}

// assigned returns the mutation that a process should be running on a table, or nil. A mutation falls to the process that
// took its statement, and once that has gone, to the worker that owns the table's first bucket.
func assigned(s jobs.State, started int64, t *meta.Table) *storev1.Mutation {
	pending := model.Pending(t.State)
	if len(pending) == 0 || t.Def.Detached {
		return nil
	}
	m := pending[0]
	switch {
	case m.Background && model.MergesStopped(s.Head.Switches, t.State):
		return nil
	case m.Node == s.Node && m.NodeStarted == started:
		return m
	case meta.Member(s.Placement, m.Node).GetStarted() == m.NodeStarted:
		return nil
	}
	owners := meta.Map(s.Placement, s.Node, len(t.Buckets)).GetOwners()
	if len(owners) > 0 && owners[0] == s.Node && meta.IsWorker(s.Placement, s.Node) {
		return m
	}
	return nil
}

// pass runs a mutation to its commit, and then has the node learn of that, which stops the job and wakes the waiting statement.
func (r *Runner) pass(ctx context.Context, tableID, id string) (time.Duration, error) {
	if err := r.run(ctx, tableID, id); err != nil {
		return 0, err
	}
	_, err := r.Meta.Current(ctx)
	return firstRetry, err
}

// failed ends a mutation with its error, unless another try may succeed.
func (r *Runner) failed(ctx context.Context, def *storev1.Table, id string, f jobs.Failure) {
	err := f.Err
	if (isPermanent(err) || f.Count >= maxFailures) && !r.EngineLost(ctx, err) && ctx.Err() == nil {
		exception := cherr.From(err)
		text := strings.ToValidUTF8(rewrite.UserText(exception.Text, def), "\uFFFD")
		err = r.update(ctx, &storev1.UpdateMutation{
			TableId: def.Id, MutationId: id, State: storev1.MutationState_MUTATION_STATE_FAILED,
			ErrorCode: int32(exception.Code), Error: strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], ""),
		})
	}
	if err != nil && ctx.Err() == nil {
		r.Log.Warn("trying a mutation again", "database", def.Database, "table", def.Name, "error", err)
	}
}

// isPermanent reports whether a mutation would fail in the same way again.
func isPermanent(err error) bool {
	if errors.Is(err, seal.ErrCorrupt) || errors.Is(err, objstore.ErrNotFound) {
		return true
	}
	return errors.As(err, new(*cherr.Error)) && !cherr.Has(err, cherr.S3Error, cherr.NetworkError, cherr.UnknownStatusOfInsert)
}

// update commits a mutation's new state, and has the node learn of it. One that has ended already is left as it is.
func (r *Runner) update(ctx context.Context, op *storev1.UpdateMutation) error {
	defer r.Meta.Hold().Release()
	err := r.Meta.Commit(ctx, r.Meta.Known(), &storev1.Op{Kind: &storev1.Op_UpdateMutation{UpdateMutation: op}})
	head, unknown := r.Meta.Current(ctx)
	if meta.Outdated(err) && unknown == nil && firstPending(head.ByID(op.TableId), op.MutationId) == nil {
		return nil
	}
	return err
}

// firstPending returns a table's first pending mutation if that has this id, and otherwise nil. The table may be nil.
func firstPending(t *meta.Table, id string) *storev1.Mutation {
	if t == nil {
		return nil
	}
	if pending := model.Pending(t.State); len(pending) > 0 && pending[0].Id == id {
		return pending[0]
	}
	return nil
}
