package rewrite

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Inputs is what a mutation's outcome depends on, beside the parts that it rewrites.
type Inputs struct {
	// ReadsTables says that it has subqueries over tables or views, or uses dictionaries.
	ReadsTables bool
	// Tables has the ids of the stored tables that those lead to.
	Tables []string
	// Functions has the names of the SQL functions that it calls, in views and dictionaries too.
	Functions []string
	// SameOnEveryNode says that each node would find the same value for whatever the engine works out once for all parts, and that
	// no ids are made which are unique only on one node.
	SameOnEveryNode bool
}

// InputsOf returns the inputs of a mutation that runs at head.
func (w *Worker) InputsOf(ctx context.Context, head *meta.Head, def *storev1.Table, m *storev1.Mutation) (Inputs, error) {
	makesIDs := resolve.MakesSnowflakeIDs(head.Records, m.Commands.GetSql(), def, cmp.Or(m.Table, def))
	if m.Commands.GetSql() == "" || m.Kind == storev1.MutationKind_MUTATION_KIND_OPTIMIZE {
		return Inputs{SameOnEveryNode: !makesIDs}, nil
	}
	if err := w.Functions.Sync(ctx, head.Records); err != nil {
		return Inputs{}, err
	}
	q, err := w.analyze(ctx, head, def, m.Commands)
	if err != nil {
		return Inputs{}, err
	}
	inputs := inputsOf(q, m.Commands.Params, head.Records, w.Functions)
	inputs.SameOnEveryNode = inputs.SameOnEveryNode && !makesIDs
	return inputs, nil
}

// functionFacts is what inputsOf must know of functions.
type functionFacts interface {
	Deterministic(sql string) bool
	MayAggregate(name string) bool
}

// inputsOf is InputsOf for commands that have been analysed, and their statement's settings.
//
// The engine evaluates the commands' own expressions anew for each part, now() and rand() too, so it does not matter where. But
// its parts share the set of an IN and the contents of a dictionary. If nodes chose differently in
// DELETE WHERE id NOT IN (SELECT any(id) … GROUP BY key), a key could lose all its rows.
func inputsOf(q *resolve.Query, asked settings.Values, records *meta.Records, functions functionFacts) Inputs {
	withBodies := func(sql string) string {
		texts := []string{sql}
		for _, name := range records.Called(sql) {
			texts = append(texts, records.Functions[name].Lambda)
		}
		return strings.Join(texts, "\n")
	}
	definitions, versioned := definitionsRead(q)
	shared := withBodies(strings.Join(append(subqueries(withBodies(q.SQL)), definitions...), "\n"))
	oneValue := asked.On("mutations_execute_nondeterministic_on_initiator") && !functions.Deterministic(q.SQL)
	return Inputs{
		ReadsTables:     len(q.Sources) > 0,
		Tables:          q.TableIDs(),
		Functions:       records.Called(strings.Join(append(definitions, q.SQL), "\n")),
		SameOnEveryNode: versioned && !oneValue && functions.Deterministic(shared) && !dependsOnRowOrder(shared, functions),
	}
}

// definitionsRead returns the SQL of the views and dictionaries that a query leads to, and whether a version of the catalog fixes
// all the rows that it reads. It does not fix those of system tables, Iceberg tables and outside sources.
func definitionsRead(q *resolve.Query) (definitions []string, versioned bool) {
	versioned = !q.Outside && len(q.System) == 0
	for _, s := range q.Sources {
		versioned = versioned && s.Lake == nil
		if s.Dictionary != nil {
			definitions = append(definitions, s.Dictionary.Def.View.GetDictionary().GetClauses())
		}
		if s.Inner != nil {
			inner, innerVersioned := definitionsRead(s.Inner)
			definitions = append(append(definitions, s.Inner.SQL), inner...)
			versioned = versioned && innerVersioned
		}
	}
	return definitions, versioned
}

// subqueries returns the outermost subqueries in SQL that the engine has formatted.
func subqueries(sql string) (texts []string) {
	t := sqltext.Parse(sql)
	for i := 0; i < t.Len(); i++ {
		if t.At(i).Is("(") && t.At(i+1).Is("SELECT", "WITH") {
			end := t.Skip(i)
			texts = append(texts, t.Slice(i, end))
			i = end - 1
		}
	}
	return texts
}

// unorderedAggregates are those whose result does not depend on the order of their rows, apart from the rounding of floats.
var unorderedAggregates = []string{"avg", "count", "countdistinct", "max", "min", "sum", "uniq", "uniqexact"}

// dependsOnRowOrder reports whether queries may choose among their rows by the order in which threads happen to read them.
func dependsOnRowOrder(sql string, functions functionFacts) bool {
	t := sqltext.Parse(sql)
	for i := range t.Len() {
		token := t.At(i)
		if token.Is("LIMIT", "OFFSET", "FETCH", "TOP", "OVER", "ANY", "SEMI", "ASOF", "PASTE", "APPLY", "SETTINGS") ||
			t.Has(i, "DISTINCT", "ON") {
			return true
		}
		if !token.IsName() || !t.At(i+1).Is("(") {
			continue
		}
		name := token.Value()
		if functions.MayAggregate(name) && !slices.Contains(unorderedAggregates, strings.ToLower(strings.TrimSuffix(name, "If"))) {
			return true
		}
	}
	return false
}
