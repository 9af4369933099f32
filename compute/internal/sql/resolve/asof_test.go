package resolve

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// spelledOut makes SQL of the short form in these tests, which leaves out what is selected and how tables are joined.
var spelledOut = strings.NewReplacer("(a) FROM", "(a) FROM", "'a', 1) FROM", "'a', 1) FROM", "FROM", "SELECT 0 FROM", "JOIN", "CROSS JOIN")

// atMoments analyzes a statement in which every version has the same tables,
// and renders those of a subquery's in the database AT<value>.
func atMoments(t *testing.T, s *Statement, catalog Catalog) (string, error) {
	s.Moments = map[string]Moment{}
	for _, value := range s.InnerAsOf {
		s.Moments[value] = Moment{Head: &meta.Head{}, Catalog: catalog}
	}
	q, err := resolver.Analyze(t.Context(), s, catalog)
	if err != nil {
		return "", err
	}
	names := map[string]string{"shop": "SHOP"}
	for _, source := range q.Sources {
		if source.Kind == ScopeKind {
			names[source.Name+"shop"] = "AT" + s.InnerAsOf[len(names)-1]
		}
	}
	var words []string
	for _, token := range sqltext.Lex(q.Render(names, "")) {
		words = append(words, token.Text)
	}
	tidy := strings.NewReplacer(" . ", ".", " SETTINGS "+settings.Placeholder+" = 1", "", "`", "", "( ", "(", " )", ")",
		"SELECT 0 ", "", "CROSS ", "")
	return tidy.Replace(strings.Join(words, " ")), nil
}

func TestAsOfHoldsForTheSelectThatSetsIt(t *testing.T) {
	expand := strings.NewReplacer("@", "SETTINGS as_of = ")
	for text, want := range map[string]string{
		"FROM t @1":                                                      "1: FROM t",
		"FROM t @2 ?as_of=1":                                             "2: FROM t",
		"FROM t UNION ALL FROM t @1":                                     "1: FROM t UNION ALL FROM t",
		"FROM t @1 UNION ALL FROM t":                                     ": FROM AT1.t UNION ALL FROM t",
		"FROM t EXCEPT (FROM t @1)":                                      ": FROM t EXCEPT (FROM AT1.t)",
		"FROM (FROM t EXCEPT FROM t @1)":                                 ": FROM (FROM t EXCEPT FROM AT1.t)",
		"FROM ((FROM t) EXCEPT FROM t @1) JOIN u":                        ": FROM ((FROM t) EXCEPT FROM AT1.t) JOIN u",
		"FROM (SELECT * EXCEPT (a) FROM t @1)":                           ": FROM (SELECT * EXCEPT (a) FROM AT1.t)",
		"FROM (FROM (FROM shop.t @2) JOIN t @1) JOIN t":                  ": FROM (FROM (FROM AT2.t) JOIN AT1.t) JOIN t",
		"FROM (FROM t @DEFAULT) JOIN t @1":                               "1: FROM (FROM AT.t) JOIN t",
		"FROM (FROM (FROM t @1) JOIN t @2) @1":                           "1: FROM (FROM (FROM t) JOIN AT2.t)",
		"FROM (SELECT 1 IN u @1)":                                        ": FROM (SELECT 1 IN (AT1.u AS shop.u))",
		"FROM (FROM merge('^t') @1)":                                     ": FROM (FROM merge ('AT1' , '^t'))",
		"WITH t AS (FROM t @1) FROM t":                                   ": WITH t AS (FROM AT1.t) FROM t",
		"WITH t AS (FROM u) FROM (FROM t @1)":                            ": WITH t AS (FROM u) FROM (FROM t)",
		"FROM (WITH t AS (FROM u) FROM t) JOIN (FROM t @1)":              ": FROM (WITH t AS (FROM u) FROM t) JOIN (FROM AT1.t)",
		"WITH t AS (FROM u) FROM t UNION ALL FROM t @1 UNION ALL FROM u": ": WITH t AS (FROM u) FROM t UNION ALL FROM t UNION ALL FROM u",
		"INSERT INTO u @1 FROM t UNION ALL FROM t":                       "1: INSERT INTO FROM t UNION ALL FROM t",
	} {
		s := mustStatement(t, spelledOut.Replace(expand.Replace(text)))
		if got, err := atMoments(t, s, catalog); err != nil || s.AsOf+": "+got != want {
			t.Errorf("%s reads %s: %s (%v), want %s", text, s.AsOf, got, err, want)
		}
	}
}

func TestAsOfInASubqueryIsRefusedWhereANameIsUnclear(t *testing.T) {
	for _, text := range []string{
		"FROM (SELECT [1] AS u, 1 IN u SETTINGS as_of = 1)",
		"WITH a AS (FROM t SETTINGS as_of = 1), t AS (FROM a) FROM t",
		"FROM (FROM t SETTINGS as_of = 1) SETTINGS additional_table_filters = {'t': '1'}",
	} {
		if _, err := atMoments(t, mustStatement(t, spelledOut.Replace(text)), catalog); !cherr.Has(err, cherr.NotImplemented) {
			t.Errorf("%s: got %v, want NOT_IMPLEMENTED", text, err)
		}
	}
	var arms strings.Builder
	for version := range maxMoments + 1 {
		fmt.Fprintf(&arms, "FROM t SETTINGS as_of = %d UNION ALL ", version)
	}
	_, err := New(arms.String()+"FROM t", "shop", nil)
	if !cherr.Has(err, cherr.LimitExceeded) {
		t.Errorf("too many versions: got %v, want LIMIT_EXCEEDED", err)
	}
}

func TestStaleReadsMustBeAllowedForEveryTable(t *testing.T) {
	expand := strings.NewReplacer("@", "SETTINGS allow_stale_reads = ")
	for text, want := range map[string]bool{
		"FROM t JOIN (FROM u) @1":                      true,
		"FROM (FROM t @1)":                             true,
		"FROM t JOIN (FROM u @1)":                      false,
		"FROM t JOIN (FROM u @0) @1":                   false,
		"FROM t @1 UNION ALL FROM u":                   false,
		"SELECT dictGet('d', 'a', 1) FROM (FROM t @1)": false,
	} {
		if got := resolver.AllowsStale(t.Context(), mustStatement(t, spelledOut.Replace(expand.Replace(text)))); got != want {
			t.Errorf("%s allows stale reads: %t, want %t", text, got, want)
		}
	}
}

func TestASubquerysSettingsAreNotTheStatements(t *testing.T) {
	const token = "insert_deduplication_token"
	for text, want := range map[string]string{
		"INSERT INTO t FROM (FROM u SETTINGS $ = 'inner')":                      "",
		"INSERT INTO t SETTINGS $ = 'outer' FROM (FROM u SETTINGS $ = 'inner')": "outer",
		"INSERT INTO t FROM u SETTINGS $ = 'last'":                              "last",
	} {
		if got := mustStatement(t, strings.ReplaceAll(text, "$", token)).Settings[token]; got != want {
			t.Errorf("%s has the token %q, want %q", text, got, want)
		}
	}
	s := mustStatement(t, "FROM (FROM t SETTINGS apply_mutations_on_fly = 1) SETTINGS apply_mutations_on_fly = 0")
	if !s.Settings.On("apply_mutations_on_fly") {
		t.Error("a subquery's apply_mutations_on_fly is lost")
	}
}
