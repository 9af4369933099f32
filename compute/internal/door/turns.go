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

// errWaited means that a statement has waited for mutations to end, and is to be run anew. Nothing has been done.
var errWaited = errors.New("the statement has waited for mutations")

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
