package insert

import (
	"slices"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestBatchPlanNeverRemembersRowsThatAViewMayPassNextTime(t *testing.T) {
	summing := remembering("t")
	summing.Schema.Engine = "SummingMergeTree"
	random := table("t")
	random.Columns[0].DefaultKind, random.Columns[0].DefaultExpression = "DEFAULT", "rand()"
	for name, c := range map[string]struct {
		source, view    *storev1.Table
		want            string
		unsafe, cancels bool
	}{
		"no filter":                     {source: table("t"), view: view("v", "t", "u"), want: "u"},
		"a steady filter":               {source: table("t"), view: where("n > 0", view("v", "t", "u")), want: "u"},
		"a varying filter":              {source: table("t"), view: where("n > rand()", view("v", "t", "u")), unsafe: true},
		"a filter on a varying default": {source: random, view: where("n > 0", view("v", "t", "u")), unsafe: true},
		"a filter by block":             {source: table("t"), view: where("1 LIMIT 5", view("v", "t", "u")), unsafe: true},
		"a decisive source guards it":   {source: remembering("t"), view: where("n > rand()", view("v", "t", "u")), want: "t*"},
		"rows may cancel":               {source: summing, view: view("v", "t", "u"), want: "t* u", cancels: true},
	} {
		g := mustGraph(t, insertInto(c.source, c.view, remembering("u")))
		plan := planBatch(g, c.source, nil, withoutRand)
		if got := comparing(g, plan.dedup); got != c.want || plan.unsafe != c.unsafe || plan.cancels != c.cancels {
			t.Errorf("%s: %q compare, unsafe %v, cancels %v; want %q, %v, %v", name, got, plan.unsafe, plan.cancels, c.want, c.unsafe, c.cancels)
		}
	}
}

// membersWith returns an included member for each hash.
func membersWith(hashes ...scratch.Hashes) (ms members) {
	for range hashes {
		ms = append(ms, &member{state: included, columns: []string{"n"}})
	}
	ms.identify(hashes)
	return ms
}

func (ms members) states() (states []memberState) {
	for _, m := range ms {
		states = append(states, m.state)
	}
	return states
}

func TestOnlyTheFirstOfEqualMembersIsCommitted(t *testing.T) {
	ms := members{{state: incomplete}, {state: included}, {state: included}, {state: included}, {state: included}, {state: included}}
	for _, m := range ms {
		m.columns = []string{"n"}
	}
	ms.identify([]scratch.Hashes{"a", "a", "b", "a", "", ""})
	ids, where := ms.included()
	if want := " WHERE " + scratch.MemberColumn + " NOT IN (0, 3)"; len(ids) != 4 || where != want {
		t.Errorf("%d members are selected by %q, want 4 by %q", len(ids), where, want)
	}
	if _, where := membersWith("a", "b").included(); where != "" {
		t.Errorf("a batch without copies is filtered by %q", where)
	}
}

// twoTables returns an upload into partitions 1 and 2 of t, and one partition of u.
func twoTables(plan dedupPlan) *Upload {
	u := &Upload{dedup: plan}
	u.Add(table("t"), partsIn("1", "2"))
	u.Add(table("u"), partsIn("all"))
	return u
}

func TestMemberAfterARefusedCommit(t *testing.T) {
	both, decisive := dedupPlan{routes: []string{"a", "b"}}, dedupPlan{routes: []string{"a", "b"}, decisive: "t"}
	for name, c := range map[string]struct {
		plan     dedupPlan
		inT, inU []string
		want     memberState
	}{
		"the refusal was for another":      {both, nil, nil, included},
		"every table has all of it":        {both, []string{"1", "2"}, []string{"all"}, duplicate},
		"the decisive table has all of it": {decisive, []string{"1", "2"}, nil, duplicate},
		"one table has all of it":          {both, []string{"1", "2"}, nil, excluded},
		"one partition has it":             {decisive, []string{"1"}, []string{"all"}, excluded},
		"a table takes repeats regardless": {dedupPlan{routes: []string{"a", ""}}, []string{"1", "2"}, nil, excluded},
	} {
		ms, upload := membersWith("rows", "other rows"), twoTables(c.plan)
		ms.withdraw(upload, meta.Repeats{
			{TableID: "t", Hash: c.plan.hashIn(0, ms[0].id)}: c.inT,
			{TableID: "u", Hash: c.plan.hashIn(1, ms[0].id)}: c.inU,
		})
		if got, want := ms.states(), []memberState{c.want, included}; !slices.Equal(got, want) {
			t.Errorf("%s: got states %v, want %v", name, got, want)
		}
	}
}

func TestCopyRunsAloneOnlyIfSomeTableCouldTakeItsRows(t *testing.T) {
	for name, c := range map[string]struct {
		plan        dedupPlan
		first, want memberState
	}{
		"all tables compare":       {dedupPlan{routes: []string{"a", "b"}}, included, duplicate},
		"one table decides":        {dedupPlan{routes: []string{"a", ""}, decisive: "t"}, included, duplicate},
		"one table takes repeats":  {dedupPlan{routes: []string{"a", ""}}, included, excluded},
		"the first was a repeat":   {dedupPlan{routes: []string{"a", ""}}, duplicate, duplicate},
		"the first must run alone": {dedupPlan{routes: []string{"a", "b"}}, excluded, excluded},
	} {
		ms := membersWith("rows", "rows")
		ms[0].state = c.first
		ms.settleCopies(twoTables(c.plan))
		if ms[1].state != c.want {
			t.Errorf("%s: got state %d, want %d", name, ms[1].state, c.want)
		}
	}
}
