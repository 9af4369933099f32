package auth

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// accountStatement is a statement about users, roles or grants, which is applied as it is read.
type accountStatement struct {
	*sqltext.Cursor
	// by is the user who runs it, and database the current one.
	by       Principal
	database string
	// before has all accounts as they were, and never changes. after has copies of those that the statement changes, and nil for one
	// that it deletes.
	before, after Accounts
}

// Change applies a statement for a user, and returns the accounts that it changes, with nil for any that it deletes.
func (as Accounts) Change(cur *sqltext.Cursor, by Principal, database string) (Accounts, error) {
	if err := by.NeedIdentity(); err != nil {
		return nil, err
	}
	c := &accountStatement{Cursor: cur, by: by, database: database, before: as, after: Accounts{}}
	run := c.define
	if c.Peek().Is("GRANT", "REVOKE") {
		run = c.grant
	}
	if err := run(); err != nil {
		return nil, err
	}
	if c.Pos < c.Len() {
		return nil, c.unexpected()
	}
	return c.after, nil
}

// unsupportedWords start the clauses that ClickHouse has for accounts and Tidehouse lacks.
var unsupportedWords = []string{
	"VALID", "GRANTEES", "HOST", "PROFILE", "PROFILES", "INHERIT", "EXCEPT", "ADMIN", "DEFAULT", "ADD", "RESET", "IN", "CURRENT", "REPLACE",
}

// unexpected returns the error for the next token. It quotes only a keyword, since any other token may be a password.
func (c *accountStatement) unexpected() error {
	if t := c.Peek(); t.Is(unsupportedWords...) {
		return cherr.Unsupported("This use of %s for users, roles and grants", t.Text)
	}
	return cherr.New(cherr.SyntaxError, "Syntax error: failed at position %d", c.Peek().Start+1)
}

func (c *accountStatement) skipCluster() {
	if c.Accept("ON", "CLUSTER") {
		c.Pos = c.Skip(c.Pos)
	}
}

// names reads a list of users or roles.
func (c *accountStatement) names() (names []string, err error) {
	for more := true; more; more = c.Accept(",") {
		t := c.Peek()
		if !t.IsName() && t.Kind != sqltext.String || t.Value() == "" || len(t.Value()) > 255 || !utf8.ValidString(t.Value()) {
			return nil, c.unexpected()
		}
		c.Pos++
		if t.Is("CURRENT_USER") {
			names = append(names, c.by.User())
		} else {
			names = append(names, t.Value())
		}
	}
	c.skipCluster()
	return names, nil
}

// edit returns a copy of an account for the statement to change, or nil if there is none.
func (c *accountStatement) edit(name string) (*storev1.Account, error) {
	if name == Default {
		return nil, cherr.New(cherr.AccountIsFixed,
			"User `default` has all privileges and its password from TIDEHOUSE_PASSWORD, and cannot be changed")
	}
	if _, opened := c.after[name]; !opened && c.before[name] != nil {
		c.after[name] = proto.CloneOf(c.before[name])
	}
	return c.after[name], nil
}

// define reads CREATE, ALTER or DROP of users or roles.
func (c *accountStatement) define() error {
	if err := c.by.Need(Manage, "", ""); err != nil {
		return err
	}
	verb := c.Peek()
	c.Pos++
	replace := c.Accept("OR", "REPLACE")
	role := c.Peek().Is("ROLE")
	c.Pos++
	replace = c.Accept("OR", "REPLACE") || replace
	// With IF EXISTS or IF NOT EXISTS, an account that the statement does not fit is left alone.
	lenient := c.Accept("IF", "NOT", "EXISTS") || c.Accept("IF", "EXISTS")
	names, err := c.names()
	if err != nil {
		return err
	}
	clauses := c.Pos
	for _, name := range names {
		c.Pos = clauses // They hold for each of the names.
		a, err := c.edit(name)
		if err != nil {
			return err
		}
		exists := a != nil && a.Role == role // A user is not the role of the same name.
		fresh := &storev1.Account{Id: layout.NewID(), Name: name, Role: role}
		switch {
		case verb.Is("CREATE") && (a == nil || exists && replace):
			fresh.Id = cmp.Or(a.GetId(), fresh.Id)
			c.after[name] = fresh
			err = c.clauses(fresh)
		case verb.Is("CREATE") && (!exists || !lenient):
			return errTaken(name)
		case !exists && !lenient:
			return errNoAccount(name, role)
		case verb.Is("CREATE") || !exists: // Nothing changes, but the clauses must still be well formed.
			err = c.clauses(fresh)
		case verb.Is("DROP"):
			c.after[name] = nil
		default:
			err = c.alter(a)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func errTaken(name string) error {
	return cherr.New(cherr.AccountExists, "A user or role `%s` already exists", name)
}

// alter reads the rest of ALTER USER or ALTER ROLE into an account.
func (c *accountStatement) alter(a *storev1.Account) error {
	if c.Accept("RENAME", "TO") {
		names, err := c.names()
		if err != nil {
			return err
		}
		if other, err := c.edit(names[0]); err != nil || other != nil || len(names) > 1 {
			return errTaken(names[0])
		}
		c.after[a.Name] = nil
		a.Name = names[0]
		c.after[a.Name] = a
	}
	return c.clauses(a)
}

// roles reads a list of roles, and returns their ids.
func (c *accountStatement) roles() (ids []string, err error) {
	names, err := c.names()
	for _, name := range names {
		if !c.before[name].GetRole() {
			return nil, errNoAccount(name, true)
		}
		ids = append(ids, c.before[name].Id)
	}
	return ids, err
}

// changeRoles grants roles to an account, or revokes them.
func changeRoles(a *storev1.Account, ids []string, granted bool) {
	a.Roles = slices.DeleteFunc(a.Roles, func(id string) bool { return slices.Contains(ids, id) })
	if granted {
		a.Roles = append(a.Roles, ids...)
	}
}
