package auth

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Shown returns an account that a user may look at: its own, one of its roles, or with ACCESS MANAGEMENT any.
func (as Accounts) Shown(name string, role bool, to Principal) (*storev1.Account, error) {
	if name != to.User() && !slices.Contains(to.Roles(), name) {
		if err := to.Need(Manage, "", ""); err != nil {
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
	if slices.Sort(roles); len(roles) > 0 {
		lines = append(lines, "GRANT "+strings.Join(roles, ", ")+" TO "+name)
	}
	return lines
}

// Method is how a user logs in, in ClickHouse's words.
func Method(a *storev1.Account) string {
	if a.Password == nil && a.Name != Default {
		return "no_password"
	}
	return "sha256_password"
}

// Declared returns an account's CREATE statement, without the password.
func Declared(a *storev1.Account) string {
	sql := "CREATE USER " + sqltext.BareName(a.Name) + " IDENTIFIED WITH " + Method(a)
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
			{s.Value != nil, " = " + sqltext.Literal(s.GetValue())}, {s.Min != "", " MIN " + s.Min}, {s.Max != "", " MAX " + s.Max},
			{s.Constant, " CONST"}, {s.ChangeableInReadonly, " CHANGEABLE_IN_READONLY"},
		} {
			if part.given {
				sql += part.text
			}
		}
	}
	return sql
}
