package mutate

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
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// fakeNode is how a node treats every task.
type fakeNode struct {
	takes time.Duration
	fails bool
	// deaf has it finish a task that has been cancelled.
	deaf bool
}

func TestWhichNodeDoesWhichTask(t *testing.T) {
	const s, never = time.Second, 1000 * time.Hour
	quick := fakeNode{takes: s}
	for name, c := range map[string]struct {
		// tasks has, for each task, the node that it is meant for. The schedule's own is a.
		tasks   string
		a, b, c fakeNode
		// counted and wasted list replies as a task's number and the node that did it. left is the nodes that may get further tasks.
		counted, wasted, left string
		took                  time.Duration
		failure               string
		cancelAfter           time.Duration
	}{
		"no tasks":     {left: "abc"},
		"each its own": {tasks: "abcabc", a: quick, b: quick, c: quick, counted: "0a 1b 2c 3a 4b 5c", left: "abc", took: 2 * s},
		"an idle node takes what another has not begun": {
			tasks: "abbb", a: fakeNode{takes: 2 * s}, b: fakeNode{takes: 3 * s}, c: fakeNode{takes: 3 * s},
			counted: "0a 1b 2a 3c", left: "abc", took: 4 * s,
		},
		"a peer fails": {
			tasks: "abcb", a: fakeNode{takes: 2 * s}, b: fakeNode{fails: true}, c: quick, counted: "0a 1a 2c 3c", left: "ac", took: 4 * s,
		},
		"a peer hangs": {
			tasks: "abc", a: quick, b: fakeNode{takes: never}, c: quick, counted: "0a 1a 2c", left: "ac", took: leastPatience + 4*s,
		},
		"all peers hang": {
			tasks: "abc", a: quick, b: fakeNode{takes: never}, c: fakeNode{takes: never},
			counted: "0a 1a 2a", left: "a", took: leastPatience + 5*s,
		},
		"all are slow": {
			tasks: "abc", a: fakeNode{takes: 60 * s}, b: fakeNode{takes: 170 * s}, c: fakeNode{takes: 90 * s},
			counted: "0a 1b 2c", left: "abc", took: 170 * s,
		},
		"an overdue peer comes first": {
			tasks: "abc", a: quick, b: fakeNode{takes: leastPatience + 3500*time.Millisecond}, c: quick,
			counted: "0a 1b 2c", left: "acb", took: leastPatience + 3500*time.Millisecond,
		},
		"a task is done twice": {
			tasks: "abc", a: quick, b: fakeNode{takes: 20 * s, deaf: true}, c: quick, counted: "0a 1a 2c", wasted: "1b", left: "ac", took: 20 * s,
		},
		"the own node fails": {
			tasks: "abcc", a: fakeNode{takes: 3 * s, fails: true}, b: fakeNode{takes: never}, c: quick,
			counted: "2c 3c", left: "ac", took: 3 * s, failure: "a has failed",
		},
		"it is cancelled": {
			tasks: "abca", a: fakeNode{takes: never}, b: fakeNode{takes: 3 * s, deaf: true}, c: fakeNode{takes: never},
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
				schedule, began := newSchedule([]string{"a", "b", "c"}), time.Now()
				for i, node := range c.tasks {
					schedule.add(string(node), []group{{{Id: uint64(i), Bytes: assumedSpeed - weightOf(group{{}})}}})
				}
				nodes := map[string]fakeNode{"a": c.a, "b": c.b, "c": c.c}
				replies, packs, err := dispatch(ctx, schedule, func(ctx context.Context, a attempt) (*clusterv1.MutateResponse, error) {
					node := nodes[a.node]
					if node.deaf {
						ctx = context.WithoutCancel(ctx)
					}
					if !watched.Receive(ctx, time.After(node.takes)) {
						return nil, ctx.Err()
					}
					if node.fails {
						return nil, errors.New(a.node + " has failed")
					}
					return &clusterv1.MutateResponse{Packs: []string{fmt.Sprint(a.task.groups[0][0].Id, a.node)}}, nil
				})
				var counted []string
				for _, reply := range replies {
					counted = append(counted, reply.Packs...)
				}
				wasted := slices.DeleteFunc(packs, func(pack string) bool { return slices.Contains(counted, pack) })
				slices.Sort(counted)
				var failure string
				if err != nil {
					failure = err.Error()
				}
				const format = "counted %q, wasted %q, left %q, took %v, failure %q"
				got := fmt.Sprintf(format,
					strings.Join(counted, " "), strings.Join(wasted, " "), strings.Join(schedule.nodes, ""), time.Since(began), failure)
				if want := fmt.Sprintf(format, c.counted, c.wasted, c.left, c.took, c.failure); got != want {
					t.Errorf("got  %s\nwant %s", got, want)
				}
			})
		})
	}
}
