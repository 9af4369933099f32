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

// Changes reports whether a statement is one that Change takes.
func Changes(t *sqltext.Text) bool {
	kind := t.At(1)
	if t.Has(0, "CREATE", "OR", "REPLACE") {
		kind = t.At(3)
	}
	return t.At(0).Is("GRANT", "REVOKE") || t.At(0).Is("CREATE", "ALTER", "DROP") && kind.Is("USER", "ROLE")
}

// change is a statement being read and applied.
type change struct {
	*sqltext.Cursor
	by       Principal
	database string // the current one
	before   Accounts
	after    Accounts // those that change; nil for one that goes
}

// Change applies a statement for a user, and returns the accounts that it changes, with nil for any that it deletes.
func (as Accounts) Change(cur *sqltext.Cursor, by Principal, database string) (Accounts, error) {
	c := &change{Cursor: cur, by: by, database: database, before: as, after: Accounts{}}
	err := by.NeedIdentity()
	if err != nil {
		return nil, err
	}
	if c.Peek().Is("GRANT", "REVOKE") {
		err = c.grant()
	} else if err = by.Need(Manage, "", ""); err == nil {
		err = c.define()
	}
	if err == nil && c.Pos < c.Len() {
		err = c.unexpected()
	}
	return c.after, err
}

// unexpected names no token but a keyword of ClickHouse's, since any other may be a password.
func (c *change) unexpected() error {
	if t := c.Peek(); t.Is("VALID", "GRANTEES", "HOST", "PROFILE", "PROFILES", "INHERIT", "EXCEPT", "ADMIN", "DEFAULT", "ADD", "RESET", "IN", "CURRENT", "REPLACE") {
		return cherr.Unsupported("This use of %s for users, roles and grants", t.Text)
	}
	return cherr.New(cherr.SyntaxError, "Syntax error: failed at position %d", c.Peek().Start+1)
}

func (c *change) skipCluster() {
	if c.Accept("ON", "CLUSTER") {
		c.Pos = c.Skip(c.Pos)
	}
}

// names reads a list of users or roles.
func (c *change) names() (names []string, err error) {
	for more := true; more; more = c.Accept(",") {
		t := c.Peek()
		if !t.IsName() && t.Kind != sqltext.String || t.Value() == "" || len(t.Value()) > 255 || !utf8.ValidString(t.Value()) {
			return nil, c.unexpected()
		}
		if c.Pos++; t.Is("CURRENT_USER") {
			names = append(names, c.by.User())
		} else {
			names = append(names, t.Value())
		}
	}
	c.skipCluster()
	return names, nil
}

// open returns an account for the statement to change, or nil if there is none.
func (c *change) open(name string) (*storev1.Account, error) {
	if name == Default {
		return nil, cherr.New(cherr.AccountIsFixed, "User `default` has all privileges and its password from TIDEHOUSE_PASSWORD, and cannot be changed")
	}
	if _, opened := c.after[name]; !opened && c.before[name] != nil {
		c.after[name] = proto.CloneOf(c.before[name])
	}
	return c.after[name], nil
}

// define reads CREATE, ALTER or DROP of users or roles.
func (c *change) define() error {
	verb := c.Peek()
	c.Pos++
	replace := c.Accept("OR", "REPLACE")
	role := c.Peek().Is("ROLE")
	c.Pos++
	replace = c.Accept("OR", "REPLACE") || replace
	lenient := c.Accept("IF", "NOT", "EXISTS") || c.Accept("IF", "EXISTS")
	names, err := c.names()
	if err != nil {
		return err
	}
	options := c.Pos
	for _, name := range names {
		c.Pos = options
		a, err := c.open(name)
		if err != nil {
			return err
		}
		switch same, spare := a != nil && a.Role == role, (&storev1.Account{Id: layout.NewID(), Name: name, Role: role}); {
		case verb.Is("CREATE") && (a == nil || same && replace):
			spare.Id, c.after[name] = cmp.Or(a.GetId(), spare.Id), spare
			err = c.options(spare)
		case verb.Is("CREATE") && (!same || !lenient):
			return errTaken(name)
		case !same && !lenient:
			return errNoAccount(name, role)
		case verb.Is("CREATE") || !same:
			err = c.options(spare)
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

func (c *change) alter(a *storev1.Account) error {
	if c.Accept("RENAME", "TO") {
		names, err := c.names()
		if err != nil {
			return err
		}
		if other, err := c.open(names[0]); err != nil || other != nil || len(names) > 1 {
			return errTaken(names[0])
		}
		c.after[a.Name], c.after[names[0]], a.Name = nil, a, names[0]
	}
	return c.options(a)
}

// roles reads a list of roles, and returns their ids.
func (c *change) roles() (ids []string, err error) {
	names, err := c.names()
	for _, name := range names {
		if !c.before[name].GetRole() {
			return nil, errNoAccount(name, true)
		}
		ids = append(ids, c.before[name].Id)
	}
	return ids, err
}

func withRoles(a *storev1.Account, ids []string, granted bool) {
	if a.Roles = slices.DeleteFunc(a.Roles, func(id string) bool { return slices.Contains(ids, id) }); granted {
		a.Roles = append(a.Roles, ids...)
	}
}
