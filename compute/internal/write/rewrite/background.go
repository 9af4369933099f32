package rewrite

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/watched"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// lookEvery also lets parts gather, so that frequent small inserts are merged many at a time.
	lookEvery = time.Second
	// restAfterFailure keeps a job that cannot succeed, as over a corrupt part, from starving the others.
	restAfterFailure = 30 * time.Second
	whileWorking     = 1000 * time.Hour
)

func (w *Worker) mergeLoop(ctx context.Context) {
	for watched.Receive(ctx, time.After(lookEvery)) {
		// A round takes one job from each table. Only a backlog is worth another round at once.
		for behind := true; behind && ctx.Err() == nil && meta.Works(w.Meta.Placement.Get(), w.Node); {
			behind = false
			for _, t := range w.Meta.Known().Tables() {
				more, err := w.tend(ctx, t.Def.Id)
				if err != nil && ctx.Err() == nil {
					w.Jobs.Failed.Add(1)
					w.Log.Warn("cannot merge", "database", t.Def.Database, "table", t.Def.Name, "error", err)
				}
				behind = behind || more
			}
		}
	}
}

// tend does one job on the node's buckets of a table, and reports whether it did. Without one it makes no request.
func (w *Worker) tend(ctx context.Context, tableID string) (bool, error) {
	hold := w.Meta.Hold()
	defer hold.Release()
	head := w.Meta.Known()
	t := head.ByID(tableID)
	if t == nil || model.MergesStopped(head.Switches, t.State) || model.Closed(t.State) {
		return false, nil
	}
	parts, err := w.Meta.Parts(ctx, tableID, t.Owned(w.Meta.Placement.Get(), w.Node))
	if err != nil {
		return false, err
	}
	next := w.claim(t, parts)
	if len(next.parts()) == 0 {
		return false, nil
	}
	hold.Narrow(head, tableID)
	ticket := w.Meta.Begin(head)
	defer ticket.Close()
	changes, err := w.perform(ctx, ticket, t.Def, next)
	if err == nil {
		err = ticket.Commit(ctx, opOf(w.swap(t.Def, changes)))
	}
	if err != nil && !meta.Outdated(err) {
		w.rest(tableID, next.parts(), restAfterFailure)
		if cherr.Has(err, cherr.MemoryLimitExceeded) {
			for _, run := range next.merges { // Half a run may fit.
				w.rest(tableID, run[:len(run)/2], 0)
			}
		}
		return false, err
	}
	committed := err == nil
	if committed {
		w.Jobs.Committed.Add(1)
		w.Jobs.Bytes.Add(bytesOf(next.parts()))
	}
	_, err = w.Meta.Current(ctx)
	w.rest(tableID, next.parts(), 0)
	return committed && err == nil, err
}

// claim chooses a table's next job, and keeps other threads off its parts.
func (w *Worker) claim(t *meta.Table, parts []*storev1.Part) work {
	now, reserved := time.Now(), model.Reserved(t.State)
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.resting, func(_ partKey, until time.Time) bool { return !until.After(now) })
	next := policy{def: t.Def, now: now.Unix(), maxBytes: w.jobBytes(), usable: func(p *storev1.Part) bool {
		_, resting := w.resting[partKey{t.Def.Id, p.Id}]
		return !resting && p.MinSequence > reserved
	}}.choose(parts)
	for _, p := range next.parts() {
		w.resting[partKey{t.Def.Id, p.Id}] = now.Add(whileWorking)
	}
	return next
}

func (w *Worker) rest(tableID string, parts []*storev1.Part, d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range parts {
		w.resting[partKey{tableID, p.Id}] = time.Now().Add(d)
	}
}

func (w *Worker) perform(ctx context.Context, ticket *meta.Ticket, def *storev1.Table, next work) ([]scratch.Change, error) {
	switch {
	case next.expired != nil:
		return []scratch.Change{{Sources: next.expired}}, nil
	case next.merges != nil:
		return w.merge(ctx, ticket, def, next.merges, nil)
	}
	return w.index(ctx, ticket, def, next.index)
}

// index builds the skip indexes that parts were inserted without.
func (w *Worker) index(ctx context.Context, ticket *meta.Ticket, def *storev1.Table, parts []*storev1.Part) (changes []scratch.Change, err error) {
	var commands []string
	for _, name := range schema.Indexes(def.Schema) {
		commands = append(commands, "MATERIALIZE INDEX "+sqltext.Name(name))
	}
	if len(commands) > 0 {
		changes, err = w.do(ctx, job{def: def, name: def.Name, parts: parts, mutation: true}, func(ctx context.Context, ws *scratch.Workspace) ([]scratch.Change, error) {
			if err := ws.Alter(ctx, strings.Join(commands, ", "), paramsOf(nil)); err != nil {
				return nil, err
			}
			return ws.Collect(ctx, ticket, def)
		})
	}
	// A part that needed nothing after all is swapped for itself, so that it is not looked at again.
	for _, p := range parts {
		if !slices.ContainsFunc(changes, func(c scratch.Change) bool { return c.Sources[0] == p }) {
			changes = append(changes, scratch.Change{Sources: []*storev1.Part{p}, Results: []*storev1.Part{proto.CloneOf(p)}})
		}
	}
	for _, c := range changes {
		for _, result := range c.Results {
			result.Unindexed = false
		}
	}
	return changes, err
}
