package auth

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// VisibleTo returns an account that a user may look at: its own, one of its roles, or with ACCESS MANAGEMENT any. role only chooses
// the error for a name that does not exist.
func (as Accounts) VisibleTo(user Principal, name string, role bool) (*storev1.Account, error) {
	if name != user.User() && !slices.Contains(user.Roles(), name) {
		if err := user.Need(Manage, "", ""); err != nil {
			return nil, err
		}
	}
	if name == Default {
		return defaultAccounts[0], nil
	}
	if as[name] == nil {
		return nil, errNoAccount(name, role)
	}
	return as[name], nil
}

// Grants returns the answer to SHOW GRANTS.
func (as Accounts) Grants(a *storev1.Account) []string {
	name := sqltext.BareName(a.Name)
	lines := grants(a.Grants).statements(name)
	var roles []string
	for _, role := range as.rolesOf(a) {
		roles = append(roles, sqltext.BareName(role.Name))
	}
	slices.Sort(roles)
	if len(roles) > 0 {
		lines = append(lines, "GRANT "+strings.Join(roles, ", ")+" TO "+name)
	}
	return lines
}

// LoginMethod returns how a user logs in, in ClickHouse's words.
func LoginMethod(a *storev1.Account) string {
	if a.Password == nil && a.Name != Default {
		return "no_password"
	}
	return "sha256_password"
}

// CreateStatement returns an account's CREATE statement, without the password.
func CreateStatement(a *storev1.Account) string {
	sql := "CREATE USER " + sqltext.BareName(a.Name) + " IDENTIFIED WITH " + LoginMethod(a)
	if a.Role {
		sql = "CREATE ROLE " + sqltext.BareName(a.Name)
	}
	separator := " SETTINGS "
	for _, s := range a.Settings {
		sql, separator = sql+separator+s.Name, ", "
		for _, part := range []struct {
			given bool
			text  string
		}{
			{s.Value != nil, " = " + sqltext.Literal(s.GetValue())},
			{s.Min != "", " MIN " + s.Min}, {s.Max != "", " MAX " + s.Max},
			{s.Constant, " CONST"}, {s.ChangeableInReadonly, " CHANGEABLE_IN_READONLY"},
		} {
			if part.given {
				sql += part.text
			}
		}
	}
	return sql
}
