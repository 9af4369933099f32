package door

import (
	"context"
	"errors"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// A table's mutations were checked against its definition, so a new definition must come after them. It takes a place in their
// queue, and later mutations wait for it. Waiting for an empty queue instead could take for ever.

// queueFormat is the stored format from which a definition can wait in the queue.
const queueFormat = 2

// errWaited means that a statement has waited for mutations to end, and is to be run anew. Nothing has been done.
var errWaited = errors.New("the statement has waited for mutations")

func (c *call) mayQueue() bool { return c.Meta.Format() >= queueFormat }

// redefine gives a table a definition under which its parts are still right, after the mutations that are pending now.
func (a *alteration) redefine(ctx context.Context, def *storev1.Table, description string, with ...*storev1.Op) error {
	if len(model.Pending(a.table.State)) == 0 {
		return a.commitViews(ctx, append(with, alterOp(def))...)
	}
	if a.lakeOf(def) != nil { // Its source must change in the same edit.
		return a.awaitMutations(ctx, a.table)
	}
	return a.mutate(ctx, &storev1.Mutation{Kind: storev1.MutationKind_MUTATION_KIND_REDEFINE, Table: def, Description: description}, with...)
}

// alterBeside returns the step that gives a table a definition at once, for a change that concerns none of its mutations.
// It waits only for a definition that is queued already.
func (c *call) alterBeside(ctx context.Context, table *meta.Table, def *storev1.Table) (*storev1.Op, error) {
	if model.Altering(table.State) || !c.mayQueue() && len(model.Pending(table.State)) > 0 {
		return nil, c.awaitMutations(ctx, table)
	}
	return &storev1.Op{Kind: &storev1.Op_AlterTable{AlterTable: &storev1.AlterTable{Table: def, BesideMutations: c.mayQueue()}}}, nil
}

// awaitMutations waits until the mutations that are pending in this version of a table have ended, and then asks for the
// statement to be run anew.
func (c *call) awaitMutations(ctx context.Context, table *meta.Table) error {
	pending := model.Pending(table.State)
	if len(pending) == 0 {
		return scope.ErrRace
	}
	c.Hold.Release()
	c.pass.Yield()
	_, err := c.Meta.Await(ctx, func(h *meta.Head) bool {
		t := h.ByID(table.Def.Id)
		return t == nil || !pendingBy(t, pending[len(pending)-1].Version)
	})
	if err != nil {
		return err
	}
	return errWaited
}

// pendingBy reports whether a mutation that was given at this version, or earlier, is still pending.
func pendingBy(t *meta.Table, version uint64) bool {
	return slices.ContainsFunc(model.Pending(t.State), func(m *storev1.Mutation) bool { return m.Version <= version })
}
