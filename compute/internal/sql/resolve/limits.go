package resolve

import (
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
)

// atMost fixes a setting at most, if anywhere the statement takes it out of that range.
func (s *Statement) atMost(name string, least, most float64) *Statement {
	if _, asked := s.Settings[name]; !asked {
		return s
	}
	for _, value := range valuesOf(name, s.Params, s.Clauses()) {
		if n := settings.Amount(value); !(n >= least && n <= most) {
			return s.Force(name, strconv.FormatFloat(most, 'f', -1, 64))
		}
	}
	return s
}

// withinLimits returns a view's query with no limit above its reader's. Other nodes run their parts with the view's settings.
func (s *Statement) withinLimits(reader auth.Principal) *Statement {
	if len(s.Settings) == 0 {
		return s
	}
	profile := reader.Profile()
	for name := range s.Settings {
		if most := profile.Limit(name); most > 0 {
			s = s.atMost(name, settings.Amount(profile[name].Min), most)
		}
	}
	return s
}
