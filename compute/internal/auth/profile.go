package auth

import (
	"cmp"
	"math"
	"slices"
	"strconv"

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
	profile.sealLimits()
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

// Check refuses to change a setting from one value to another, if the profile or the setting readonly forbids it.
func (p Profile) Check(name, from, to, readonly string) error {
	if normal(from) == normal(to) {
		return nil
	}
	s := p[name]
	n := Amount(to)
	beyond := func(limit string, sign float64) bool {
		bound, _ := strconv.ParseFloat(limit, 64)
		return limit != "" && (math.IsNaN(n) || (n-bound)*sign > 0)
	}
	switch readonly = normal(cmp.Or(readonly, "0")); {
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

func normal(value string) string {
	if on, err := strconv.ParseBool(value); err == nil && len(value) > 1 {
		return map[bool]string{false: "0", true: "1"}[on]
	}
	return value
}
