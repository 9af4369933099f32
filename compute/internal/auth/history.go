package auth

import (
	"slices"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// LimitsHistory reports whether an account has a constraint on as_of, which holds for every way to the past.
func LimitsHistory(a *storev1.Account) bool {
	for _, s := range a.GetSettings() {
		if s.Name == settings.AsOf && (s.Constant || s.Min != "" || s.Max != "") {
			return true
		}
	}
	return false
}

// CheckAsOf refuses a value of as_of, empty for the present, if the profile fixes another.
func (p Profile) CheckAsOf(value string) error {
	if s := p[settings.AsOf]; s.GetConstant() && s.GetValue() != value {
		return errHistoryDenied()
	}
	return nil
}

// CheckVersion refuses to reach a past version, unless the profile leaves as_of free to name it.
func (p Profile) CheckVersion(version uint64) error {
	if p[settings.AsOf].GetConstant() {
		return errHistoryDenied()
	}
	return p.checkChange(settings.AsOf, "", strconv.FormatUint(version, 10), "0")
}

func errHistoryDenied() error {
	return cherr.New(cherr.ConstraintViolation, "Setting %s should not be changed: this user is denied history", settings.AsOf)
}

// hasUnderAnyName reports whether the user has privileges on a table, and would have them whatever its name in that
// database. For an empty scope it needs them everywhere.
func (p Principal) hasUnderAnyName(need Privilege, s Scope) bool {
	if s == (Scope{}) {
		return p.has(need, s)
	}
	const unnamed = "\xff" // No grant names it, since it is no UTF-8.
	return p.Need(need, s.Database, s.Table) == nil && p.Need(need, s.Database, unnamed) == nil
}

// changedSince reports whether the user, or any of its active roles, has been changed after a version.
func (p Principal) changedSince(records *meta.Records, version uint64) bool {
	return slices.ContainsFunc(p.active, func(a *storev1.Account) bool { return records.AccountVersion(a.Name) > version })
}

// ErrPastDenied refuses the principal a table of an earlier version. why continues a sentence whose subject is the table.
func (p Principal) ErrPastDenied(version *meta.Head, def *storev1.Table, why string) error {
	return cherr.New(cherr.AccessDenied, "%s: Not enough privileges. %s.%s of version %d %s",
		p.User(), def.Database, def.Name, version.Version, why)
}
