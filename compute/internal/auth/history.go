package auth

import (
	"strconv"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// AsOf is the setting that chooses a past version. A constraint on it holds for every way to the past.
const AsOf = "as_of"

// LimitsHistory reports whether an account has a constraint on AsOf.
func LimitsHistory(a *storev1.Account) bool {
	for _, s := range a.GetSettings() {
		if s.Name == AsOf && (s.Constant || s.Min != "" || s.Max != "") {
			return true
		}
	}
	return false
}

// CheckAsOf refuses a value of AsOf, empty for the present, if the profile fixes another.
func (p Profile) CheckAsOf(value string) error {
	if s := p[AsOf]; s.GetConstant() && s.GetValue() != value {
		return errHistoryDenied()
	}
	return nil
}

// CheckVersion refuses to reach a past version, unless the profile leaves AsOf free to name it.
func (p Profile) CheckVersion(version uint64) error {
	if p[AsOf].GetConstant() {
		return errHistoryDenied()
	}
	return p.Check(AsOf, "", strconv.FormatUint(version, 10), "0")
}

func errHistoryDenied() error {
	return cherr.New(cherr.ConstraintViolation, "Setting %s should not be changed: this user is denied history", AsOf)
}

// HasAsDatabase reports whether the user has privileges on a table, and would have them whatever its name in that
// database. For an empty scope it needs them everywhere.
func (r *Rights) HasAsDatabase(p Privilege, s Scope) bool {
	if s == (Scope{}) {
		return r.Has(p, s)
	}
	const unnamed = "\xff" // No grant names it, since it is no UTF-8.
	return r.Need(p, s) == nil && r.Need(p, Scope{s.Database, unnamed}) == nil
}
