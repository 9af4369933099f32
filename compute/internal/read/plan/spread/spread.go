// Package spread decides whether a resolved query gives one server's answer when its large tables are scanned on several nodes.
// It does no I/O. Whatever it does not know keeps a query on one node, which is always right.
package spread

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// steadyFunctions are marked non-deterministic by the engine, yet give one answer wherever they run: the
// first node folds them to constants, or their oddity is of another kind.
var steadyFunctions = []string{
	"arrayjoin", "unnest", "now", "now64", "today", "yesterday", "curdate", "current_date", "current_timestamp", "version",
}

// nodeColumns are the prefixes of the virtual columns that tell where a row is stored.
var nodeColumns = []string{"_part", "_block_", "_table", "_shard", "_sample_", "_disk_", "_row_exists"}

// Allowed reports whether the query is of a shape known to give one server's answer when its large
// tables are scanned on several nodes.
func Allowed(q *resolve.Query, functions *Functions) bool { return Obstacle(q, functions) == "" }

// Obstacle names the first thing that keeps the query from being Allowed.
func Obstacle(q *resolve.Query, functions *Functions) string {
	functions = cmp.Or(functions, &Functions{})
	if obstacle := shapeObstacle(q, functions.Volatile); obstacle != "" {
		return obstacle
	}
	s := newSurvey(q, functions)
	if obstacle := s.clausesObstacle(q.Subquery()); obstacle != "" {
		return obstacle
	}
	return s.constantsObstacle()
}

// shapeObstacle names a source, a setting, a join or a volatile function that keeps the query, or one inside it, on one node.
func shapeObstacle(q *resolve.Query, volatile map[string]bool) string {
	t := q.Tokens()
	changes := slices.DeleteFunc(q.Changes(), func(s parse.Setting) bool { return s.Name == "join_use_nulls" })
	switch setting := cmp.Or(changes.SpreadObstacle(), changes.With(settings.OfResult|settings.Planned)); {
	case q.Merges():
		return "merge() or a table that is read through it"
	case len(q.System) > 0:
		return "a system table"
	case q.Outside:
		return "an outside source"
	case mayShareSet(withViews(q)):
		return "an IN over a subquery that filters several tables"
	case setting != "":
		return "the setting " + setting
	}
	for i := range t.Len() {
		token := t.At(i)
		if !token.IsName() {
			continue
		}
		name := strings.ToLower(token.Value())
		called := t.At(i+1).Is("(") || t.At(i-1).Is("APPLY") ||
			t.At(i-1).Is("(") && t.At(i+1).Is(",", ")") && strings.HasPrefix(name, "rand")
		switch {
		case called && volatile[name] && !slices.Contains(steadyFunctions, name) && !resolve.IsRewritten(token.Value()),
			called && (name == "generaterandom" || name == "fuzzjson" || name == "input" || name == "dictionary"):
			return "the function " + token.Value()
		case token.Is("EXISTS", "RECURSIVE", "FILL", "EXPLAIN", "DESCRIBE") || i == 0 && token.Is("DESC"):
			return strings.ToUpper(name)
		case token.Is("JOIN") && !spreadableJoin(t, i):
			return "a join of this kind"
		case token.Is("SAMPLE") && !sampleIsFraction(t, i):
			return "SAMPLE by row count"
		case name != "" && name[0] == '_' && slices.ContainsFunc(nodeColumns, func(p string) bool { return strings.HasPrefix(name, p) }):
			return "the virtual column " + name
		}
	}
	for _, s := range q.Sources {
		if s.Dictionary != nil && Volatile(s.Inner, volatile) {
			return "a dictionary whose query is not deterministic"
		}
		if s.Inner != nil {
			if setting := s.Inner.Changes().With(settings.Steers); setting != "" {
				return "the setting " + setting
			}
			if obstacle := shapeObstacle(s.Inner, volatile); obstacle != "" {
				return obstacle
			}
		}
	}
	return ""
}

// Volatile reports whether the query, or one inside it, may give another answer over the same tables.
func Volatile(q *resolve.Query, volatile map[string]bool) bool {
	for i, t := 0, q.Tokens(); i < t.Len(); i++ {
		name := t.At(i).Value()
		if t.At(i+1).Is("(") && (volatile[strings.ToLower(name)] || strings.EqualFold(name, "generateRandom")) &&
			!resolve.IsRewritten(name) {
			return true
		}
	}
	return q.Outside || slices.ContainsFunc(q.Sources, func(s resolve.Source) bool { return s.Inner != nil && Volatile(s.Inner, volatile) })
}

// spreadableJoin accepts the joins in which each left row's fate depends on that row alone.
func spreadableJoin(t *sqltext.Text, join int) bool {
	i := join - 1
	for t.At(i).Is("INNER", "LEFT", "CROSS", "ASOF", "ALL", "OUTER", "GLOBAL", "ARRAY") {
		i--
	}
	return !t.At(i).Is("RIGHT", "FULL", "ANY", "SEMI", "ANTI", "ONLY", "PASTE", "NATURAL", "LOCAL")
}

// sampleIsFraction tells SAMPLE 0.1 and SAMPLE 1/10 from SAMPLE 1000, a count that each node would take anew.
func sampleIsFraction(t *sqltext.Text, sample int) bool {
	n, err := strconv.ParseFloat(t.At(sample+1).Text, 64)
	if err == nil && t.At(sample+2).Is("/") {
		var d float64
		d, err = strconv.ParseFloat(t.At(sample+3).Text, 64)
		n /= d
	}
	return err == nil && n <= 1
}
