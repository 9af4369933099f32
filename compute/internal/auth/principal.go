package auth

import (
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Default is the name of the user who is in no catalog and may do anything.
const Default = "default"

// Principal is whom a statement runs for. It is passed by value.
//
// The zero value is refused everything. Any other comes from UserAt, Accounts.User, DefaultUser or Background.
type Principal struct {
	// Temporary is the database of its session's temporary tables, if it has any.
	Temporary string

	// granted has the user's account, and then its roles, direct or not. active is the same, less the roles that are switched off.
	granted, active []*storev1.Account
	authority       Authority
}

// defaultAccounts has only the default user's account.
var defaultAccounts = []*storev1.Account{{Name: Default, Grants: grants{{Privileges: uint64(All), Grantable: uint64(All)}}}}

// DefaultUser returns the user who may do anything.
func DefaultUser() Principal { return Principal{granted: defaultAccounts, active: defaultAccounts} }

// Background returns the principal for Tidehouse's own work on some tables, such as consuming a Kafka table. It may read and fill
// those tables, and nothing else. The materialized views that it runs have their definers' grants, and see it as the user Default.
func Background(tables ...*storev1.Table) Principal {
	account := &storev1.Account{Name: Default}
	for _, t := range tables {
		grant := &storev1.Grant{Database: grantDatabase(t.Database), Table: t.Name, Privileges: uint64(Select | Insert)}
		account.Grants = append(account.Grants, grant)
	}
	accounts := []*storev1.Account{account}
	return Principal{granted: accounts, active: accounts}
}

// UserAt returns a user as it is under the access rules of a version, with all its roles active.
func UserAt(version *meta.Head, name string) (Principal, error) {
	return AccountsAt(version).User(name)
}

// User returns the user of this name, with all its roles active.
func (as Accounts) User(name string) (Principal, error) {
	if name == Default {
		return DefaultUser(), nil
	}
	if as[name] == nil || as[name].Role {
		return Principal{}, errNoAccount(name, false)
	}
	accounts := []*storev1.Account{as[name]}
	for i := 0; i < len(accounts); i++ {
		for _, role := range as.rolesOf(accounts[i]) {
			if !slices.Contains(accounts, role) {
				accounts = append(accounts, role)
			}
		}
	}
	return Principal{granted: accounts, active: accounts}, nil
}

// IsDefault reports whether the principal is the default user, whom no grant or profile limits.
func (p Principal) IsDefault() bool { return len(p.active) > 0 && p.active[0] == defaultAccounts[0] }

// User returns the user's name, which is empty for the zero value.
func (p Principal) User() string {
	if len(p.active) == 0 {
		return ""
	}
	return p.active[0].Name
}

// NeedIdentity refuses the zero value, and lets any other principal pass.
func (p Principal) NeedIdentity() error {
	if len(p.active) == 0 {
		return cherr.New(cherr.AccessDenied, "Not enough privileges. The statement runs for no user")
	}
	return nil
}

// Need returns ClickHouse's error unless the principal has privileges throughout a table, a database if table is empty, or
// everything if both are. Any privilege counts for Show. To read a table, use AuthorizeRead.
func (p Principal) Need(need Privilege, database, table string) error {
	if err := p.NeedIdentity(); err != nil {
		return err
	}
	s := Scope{grantDatabase(database), table}
	switch {
	case model.IsTemporary(s.Database) && s.Database != p.Temporary:
		return ErrReservedName()
	case model.IsTemporary(s.Database), model.IsInformationSchema(s.Database) && need&^(Show|Select) == 0:
		return nil
	case need == Show && p.hasAny(s), p.has(need, s):
		return nil
	}
	return p.errMissingGrant(need, s, "")
}

// ErrReservedName refuses a name that only Tidehouse may use.
func ErrReservedName() error {
	return cherr.New(cherr.AccessDenied, "Names that start with %s are reserved", engine.Prefix)
}

// grantDatabase returns the name under which grants know a database of the catalog.
func grantDatabase(database string) string {
	if database == model.DeadLetterDatabase {
		return model.SystemDatabase
	}
	return database
}

// effectiveGrants returns what the active accounts have together in a scope, and in each narrower one that any of them names.
func (p Principal) effectiveGrants(s Scope) []*storev1.Grant {
	effective := []*storev1.Grant{{Database: s.Database, Table: s.Table}}
	for _, a := range p.active {
		for _, g := range a.Grants {
			if s.covers(scopeOf(g)) {
				effective = append(effective, &storev1.Grant{Database: g.Database, Table: g.Table})
			}
		}
	}
	for _, sum := range effective {
		for _, a := range p.active {
			g := grants(a.Grants).at(scopeOf(sum))
			sum.Privileges |= g.Privileges
			sum.Grantable |= g.Grantable
		}
	}
	return effective
}

// has reports whether the grants give privileges throughout a scope.
func (p Principal) has(need Privilege, s Scope) bool {
	lacks := func(g *storev1.Grant) bool { return need.within(scopeOf(g))&^Privilege(g.Privileges) != 0 }
	return p.IsDefault() || !slices.ContainsFunc(p.effectiveGrants(s), lacks)
}

// hasAny reports whether the grants give any privilege anywhere in a scope, so that the user may know of it.
func (p Principal) hasAny(s Scope) bool {
	return p.IsDefault() || slices.ContainsFunc(p.effectiveGrants(s), func(g *storev1.Grant) bool { return g.Privileges != 0 })
}

// needGrantOption returns ClickHouse's error unless the user may grant and revoke privileges throughout a scope.
func (p Principal) needGrantOption(need Privilege, s Scope) error {
	lacks := func(g *storev1.Grant) bool { return need.within(scopeOf(g))&^Privilege(g.Grantable) != 0 }
	if slices.ContainsFunc(p.effectiveGrants(s), lacks) {
		return p.errMissingGrant(need, s, " WITH GRANT OPTION")
	}
	return nil
}

func (p Principal) errMissingGrant(need Privilege, s Scope, option string) error {
	return cherr.New(cherr.AccessDenied, "%s: Not enough privileges. To execute this query, it's necessary to have the grant %s ON %s%s",
		p.User(), need.names(s), s, option)
}
