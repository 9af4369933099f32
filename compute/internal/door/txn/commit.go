package txn

import (
	"bytes"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxRaces is how often a commit is tried again for other reasons than a repeated insert.
const maxRaces = 5

// commit makes one edit of a transaction's steps, less the inserts that repeat earlier ones. The same edit takes the
// transaction out of its session's record, so that of a COMMIT and a ROLLBACK on any two nodes only one succeeds.
func (k *Keeper) commit(ctx context.Context, t *transaction, resp *clusterv1.TransactResponse) error {
	defer t.hold.Release()
	head, err := k.Meta.Current(ctx) // On a node that has been frozen, a ticket from an older version may have expired.
	ticket := k.Meta.Begin(k.Meta.Known())
	ticket.Adopt(t.packs)
	defer ticket.Close()
	for races := 0; err == nil; head, err = k.Meta.Current(ctx) {
		ops := slices.Concat(t.writes...)
		if t.session != "" {
			record := proto.CloneOf(head.Records.Sessions[t.session])
			if record.GetTransaction().GetId() != t.id {
				return cherr.New(cherr.InvalidTransaction, "The transaction has been rolled back, or its session closed")
			}
			if record.Transaction.Failed {
				return ErrFailed("one of its statements has failed")
			}
			record.Transaction, record.LastCommitted = nil, new(true)
			ops = append(ops, head.Records.PutSession(t.session, record))
		}
		if len(ops) > 0 {
			err = ticket.Commit(ctx, ops...)
		}
		switch at := statementOf(t.writes, meta.RefusedStep(err)); {
		case err == nil:
			resp.Version = max(head.Version, ticket.Committed)
			return nil
		case meta.RepeatsOf(err) != nil && at >= 0:
			// What earlier statements have removed is forgotten by then, so the rows that are left out are still there.
			if t.writes[at] = meta.RepeatsOf(err).NewSteps(t.writes[at]); t.writes[at] == nil {
				t.writes = slices.Delete(t.writes, at, at+1)
			}
			resp.Duplicates++
		case meta.Duplicate(err) && at >= 0 && refills(t.writes, at):
			return cherr.New(cherr.InvalidTransaction, "The transaction removes a partition and fills it with an insert whose token has been used, "+
				"as when it has been committed before. It changed nothing, since leaving that insert out would lose its rows")
		case meta.Duplicate(err) && at >= 0:
			t.writes = slices.Delete(t.writes, at, at+1)
			resp.Duplicates++
		case meta.Outdated(err) && at < 0 && races < maxRaces:
			races++
		default:
			return err
		}
	}
	return err
}

// refills reports whether the insert at an index, which has a token, writes to a partition that earlier statements
// remove. Those before another insert with that token do not count, since that one has put the rows back.
func refills(writes [][]*storev1.Op, at int) bool {
	insert := writes[at]
	token := insert[0].GetUseToken()
	for _, op := range slices.Backward(slices.Concat(writes[:at]...)) {
		if used := op.GetUseToken(); used.GetTableId() == token.TableId && bytes.Equal(used.Token.Hash, token.Token.Hash) {
			break
		}
		if move := op.GetMoveParts(); move != nil && !move.Keep && slices.ContainsFunc(insert, func(op *storev1.Op) bool { return overlap(move, op.GetAddParts()) }) {
			return true
		}
	}
	return false
}

// overlap reports whether a step selects a partition that another, which may be nil, adds to.
func overlap(move *storev1.MoveParts, add *storev1.AddParts) bool {
	return add.GetTableId() == move.TableId && slices.ContainsFunc(add.Parts, func(p *storev1.Part) bool {
		return move.PartitionId == nil || p.UserPartitionId == move.GetPartitionId() || p.PartitionId == move.GetPartitionId()
	})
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
