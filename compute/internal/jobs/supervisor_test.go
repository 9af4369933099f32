package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// specs makes jobs of words such as "a1", whose first letter is the ID and whose rest is the revision.
func specs(words string) (list []Job) {
	for word := range strings.FieldsSeq(words) {
		list = append(list, Job{ID: word[:1], Revision: word[1:]})
	}
	return list
}

func TestDiff(t *testing.T) {
	for _, c := range []struct{ running, wanted, stop, start string }{
		{"", "", "", ""},
		{"", "a1 b1", "", "a1 b1"},
		{"a1 b1", "b1 a1", "", ""},
		{"a1 b1", "", "a b", ""},
		{"a1 b1", "a2 b1", "a", "a2"},
		{"a1 b1 c1", "d1 c2 b1", "a c", "d1 c2"},
	} {
		running := map[string]instance{}
		for _, job := range specs(c.running) {
			running[job.ID] = instance{revision: job.Revision}
		}
		stop, start := diff(running, specs(c.wanted))
		var started []string
		for _, job := range start {
			started = append(started, fmt.Sprint(job.ID, job.Revision))
		}
		if strings.Join(stop, " ") != c.stop || strings.Join(started, " ") != c.start {
			t.Errorf("from %q to %q it stops %v and starts %v, want %q and %q", c.running, c.wanted, stop, started, c.stop, c.start)
		}
	}
}

func stateAt(version, defined uint64, p *storev1.Placement) State {
	return State{Head: &meta.Head{Version: version, Records: &meta.Records{Version: defined}}, Placement: p}
}

// fakes is a supervisor of jobs that run until they are stopped, and a log of what they do.
type fakes struct {
	*testing.T
	supervisor *supervisor
	wanted     string
	// slow, if set, keeps the jobs that are started from then on from stopping until it closes.
	slow chan struct{}

	mu  sync.Mutex
	log []string
}

func newFakes(t *testing.T) *fakes {
	f := &fakes{T: t}
	f.supervisor = newSupervisor([]Kind{{EveryVersion: true, Wanted: func(State) []Job {
		list, slow := specs(f.wanted), f.slow
		for i, job := range list {
			list[i].Pass = func(ctx context.Context) (time.Duration, error) {
				f.note("run", job)
				<-ctx.Done()
				if slow != nil {
					<-slow
				}
				return 0, ctx.Err()
			}
			list[i].Failed = func(context.Context, Failure) { f.note("failed", job) }
			list[i].Stopped = func() { f.note("stopped", job) }
		}
		return list
	}}})
	return f
}

func (f *fakes) note(event string, job Job) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.log = append(f.log, fmt.Sprint(event, " ", job.ID, job.Revision))
}

func (f *fakes) want(ctx context.Context, jobs string) {
	f.wanted = jobs
	f.supervisor.reconcile(ctx, stateAt(1, 1, nil))
}

// expect checks all that has happened since the last call, once every goroutine is blocked.
func (f *fakes) expect(events ...string) {
	f.Helper()
	synctest.Wait()
	if !slices.Equal(f.log, events) {
		f.Errorf("got %q, want %q", f.log, events)
	}
	f.log = nil
}

func TestJobsStartRestartAndStopAsTheyAreWanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, end := context.WithCancel(t.Context())
		f := newFakes(t)
		f.want(ctx, "a1")
		f.expect("run a1")
		f.want(ctx, "a1 b1")
		f.expect("run b1")
		f.want(ctx, "a2 b1")
		f.expect("stopped a1", "run a2")
		f.want(ctx, "a2")
		f.expect("stopped b1")
		f.want(ctx, "a2")
		if left := f.supervisor.groups[0].stopping; len(left) > 0 {
			t.Errorf("it still remembers %v", left)
		}
		end()
		f.supervisor.goroutines.Wait()
		f.expect("stopped a2")
	})
}

func TestAJobThatIsSlowToStopHoldsUpOnlyItsSuccessors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, end := context.WithCancel(t.Context())
		defer end()
		f, slow := newFakes(t), make(chan struct{})
		f.slow = slow
		f.want(ctx, "a1")
		f.expect("run a1")
		f.slow = nil
		f.want(ctx, "a2")
		f.want(ctx, "")
		f.want(ctx, "a3 b1")
		f.expect("run b1")
		close(slow)
		f.expect("stopped a1", "stopped a2", "run a3")
	})
}

func TestFailuresBackOffAndConflictsDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const s = time.Second
		broken, race := errors.New("broken"), fmt.Errorf("wrapped: %w", scope.ErrRace)
		passes := []struct {
			pause time.Duration
			err   error
			// wait is how long the next pass should be put off, and count what Failed should be told, or 0 if it is not called.
			wait  time.Duration
			count int
		}{
			{7 * s, nil, 7 * s, 0},
			{0, broken, s, 1},
			{0, broken, 2 * s, 2},
			{0, race, conflictPause, 0},
			{0, broken, 4 * s, 3},
			{0, broken, 5 * s, 4},
			{9 * s, broken, 9 * s, 5},
			{0, nil, 0, 0},
			{0, broken, s, 1},
		}
		ctx, end := context.WithCancel(t.Context())
		defer end()
		var began []time.Time
		counts := map[int]int{}
		repeat(ctx, Kind{FirstRetry: s, LongestRetry: 5 * s}, Job{
			Pass: func(context.Context) (time.Duration, error) {
				i := len(began)
				began = append(began, time.Now())
				if i == len(passes) {
					end()
					return 0, broken
				}
				return passes[i].pause, passes[i].err
			},
			Failed: func(_ context.Context, f Failure) { counts[len(began)-1] = f.Count },
		})
		for i, p := range passes {
			if wait := began[i+1].Sub(began[i]); wait != p.wait || counts[i] != p.count {
				t.Errorf("pass %d was failure %d and waited %v, want %d and %v", i, counts[i], wait, p.count, p.wait)
			}
		}
		if counts[len(passes)] != 0 {
			t.Error("an error from being stopped was taken for a failure")
		}
	})
}

func TestAKindIsAskedOnlyWhenWhatItReadsHasChanged(t *testing.T) {
	var asked string
	kind := func(name string, everyVersion bool) Kind {
		return Kind{EveryVersion: everyVersion, Wanted: func(State) []Job {
			asked += name
			return nil
		}}
	}
	s, first, second := newSupervisor([]Kind{kind("d", false), kind("v", true)}), &storev1.Placement{}, &storev1.Placement{Epoch: 1}
	for _, c := range []struct {
		why   string
		state State
		want  string
	}{
		{"the start", stateAt(0, 0, first), "dv"},
		{"an insert", stateAt(1, 0, first), "v"},
		{"a definition", stateAt(2, 2, first), "dv"},
		{"a placement", stateAt(2, 2, second), "dv"},
	} {
		asked = ""
		s.reconcile(t.Context(), c.state)
		if asked != c.want {
			t.Errorf("after %s it asked %q, want %q", c.why, asked, c.want)
		}
	}
}

func TestOwnersAreWorkersAndTheSameInEveryBuild(t *testing.T) {
	const ready = storev1.MemberState_MEMBER_STATE_READY
	p := &storev1.Placement{Members: []*storev1.Member{
		{Id: "a", State: ready}, {Id: "b", State: ready, ReadOnly: true}, {Id: "c", State: ready}, {Id: "d", State: ready}, {Id: "e"},
	}}
	// The CRC-32 of "123456789" is 0xcbf43926, which leaves 2 when divided by the three workers.
	if got := Owner(p, "123456789"); got != "d" {
		t.Errorf("the owner is %q, want d", got)
	}
	if got := Owner(&storev1.Placement{}, "123456789"); got != "" {
		t.Errorf("without members the owner is %q", got)
	}
}
