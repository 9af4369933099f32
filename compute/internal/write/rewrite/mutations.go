package rewrite

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/internal/watched"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// An ALTER chases the inserts that go on beside it. It closes the table to them once a round is this
	// short, or takes over half as long as the one before.
	shortRound  = 2 * time.Second
	giveUpRound = 100
	// maxTries is how often a mutation is begun anew after failures that are not its own.
	maxTries = 10
)

// mutationLoop runs the first pending mutation of each table for which that falls to this node, and stops
// one that has been killed or has passed to another.
func (w *Worker) mutationLoop(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	running := map[string]context.CancelFunc{}
	for ctx.Err() == nil {
		committed := w.Meta.Changed()
		placement, placed := w.Meta.Placement.Watch()
		head, mine := w.Meta.Known(), map[string]bool{}
		for t := range head.Unordered() {
			m := w.next(head, t, placement)
			if m == nil || t.Def.Detached {
				continue
			}
			if mine[m.Id] = true; running[m.Id] == nil {
				run, stop := context.WithCancel(ctx)
				running[m.Id] = stop
				wg.Go(func() { w.see(run, t.Def, m.Id) })
			}
		}
		for id, stop := range running {
			if !mine[id] {
				stop()
				delete(running, id)
			}
		}
		select {
		case <-committed:
		case <-placed:
		case <-ctx.Done():
		}
	}
}

// next returns the mutation that this process should be running on a table, if any. It falls to the process
// that took the statement, and once that has gone, to the worker that owns the table's first bucket.
func (w *Worker) next(head *meta.Head, t *meta.Table, p *storev1.Placement) *storev1.Mutation {
	pending := model.Pending(t.State)
	if len(pending) == 0 || pending[0].Background && model.MergesStopped(head.Switches, t.State) {
		return nil
	}
	m := pending[0]
	if m.Node == w.Node && m.NodeStarted == w.Started {
		return m
	}
	owners := meta.Map(p, w.Node, len(t.Buckets)).GetOwners()
	if meta.Member(p, m.Node).GetStarted() != m.NodeStarted && len(owners) > 0 && owners[0] == w.Node && meta.Works(p, w.Node) {
		return m
	}
	return nil
}

// see sees a mutation through, to its commit or to its error. It ends early only with ctx.
func (w *Worker) see(ctx context.Context, def *storev1.Table, id string) {
	for tries := 1; ctx.Err() == nil; tries++ {
		err := w.mutate(ctx, def.Id, id)
		if err != nil && (ownFault(err) || tries >= maxTries) && !w.Lost(ctx, err) && ctx.Err() == nil {
			e := cherr.From(err)
			text := strings.ToValidUTF8(engine.Unmask(strings.ReplaceAll(e.Text, workName, def.Name), nil, def.Database), "\uFFFD")
			err = w.update(ctx, &storev1.UpdateMutation{
				TableId: def.Id, MutationId: id, State: storev1.MutationState_MUTATION_STATE_FAILED, ErrorCode: int32(e.Code), Error: text[:min(len(text), 4096)],
			})
		}
		if _, refresh := w.Meta.Current(ctx); err == nil && refresh == nil {
			return
		}
		if watched.Receive(ctx, time.After(time.Duration(min(tries, maxTries))*500*time.Millisecond)) {
			w.Log.Warn("trying a mutation again", "database", def.Database, "table", def.Name, "error", err)
		}
	}
}

// ownFault reports whether a mutation would fail in the same way again.
func ownFault(err error) bool {
	var exception *cherr.Error
	return errors.Is(err, seal.ErrCorrupt) || errors.Is(err, objstore.ErrNotFound) ||
		errors.As(err, &exception) && !cherr.Has(err, cherr.S3Error, cherr.NetworkError, cherr.UnknownStatusOfInsert)
}

func (w *Worker) update(ctx context.Context, op *storev1.UpdateMutation) error {
	op.Error = strings.ToValidUTF8(op.Error, "")
	defer w.Meta.Hold().Release()
	err := w.Meta.Commit(ctx, w.Meta.Known(), &storev1.Op{Kind: &storev1.Op_UpdateMutation{UpdateMutation: op}})
	if head, refresh := w.Meta.Current(ctx); meta.Outdated(err) && refresh == nil && first(head.ByID(op.TableId), op.MutationId) == nil {
		return nil // It has ended already.
	}
	return err
}

// first returns a table's first pending mutation, if it has this id.
func first(t *meta.Table, id string) *storev1.Mutation {
	if t != nil {
		if pending := model.Pending(t.State); len(pending) > 0 && pending[0].Id == id {
			return pending[0]
		}
	}
	return nil
}

// mutate rewrites a mutation's parts and commits them in one edit. If parts have come or gone meanwhile, it
// keeps what is still good and does the rest. It returns nil if the mutation is no longer pending.
func (w *Worker) mutate(ctx context.Context, tableID, id string) error {
	hold := w.Meta.Hold()
	defer hold.Release()
	ticket := w.Meta.Begin(w.Meta.Known())
	defer ticket.Close()
	var changes []scratch.Change
	var took time.Duration
	seen := map[uint64]bool{}
	for round := 1; ; round++ {
		began := time.Now()
		hold.Widen()
		head, err := w.Meta.Current(ctx)
		if err != nil {
			return err
		}
		t := head.ByID(tableID)
		m := first(t, id)
		if m == nil {
			return nil
		}
		parts, err := w.Meta.AllParts(ctx, tableID, t.Buckets)
		if err != nil {
			return err
		}
		w.narrow(hold, head, t.Def, m)
		changes = stillGood(changes, parts, seen)
		todo, lastSeen := pendingParts(t.Def, m, parts, seen)
		more, err := w.rewrite(ctx, ticket, head, t.Def, m, todo)
		if err != nil {
			return err
		}
		// Results that get new sequences must get them in their sources' order.
		changes = append(changes, more...)
		slices.SortStableFunc(changes, func(a, b scratch.Change) int { return cmp.Compare(a.Sources[0].MinSequence, b.Sources[0].MinSequence) })
		op := w.swap(cmp.Or(m.Table, t.Def), changes)
		op.MutationId, op.LastSeen = id, lastSeen
		if err := ticket.Commit(ctx, opOf(op)); !meta.Outdated(err) || round == giveUpRound {
			return err
		}
		last := took
		took = time.Since(began)
		if m.Table != nil && !model.Closed(t.State) && (took < shortRound || round > 1 && took > last/2) {
			if err := w.update(ctx, &storev1.UpdateMutation{TableId: tableID, MutationId: id, State: storev1.MutationState_MUTATION_STATE_CLOSING}); err != nil {
				return err
			}
		}
	}
}

// narrow makes a hold keep only a mutation's table and those that its commands read.
func (w *Worker) narrow(hold *meta.Hold, head *meta.Head, def *storev1.Table, m *storev1.Mutation) {
	tables := []string{def.Id}
	if m.Commands.GetSql() != "" {
		s, err := statementOf(head, def, m.Commands, m.Commands.Sql)
		var q *resolve.Query
		if err == nil {
			q, err = resolve.Analyze(s, resolve.CatalogAt(head, w.Views))
		}
		if err != nil {
			return // Running them will report it.
		}
		tables = append(tables, q.TableIDs()...)
	}
	hold.Narrow(head, tables...)
}

// stillGood drops the changes that have lost a source, and takes their other sources out of seen.
func stillGood(changes []scratch.Change, parts []*storev1.Part, seen map[uint64]bool) []scratch.Change {
	present := make(map[uint64]bool, len(parts))
	for _, p := range parts {
		present[p.Id] = true
	}
	return slices.DeleteFunc(changes, func(c scratch.Change) bool {
		lost := slices.ContainsFunc(c.Sources, func(p *storev1.Part) bool { return !present[p.Id] })
		for _, p := range c.Sources {
			seen[p.Id] = !lost
		}
		return lost
	})
}

// pendingParts returns the parts that a mutation has yet to look at, which it adds to seen, and the highest
// part id. A new definition concerns every part; anything else, those that were there and readable when it began.
func pendingParts(def *storev1.Table, m *storev1.Mutation, parts []*storev1.Part, seen map[uint64]bool) (todo []*storev1.Part, lastID uint64) {
	for _, p := range parts {
		lastID = max(lastID, p.Id)
		concerned := !p.Detached && p.MinSequence <= m.LastSequence && (m.PartitionId == nil || model.InPartition(def, p, m.GetPartitionId()))
		if !seen[p.Id] && (concerned || m.Table != nil) {
			todo, seen[p.Id] = append(todo, p), true
		}
	}
	return todo, lastID
}
