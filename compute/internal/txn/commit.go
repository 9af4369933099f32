package txn

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxRaces is how often a commit is tried again for other reasons than a used token.
const maxRaces = 5

// commit makes one edit of a transaction's steps, less the inserts whose tokens have been used. The same edit takes the
// transaction out of its session's record, so that of a COMMIT and a ROLLBACK on any two nodes only one succeeds.
func (k *Keeper) commit(ctx context.Context, t *transaction, resp *clusterv1.TransactResponse) error {
	defer t.hold.Release()
	ticket := k.Meta.Begin(k.Meta.Known())
	ticket.Adopt(t.packs)
	defer ticket.Close()
	for races := 0; ; {
		head, err := k.Meta.Current(ctx)
		if err != nil {
			return err
		}
		ops := slices.Concat(t.writes...)
		if t.session != "" {
			record := proto.CloneOf(head.Records.Sessions[t.session])
			if record.GetTransaction().GetId() != t.id {
				return cherr.New(cherr.InvalidTransaction, "The transaction has been rolled back, or its session closed")
			}
			if record.Transaction.Failed {
				return ErrFailed("one of its statements has failed")
			}
			record.Transaction = nil
			ops = append(ops, head.Records.PutSession(t.session, record))
		}
		if len(ops) > 0 {
			err = ticket.Commit(ctx, ops...)
		}
		switch at := statementOf(t.writes, meta.RefusedStep(err)); {
		case err == nil:
			resp.Version = max(head.Version, ticket.Committed)
			return nil
		case meta.Duplicate(err) && at >= 0:
			t.writes = slices.Delete(t.writes, at, at+1)
			resp.Duplicates++
		case meta.Outdated(err) && at < 0 && races < maxRaces:
			races++
		default:
			return err
		}
	}
}

// statementOf returns the index of the statement that a step of the edit came from, or -1.
func statementOf(writes [][]*storev1.Op, step int) int {
	for i := 0; i < len(writes) && step >= 0; i++ {
		if step -= len(writes[i]); step < 0 {
			return i
		}
	}
	return -1
}
