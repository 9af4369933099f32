package peers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidehouse/tidehouse/internal/watched"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// worker is how a node treats every task.
type worker struct {
	takes time.Duration
	fails bool
	// deaf has it finish a task that has been cancelled.
	deaf bool
}

func TestWhichNodeDoesWhichTask(t *testing.T) {
	const s, never = time.Second, 1000 * time.Hour
	quick := worker{takes: s}
	for name, c := range map[string]struct {
		// tasks has, for each task, the node that it is meant for. The schedule's own is a.
		tasks   string
		a, b, c worker
		// counted and wasted list replies as a task's number and the node that did it. left is the nodes that may get further tasks.
		counted, wasted, left string
		took                  time.Duration
		failure               string
		cancelAfter           time.Duration
	}{
		"no tasks":     {left: "abc"},
		"each its own": {tasks: "abcabc", a: quick, b: quick, c: quick, counted: "0a 1b 2c 3a 4b 5c", left: "abc", took: 2 * s},
		"an idle node takes what another has not begun": {
			tasks: "abbb", a: worker{takes: 2 * s}, b: worker{takes: 3 * s}, c: worker{takes: 3 * s},
			counted: "0a 1b 2a 3c", left: "abc", took: 4 * s,
		},
		"a peer fails": {
			tasks: "abcb", a: worker{takes: 2 * s}, b: worker{fails: true}, c: quick, counted: "0a 1a 2c 3c", left: "ac", took: 4 * s,
		},
		"a peer hangs": {
			tasks: "abc", a: quick, b: worker{takes: never}, c: quick, counted: "0a 1a 2c", left: "ac", took: leastPatience + 4*s,
		},
		"all peers hang": {
			tasks: "abc", a: quick, b: worker{takes: never}, c: worker{takes: never},
			counted: "0a 1a 2a", left: "a", took: leastPatience + 5*s,
		},
		"all are slow": {
			tasks: "abc", a: worker{takes: 60 * s}, b: worker{takes: 170 * s}, c: worker{takes: 90 * s},
			counted: "0a 1b 2c", left: "abc", took: 170 * s,
		},
		"an overdue peer comes first": {
			tasks: "abc", a: quick, b: worker{takes: leastPatience + 3500*time.Millisecond}, c: quick,
			counted: "0a 1b 2c", left: "acb", took: leastPatience + 3500*time.Millisecond,
		},
		"a task is done twice": {
			tasks: "abc", a: quick, b: worker{takes: 20 * s, deaf: true}, c: quick, counted: "0a 1a 2c", wasted: "1b", left: "ac", took: 20 * s,
		},
		"the own node fails": {
			tasks: "abcc", a: worker{takes: 3 * s, fails: true}, b: worker{takes: never}, c: quick,
			counted: "2c 3c", left: "ac", took: 3 * s, failure: "a has failed",
		},
		"it is cancelled": {
			tasks: "abca", a: worker{takes: never}, b: worker{takes: 3 * s, deaf: true}, c: worker{takes: never},
			cancelAfter: s, counted: "1b", left: "ab", took: 3 * s, failure: context.DeadlineExceeded.Error(),
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx := t.Context()
				if c.cancelAfter > 0 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, c.cancelAfter)
					defer cancel()
				}
				schedule, began := NewSchedule([]string{"a", "b", "c"}), time.Now()
				for _, node := range c.tasks {
					schedule.Add(string(node), assumedSpeed)
				}
				nodes := map[string]worker{"a": c.a, "b": c.b, "c": c.c}
				counted, spare, err := Dispatch(ctx, schedule, func(ctx context.Context, id string, task int) (string, error) {
					node := nodes[id]
					if node.deaf {
						ctx = context.WithoutCancel(ctx)
					}
					if !watched.Receive(ctx, time.After(node.takes)) {
						return "", ctx.Err()
					}
					if node.fails {
						return "", errors.New(id + " has failed")
					}
					return fmt.Sprint(task, id), nil
				})
				wasted := slices.DeleteFunc(spare, func(reply string) bool { return reply == "" })
				slices.Sort(counted)
				var failure string
				if err != nil {
					failure = err.Error()
				}
				const format = "counted %q, wasted %q, left %q, took %v, failure %q"
				got := fmt.Sprintf(format,
					strings.Join(counted, " "), strings.Join(wasted, " "), strings.Join(schedule.Nodes(), ""), time.Since(began), failure)
				if want := fmt.Sprintf(format, c.counted, c.wasted, c.left, c.took, c.failure); got != want {
					t.Errorf("got  %s\nwant %s", got, want)
				}
			})
		})
	}
}

func TestWhichPeersGetTasks(t *testing.T) {
	const ready = storev1.MemberState_MEMBER_STATE_READY
	placement := &storev1.Placement{Members: []*storev1.Member{
		{Id: "self", State: ready}, {Id: "ready", State: ready}, {Id: "read-only", State: ready, ReadOnly: true},
		{Id: "benched", State: ready, Benched: true}, {Id: "of another group", State: ready, Group: "etl"},
		{Id: "joining", State: storev1.MemberState_MEMBER_STATE_JOINING}, {Id: "draining", State: storev1.MemberState_MEMBER_STATE_DRAINING},
	}}
	if got := Usable(placement, "self"); !slices.Equal(got, []string{"ready"}) {
		t.Errorf("got %q", got)
	}
}
