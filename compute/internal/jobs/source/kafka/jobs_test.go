package kafka

import (
	"maps"
	"slices"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/jobs"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func placementOf(nodes ...string) *storev1.Placement {
	p := &storev1.Placement{}
	for _, id := range nodes {
		p.Members = append(p.Members, &storev1.Member{Id: id, State: storev1.MemberState_MEMBER_STATE_READY})
	}
	return p
}

// wantedOn returns a node's jobs by their IDs. Each of the tables has a view, and one more Kafka table has none.
func wantedOn(src Source, node string, p *storev1.Placement, tables ...*storev1.Table) map[string]jobs.Job {
	defs := []*storev1.Table{metatest.Kafka("unread")}
	for _, def := range tables {
		defs = append(defs, def, metatest.MaterializedView(def.Name+"_view", def.Name, ""))
	}
	wanted := map[string]jobs.Job{}
	for _, job := range src.wanted(jobs.State{Head: metatest.Head(defs...), Placement: p, Node: node}) {
		wanted[job.ID] = job
	}
	return wanted
}

func TestWhichKafkaJobsANodeRuns(t *testing.T) {
	stopped, detached := metatest.Kafka("stopped"), metatest.Kafka("detached")
	stopped.Kafka.Stopped, detached.Detached = true, true
	for node, want := range map[string][]string{"a": {"consume/q", "lag/q", "lag/stopped", "prune"}, "outsider": {"prune"}} {
		wanted := wantedOn(Source{}, node, placementOf("a", "b"), metatest.Kafka("q"), stopped, detached, metatest.Table("plain"))
		if got := slices.Sorted(maps.Keys(wanted)); !slices.Equal(got, want) {
			t.Errorf("node %s runs %v, want %v", node, got, want)
		}
	}
}

func TestAMaterializedViewOfEngineKafkaIsNotConsumed(t *testing.T) {
	view := metatest.Kafka("view")
	view.View = metatest.MaterializedView("view", "source", "").View
	wanted := wantedOn(Source{}, "a", placementOf("a"), view)
	if got := slices.Sorted(maps.Keys(wanted)); !slices.Equal(got, []string{"prune"}) {
		t.Errorf("the node runs %v", got)
	}
}

func TestAConsumerRestartsOnlyIfItsShareMayHaveChanged(t *testing.T) {
	def := metatest.Kafka("q")
	revision := func(p *storev1.Placement, tables ...*storev1.Table) any {
		return wantedOn(Source{}, "b", p, tables...)["consume/q"].Revision
	}
	before := revision(placementOf("a", "b"), def)
	for name, c := range map[string]struct {
		after    any
		restarts bool
	}{
		"another table":      {revision(placementOf("a", "b"), def, metatest.Kafka("other")), false},
		"a replaced worker":  {revision(placementOf("a2", "b"), def), false},
		"one more worker":    {revision(placementOf("a", "b", "c"), def), true},
		"another place":      {revision(placementOf("b", "c"), def), true},
		"another definition": {revision(placementOf("a", "b"), metatest.Kafka("q")), true},
	} {
		if restarts := c.after != before; restarts != c.restarts {
			t.Errorf("after %s: restarts = %v", name, restarts)
		}
	}
}

func TestOnlyTheLagOfTablesThatAreNoLongerReadIsForgotten(t *testing.T) {
	board := &Board{}
	for _, table := range []string{"q", "dropped"} {
		reporter{board, table, "a"}.measured(map[partition]extent{{"t", 0}: {end: 5, current: true}})
	}
	wanted := wantedOn(Source{Board: board}, "a", placementOf("a"), metatest.Kafka("q"))
	wanted["consume/q"].Stopped()
	wanted["lag/q"].Stopped()
	if _, err := wanted["prune"].Pass(t.Context()); err != nil {
		t.Fatal(err)
	}
	if states := board.listStates(); len(states) != 1 || states[0].TableId != "q" || states[0].GetLag() != 5 {
		t.Errorf("the board has %v, want only q, with a lag of 5", states)
	}
}
