package insert

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// describe prints a graph as its tables, and then its edges. An edge has its view's name in it, if it has a view.
func describe(g *viewGraph) string {
	var tables, edges []string
	for _, t := range g.tables {
		tables = append(tables, t.Def.Name)
	}
	for _, e := range g.edges {
		edges = append(edges, fmt.Sprintf("%s-%s>%s", tables[e.from], e.view.GetName(), tables[e.to]))
	}
	slices.Sort(edges)
	return strings.TrimSpace(strings.Join(tables, " ") + "; " + strings.Join(edges, " "))
}

// chain returns a table, and so many materialized views that each fill the source of the next.
func chain(views int) []*storev1.Table {
	defs := []*storev1.Table{table("t0")}
	for i := range views {
		from, to := fmt.Sprint("t", i), fmt.Sprint("t", i+1)
		defs = append(defs, table(to), view(fmt.Sprint("v", i), from, to))
	}
	return defs
}

func TestViewGraphHasEveryTableThatRowsReach(t *testing.T) {
	wider := declared("d", "Distributed", "t")
	wider.Columns = append(wider.Columns, &storev1.Column{Name: "extra", Type: "String"})
	for name, c := range map[string]struct {
		defs []*storev1.Table
		want string
	}{
		"a table alone":            {[]*storev1.Table{table("t"), table("u"), view("v", "u", "")}, "t;"},
		"a view with parts":        {[]*storev1.Table{table("t"), view("v", "t", "")}, "t v; t-v>v"},
		"a view with TO":           {[]*storev1.Table{table("t"), table("u"), view("v", "t", "u")}, "t u; t-v>u"},
		"views of views' targets":  {chain(2), "t0 t1 t2; t0-v0>t1 t1-v1>t2"},
		"two views into one table": {[]*storev1.Table{table("t"), table("u"), view("a", "t", "u"), view("b", "t", "u")}, "t u; t-a>u t-b>u"},
		"a view of a view":         {[]*storev1.Table{table("t"), view("v", "t", ""), view("w", "v", "")}, "t v; t-v>v"},
		"an alias, alike":          {[]*storev1.Table{declared("d", "Distributed", "t"), table("t")}, "t;"},
		"an alias, wider":          {[]*storev1.Table{wider, table("t")}, "d t; d->t"},
		"an alias with a view":     {[]*storev1.Table{declared("d", "Distributed", "t"), table("t"), view("v", "d", "")}, "d t v; d->t d-v>v"},
		"into a view with TO":      {[]*storev1.Table{view("v", "t", "u"), table("t"), table("u")}, "u;"},
	} {
		if got := describe(mustGraph(t, insertInto(c.defs...))); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestViewGraphRefusesWhatCannotBeWritten(t *testing.T) {
	kafka, lake := declared("k", "Kafka", ""), declared("l", schema.LakeEngine, "")
	kafka.Kafka, lake.Lake = &storev1.Kafka{}, &storev1.Lake{}
	for name, c := range map[string]struct {
		defs      []*storev1.Table
		consuming bool
		want      cherr.Code
	}{
		"a circle of views":     {defs: []*storev1.Table{table("t"), table("u"), view("a", "t", "u"), view("b", "u", "t")}, want: cherr.TooDeep},
		"a circle of aliases":   {defs: []*storev1.Table{declared("a", "Buffer", "b"), declared("b", "Buffer", "a")}, want: cherr.TooDeep},
		"the longest chain":     {defs: chain(scope.MaxForwards/2 - 1)},
		"a longer chain":        {defs: chain(scope.MaxForwards / 2), want: cherr.TooDeep},
		"a missing target":      {defs: []*storev1.Table{table("t"), view("v", "t", "gone")}, want: cherr.UnknownTable},
		"a plain view":          {defs: []*storev1.Table{metatest.View("v", "SELECT 1")}, want: cherr.NotImplemented},
		"a dictionary":          {defs: []*storev1.Table{metatest.Dictionary("d", "t")}, want: cherr.NotImplemented},
		"a Merge table":         {defs: []*storev1.Table{declared("m", "Merge('default', 't')", "t"), table("t")}, want: cherr.NotImplemented},
		"the dead letters":      {defs: []*storev1.Table{table(model.DeadLetterDatabase + ".d")}, consuming: true, want: cherr.NotImplemented},
		"Kafka by a client":     {defs: []*storev1.Table{kafka}, want: cherr.NotImplemented},
		"Kafka by its consumer": {defs: []*storev1.Table{kafka, view("v", "k", "")}, consuming: true},
		"Iceberg by a client":   {defs: []*storev1.Table{lake}, want: cherr.NotImplemented},
		"Iceberg by following":  {defs: []*storev1.Table{lake, view("v", "l", "")}, consuming: true},
		"Kafka behind a view":   {defs: []*storev1.Table{lake, kafka, view("v", "l", "k")}, consuming: true, want: cherr.NotImplemented},
	} {
		in := insertInto(c.defs...)
		in.Consuming = c.consuming
		if _, err := newViewGraph(t.Context(), in); codeOf(err) != c.want {
			t.Errorf("%s: got %v, want code %d", name, err, c.want)
		}
	}
}

func TestViewWithoutItsTargetIsSkippedOnRequest(t *testing.T) {
	in := insertInto(table("t"), view("a", "t", "gone"), view("b", "t", ""))
	in.Settings = settings.Values{"ignore_materialized_views_with_dropped_target_table": "1"}
	if got, want := describe(mustGraph(t, in)), "t b; t-b>b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFirstRowsOfATableRunNoViewsOfItsName(t *testing.T) {
	in := insertInto(table("t"), view("v", "t", ""))
	replacement := table("t")
	replacement.Id = "not committed"
	in.Table = &meta.Table{Def: replacement}
	if got := describe(mustGraph(t, in)); got != "t;" {
		t.Errorf("got %q, want the table alone", got)
	}
}

func TestViewsWriteWithTheirDefinersGrantsAndAliasesWithTheInserters(t *testing.T) {
	source, target, alias := table("t"), table("u"), declared("d", "Distributed", "u")
	limited := view("v", "t", "u")
	limited.View.Definer = "reader"
	reader := &storev1.Account{Name: "reader", Grants: []*storev1.Grant{{Database: "default", Privileges: uint64(auth.Select)}}}
	for name, c := range map[string]struct {
		defs     []*storev1.Table
		inserter auth.Principal
		want     cherr.Code
	}{
		"the definer may, the inserter not": {[]*storev1.Table{source, target, view("v", "t", "u")}, auth.Background(source), 0},
		"the inserter may, the definer not": {[]*storev1.Table{source, target, limited}, auth.DefaultUser(), cherr.AccessDenied},
		"an alias, with a grant behind it":  {[]*storev1.Table{alias, target}, auth.Background(alias, target), 0},
		"an alias, without one":             {[]*storev1.Table{alias, target}, auth.Background(alias), cherr.AccessDenied},
	} {
		in := insertInto(c.defs...)
		in.Caller = c.inserter
		in.Head.Records.Accounts[reader.Name] = reader
		if _, err := newViewGraph(t.Context(), in); codeOf(err) != c.want {
			t.Errorf("%s: got %v, want code %d", name, err, c.want)
		}
	}
}
