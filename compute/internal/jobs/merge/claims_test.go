package merge

import (
	"slices"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestWhichPartsAreFreeForTheNextTask(t *testing.T) {
	start := time.Unix(1000, 0)
	var parts []*storev1.Part
	for i := range uint64(4) {
		p := part(i+1, 1, 0)
		p.Id = i + 1
		parts = append(parts, p)
	}
	for name, c := range map[string]struct {
		end   func(*claims, task)
		later time.Duration
		want  []*storev1.Part
	}{
		"still being merged": {func(*claims, task) {}, 1000 * time.Hour, nil},
		"released":           {func(c *claims, first task) { c.release("t", first.parts()) }, 0, parts},
		"just failed":        {func(c *claims, first task) { c.fail("t", first, false, start) }, quarantine - time.Second, nil},
		"failed long ago":    {func(c *claims, first task) { c.fail("t", first, false, start) }, quarantine, parts},
		"out of memory":      {func(c *claims, first task) { c.fail("t", first, true, start) }, 0, parts[:2]},
	} {
		var taken claims
		table := &meta.Table{Def: &storev1.Table{Id: "t", Schema: &storev1.Schema{}}}
		first := taken.next(table, parts, 1<<30, start)
		if !slices.Equal(first.parts(), parts) {
			t.Fatalf("the first task has %v, want all parts", first.parts())
		}
		c.end(&taken, first)
		if got := taken.next(table, parts, 1<<30, start.Add(c.later)).parts(); !slices.Equal(got, c.want) {
			t.Errorf("%s: the next task has %v, want %v", name, got, c.want)
		}
	}
}

func TestThePartsOfAPendingMutationAreNotMerged(t *testing.T) {
	parts := []*storev1.Part{part(1, 1, 0), part(2, 1, 0), part(3, 1, 0), part(4, 1, 0)}
	pending := &storev1.Mutation{State: storev1.MutationState_MUTATION_STATE_RUNNING, LastSequence: 2}
	table := &meta.Table{Def: policyAt(0).def, State: &storev1.TableState{Mutations: []*storev1.Mutation{pending}}}
	if got := new(claims).next(table, parts, 1<<30, time.Unix(1000, 0)).parts(); !slices.Equal(got, parts[2:]) {
		t.Errorf("got %v, want the two parts that came after the mutation", got)
	}
}
