package jobs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/retry"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// conflictPause is the wait before a pass that lost to another commit is run again.
const conflictPause = 100 * time.Millisecond

// Supervise keeps a node's jobs equal to those that the kinds want, until ctx ends. It returns once all of them have stopped.
func Supervise(ctx context.Context, client *meta.Client, node string, kinds ...Kind) {
	s := newSupervisor(kinds)
	defer s.goroutines.Wait()
	for ctx.Err() == nil {
		committed := client.Changed()
		placement, placed := client.Placement.Watch()
		s.reconcile(ctx, State{Head: client.Known(), Placement: placement, Node: node})
		select {
		case <-committed:
		case <-placed:
		case <-ctx.Done():
		}
	}
}

// supervisor is the jobs of one node. It is for one goroutine.
type supervisor struct {
	groups     []*group
	last       State
	goroutines sync.WaitGroup
}

// group is the jobs of one kind, by ID.
type group struct {
	Kind
	running map[string]instance
	// stopping has the done channels of jobs that have been told to stop, and may not have yet.
	stopping map[string]<-chan struct{}
}

// instance is a job that has been started.
type instance struct {
	revision any
	stop     context.CancelFunc
	// done closes once the job, and every earlier one with its ID, has stopped.
	done <-chan struct{}
}

func newSupervisor(kinds []Kind) *supervisor {
	s := &supervisor{}
	for _, kind := range kinds {
		s.groups = append(s.groups, &group{Kind: kind, running: map[string]instance{}, stopping: map[string]<-chan struct{}{}})
	}
	return s
}

// reconcile starts and stops jobs for a new state. It waits for none, so a job that is slow to stop holds up only its successor.
func (s *supervisor) reconcile(ctx context.Context, state State) {
	redefined := s.last.Head == nil || s.last.Head.Records.Version != state.Head.Records.Version || s.last.Placement != state.Placement
	s.last = state
	for _, g := range s.groups {
		if !redefined && !g.EveryVersion {
			continue
		}
		maps.DeleteFunc(g.stopping, func(_ string, done <-chan struct{}) bool { return isClosed(done) })
		stop, start := diff(g.running, g.Wanted(state))
		for _, id := range stop {
			g.running[id].stop()
			g.stopping[id] = g.running[id].done
			delete(g.running, id)
		}
		for _, job := range start {
			g.running[job.ID] = s.start(ctx, g.Kind, job, g.stopping[job.ID])
		}
	}
}

// diff returns the IDs of the running jobs to stop, and the wanted jobs to start. A job with a new revision is in both.
func diff(running map[string]instance, wanted []Job) (stop []string, start []Job) {
	kept := map[string]bool{}
	for _, job := range wanted {
		if old, ok := running[job.ID]; ok && old.revision == job.Revision {
			kept[job.ID] = true
		} else {
			start = append(start, job)
		}
	}
	for id := range running {
		if !kept[id] {
			stop = append(stop, id)
		}
	}
	slices.Sort(stop)
	return stop, start
}

// start runs a job once its predecessor, which may be nil, is done.
func (s *supervisor) start(ctx context.Context, kind Kind, job Job, predecessor <-chan struct{}) instance {
	ctx, stop := context.WithCancel(ctx)
	done := make(chan struct{})
	s.goroutines.Go(func() {
		defer close(done)
		if predecessor != nil {
			<-predecessor
		}
		repeat(ctx, kind, job)
		if job.Stopped != nil {
			job.Stopped()
		}
	})
	return instance{revision: job.Revision, stop: stop, done: done}
}

// repeat runs a job's passes until ctx ends.
func repeat(ctx context.Context, kind Kind, job Job) {
	delays, failures := retry.Delays(kind.FirstRetry, kind.LongestRetry), 0
	for ctx.Err() == nil {
		pause, err := job.Pass(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			failures = 0
			delays.Reset()
		case isConflict(err):
			pause = max(pause, conflictPause)
		default:
			failures++
			failure := Failure{Err: err, Count: failures, Backoff: delays.NextBackOff()}
			if job.Failed != nil {
				job.Failed(ctx, failure)
			}
			pause = max(pause, failure.Backoff)
		}
		watched.Receive(ctx, time.After(pause))
	}
}

// isConflict reports whether a pass failed only because another commit came first.
func isConflict(err error) bool {
	return errors.Is(err, scope.ErrRace) || meta.Outdated(err) || meta.Duplicate(err)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
