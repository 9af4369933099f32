package auth

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// element is one "privileges ON scope" of a GRANT or REVOKE.
type element struct {
	Privilege
	Scope
}

// grant reads GRANT or REVOKE, of privileges or of roles.
func (c *accountStatement) grant() (err error) {
	granting, to := c.Peek().Is("GRANT"), "FROM"
	c.Pos++
	if granting {
		to = "TO"
	}
	c.skipCluster()
	option := !granting && c.Accept("GRANT", "OPTION", "FOR")
	var elements []element
	var roles []string
	if end := c.Find(c.Pos, c.Len(), to); c.Find(c.Pos, end, "ON") < end {
		elements, err = c.elements()
	} else {
		roles, err = c.roles()
		err = cmp.Or(c.by.Need(Manage, "", ""), err) // The refusal comes first, so that it does not tell which roles exist.
	}
	if err != nil {
		return err
	}
	if !c.Accept(to) {
		return c.unexpected()
	}
	names, err := c.names()
	if err != nil {
		return err
	}
	option = option || granting && c.Accept("WITH", "GRANT", "OPTION")
	c.skipCluster()
	if c.Accept("WITH") {
		return c.unexpected()
	}
	for _, name := range names {
		a, err := c.edit(name)
		if err != nil {
			return err
		}
		if a == nil {
			return errNoAccount(name, true)
		}
		changeRoles(a, roles, granting)
		for _, e := range elements {
			if err := c.by.needGrantOption(e.Privilege, e.Scope); err != nil {
				return err
			}
			a.Grants = grants(a.Grants).changed(e.Scope, func(g *storev1.Grant) { apply(g, uint64(e.Privilege), granting, option) })
		}
	}
	return nil
}

// apply grants or revokes privileges. option says that a GRANT has WITH GRANT OPTION, or that a REVOKE has GRANT OPTION FOR.
func apply(g *storev1.Grant, bits uint64, granting, option bool) {
	switch {
	case granting && option:
		g.Privileges, g.Grantable = g.Privileges|bits, g.Grantable|bits
	case granting:
		g.Privileges |= bits
	case option:
		g.Grantable &^= bits
	default:
		g.Privileges, g.Grantable = g.Privileges&^bits, g.Grantable&^bits
	}
}

// elements reads the list of privileges and their scopes.
func (c *accountStatement) elements() (elements []element, err error) {
	for more := true; more; more = c.Accept(",") {
		if (c.Accept("READ", ",", "WRITE", "ON") || c.Accept("WRITE", ",", "READ", "ON")) && c.Peek().IsName() {
			source, _ := c.Name()
			if p, _ := privilegeNamed(source); p != 0 && p&sources == p {
				elements = append(elements, element{Privilege: p})
				continue
			}
			return nil, cherr.Unsupported("Source %s", source)
		}
		var named []Privilege
		for more := true; more; more = c.Accept(",") {
			p, err := c.privilege()
			if err != nil {
				return nil, err
			}
			named = append(named, p)
		}
		var e element
		if e.Scope, err = c.scope(); err != nil {
			return nil, err
		}
		for _, p := range named {
			e.Privilege |= p
			if p != 0 && p.within(e.Scope) == 0 {
				return nil, cherr.New(cherr.InvalidGrant, "%s can be granted only on *.*", p.names(Scope{}))
			}
		}
		elements = append(elements, e)
	}
	return elements, nil
}

// privilege reads one privilege's name, which may have several words.
func (c *accountStatement) privilege() (Privilege, error) {
	var words []string
	for ; c.Peek().Kind == sqltext.Word && !c.Peek().Is("ON"); c.Pos++ {
		words = append(words, c.Peek().Text)
	}
	p, known := privilegeNamed(strings.Join(words, " "))
	switch {
	case len(words) == 0:
		return 0, c.unexpected()
	case !known:
		return 0, cherr.Unsupported("Privilege %s", strings.Join(words, " "))
	case c.Peek().Is("("):
		return 0, cherr.Unsupported("A grant on columns")
	}
	return p, nil
}

// scope reads ON and what follows it.
func (c *accountStatement) scope() (Scope, error) {
	if !c.Accept("ON") {
		return Scope{}, c.unexpected()
	}
	var names []string
	for more := true; more; more = len(names) == 1 && c.Accept(".") {
		if c.Accept("*") {
			names = append(names, "")
			continue
		}
		name, _ := c.Name()
		if name == "" || !utf8.ValidString(name) {
			return Scope{}, c.unexpected()
		}
		if c.Peek().Is("*") {
			return Scope{}, cherr.Unsupported("A grant on names with a prefix")
		}
		names = append(names, name)
	}
	switch {
	case len(names) == 1:
		return Scope{c.database, names[0]}, nil
	case names[0] == "" && names[1] != "":
		return Scope{}, c.unexpected()
	}
	return Scope{names[0], names[1]}, nil
}
