package door

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/door/session"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Client is a user who has logged in: for one HTTP request, or for as long as a native connection lasts.
// It runs one statement at a time.
type Client struct {
	User string
	// Address is the client's host:port, and Agent what it calls itself.
	Address, Agent string
	// Connected says that its session lasts until it logs out.
	Connected bool
	// Database is the current one, if a statement names none. USE changes it.
	Database string

	// account is as it was at the login, and nil for the default user. confirmed says that a current version had its password.
	account   *storev1.Account
	confirmed bool
	// A connection's settings, and once it has had temporary tables, its session in the catalog.
	params  map[string][]byte
	key     string
	release func()
	// A connection's open transaction, and what rolls it back.
	transaction *storev1.Transaction
	abandon     func()
}

// Logins checks passwords. It is safe for concurrent use.
type Logins struct {
	meta     *meta.Client
	sessions *session.Keeper
	password secret.Set // the default user's
	// passed remembers checks, which are slow on purpose.
	passed *lru.Cache[[sha256.Size]byte, bool]
}

// NewLogins returns Logins for a cluster whose default user has a password, or none.
func NewLogins(c *meta.Client, sessions *session.Keeper, password secret.Set) *Logins {
	passed, _ := lru.New[[sha256.Size]byte, bool](4096) // It fails only for a count below one.
	return &Logins{meta: c, sessions: sessions, password: password, passed: passed}
}

func errAuthentication() error {
	return cherr.New(cherr.AuthenticationFailed, "Authentication failed: password is incorrect, or there is no user with such name")
}

// Login checks a user's password. An empty name stands for the default user. The node's version of the
// catalog may be old, so each statement makes sure that the account is still the same.
func (l *Logins) Login(ctx context.Context, user, password string) (*Client, error) {
	if user == "" || user == auth.Default {
		if right := l.password.Has(password) || l.password.Empty() && password == ""; !right {
			return nil, errAuthentication()
		}
		return &Client{User: auth.Default}, nil
	}
	a := l.meta.Known().Records.Accounts[user]
	if !l.matches(a, password) {
		head, err := l.meta.Current(ctx)
		if err != nil {
			return nil, err
		}
		known := a
		if a = head.Records.Accounts[user]; a == known || !l.matches(a, password) {
			return nil, errAuthentication()
		}
	}
	return &Client{User: user, account: a}, nil
}

func (l *Logins) matches(a *storev1.Account, password string) bool {
	if a == nil || a.Role {
		return false
	}
	check := sha256.Sum256(fmt.Appendf(nil, "%x %x %s", a.Password.GetSalt(), a.Password.GetHash(), password))
	if _, passed := l.passed.Get(check); passed {
		return true
	}
	if !auth.PasswordMatches(a.Password, password) {
		return false
	}
	l.passed.Add(check, true)
	return true
}

// Logout ends a connection's session. One that cannot be deleted now expires.
func (l *Logins) Logout(ctx context.Context, c *Client) {
	if c.transaction != nil {
		c.abandon()
	}
	if c.release != nil {
		c.release()
		_ = l.sessions.Close(context.WithoutCancel(ctx), c.key)
	}
}

// principal returns who the client is at a version.
func (c *Client) principal(head *meta.Head) (auth.Principal, error) {
	if !c.sameAccount(head) {
		return auth.Principal{}, errAuthentication()
	}
	return auth.UserAt(head, c.User)
}

// confirm notes that the password was right at a version that is known to be current. From then on, an open connection outlasts a
// change of it.
func (c *Client) confirm(current *meta.Head) {
	c.confirmed = c.confirmed || c.sameAccount(current)
}

// sameAccount reports whether a version has the account with which the client logged in.
func (c *Client) sameAccount(head *meta.Head) bool {
	if c.account == nil {
		return true
	}
	a := head.Records.Accounts[c.User]
	return a.GetId() == c.account.Id && (c.confirmed || bytes.Equal(a.Password.GetHash(), c.account.Password.GetHash()))
}
