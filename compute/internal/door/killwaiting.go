package door

import (
	"context"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// These bound the ending of a killed statement's mutation.
const (
	killTimeout = 30 * time.Second
	killTries   = 3
)

// wasKilled tells KILL QUERY from a client that has left, and from a time limit.
func (c *call) wasKilled() (killed bool) {
	c.Entry.Note(func(q *clusterv1.Query) { killed = q.Cancelled })
	return killed
}

// awaitMutation waits until isOver holds for the statement's own mutation. If the statement is killed meanwhile, so is the
// mutation, and isOver then sees which came first: that, or its commit.
func (c *call) awaitMutation(ctx context.Context, tableID string, m *storev1.Mutation, isOver func(*meta.Head) bool) error {
	_, err := c.Meta.Await(ctx, isOver)
	if err == nil || m.Background || !c.wasKilled() {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
	defer cancel()
	defer c.Meta.Hold().Release()
	kill := &storev1.UpdateMutation{TableId: tableID, MutationId: m.Id, State: storev1.MutationState_MUTATION_STATE_KILLED}
	for tries := 0; ; tries++ {
		head, failure := c.Meta.Current(ctx)
		switch {
		case failure != nil:
			return failure
		case isOver(head):
			return nil
		case tries == killTries:
			return err
		}
		err = c.Meta.Commit(ctx, head, &storev1.Op{Kind: &storev1.Op_UpdateMutation{UpdateMutation: kill}})
	}
}
