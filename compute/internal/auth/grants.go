package auth

import (
	"cmp"
	"slices"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Scope is a table, all of a database if Table is empty, or everything if both are.
type Scope struct{ Database, Table string }

// covers reports whether another scope is this one or lies inside it.
func (s Scope) covers(other Scope) bool {
	return s.Database == "" || s.Database == other.Database && (s.Table == "" || s.Table == other.Table)
}

// String returns the scope as GRANT takes it.
func (s Scope) String() string {
	name := func(n string) string {
		if n == "" {
			return "*"
		}
		return sqltext.BareName(n)
	}
	return name(s.Database) + "." + name(s.Table)
}

// grants is one account's grants. Each says what the account has in a scope, in place of any wider one, which is how a REVOKE can cut a
// hole. They are ordered by scope, so that each comes after those that cover it.
type grants []*storev1.Grant

func scopeOf(g *storev1.Grant) Scope { return Scope{g.Database, g.Table} }

// at returns the grant that holds in a scope, apart from any narrower ones inside it.
func (gs grants) at(s Scope) *storev1.Grant {
	found := &storev1.Grant{Database: s.Database, Table: s.Table}
	for _, g := range gs {
		if scopeOf(g).covers(s) {
			found.Privileges, found.Grantable = uint64(Privilege(g.Privileges).within(s)), uint64(Privilege(g.Grantable).within(s))
		}
	}
	return found
}

// changed returns the grants after a change to all that lies in a scope, without those that only repeat a wider one.
func (gs grants) changed(s Scope, change func(*storev1.Grant)) grants {
	scopes := []Scope{s}
	for _, g := range gs {
		scopes = append(scopes, scopeOf(g))
	}
	slices.SortFunc(scopes, func(a, b Scope) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Table, b.Table))
	})
	var next grants
	for _, scope := range slices.Compact(scopes) {
		g := gs.at(scope)
		if s.covers(scope) {
			change(g)
			g = grants{g}.at(scope)
		}
		if inherited := next.at(scope); g.Privileges != inherited.Privileges || g.Grantable != inherited.Grantable {
			next = append(next, g)
		}
	}
	return next
}

// statements returns the GRANTs and REVOKEs that give an account these grants.
func (gs grants) statements(account string) []string {
	var lines []string
	for i, g := range gs {
		s := scopeOf(g)
		above := gs[:i].at(s)
		for _, line := range []struct {
			bits          uint64
			before, after string
		}{
			{above.Privileges &^ g.Privileges, "REVOKE ", " FROM " + account},
			{above.Grantable &^ g.Grantable & g.Privileges, "REVOKE GRANT OPTION FOR ", " FROM " + account},
			{g.Privileges &^ above.Privileges &^ g.Grantable, "GRANT ", " TO " + account},
			{g.Grantable &^ above.Grantable, "GRANT ", " TO " + account + " WITH GRANT OPTION"},
		} {
			if names := Privilege(line.bits).names(s); names != "" {
				lines = append(lines, line.before+names+" ON "+s.String()+line.after)
			}
		}
	}
	return lines
}
