package auth

import (
	"cmp"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// limitsToConstraints turns the profile's limits into constraints, so that the user can lower them, but neither raise them nor
// switch them off. What holds for all of a user's statements together also holds for each.
func (p Profile) limitsToConstraints() {
	for name, s := range p {
		if settings.Lookup(name).LeastLimit == 0 {
			continue
		}
		most := settings.Amount(s.Max)
		if s.Max == "" && !s.ChangeableInReadonly {
			most = settings.Amount(s.GetValue())
		}
		p.lowerLimit(name, most)
	}
	p.lowerLimit(settings.QueryMemory, p.Limit(settings.UserMemory))
	p.lowerLimit(settings.QueryDisk, p.Limit(settings.UserDisk))
}

// lowerLimit keeps a limit between its least value and most, unless it has a lower maximum, or most is not a positive number.
func (p Profile) lowerLimit(name string, most float64) {
	if known := p.Limit(name); !(most > 0) || known > 0 && known < most {
		return
	}
	text := func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
	least := settings.Lookup(name).LeastLimit
	most = max(most, least)
	s := cmp.Or(proto.CloneOf(p[name]), &storev1.ProfileSetting{Name: name}) // The account's own must not change.
	s.Max = text(most)
	if !(settings.Amount(s.Min) >= least) {
		s.Min = text(least)
	}
	if value := settings.Amount(s.GetValue()); !(value >= least && value <= most) {
		s.Value = &s.Max
	}
	p[name] = s
}

// Limit returns the most that a limit can be set to, or 0 if the profile does not bound it.
func (p Profile) Limit(name string) float64 {
	if p[name] == nil || settings.Lookup(name).LeastLimit == 0 {
		return 0
	}
	if most := settings.Amount(p[name].Max); most > 0 {
		return most
	}
	return 0
}
