package mutate

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/jobs"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestWhichNodeRunsAMutation(t *testing.T) {
	const ready, running = storev1.MemberState_MEMBER_STATE_READY, storev1.MutationState_MUTATION_STATE_RUNNING
	placement := &storev1.Placement{
		Members: []*storev1.Member{{Id: "a", Started: 1, State: ready}, {Id: "b", Started: 1, State: ready}},
		Maps:    []*storev1.Owners{{Owners: []string{"a"}}},
	}
	for name, c := range map[string]struct {
		mutation                *storev1.Mutation
		detached, mergesStopped bool
		want                    []string
	}{
		"the one that took it":        {mutation: &storev1.Mutation{Node: "b", NodeStarted: 1}, want: []string{"b"}},
		"that one has restarted":      {mutation: &storev1.Mutation{Node: "b", NodeStarted: 7}, want: []string{"a"}},
		"that one has gone":           {mutation: &storev1.Mutation{Node: "c", NodeStarted: 1}, want: []string{"a"}},
		"a detached table":            {mutation: &storev1.Mutation{Node: "b", NodeStarted: 1}, detached: true},
		"stopped, and awaited":        {mutation: &storev1.Mutation{Node: "b", NodeStarted: 1}, mergesStopped: true, want: []string{"b"}},
		"stopped, and not awaited":    {mutation: &storev1.Mutation{Node: "b", NodeStarted: 1, Background: true}, mergesStopped: true},
		"in the background, as usual": {mutation: &storev1.Mutation{Node: "b", NodeStarted: 1, Background: true}, want: []string{"b"}},
	} {
		def := metatest.Table("t")
		def.Detached = c.detached
		c.mutation.Id, c.mutation.State = "first", running
		head := metatest.Head(def)
		head.Switches = &storev1.Switches{MergesStopped: c.mergesStopped}
		head.ByID("t").State = &storev1.TableState{Mutations: []*storev1.Mutation{
			{Id: "ended", Node: "a", NodeStarted: 1, State: storev1.MutationState_MUTATION_STATE_DONE},
			c.mutation,
			{Id: "queued", Node: "a", NodeStarted: 1, State: running},
		}}
		var got []string
		for _, node := range []string{"a", "b"} {
			for _, job := range (&Runner{Started: 1}).wanted(jobs.State{Head: head, Placement: placement, Node: node}) {
				got = append(got, node)
				if job.ID != "first" {
					t.Errorf("%s: node %s runs mutation %q", name, node, job.ID)
				}
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: it runs on %v, want %v", name, got, c.want)
		}
	}
}

func TestWhichFailuresEndAMutationAtOnce(t *testing.T) {
	for err, want := range map[error]bool{
		cherr.New(cherr.BadArguments, "in the commands"): true,
		fmt.Errorf("a part: %w", seal.ErrCorrupt):        true,
		fmt.Errorf("a pack: %w", objstore.ErrNotFound):   true,
		cherr.New(cherr.S3Error, "away"):                 false,
		cherr.New(cherr.NetworkError, "away"):            false,
		cherr.New(cherr.UnknownStatusOfInsert, "unsure"): false,
		errors.New("connection reset"):                   false,
	} {
		if got := isPermanent(err); got != want {
			t.Errorf("isPermanent(%v) = %v", err, got)
		}
	}
}

func TestWhenAnAlterMakesInsertsWait(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		previous, last time.Duration
		want           bool
	}{{0, s, true}, {0, 60 * s, false}, {60 * s, 20 * s, false}, {60 * s, 40 * s, true}, {60 * s, s, true}} {
		if got := shouldClose(c.previous, c.last); got != c.want {
			t.Errorf("after rounds of %v and %v: got %v", c.previous, c.last, got)
		}
	}
}

func TestALaterRoundRewritesOnlyWhatIsNewOrHasLostItsResult(t *testing.T) {
	parts := make([]*storev1.Part, 7)
	for i := range parts {
		parts[i] = &storev1.Part{Id: uint64(i), MinSequence: uint64(i)}
	}
	def, alter := &storev1.Table{}, &storev1.Mutation{Table: &storev1.Table{}}
	p := progress{examined: map[uint64]bool{}}
	if got := p.remaining(def, alter, parts[1:6]); !slices.Equal(got, parts[1:6]) {
		t.Fatalf("the first round has %v, want all", got)
	}
	p.add([]scratch.Change{{Sources: parts[4:5]}, {Sources: parts[1:3]}}) // Parts 3 and 5 needed no change.
	if got := p.remaining(def, alter, parts[2:]); !slices.Equal(got, []*storev1.Part{parts[2], parts[6]}) {
		t.Fatalf("after part 1 has gone and part 6 has come, the round has %v, want 2 and 6", got)
	}
	p.add([]scratch.Change{{Sources: parts[6:]}, {Sources: parts[2:3]}})
	var order []uint64
	for _, c := range p.changes {
		order = append(order, c.Sources[0].Id)
	}
	if !slices.Equal(order, []uint64{2, 4, 6}) {
		t.Errorf("it would commit the changes of parts %v, want 2, 4 and 6", order)
	}
}

func TestWhichPartsAMutationConcerns(t *testing.T) {
	update, alter := &storev1.Mutation{LastSequence: 5}, &storev1.Mutation{LastSequence: 5, Table: &storev1.Table{}}
	optimize := &storev1.Mutation{LastSequence: 5, PartitionId: new("p")}
	for name, c := range map[string]struct {
		m    *storev1.Mutation
		p    *storev1.Part
		want bool
	}{
		"an earlier part":        {update, &storev1.Part{MinSequence: 5}, true},
		"a later part":           {update, &storev1.Part{MinSequence: 6}, false},
		"a detached part":        {update, &storev1.Part{MinSequence: 1, Detached: true}, false},
		"any part, for an ALTER": {alter, &storev1.Part{MinSequence: 6, Detached: true}, true},
		"the partition named":    {optimize, &storev1.Part{MinSequence: 1, PartitionId: "p", UserPartitionId: "p"}, true},
		"a part of another one":  {optimize, &storev1.Part{MinSequence: 1, PartitionId: "q", UserPartitionId: "q"}, false},
	} {
		if got := concerns(metatest.Table("t"), c.m, c.p); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
