package resolve

import (
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// userLimits are the front door's to enforce. The engine runs all users' SQL as one user, and would count them together.
var userLimits = []string{auth.QueriesForUser, auth.UserMemory, auth.UserDisk}

// maxUntracked bounds max_untracked_memory, which each thread may take behind the back of every limit.
const maxUntracked = 16 << 20

// withoutUserLimits leaves them only in Settings.
func (s *Statement) withoutUserLimits() (*Statement, error) {
	for _, name := range userLimits {
		value, asked := s.Settings[name]
		if !asked {
			continue
		}
		if !(auth.Amount(value) >= 0) && value != "DEFAULT" {
			return nil, cherr.New(cherr.BadArguments, "Setting %s must be a number", name)
		}
		if s = s.replace(name, NoSetting, "1"); name == auth.UserDisk && auth.Amount(value) > 0 && !s.Params.Has(auth.QueryDisk) {
			s = s.WithParam(auth.QueryDisk, value)
		}
	}
	return s.atMost("max_untracked_memory", 0, maxUntracked), nil
}

// atMost fixes a setting at most, if anywhere the statement takes it out of that range.
func (s *Statement) atMost(name string, least, most float64) *Statement {
	if _, asked := s.Settings[name]; !asked {
		return s
	}
	values := append([]string(nil), s.Params[name]...)
	for _, setting := range s.Clauses() {
		if setting.Name == name {
			values = append(values, setting.Value)
		}
	}
	for _, value := range values {
		if n := auth.Amount(value); !(n >= least && n <= most) {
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
			s = s.atMost(name, auth.Amount(profile[name].Min), most)
		}
	}
	return s
}
