package rewrite

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse/parsetest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// fewFunctions knows now, rand, and the aggregate functions any, count and max.
type fewFunctions struct{}

func (fewFunctions) Deterministic(sql string) bool {
	return !strings.Contains(sql, "now(") && !strings.Contains(sql, "rand(")
}

func (fewFunctions) MayAggregate(name string) bool {
	return strings.HasPrefix(name, "any") || strings.HasPrefix(name, "count") || strings.HasPrefix(name, "max")
}

func TestWhatAMutationDependsOn(t *testing.T) {
	function := func(name, lambda string) *storev1.Record {
		return &storev1.Record{Key: "function/" + name, Kind: &storev1.Record_Function{Function: &storev1.Function{Name: name, Lambda: lambda}}}
	}
	lottery := metatest.Dictionary("lottery", "u", "n UInt64")
	lottery.View.Query, lottery.View.Dictionary = "SELECT rand() AS n", &storev1.Dictionary{}
	head := metatest.Catalog{
		Tables: []*storev1.Table{
			metatest.Table("t", "n UInt64"), metatest.Table("u", "n UInt64"), metatest.Dictionary("d", "u", "n UInt64"), lottery,
			metatest.View("doubled", "SELECT twice(n) AS n FROM u", "n UInt64"), metatest.View("some", "SELECT n FROM u LIMIT 3", "n UInt64"),
		},
		Records: []*storev1.Record{function("twice", "x -> 2 * x"), function("pick", "x -> anyLast(x)")},
	}.Head()
	const onInitiator = "mutations_execute_nondeterministic_on_initiator"
	for _, c := range []struct {
		sql, setting string
		// reads is the ids of the tables, and the SQL functions.
		reads string
		same  bool
	}{
		{"UPDATE n = now() + rand() WHERE n > 1", "", "[] []", true},
		{"UPDATE n = now() WHERE n > 1", onInitiator, "[] []", false},
		{"UPDATE n = twice(n) WHERE n > 1", onInitiator, "[] [twice]", true},
		{"UPDATE n = now() WHERE n IN (SELECT n FROM u)", "", "[u] []", true},
		{"UPDATE n = (SELECT maxIf(n, n < 5) FROM t) WHERE 1", "", "[t] []", true},
		{"UPDATE n = dictGet('d', 'n', n) WHERE 1", "", "[u] []", true},
		{"UPDATE n = dictGet('lottery', 'n', n) WHERE 1", "", "[] []", false},
		{"DELETE WHERE n IN (SELECT n FROM u GROUP BY n HAVING count() > 1)", "", "[u] []", true},
		{"DELETE WHERE n IN (SELECT n FROM doubled)", "", "[u] [twice]", true},
		{"DELETE WHERE n IN (SELECT n FROM some)", "", "[u] []", false},
		{"DELETE WHERE n IN (SELECT n FROM u LIMIT 10)", "", "[u] []", false},
		{"DELETE WHERE n IN (SELECT n FROM u WHERE n < now())", "", "[u] []", false},
		{"DELETE WHERE n IN (SELECT DISTINCT ON (n % 2) n FROM u)", "", "[u] []", false},
		{"DELETE WHERE n IN ((SELECT 1) UNION ALL (SELECT rand()))", "", "[] []", false},
		{"DELETE WHERE n NOT IN (SELECT anyIf(n, n > 0) FROM t GROUP BY n % 2)", "", "[t] []", false},
		{"DELETE WHERE n NOT IN (SELECT pick(n) FROM t GROUP BY n % 2)", "", "[t] [pick]", false},
		{"DELETE WHERE n IN (SELECT rows FROM system.parts)", "", "[] []", false},
	} {
		commands := &storev1.Commands{Sql: "(" + c.sql + ")", Params: map[string]string{}}
		if c.setting != "" {
			commands.Params[c.setting] = "1"
		}
		w := New(Config{Resolver: &resolve.Resolver{Parser: parsetest.Parser}})
		q, err := w.analyze(t.Context(), head, head.ByID("t").Def, commands)
		if err != nil {
			t.Fatalf("%s: %v", c.sql, err)
		}
		in := inputsOf(q, commands.Params, head.Records, fewFunctions{})
		if reads := fmt.Sprint(in.Tables, in.Functions); reads != c.reads || in.SameOnEveryNode != c.same {
			t.Errorf("%s %s: it reads %s, and the same on every node is %v", c.sql, c.setting, reads, in.SameOnEveryNode)
		}
		if len(in.Tables) > 0 && !in.ReadsTables {
			t.Errorf("%s is said to read no table", c.sql)
		}
	}
}
