package settings

import (
	"maps"
	"net/url"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Neutralize returns the text and the parameters of a request that reads or writes other nodes, without any say of the user's in how the
// engine does that. The planner must pass every such request through it: a setting with the trait Steers allows spreading only because
// it is taken out here, of the parameters and of every SETTINGS clause. The values that every spread query needs are added.
// A caller that steers the engine itself sets its parameters afterwards.
func Neutralize(sql string, params url.Values) (string, url.Values) {
	neutral := maps.Clone(whenSpread)
	for name, values := range params {
		if !Lookup(name).Is(Steers) {
			neutral[name] = values
		}
	}
	statement := parse.New(sql)
	var edits []sqltext.Edit
	for _, s := range statement.Clauses() {
		if Lookup(s.Name).Is(Steers) {
			edits = append(edits, sqltext.Edit{From: s.From, To: s.To, With: Placeholder + " = 1"})
		}
	}
	return statement.Edit(edits).SQL, neutral
}

// whenSpread has the values that every spread query gets. It never changes.
var whenSpread = func() url.Values {
	values := url.Values{}
	for name, rule := range byEntry {
		if rule.whenSpread != "" {
			values.Set(name, rule.whenSpread)
		}
	}
	return values
}()
