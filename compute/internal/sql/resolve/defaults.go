package resolve

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Defaults returns the expression of each of a table's columns, in their order, as it may be run or compared. It is
// empty for a column without one. Column.DefaultExpression serves for neither: it is for display, and lacks the keys of ciphers.
func Defaults(def *storev1.Table) []string {
	expressions := make([]string, len(def.Columns))
	if !slices.ContainsFunc(def.Columns, func(c *storev1.Column) bool { return c.DefaultKind != "" }) {
		return expressions
	}
	t, starts := sqltext.Parse(def.Schema.GetElements()), map[string]int{}
	for at := 0; at < t.Len(); at = t.Find(at, t.Len(), ",") + 1 {
		if strings.HasPrefix(t.At(at).Text, "`") { // The engine quotes a column's name, and no other element begins so.
			starts[t.At(at).Value()] = at
		}
	}
	for i, c := range def.Columns {
		start, declared := starts[c.Name]
		if !declared || c.DefaultKind == "" {
			expressions[i] = c.DefaultExpression // The engine has not printed this column, so nothing in it is hidden.
			continue
		}
		end := t.Find(start, t.Len(), ",")
		from := t.Find(start+1, end, c.DefaultKind) + 1
		to := from
		for to < end && !endsDefault(t, to) {
			to = t.Skip(to)
		}
		expressions[i] = t.Slice(from, to)
		if expressions[i] == "" { // EPHEMERAL alone.
			expressions[i] = "defaultValueOfTypeName(" + sqltext.Quote(c.Type) + ")"
		}
	}
	return expressions
}

// operatorWords are those after which the engine prints an operand.
var operatorWords = []string{"DEFAULT", "MATERIALIZED", "ALIAS", "EPHEMERAL", "AND", "OR", "NOT", "IN", "LIKE", "ILIKE", "REGEXP", "FROM"}

// endsDefault tells a clause that follows a column's expression from a column of the same name within it.
func endsDefault(t *sqltext.Text, i int) bool {
	switch last := t.At(i - 1); t.At(i).Text {
	case "COMMENT":
		return t.At(i+1).Kind == sqltext.String
	case "CODEC", "STATISTICS", "SETTINGS":
		return t.At(i + 1).Is("(")
	case "TTL":
		return last.Is(")", "]") || last.Kind != sqltext.Punct && !slices.Contains(operatorWords, last.Text)
	}
	return false
}
