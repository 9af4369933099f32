package auth

import (
	"cmp"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Profile is a user's settings, by name.
type Profile map[string]*storev1.ProfileSetting

// Profile returns the user's own settings, and those of its roles that it does not override.
func (p Principal) Profile() Profile {
	if p.IsDefault() {
		return nil
	}
	profile := Profile{}
	for _, a := range slices.Backward(p.granted) {
		for _, s := range a.Settings {
			profile[s.Name] = s
		}
	}
	profile.limitsToConstraints()
	return profile
}

// Constrains reports whether the profile says of any setting how it may be changed.
func (p Profile) Constrains() bool {
	for _, s := range p {
		if s.Constant || s.ChangeableInReadonly || s.Min != "" || s.Max != "" {
			return true
		}
	}
	return false
}

// Inherit returns the settings that a request starts with: the profile's values, and over them those of its session. It leaves out
// a value of the session's that a newer constraint forbids. That of as_of stays, to be refused, since dropping it would change the rows.
func (p Profile) Inherit(session map[string][]byte) url.Values {
	inherited := url.Values{}
	for name, s := range p {
		if s.Value != nil && len(s.Secrets) == 0 { // A query would take the placeholder of a missing secret for its value.
			inherited.Set(name, s.GetValue())
		}
	}
	for name, value := range session {
		if name == settings.AsOf || p.checkChange(name, inherited.Get(name), string(value), "0") == nil {
			inherited.Set(name, string(value))
		}
	}
	return inherited
}

// Restricts reports whether CheckChanges can refuse anything to a request that starts with these settings.
func (p Profile) Restricts(inherited url.Values) bool {
	return len(p) > 0 || inherited.Has("readonly") || inherited.Has("allow_ddl")
}

// CheckChanges refuses the settings that a request asks for, if the profile's constraints, readonly or allow_ddl forbid any of them.
// inherited is what Inherit has returned. Names that the engine does not know are left for it to refuse.
func (p Profile) CheckChanges(defaults settings.Defaults, inherited url.Values, asked []parse.Setting) error {
	for _, s := range asked {
		reset := strings.EqualFold(s.Value, "DEFAULT")
		if s.Name == settings.AsOf && !reset {
			if err := p.CheckAsOf(s.Value); err != nil {
				return err
			}
		}
		builtin, known := defaults[s.Name]
		if !known {
			continue
		}
		name, from, to := defaults.ProperName(s.Name), builtin.Value, s.Value
		if reset {
			to = builtin.Value
		}
		if inherited.Has(name) {
			from = inherited.Get(name)
		}
		if name == "allow_ddl" && settings.IsOff(from) && !settings.IsOff(to) {
			return cherr.New(cherr.QueryIsProhibited, "Cannot modify 'allow_ddl' setting when DDL queries are prohibited for the user")
		}
		if err := p.checkChange(name, from, to, inherited.Get("readonly")); err != nil {
			return err
		}
	}
	return nil
}

// checkChange refuses to change a setting from one value to another, if the profile or the setting readonly forbids it.
func (p Profile) checkChange(name, from, to, readonly string) error {
	if settings.Normal(from) == settings.Normal(to) {
		return nil
	}
	s, n := p[name], settings.Amount(to)
	beyond := func(limit string, sign float64) bool {
		bound, _ := strconv.ParseFloat(limit, 64)
		return limit != "" && (math.IsNaN(n) || (n-bound)*sign > 0)
	}
	readonly = settings.Normal(cmp.Or(readonly, "0"))
	switch {
	case readonly != "0" && name == "readonly", readonly == "1" && !s.GetChangeableInReadonly():
		return cherr.New(cherr.ReadOnly, "Cannot modify '%s' setting in readonly mode", name)
	case s.GetConstant():
		return cherr.New(cherr.ConstraintViolation, "Setting %s should not be changed", name)
	case beyond(s.GetMin(), -1):
		return cherr.New(cherr.ConstraintViolation, "Setting %s shouldn't be less than %s", name, s.Min)
	case beyond(s.GetMax(), 1):
		return cherr.New(cherr.ConstraintViolation, "Setting %s shouldn't be greater than %s", name, s.Max)
	}
	return nil
}
