package auth

import (
	"slices"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Default is the user who is in no catalog and may do anything.
const Default = "default"

// Accounts is all users and roles, by name.
type Accounts map[string]*storev1.Account

// Rights is what a user may do. Those of Default are nil.
type Rights struct {
	// granted is the user, and then its roles, direct or not. accounts is the same, less the roles that are not active.
	accounts, granted []*storev1.Account
}

// Rights returns a user's.
func (as Accounts) Rights(user string) (*Rights, error) {
	if user == Default {
		return nil, nil
	}
	if as[user] == nil || as[user].Role {
		return nil, noSuch(user, false)
	}
	r := &Rights{accounts: []*storev1.Account{as[user]}}
	for i := 0; i < len(r.accounts); i++ {
		for _, role := range as.rolesOf(r.accounts[i]) {
			if !slices.Contains(r.accounts, role) {
				r.accounts = append(r.accounts, role)
			}
		}
	}
	r.granted = r.accounts
	return r, nil
}

// rolesOf returns the roles that an account was granted and that still exist.
func (as Accounts) rolesOf(a *storev1.Account) []*storev1.Account {
	var roles []*storev1.Account
	for _, id := range a.Roles {
		for _, role := range as {
			if role.Id == id {
				roles = append(roles, role)
			}
		}
	}
	return roles
}

// User is the user's name.
func (r *Rights) User() string {
	if r == nil {
		return Default
	}
	return r.accounts[0].Name
}

// Roles names the user's roles.
func (r *Rights) Roles() (names []string) {
	for i := 1; r != nil && i < len(r.accounts); i++ {
		names = append(names, r.accounts[i].Name)
	}
	return names
}

// spots returns what the user has in a scope, and in each narrower one inside it where that differs.
func (r *Rights) spots(s Scope) []*storev1.Grant {
	spots := []*storev1.Grant{{Database: s.Database, Table: s.Table}}
	for _, a := range r.accounts {
		for _, g := range a.Grants {
			if s.covers(scopeOf(g)) {
				spots = append(spots, &storev1.Grant{Database: g.Database, Table: g.Table})
			}
		}
	}
	for _, spot := range spots {
		for _, a := range r.accounts {
			g := grants(a.Grants).at(scopeOf(spot))
			spot.Privileges, spot.Grantable = spot.Privileges|g.Privileges, spot.Grantable|g.Grantable
		}
	}
	return spots
}

// Has reports whether the user has privileges throughout a scope.
func (r *Rights) Has(p Privilege, s Scope) bool {
	return r == nil || !slices.ContainsFunc(r.spots(s), func(g *storev1.Grant) bool { return p.within(scopeOf(g))&^Privilege(g.Privileges) != 0 })
}

// Sees reports whether the user has any privilege anywhere in a database or table, and so may know of it.
func (r *Rights) Sees(s Scope) bool {
	return r == nil || slices.ContainsFunc(r.spots(s), func(g *storev1.Grant) bool { return g.Privileges != 0 })
}

// Need is Has with ClickHouse's error.
func (r *Rights) Need(p Privilege, s Scope) error {
	if p == Show && r.Sees(s) || r.Has(p, s) {
		return nil
	}
	return r.denied(p, s, "")
}

func (r *Rights) needToGrant(p Privilege, s Scope) error {
	if r != nil && slices.ContainsFunc(r.spots(s), func(g *storev1.Grant) bool { return p.within(scopeOf(g))&^Privilege(g.Grantable) != 0 }) {
		return r.denied(p, s, " WITH GRANT OPTION")
	}
	return nil
}

func (r *Rights) denied(p Privilege, s Scope, option string) error {
	return cherr.New(cherr.AccessDenied, "%s: Not enough privileges. To execute this query, it's necessary to have the grant %s ON %s%s", r.User(), p.names(s), s, option)
}

func noSuch(name string, role bool) error {
	if role {
		return cherr.New(cherr.UnknownRole, "There is no role `%s`", name)
	}
	return cherr.New(cherr.UnknownUser, "There is no user `%s`", name)
}
