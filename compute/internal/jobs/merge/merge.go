// Package merge chooses and schedules the upkeep of the buckets that a node owns: merging parts, applying TTLs, and building
// skip indexes. A commit swaps the results in, and is refused if a part that they were made from has gone meanwhile.
package merge

import (
	"context"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/jobs"
	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// idlePause is the wait after a pass that found nothing to do. It also lets frequent small inserts be merged many at a time.
	idlePause = time.Second
	// quarantine is how long the parts of a failed task are left alone, so that one that cannot succeed does not starve the others.
	quarantine = 30 * time.Second
)

// Scheduler runs one node's merges. It is safe for concurrent use.
type Scheduler struct {
	Node     string
	Meta     *meta.Client
	Rewriter *rewrite.Worker
	Log      *slog.Logger

	// Committed and Failed count tasks, and Bytes is the size of the parts that they have replaced.
	Committed, Failed, Bytes atomic.Uint64

	claims claims
}

// Kind has a job for each thread that background work may use. They share all tables, so that one busy table can use them all.
// They are wanted whatever the placement: a node that loses its buckets begins no task, but finishes those under way.
func (s *Scheduler) Kind() jobs.Kind {
	return jobs.Kind{FirstRetry: idlePause, LongestRetry: idlePause, Wanted: func(jobs.State) (wanted []jobs.Job) {
		for thread := range max(1, s.Rewriter.Threads-1) {
			wanted = append(wanted, jobs.Job{ID: strconv.Itoa(thread), Pass: s.pass})
		}
		return wanted
	}}
}

// pass does one task for each table that has any. A table's failure is not the pass's, since backing off would slow the other tables.
func (s *Scheduler) pass(ctx context.Context) (time.Duration, error) {
	if !meta.IsWorker(s.Meta.Placement.Get(), s.Node) {
		return idlePause, nil
	}
	pause := idlePause
	for _, t := range s.Meta.Known().Tables() {
		committed, err := s.runNext(ctx, t.Def.Id)
		if err != nil && ctx.Err() == nil {
			s.Failed.Add(1)
			s.Log.Warn("cannot merge", "database", t.Def.Database, "table", t.Def.Name, "error", err)
		}
		if committed {
			pause = 0 // There may be a backlog.
		}
	}
	return pause, nil
}

// runNext does a table's next task on the node's buckets, and reports whether it committed one. If there is none, it makes no request.
func (s *Scheduler) runNext(ctx context.Context, tableID string) (bool, error) {
	hold := s.Meta.Hold()
	defer hold.Release()
	head := s.Meta.Known()
	t := head.ByID(tableID)
	if t == nil || model.MergesStopped(head.Switches, t.State) || model.Closed(t.State) {
		return false, nil
	}
	parts, err := s.Meta.Parts(ctx, tableID, t.Owned(s.Meta.Placement.Get(), s.Node))
	if err != nil {
		return false, err
	}
	next := s.claims.next(t, parts, s.Rewriter.TaskBytes(), time.Now())
	sources := next.parts()
	if len(sources) == 0 {
		return false, nil
	}
	hold.Narrow(head, tableID)
	ticket := s.Meta.Begin(head)
	defer ticket.Close()
	changes, err := s.perform(ctx, ticket, t.Def, next)
	if err == nil {
		err = ticket.Commit(ctx, &storev1.Op{Kind: &storev1.Op_SwapParts{SwapParts: s.Rewriter.Swap(t.Def, changes)}})
	}
	if err != nil && !meta.Outdated(err) {
		s.claims.fail(tableID, next, cherr.Has(err, cherr.MemoryLimitExceeded), time.Now())
		return false, err
	}
	committed := err == nil
	if committed {
		s.Committed.Add(1)
		s.Bytes.Add(rewrite.BytesOf(sources))
	}
	_, err = s.Meta.Current(ctx) // First, or another thread would choose the parts that have just been replaced.
	s.claims.release(tableID, sources)
	return committed && err == nil, err
}

func (s *Scheduler) perform(ctx context.Context, ticket *meta.Ticket, def *storev1.Table, next task) ([]scratch.Change, error) {
	switch {
	case next.expired != nil:
		return []scratch.Change{{Sources: next.expired}}, nil
	case next.merges != nil:
		return s.Rewriter.Merge(ctx, ticket, def, next.merges)
	}
	return s.Rewriter.BuildIndexes(ctx, ticket, def, next.index)
}
