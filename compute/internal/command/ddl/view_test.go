package ddl

import (
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// clausesOf reads the clauses of a view named c.
func clausesOf(t *testing.T, sc scope.Scope) schema.ViewClauses {
	t.Helper()
	cur := sc.Cursor()
	cur.Pos = cur.Find(0, cur.Len(), "VIEW") + 2
	v, err := schema.ReadView(cur, sc.Database)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestAViewRunsOnlyForWhomItsCreatorMayName(t *testing.T) {
	reader := as(grants{"default": auth.Select})
	commandtest.Run(t, catalog(), func(sc scope.Scope) (string, error) {
		view, err := planView(t.Context(), sc, clausesOf(t, sc), sc.Cursor().Has(1, "MATERIALIZED"))
		return view.GetDefiner(), err
	}, cases{
		{SQL: "CREATE VIEW c AS SELECT n FROM a", As: reader},
		{SQL: "CREATE VIEW c SQL SECURITY DEFINER AS SELECT n FROM a", As: reader, Want: "ann"},
		{SQL: "CREATE MATERIALIZED VIEW c TO b AS SELECT n FROM a", As: reader, Want: "ann"},
		{SQL: "CREATE VIEW c DEFINER = ann AS SELECT n FROM a", Want: "ann"},
		{SQL: "CREATE VIEW c DEFINER = default AS SELECT n FROM a", As: reader, Refusal: denied},
		{SQL: "CREATE VIEW c DEFINER = nobody AS SELECT n FROM a", As: reader, Refusal: denied},
		{SQL: "CREATE VIEW c DEFINER = nobody AS SELECT n FROM a", Refusal: "UNKNOWN_USER"},
		{SQL: "CREATE VIEW c AS SELECT n FROM other.big", As: reader, Refusal: denied},
		{SQL: "CREATE MATERIALIZED VIEW c TO b SQL SECURITY INVOKER AS SELECT n FROM a", Refusal: "INVOKER"},
		{SQL: "CREATE VIEW c AS SELECT n FROM scratch", As: inSession(), Refusal: "temporary table"},
		{SQL: "CREATE VIEW c AS SELECT n FROM a SETTINGS as_of = 3", Refusal: "as_of"},
	})
}

// viewOf returns the materialized view that a statement creates, with the source that the engine would find: the word after FROM.
func viewOf(v schema.ViewClauses) *storev1.Table {
	_, source, _ := strings.Cut(v.Query, "FROM ")
	def := metatest.MaterializedView("c", source, v.To.GetName(), "n UInt64")
	def.View.Query = v.Query
	return def
}

func TestAMaterializedViewNeedsASourceThatRunsIt(t *testing.T) {
	const create, populate = "CREATE MATERIALIZED VIEW c TO b AS ", "CREATE MATERIALIZED VIEW c ENGINE = Log POPULATE AS "
	commandtest.Run(t, catalog(), func(sc scope.Scope) (string, error) {
		v := clausesOf(t, sc)
		filled, err := filledTable(sc, viewOf(v))
		if err != nil {
			return "", err
		}
		return filled.Id, checkSource(t.Context(), defining(sc), viewOf(v), v.Populate)
	}, cases{
		{SQL: create + "SELECT n FROM a", Want: "b"},
		{SQL: create + "SELECT n FROM dist", Want: "b"},
		{SQL: create + "SELECT n FROM queue", Want: "b"},
		{SQL: create + "SELECT n FROM lake", Want: "b"},
		{SQL: populate + "SELECT n FROM a", Want: "c"},
		{SQL: populate + "SELECT n FROM queue", Refusal: "POPULATE from a Kafka table"},
		{SQL: populate + "SELECT n FROM lake", Refusal: "POPULATE from an Iceberg table"},
		{SQL: create + "SELECT n FROM overlake", Refusal: "reads Iceberg through overlake"},
		{SQL: create + "SELECT n FROM mv", Refusal: "only the views of its TO table"},
		{SQL: create + "SELECT n FROM v", Refusal: "engine View"},
		{SQL: create + "SELECT n FROM merged", Refusal: "engine Merge"},
		{SQL: create + "SELECT 1", Refusal: "of no table"},
		{SQL: create + "SELECT {p:UInt8} FROM a", Refusal: "A parameter"},
		{SQL: create + "SELECT n FROM a", As: as(grants{"default": auth.Select}), Refusal: "INSERT"},
		{SQL: "CREATE MATERIALIZED VIEW c TO nothing AS SELECT n FROM a", Refusal: "UNKNOWN_TABLE"},
	})
}

func TestAMaterializedViewsEngineStaysWithinIt(t *testing.T) {
	with := func(engine string) string {
		return "CREATE MATERIALIZED VIEW c ENGINE = " + engine + " AS SELECT n FROM a"
	}
	commandtest.Run(t, catalog(), func(sc scope.Scope) (string, error) {
		_, err := readViewSpec(sc, clausesOf(t, sc), 2)
		return "", err
	}, cases{
		{SQL: with("ReplicatedMergeTree ORDER BY n")},
		{SQL: with("Log")},
		{SQL: with("Null")},
		{SQL: with("Kafka('127.0.0.1:9092', 'topic', 'group', 'CSV')"), Refusal: "Engine Kafka in a materialized view"},
		{SQL: with("Distributed('c', 'default', 'b')"), Refusal: "Engine Distributed in a materialized view"},
		{SQL: with("Merge('default', '^b$')"), Refusal: "Engine Merge in a materialized view"},
		{SQL: with("IcebergS3('http://127.0.0.1/b/t')"), Refusal: "Engine IcebergS3 in a materialized view"},
	})
}

func TestPopulateFencesTheTableThatHoldsTheRows(t *testing.T) {
	pending, redefining := []*storev1.Mutation{{}}, []*storev1.Mutation{{Table: &storev1.Table{}}}
	for _, c := range []struct {
		source    string
		mutations []*storev1.Mutation
		format    uint32
		want      string
	}{
		{"a", nil, 1, "create default.c; alter a"},
		{"dist", pending, 2, "create default.c; alter a beside mutations"},
		{"a", pending, 1, "wait for a"},
		{"a", redefining, 2, "wait for a"},
		{"merged", nil, 2, "create default.c"},
	} {
		head := catalog()
		head.Table("default", "a").State = &storev1.TableState{Mutations: c.mutations}
		steps, waitFor := planPopulate(head, metatest.MaterializedView("c", c.source, ""), c.format)
		got := commandtest.Describe(steps...)
		if waitFor != nil {
			got += "wait for " + waitFor.Def.Id
		}
		if got != c.want || len(steps) == 2 && steps[1].GetAlterTable().Table.FedFrom == 0 {
			t.Errorf("%+v: got %q, with the steps %v", c, got, steps)
		}
	}
}

func TestPopulateFillsOnlyColumnsThatCanBeSet(t *testing.T) {
	view := metatest.MaterializedView("c", "a", "", "n UInt64", "derived UInt64", "unselected UInt64")
	view.Columns[1].DefaultKind = "MATERIALIZED"
	got := populatingInsert(view, metatest.Table("query", "extra UInt64", "derived UInt64", "n UInt64").Columns)
	n := sqltext.Name("n")
	if want := "INSERT INTO " + sqltext.Name("default", "c") + " (" + n + ") SELECT " + n + " FROM (SELECT * FROM a)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestADictionaryReadsWhatItsCreatorMay(t *testing.T) {
	source := func(arguments string) string {
		return "CREATE DICTIONARY c (n UInt64) PRIMARY KEY n SOURCE(CLICKHOUSE(" + arguments + ")) LAYOUT(FLAT())"
	}
	commandtest.Run(t, catalog(), func(sc scope.Scope) (string, error) {
		def, _, err := planDictionary(t.Context(), sc, tableName{"default", "c"}, &sqltext.Cursor{Text: sc.Cursor().Text, Pos: 3})
		return def.GetView().GetDefiner(), err
	}, cases{
		{SQL: source("TABLE 'a'"), As: as(grants{"default.a": auth.Select}), Want: "ann"},
		{SQL: source("TABLE 'b'"), As: as(grants{"default.a": auth.Select}), Refusal: denied},
		{SQL: source("TABLE 'later'"), Want: "default"},
		{SQL: source("QUERY 'DROP TABLE a'"), Refusal: "must be a SELECT"},
		{SQL: source("QUERY 'SELECT n FROM a SETTINGS as_of = 3'"), Refusal: "without as_of"},
	})
}
