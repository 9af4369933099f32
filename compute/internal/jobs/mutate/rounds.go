package mutate

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// shortRound is a round so short that inserts may be made to wait for the next.
	shortRound = 2 * time.Second
	// maxRounds is how many commits of a mutation may be refused before it fails.
	maxRounds = 100
)

// run rewrites a mutation's parts and commits them in one edit. If parts have come or gone meanwhile, the commit is refused;
// the next round keeps the results that are still good, and rewrites only the rest. It returns nil if the mutation is no longer pending.
func (r *Runner) run(ctx context.Context, tableID, id string) error {
	hold := r.Meta.Hold()
	defer hold.Release()
	ticket := r.Meta.Begin(r.Meta.Known())
	defer ticket.Close()
	done := progress{examined: map[uint64]bool{}}
	var previous time.Duration
	for round := 1; ; round++ {
		began := time.Now()
		hold.Widen()
		head, err := r.Meta.Current(ctx)
		if err != nil {
			return err
		}
		t := head.ByID(tableID)
		m := firstPending(t, id)
		if m == nil {
			return nil
		}
		parts, err := r.Meta.AllParts(ctx, tableID, t.Buckets)
		if err != nil {
			return err
		}
		// After an error this node does all the work, in which running the commands reports it.
		inputs, err := r.Rewriter.InputsOf(ctx, head, t.Def, m)
		if err == nil {
			hold.Narrow(head, append(inputs.Tables, tableID)...)
		}
		work := &sharedWork{runner: r, ticket: ticket, head: head, table: t, mutation: m, inputs: inputs}
		changes, err := work.run(ctx, done.remaining(t.Def, m, parts))
		if err != nil {
			return err
		}
		done.add(changes)
		swap := r.Rewriter.Swap(cmp.Or(m.Table, t.Def), done.changes)
		swap.MutationId, swap.LastSeen = id, highestID(parts)
		err = ticket.Commit(ctx, &storev1.Op{Kind: &storev1.Op_SwapParts{SwapParts: swap}})
		if !meta.Outdated(err) {
			return err
		}
		if round == maxRounds {
			return cherr.From(err) // As a plain exception it ends the mutation, where a conflict would be tried again.
		}
		took := time.Since(began)
		if m.Table != nil && !model.Closed(t.State) && shouldClose(previous, took) {
			closing := &storev1.UpdateMutation{TableId: tableID, MutationId: id, State: storev1.MutationState_MUTATION_STATE_CLOSING}
			if err := r.update(ctx, closing); err != nil {
				return err
			}
		}
		previous = took
	}
}

// shouldClose reports whether an ALTER, which has to convert the parts of concurrent inserts too, should now make inserts wait.
// It does once a round is short, or once it is not catching up: the last round took over half as long as the previous one, if any.
func shouldClose(previous, last time.Duration) bool {
	return last < shortRound || previous > 0 && last > previous/2
}

// progress is what the rounds of a mutation have done so far. It is lost with the process, and another then starts afresh.
type progress struct {
	// changes are in the order of their sources, in which results must get their new sequences.
	changes []scratch.Change
	// examined has the ids of the parts that need no further rewriting, whether they were changed or not.
	examined map[uint64]bool
}

// remaining returns those of a table's present parts that have yet to be rewritten, and counts them as examined.
// It first drops each change that has lost a source, so that its other sources are rewritten anew.
func (p *progress) remaining(def *storev1.Table, m *storev1.Mutation, parts []*storev1.Part) (todo []*storev1.Part) {
	present := make(map[uint64]bool, len(parts))
	for _, part := range parts {
		present[part.Id] = true
	}
	p.changes = slices.DeleteFunc(p.changes, func(c scratch.Change) bool {
		lost := slices.ContainsFunc(c.Sources, func(source *storev1.Part) bool { return !present[source.Id] })
		for _, source := range c.Sources {
			p.examined[source.Id] = !lost
		}
		return lost
	})
	for _, part := range parts {
		if !p.examined[part.Id] && concerns(def, m, part) {
			todo = append(todo, part)
			p.examined[part.Id] = true
		}
	}
	return todo
}

func (p *progress) add(changes []scratch.Change) {
	p.changes = append(p.changes, changes...)
	slices.SortStableFunc(p.changes, func(a, b scratch.Change) int {
		return cmp.Compare(a.Sources[0].MinSequence, b.Sources[0].MinSequence)
	})
}

// concerns reports whether a mutation applies to a part. One that brings a new definition applies to all; any other,
// to those of its partition that were there and attached when it began.
func concerns(def *storev1.Table, m *storev1.Mutation, p *storev1.Part) bool {
	if m.Table != nil {
		return true
	}
	return !p.Detached && p.MinSequence <= m.LastSequence && (m.PartitionId == nil || model.InPartition(def, p, m.GetPartitionId()))
}

func highestID(parts []*storev1.Part) (id uint64) {
	for _, p := range parts {
		id = max(id, p.Id)
	}
	return id
}
