package peers

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// A peer's task is overdue after leastPatience, and slowFactor times as long as the tasks so far suggest.
	leastPatience, slowFactor = 5 * time.Second, 3
	// assumedSpeed is the weight that a node is taken to do in a second, until a task has ended.
	assumedSpeed = 16 << 20
)

// ItemWeight is what each part or file adds to the weight of a task, beside its bytes, for its requests.
const ItemWeight = 256 << 10

// Usable returns the ids of the other nodes that may be given tasks of a node's writing.
func Usable(p *storev1.Placement, self string) (ids []string) {
	for _, m := range model.Steady(meta.ReadyInGroup(p, self)) {
		if m.Id != self && !m.ReadOnly {
			ids = append(ids, m.Id)
		}
	}
	return ids
}

// task is work that one node does in one go.
type task struct {
	number int
	weight uint64
	// ownOnly says that a peer has failed at it or is too slow, so that it is left to the schedule's own node.
	ownOnly bool
	done    bool
}

// attempt is one node's try at a task.
type attempt struct {
	task  *task
	node  string
	began time.Time
}

// Schedule decides which node does which task when. It does no I/O, and is for one goroutine.
//
// A node does one task at a time: first its own, and then those that others have not begun. A peer that fails or is overdue gets
// no more, and the schedule's own node does that task. Only a failure there is final, so a peer can do no worse than delay the work.
type Schedule struct {
	// nodes are those that may be given tasks. The first is the schedule's own.
	nodes   []string
	added   int
	waiting map[string][]*task // by the node that they are meant for
	running map[string]attempt // by node
	// took and weightDone are sums over the attempts that have finished a task.
	took       time.Duration
	weightDone uint64
}

// NewSchedule returns a schedule without tasks. The first of nodes is its own.
func NewSchedule(nodes []string) *Schedule {
	return &Schedule{nodes: slices.Clone(nodes), waiting: map[string][]*task{}, running: map[string]attempt{}}
}

// Add plans a task for a node. Tasks are numbered from 0 as they are added. weight is its cost, in bytes.
func (s *Schedule) Add(node string, weight uint64) {
	s.waiting[node] = append(s.waiting[node], &task{number: s.added, weight: weight})
	s.added++
}

// Nodes returns those that have not failed so far, its own first.
func (s *Schedule) Nodes() []string { return slices.Clone(s.nodes) }

func (s *Schedule) own() string { return s.nodes[0] }

func (s *Schedule) idle(node string) bool { return s.running[node].task == nil }

// start returns the attempts to begin now. If there are none, and none is running, all tasks are done.
func (s *Schedule) start(now time.Time) (begun []attempt) {
	begin := func(node string, t *task) {
		s.running[node] = attempt{task: t, node: node, began: now}
		begun = append(begun, s.running[node])
	}
	for _, node := range s.nodes {
		if queue := s.waiting[node]; s.idle(node) && len(queue) > 0 {
			s.waiting[node] = queue[1:]
			begin(node, queue[0])
		}
	}
	for _, node := range s.nodes {
		if !s.idle(node) {
			continue
		}
		if t := s.takeOver(); t != nil {
			begin(node, t)
		}
	}
	if late, due := s.nextOverdue(); late.task != nil && !now.Before(due) {
		s.giveUp(late)
		begin(s.own(), late.task)
	}
	return begun
}

// takeOver removes the last task of the longest queue and returns it, or nil if none may be taken.
func (s *Schedule) takeOver() *task {
	var longest string
	for node, queue := range s.waiting {
		if len(queue) == 0 || queue[len(queue)-1].ownOnly {
			continue
		}
		if longest == "" || cmp.Or(cmp.Compare(len(queue), len(s.waiting[longest])), cmp.Compare(longest, node)) > 0 {
			longest = node
		}
	}
	if longest == "" {
		return nil
	}
	queue := s.waiting[longest]
	s.waiting[longest] = queue[:len(queue)-1]
	return queue[len(queue)-1]
}

// nextOverdue returns the peer's attempt that will be overdue first, and when. It returns no task while the own node is busy.
func (s *Schedule) nextOverdue() (first attempt, due time.Time) {
	if !s.idle(s.own()) {
		return first, due
	}
	perByte := float64(time.Second) / assumedSpeed
	if s.weightDone > 0 {
		perByte = float64(s.took) / float64(s.weightDone)
	}
	for _, node := range s.nodes {
		a := s.running[node]
		if a.task == nil {
			continue
		}
		at := a.began.Add(leastPatience + time.Duration(slowFactor*perByte*float64(a.task.weight)))
		if first.task == nil || at.Before(due) {
			first, due = a, at
		}
	}
	return first, due
}

// giveUp stops relying on the peer that makes an attempt. The attempt may still succeed.
func (s *Schedule) giveUp(a attempt) {
	a.task.ownOnly = true
	s.nodes = slices.DeleteFunc(s.nodes, func(node string) bool { return node == a.node })
}

// succeeded ends an attempt, and reports whether its result counts. Of each task, only the first does.
func (s *Schedule) succeeded(a attempt, now time.Time) (counts bool) {
	delete(s.running, a.node)
	if a.task.done {
		return false
	}
	a.task.done = true
	if !slices.Contains(s.nodes, a.node) { // It was overdue, but no slower than the node that took over.
		s.nodes = append(s.nodes, a.node)
	}
	s.took += now.Sub(a.began)
	s.weightDone += a.task.weight
	return true
}

// failed ends an attempt, and reports whether all the work has failed with it.
func (s *Schedule) failed(a attempt) (final bool) {
	delete(s.running, a.node)
	if a.node == s.own() {
		return !a.task.done
	}
	if !a.task.ownOnly {
		s.giveUp(a)
		// It goes first, since the failure may be the work's own, after which all other work is wasted.
		s.waiting[s.own()] = slices.Insert(s.waiting[s.own()], 0, a.task)
	}
	return false
}
