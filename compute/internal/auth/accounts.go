package auth

import (
	"cmp"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Accounts is all users and roles, by name. The default user is not among them.
type Accounts map[string]*storev1.Account

// AccountsAt returns the accounts whose grants hold for a version. For an earlier version that a user reads, they are today's.
func AccountsAt(version *meta.Head) Accounts { return cmp.Or(version.Today, version).Records.Accounts }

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

func errNoAccount(name string, role bool) error {
	if role {
		return cherr.New(cherr.UnknownRole, "There is no role `%s`", name)
	}
	return cherr.New(cherr.UnknownUser, "There is no user `%s`", name)
}
