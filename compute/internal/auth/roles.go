package auth

import (
	"slices"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// OwnRoles names the roles that were granted to the user itself, active or not.
func (r *Rights) OwnRoles() (names []string) {
	for i := 1; r != nil && i < len(r.granted); i++ {
		if slices.Contains(r.granted[0].Roles, r.granted[i].Id) {
			names = append(names, r.granted[i].Name)
		}
	}
	return names
}

// NeedRoles returns ClickHouse's error unless all these are among a user's OwnRoles.
func (as Accounts) NeedRoles(r *Rights, names []string) error {
	for _, name := range names {
		if !as[name].GetRole() {
			return noSuch(name, true)
		}
		if !slices.Contains(r.OwnRoles(), name) {
			return cherr.New(cherr.RoleNotGranted, "Role %s should be granted to set as a current", name)
		}
	}
	return nil
}

// WithRoles returns the rights with only these of OwnRoles active, and what they bring. The Profile stays, so that
// giving up a role lifts no limit.
func (r *Rights) WithRoles(names []string) *Rights {
	if r == nil {
		return nil
	}
	active := []*storev1.Account{r.granted[0]}
	for i := 0; i < len(active); i++ {
		for _, role := range r.granted[1:] {
			if slices.Contains(active[i].Roles, role.Id) && (i > 0 || slices.Contains(names, role.Name)) && !slices.Contains(active, role) {
				active = append(active, role)
			}
		}
	}
	return &Rights{accounts: active, granted: r.granted}
}
