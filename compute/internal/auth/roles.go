package auth

import (
	"slices"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Roles names the user's active roles, direct or not.
func (p Principal) Roles() (names []string) {
	for i := 1; i < len(p.active); i++ {
		names = append(names, p.active[i].Name)
	}
	return names
}

// OwnRoles names the roles that were granted to the user itself, active or not.
func (p Principal) OwnRoles() (names []string) {
	for i := 1; i < len(p.granted); i++ {
		if slices.Contains(p.granted[0].Roles, p.granted[i].Id) {
			names = append(names, p.granted[i].Name)
		}
	}
	return names
}

// NeedRoles returns ClickHouse's error unless all these are among a user's OwnRoles.
func (as Accounts) NeedRoles(user Principal, names []string) error {
	for _, name := range names {
		if !as[name].GetRole() {
			return errNoAccount(name, true)
		}
		if !slices.Contains(user.OwnRoles(), name) {
			return cherr.New(cherr.RoleNotGranted, "Role %s should be granted to set as a current", name)
		}
	}
	return nil
}

// WithRoles returns the principal with only these of its OwnRoles active, and the roles that those were granted. Its Profile stays, so
// that giving up a role lifts no limit.
func (p Principal) WithRoles(names []string) Principal {
	if len(p.granted) == 0 { // The zero value stays one.
		return p
	}
	active := []*storev1.Account{p.granted[0]}
	for i := 0; i < len(active); i++ {
		for _, role := range p.granted[1:] {
			chosen := i > 0 || slices.Contains(names, role.Name)
			if chosen && slices.Contains(active[i].Roles, role.Id) && !slices.Contains(active, role) {
				active = append(active, role)
			}
		}
	}
	p.active = active
	return p
}
