package insert

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// comparing prints the tables that compare under a plan, with a star after the decisive one.
func comparing(g *viewGraph, plan dedupPlan) string {
	var names []string
	for i, def := range g.defs() {
		if plan.compares(i) && def.Id == plan.decisive {
			names = append(names, def.Name+"*")
		} else if plan.compares(i) {
			names = append(names, def.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestWhichTablesCompareAnInsertsRows(t *testing.T) {
	const inViews = "deduplicate_blocks_in_dependent_materialized_views"
	both := []*storev1.Table{remembering("t"), remembering("u"), view("v", "t", "u")}
	for name, c := range map[string]struct {
		defs  []*storev1.Table
		asked settings.Values
		want  string
	}{
		"none has a window":        {[]*storev1.Table{table("t")}, nil, ""},
		"the source decides":       {both, nil, "t* u"},
		"only the target has one":  {[]*storev1.Table{table("t"), remembering("u"), view("v", "t", "u")}, nil, "u"},
		"behind an alias":          {[]*storev1.Table{declared("d", "Distributed", "t"), remembering("t")}, nil, "t*"},
		"behind a buffer":          {append([]*storev1.Table{declared("b", "Buffer", "t")}, both...), nil, ""},
		"switched off":             {both, settings.Values{"insert_deduplicate": "0"}, ""},
		"a token takes their part": {both, settings.Values{settings.DeduplicationToken: "x"}, ""},
		"views take repeats":       {both, settings.Values{inViews: "0"}, "t"},
		"as older servers do":      {both, settings.Values{"compatibility": "25.8"}, "t*"},
	} {
		g := mustGraph(t, insertInto(c.defs...))
		if got := comparing(g, planDedup(g, c.defs[0], c.asked)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestEqualRowsAreNoRepeatIfTheyComeByAnotherRoute(t *testing.T) {
	hashInTarget := func(defs ...*storev1.Table) string {
		g := mustGraph(t, insertInto(append(defs, remembering("u"))...))
		return planDedup(g, defs[0], nil).hashIn(len(g.tables)-1, "rows")
	}
	base := hashInTarget(table("t"), where("n > 0", view("v", "t", "u")))
	if again := hashInTarget(table("t"), where("n > 0", view("v", "t", "u"))); again != base {
		t.Error("the same route gives another hash")
	}
	for name, hash := range map[string]string{
		"another source": hashInTarget(table("s"), where("n > 0", view("v", "s", "u"))),
		"another view":   hashInTarget(table("t"), where("n > 0", view("w", "t", "u"))),
		"another filter": hashInTarget(table("t"), where("n > 1", view("v", "t", "u"))),
	} {
		if hash == base {
			t.Errorf("%s gives the same hash", name)
		}
	}
}

func TestDigestsStayAsTablesHaveStoredThem(t *testing.T) {
	want := sha256.Sum256([]byte(`["[7] 0" "a" "b"]`))
	if got := newContentID([]string{"a", "b"}, "[7] 0"); string(got) != string(want[:model.ContentHashBytes]) {
		t.Errorf("got %x, want the start of %x", got, want)
	}
	if newContentID(nil, "[7] 0") != "" || newContentID([]string{"a"}, "") != "" {
		t.Error("an insert without columns or hashes has an id")
	}
}

func TestDeduplicationSteps(t *testing.T) {
	newUpload := func(id contentID) *Upload {
		u := &Upload{id: id, dedup: dedupPlan{routes: []string{"r0", "r1", "", "r3"}, decisive: "t"}}
		u.Add(remembering("t"), partsIn("1", "2", "1"))
		u.Add(remembering("empty"), nil)
		u.Add(table("forgetful"), partsIn("all"))
		u.Add(remembering("u"), partsIn("all"))
		u.Add(remembering("unplanned"), partsIn("all"))
		return u
	}
	for name, c := range map[string]struct {
		id    contentID
		asked settings.Values
		want  string
	}{
		"by rows":         {id: "rows", want: "content t [1 2] decisive=true; content u [all] decisive=false; "},
		"never a repeat":  {},
		"by token":        {asked: settings.Values{settings.DeduplicationToken: "x"}, want: "token t [1 2]; "},
		"a token, unused": {asked: settings.Values{settings.DeduplicationToken: "x", "insert_deduplicate": "0"}},
	} {
		got := ""
		for _, step := range newUpload(c.id).deduplicationSteps(c.asked) {
			if use := step.GetUseToken(); use != nil {
				got += fmt.Sprintf("token %s %v; ", use.TableId, use.Token.Partitions)
			}
			for _, use := range step.GetUseContent().GetTables() {
				got += fmt.Sprintf("content %s %v decisive=%v; ", use.TableId, use.Content.Partitions, use.Decisive)
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
