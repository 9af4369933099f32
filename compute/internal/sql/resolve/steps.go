package resolve

import (
	"maps"
	"net/url"

	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
)

// StepParams returns the settings for SQL that does one step of the statement, and lacks its SETTINGS clause: those of its parameters,
// and over them those of that clause. What concerns only the client's request is left out, apart from its limit on time.
func (s *Statement) StepParams() url.Values {
	params := url.Values{}
	maps.Copy(params, s.Params)
	whole, _ := splitClauses(s.Tokens(), s.Clauses())
	for _, c := range whole {
		if s.Tokens().At(c.To - 1).Is("DEFAULT") {
			params.Del(c.Name)
		} else {
			params.Set(c.Name, c.Value)
		}
	}
	maps.DeleteFunc(params, func(name string, _ []string) bool {
		rule := settings.Lookup(name)
		return name != settings.QueryTime && (rule.Is(settings.OfRequest|settings.OfHTTP) || rule.Handling == settings.Reserved)
	})
	return params
}
