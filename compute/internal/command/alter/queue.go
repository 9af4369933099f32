package alter

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// These bound the ending of a killed statement's mutation.
const (
	killTimeout = 30 * time.Second
	killTries   = 3
)

// Queue commits changes in order with a table's pending mutations.
//
// Those were checked against the table's definition, so a new definition must come after them. It takes a place in their queue, and
// later mutations wait for it. Waiting for an empty queue instead could take for ever.
type Queue struct {
	Meta *meta.Client
	// Node and NodeStarted name this process, which runs the mutations that it queues for as long as it lives.
	Node        string
	NodeStarted int64
}

// mustWait reports whether a change can be committed only once a table's pending mutations have ended.
func mustWait(state *storev1.TableState, redefines bool, format uint32) bool {
	return model.Altering(state) || redefines && !seal.QueuedDefinitions.In(format) && len(model.Pending(state)) > 0
}

// BesideMutations returns the step that gives a table a definition at once, for a change that concerns none of its mutations.
// It returns nil if the statement must first wait for those, as it must for a definition that is queued already.
func BesideMutations(table *meta.Table, def *storev1.Table, format uint32) *storev1.Op {
	if mustWait(table.State, true, format) {
		return nil
	}
	step := model.AlterStep(def)
	step.GetAlterTable().BesideMutations = seal.QueuedDefinitions.In(format)
	return step
}

// Redefine gives a table a definition under which its parts are still right, after the mutations that are pending now.
// The other steps are committed at once.
func (q Queue) Redefine(
	ctx context.Context, req command.Request, table *meta.Table, def *storev1.Table, description string, with ...*storev1.Op,
) (command.Result, error) {
	if len(model.Pending(table.State)) == 0 {
		return command.Result{}, CommitViews(ctx, q.Meta, req.Head, append(with, model.AlterStep(def))...)
	}
	if icebergSource(req.Head, def) != nil { // The source must change in the same edit as its view, which the queue cannot do.
		return command.Result{WaitFor: table}, nil
	}
	m := &storev1.Mutation{Kind: storev1.MutationKind_MUTATION_KIND_REDEFINE, Table: def, Description: description}
	return q.Mutate(ctx, req, table, m, with...)
}

// Mutate commits a mutation after other steps, and waits for its end unless it is for the background. The mutation goes on if the
// client leaves, and on another node if this one does. It ends if the statement is killed.
func (q Queue) Mutate(
	ctx context.Context, req command.Request, table *meta.Table, m *storev1.Mutation, with ...*storev1.Op,
) (command.Result, error) {
	format := q.Meta.Format()
	if mustWait(table.State, m.Table != nil, format) {
		return command.Result{WaitFor: table}, nil
	}
	m.Id, m.Node, m.NodeStarted = layout.NewID(), q.Node, q.NodeStarted
	begin := &storev1.BeginMutation{
		TableId: table.Def.Id, SchemaVersion: table.Def.SchemaVersion, Mutation: m, BehindOthers: seal.QueuedDefinitions.In(format),
	}
	if err := q.Meta.Commit(ctx, req.Head, append(with, &storev1.Op{Kind: &storev1.Op_BeginMutation{BeginMutation: begin}})...); err != nil {
		return command.Result{}, err
	}
	req.Hold.Release() // Waiting needs neither a version nor a slot.
	req.Pass.Yield()
	w := &watch{tableID: table.Def.Id, mutationID: m.Id}
	// A statement for the background returns as soon as this node knows of the mutation, and so has been woken to run it.
	_, err := q.Meta.Await(ctx, func(h *meta.Head) bool { return m.Background || w.hasEnded(h) })
	if m.Background {
		return command.Result{}, nil
	}
	if err != nil && wasKilled(req.Entry) {
		err = q.kill(ctx, w, err)
	}
	return command.Result{}, endError(w.latest, wasKilled(req.Entry), err)
}

// watch follows one mutation through the versions of the catalog.
type watch struct {
	tableID, mutationID string
	// latest is the mutation in the last version seen, or nil if that does not have it.
	latest *storev1.Mutation
}

func (w *watch) hasEnded(h *meta.Head) bool {
	w.latest = nil
	if t := h.ByID(w.tableID); t != nil {
		if i := slices.IndexFunc(t.State.GetMutations(), func(m *storev1.Mutation) bool { return m.Id == w.mutationID }); i >= 0 {
			w.latest = t.State.Mutations[i]
		}
	}
	return w.latest == nil || !model.IsPending(w.latest)
}

// wasKilled tells KILL QUERY from a client that has left, and from a time limit.
func wasKilled(entry *activity.Entry) (killed bool) {
	entry.Note(func(q *clusterv1.Query) { killed = q.Cancelled })
	return killed
}

// kill ends the mutation of a statement whose wait KILL QUERY has cut short with this error. The watch then shows which came
// first: the kill, or the mutation's commit.
func (q Queue) kill(ctx context.Context, w *watch, err error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
	defer cancel()
	defer q.Meta.Hold().Release()
	kill := &storev1.UpdateMutation{TableId: w.tableID, MutationId: w.mutationID, State: storev1.MutationState_MUTATION_STATE_KILLED}
	for tries := 0; ; tries++ {
		head, failure := q.Meta.Current(ctx)
		switch {
		case failure != nil:
			return failure
		case w.hasEnded(head):
			return nil
		case tries == killTries:
			return err
		}
		err = q.Meta.Commit(ctx, head, &storev1.Op{Kind: &storev1.Op_UpdateMutation{UpdateMutation: kill}})
	}
}

// endError returns what a statement reports for its mutation as it was last seen, which may be nil. waitErr is why it stopped
// waiting early, if it did.
func endError(m *storev1.Mutation, statementKilled bool, waitErr error) error {
	switch state := m.GetState(); {
	case state == storev1.MutationState_MUTATION_STATE_DONE:
		return nil
	case state == storev1.MutationState_MUTATION_STATE_FAILED && m.Kind == storev1.MutationKind_MUTATION_KIND_OPTIMIZE:
		return &cherr.Error{Code: cherr.Code(m.ErrorCode), Status: http.StatusInternalServerError, Text: m.Error}
	case state == storev1.MutationState_MUTATION_STATE_FAILED:
		return cherr.New(cherr.Unfinished, "Mutation %s failed and changed nothing: '%s'", model.MutationName(m), m.Error)
	case state == storev1.MutationState_MUTATION_STATE_KILLED && statementKilled:
		return cherr.New(cherr.QueryWasCancelled, "Query was cancelled. Mutation %s was killed and changed nothing", model.MutationName(m))
	case state == storev1.MutationState_MUTATION_STATE_KILLED:
		return cherr.New(cherr.Unfinished, "Mutation %s was killed and changed nothing", model.MutationName(m))
	case waitErr != nil:
		return cherr.New(cherr.Unfinished, "The mutation goes on, but cannot be waited for; see system.mutations: %v", waitErr)
	}
	return cherr.New(cherr.Unfinished, "The mutation's outcome is not known: its table was dropped, or has had too many since")
}
