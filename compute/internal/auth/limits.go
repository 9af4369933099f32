package auth

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// The settings that limit what a user may take.
const (
	QueriesForUser = "max_concurrent_queries_for_user"
	QueriesForAll  = "max_concurrent_queries_for_all_users"
	QueryMemory    = "max_memory_usage"
	UserMemory     = "max_memory_usage_for_user"
	QueryDisk      = "max_temporary_data_on_disk_size_for_query"
	UserDisk       = "max_temporary_data_on_disk_size_for_user"
	QueryTime      = "max_execution_time"
)

// limits has the least value of each that the engine does not round to 0, which is no limit at all.
var limits = map[string]float64{QueriesForUser: 1, QueriesForAll: 1, QueryMemory: 1, UserMemory: 1, QueryDisk: 1, UserDisk: 1, QueryTime: 0.001}

// sealLimits turns the profile's limits into constraints, so that the user can lower them, but neither raise them nor
// switch them off. What holds for all of a user's statements also holds for each.
func (p Profile) sealLimits() {
	for name := range limits {
		if s := p[name]; s != nil {
			most := Amount(s.Max)
			if s.Max == "" && !s.ChangeableInReadonly {
				most = Amount(s.GetValue())
			}
			p.lower(name, most)
		}
	}
	p.lower(QueryMemory, p.Limit(UserMemory))
	p.lower(QueryDisk, p.Limit(UserDisk))
}

func (p Profile) lower(name string, most float64) {
	if known := p.Limit(name); !(most > 0) || known > 0 && known < most {
		return
	}
	text := func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
	s := cmp.Or(proto.CloneOf(p[name]), &storev1.ProfileSetting{Name: name})
	most = max(most, limits[name])
	if s.Max = text(most); !(Amount(s.Min) >= limits[name]) {
		s.Min = text(limits[name])
	}
	if value := Amount(s.GetValue()); !(value >= limits[name] && value <= most) {
		s.Value = &s.Max
	}
	p[name] = s
}

// Limit returns the most that a limit can be set to, or 0.
func (p Profile) Limit(name string) float64 {
	if most := Amount(p[name].GetMax()); most > 0 && limits[name] > 0 {
		return most
	}
	return 0
}

var withSuffix = regexp.MustCompile(`^(\d+)([kKMGT])(i?)$`)

// Amount reads a setting's number, which may have a suffix as in 10G or 512Mi. It returns NaN for other text.
func Amount(value string) float64 {
	unit := 1.0
	if m := withSuffix.FindStringSubmatch(value); m != nil {
		base := map[string]float64{"": 1000, "i": 1024}[m[3]]
		value, unit = m[1], math.Pow(base, float64(1+strings.Index("KMGT", strings.ToUpper(m[2]))))
	}
	n, err := strconv.ParseFloat(normal(value), 64)
	if err != nil || math.IsInf(n, 0) {
		return math.NaN()
	}
	return n * unit
}
