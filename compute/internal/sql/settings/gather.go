package settings

import (
	"net/url"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// OfParams returns the parameters of a URL as entries of a clause, which have no place in any text.
func OfParams(params url.Values) []parse.Setting {
	entries := make([]parse.Setting, 0, len(params))
	for name, values := range params {
		for _, value := range values {
			entries = append(entries, parse.Setting{Name: name, Value: value})
		}
	}
	return entries
}

// Gather returns the values that a statement asks for in its parameters, and in the entries of its SETTINGS clauses at any depth.
// It fails if the registry refuses any of them, even one that a later entry overrides.
func Gather(params url.Values, clauses []parse.Setting) (Values, error) {
	for name := range params {
		if Lookup(name).Handling == Reserved {
			return nil, cherr.Unsupported("Parameter %s", name)
		}
	}
	values := Values{}
	for _, s := range append(OfParams(params), clauses...) {
		rule := Lookup(s.Name)
		if rule.Handling == Refused && s.Value != "" && Normal(s.Value) != rule.off {
			return nil, cherr.Unsupported("Setting %s", s.Name)
		}
		if rule.precedence != staysOn || !values.On(s.Name) {
			values[s.Name] = s.Value
		}
	}
	if values["format_schema"] != "" && values["format_schema_source"] != "string" {
		return nil, cherr.Unsupported("A format_schema in a file (give the schema's text, with format_schema_source = 'string')")
	}
	return values, nil
}

// ApplyPrecedence corrects gathered values for the settings whose value in a subquery is not simply the statement's.
// whole has the entries of the statement's own clauses, and inner those of its subqueries.
func (v Values) ApplyPrecedence(params url.Values, whole, inner []parse.Setting) {
	if len(inner) == 0 {
		return
	}
	own := Values{}
	for _, s := range append(OfParams(params), whole...) {
		own[s.Name] = s.Value
	}
	for _, s := range inner {
		value, given := own[s.Name]
		switch p := Lookup(s.Name).precedence; {
		case given && (p == statementOnly || p == statementFirst):
			v[s.Name] = value
		case p == statementOnly:
			delete(v, s.Name)
		case p == onIfAnywhere && (IsOn(value) || IsOn(s.Value)):
			v[s.Name] = "1"
		}
	}
}
