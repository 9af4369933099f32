package resolve

import (
	"net/url"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// statementSettings returns the entries of the SETTINGS clauses, less what only a Kafka table's own definition may hold.
func statementSettings(s parse.Statement) []parse.Setting {
	t, settings := s.Tokens(), s.Clauses()
	if t.At(0).Is("CREATE") && t.Find(0, t.Len(), "SELECT") == t.Len() &&
		min(t.Find(0, t.Len(), "ENGINE", "=", "Kafka"), t.Find(0, t.Len(), "ENGINE", "Kafka")) < t.Len() {
		return slices.DeleteFunc(slices.Clone(settings), func(s parse.Setting) bool { return s.Name == "format_avro_schema_registry_url" })
	}
	return settings
}

// gatherSettings returns what a statement asks for. It also checks the values that hold SQL.
func gatherSettings(params url.Values, clauses []parse.Setting) (settings.Values, error) {
	values, err := settings.Gather(params, clauses)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(params[settings.TableFilters], func(value string) bool { return value != "" && value != "{}" }) {
		return nil, errFilters()
	}
	for name := range values {
		if !settings.Lookup(name).Is(settings.HoldsSQL) {
			continue
		}
		for _, sql := range valuesOf(name, params, clauses) {
			if err := checkExpression(name, sql); err != nil {
				return nil, err
			}
		}
	}
	return values, nil
}

// valuesOf returns every value that a setting has in parameters and clauses.
func valuesOf(name string, params url.Values, clauses []parse.Setting) []string {
	values := slices.Clone(params[name])
	for _, c := range clauses {
		if c.Name == name {
			values = append(values, c.Value)
		}
	}
	return values
}

// Changes returns the settings that have an effect in the statement, each with every value that it has at some depth.
func (s *Statement) Changes() settings.Changes {
	whole, inner := splitClauses(s.Tokens(), s.Clauses())
	return s.Settings.Changes(s.Params, whole, inner)
}

// forEngine returns the statement with the values that the registry lets the engine see. Settings keeps what the user asked for.
func (s *Statement) forEngine() (*Statement, error) {
	for name, value := range s.Settings {
		switch rule := settings.Lookup(name); {
		case rule.Fixed != "":
			s = s.Force(name, rule.Fixed)
		case rule.Most > 0:
			s = s.atMost(name, 0, rule.Most)
		case rule.Handling == settings.Enforced:
			if !(settings.Amount(value) >= 0) && value != "DEFAULT" {
				return nil, cherr.New(cherr.BadArguments, "Setting %s must be a number", name)
			}
			s = s.replace(name, settings.Placeholder, "1")
		}
	}
	// What bounds the spills of all a user's statements also bounds those of each, which the engine can watch.
	if disk := s.Settings[settings.UserDisk]; disk != "" && settings.Amount(disk) > 0 && !s.Params.Has(settings.QueryDisk) {
		s = s.WithParam(settings.QueryDisk, disk)
	}
	return s, nil
}
