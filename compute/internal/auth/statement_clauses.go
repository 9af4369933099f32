package auth

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"unicode/utf8"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// clauses reads those of CREATE or ALTER into an account.
func (c *accountStatement) clauses(a *storev1.Account) (err error) {
	for creating := c.At(0).Is("CREATE"); err == nil && c.Pos < c.Len(); c.skipCluster() {
		switch {
		case c.Accept("SETTINGS"):
			a.Settings, err = c.settings()
		case a.Role:
			return c.unexpected()
		case c.Accept("NOT", "IDENTIFIED"), c.Accept("IDENTIFIED", "WITH", "no_password"):
			a.Password = nil
		case c.Accept("IDENTIFIED"):
			a.Password, err = c.password()
		case c.Accept("HOST", "ANY"), c.Accept("DEFAULT", "ROLE", "ALL"):
		case creating && !c.At(c.Pos+2).Is("NONE") && c.Accept("DEFAULT", "ROLE"):
			a.Roles, err = c.roles()
		default:
			return c.unexpected()
		}
	}
	return err
}

// text reads a string literal.
func (c *accountStatement) text() (string, bool) {
	t := c.Peek()
	if t.Kind == sqltext.String {
		c.Pos++
	}
	return t.Value(), t.Kind == sqltext.String
}

// password reads what follows IDENTIFIED.
func (c *accountStatement) password() (*storev1.Password, error) {
	hashed := c.Accept("WITH", "sha256_hash")
	if !hashed && c.Accept("WITH") {
		// However the user asks for it to be kept, it is salted and hashed.
		if !c.Peek().Is("plaintext_password", "sha256_password", "double_sha1_password", "bcrypt_password", "scram_sha256_password") {
			return nil, cherr.Unsupported("Authentication by other means than a password or its sha256_hash")
		}
		c.Pos++
	}
	if !c.Accept("BY") {
		return nil, c.unexpected()
	}
	text, ok := c.text()
	if !ok {
		return nil, c.unexpected()
	}
	if !hashed {
		return NewPassword(text), nil
	}
	sum, err := hex.DecodeString(text)
	if err != nil || len(sum) != sha256.Size {
		return nil, cherr.New(cherr.BadArguments, "A sha256_hash must be 64 hexadecimal digits")
	}
	var salt string
	if c.Accept("SALT") {
		if salt, ok = c.text(); !ok {
			return nil, c.unexpected()
		}
	}
	return &storev1.Password{Hash: sum, Salt: []byte(salt)}, nil
}

// settings reads an account's settings, each with its value and constraints.
func (c *accountStatement) settings() (settings []*storev1.ProfileSetting, err error) {
	for more := !c.Accept("NONE"); more; more = c.Accept(",") {
		if c.Peek().Kind != sqltext.Word || c.Peek().Is("PROFILE", "INHERIT") {
			return nil, c.unexpected()
		}
		s := &storev1.ProfileSetting{}
		s.Name, _ = c.Name()
		if c.Peek().Is("=") {
			value := c.literal()
			if !utf8.ValidString(value) {
				return nil, c.unexpected()
			}
			s.Value = &value
		}
		if err := c.constraints(s); err != nil {
			return nil, err
		}
		settings = append(settings, s)
	}
	return settings, nil
}

// constraints reads MIN, MAX, CONST and their kin into a setting.
func (c *accountStatement) constraints(s *storev1.ProfileSetting) error {
	for {
		var bound *string
		switch {
		case c.Accept("MIN"):
			bound = &s.Min
		case c.Accept("MAX"):
			bound = &s.Max
		case c.Accept("CONST"), c.Accept("READONLY"):
			s.Constant = true
		case c.Accept("CHANGEABLE_IN_READONLY"):
			s.ChangeableInReadonly = true
		case !c.Accept("WRITABLE"):
			return nil
		}
		if bound != nil {
			*bound = c.literal()
			if _, err := strconv.ParseFloat(*bound, 64); err != nil {
				return cherr.New(cherr.BadArguments, "The MIN and MAX of setting %s must be plain numbers", s.Name)
			}
		}
	}
}

// literal reads a value, after any equals sign.
func (c *accountStatement) literal() (value string) {
	c.Accept("=")
	if c.Accept("-") {
		value = "-"
	}
	c.Pos++
	return value + c.At(c.Pos-1).Value()
}
