package door

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/door/session"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Session is one that an HTTP request names. It lives in the catalog, since the next request may reach another node.
type Session struct {
	ID      string
	Timeout time.Duration
	// Check says that it must exist, and Close that it ends with the request.
	Check, Close bool
}

// connectionTimeout is how long the temporary tables of a connection outlast its node.
const connectionTimeout = time.Minute

// sessionKey names the request's session in the catalog, if it has one there or may get one.
func (r Request) sessionKey() string {
	if r.Session.ID == "" {
		return r.Client.key
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(r.Client.account.GetId()+"/"+r.Session.ID)))
}

// prepare reads the statement, for its user and with the settings of that user, the session and the request.
func (c *call) prepare() error {
	rights, err := c.Client.rights(c.Head)
	if err != nil {
		return err
	}
	stored := c.Head.Records.Sessions[c.sessionKey()]
	if stored == nil && (c.Session.Check || c.Client.key != "") {
		return cherr.New(cherr.SessionNotFound, "Session %s has expired, or nothing has been set in it", c.Session.ID)
	}
	if c.session = cmp.Or(proto.CloneOf(stored), &storev1.Session{}); c.Client.Connected {
		c.session.Params = maps.Clone(c.Client.params)
	}
	profile := rights.Profile()
	c.inherited = profile.Inherit(c.session.Params)
	params := maps.Clone(c.inherited)
	maps.Copy(params, c.Input.Params)
	if rights, err = c.chooseRoles(rights, params); err != nil {
		return err
	}
	if c.Statement, err = resolve.New(c.Input.SQL, cmp.Or(c.Input.Database, c.session.Database, c.Client.Database, "default"), params); err != nil {
		return err
	}
	c.Caller = rights
	c.Caller.Temporary = c.session.Temporary
	if !profile.Restricts(c.inherited) {
		return nil
	}
	c.spillInTime(profile)
	asked := slices.Clone(c.Asked)
	if len(asked) > 0 && c.inherited.Get("readonly") == "1" {
		c.Statement = c.WithParam("readonly", "2") // The engine does not know which settings this user may change all the same.
	}
	return profile.CheckChanges(c.Defaults, c.inherited, append(asked, settings.OfParams(c.Input.Params)...))
}

func (c *call) set(ctx context.Context) error {
	cur := c.Cursor()
	if cur.Has(1, "DEFAULT", "ROLE", "ALL") {
		return c.done(nil) // All of a user's roles are always default ones.
	}
	if cur.Accept("SET", "ROLE") {
		return c.setRole(ctx, cur)
	}
	settings := parse.SettingsAt(cur.Text, 0)
	if len(settings) == 0 || settings[len(settings)-1].To != cur.Len() {
		return parse.ErrUnknownForm
	}
	if err := c.Caller.Profile().CheckChanges(c.Defaults, c.inherited, settings); err != nil {
		return err
	}
	params, next := url.Values{}, map[string][]byte{}
	maps.Copy(next, c.session.Params)
	for _, s := range settings {
		name := c.Defaults.ProperName(s.Name)
		switch value := cur.At(s.From + 2); {
		case value.Is("DEFAULT"):
			s.Value = c.Defaults[name].Value
			delete(next, name)
		case value.Is("{") && cur.At(s.From+3).IsName():
			return cherr.Unsupported("A parameter as a value in SET")
		default:
			next[name] = []byte(s.Value)
		}
		params.Set(name, s.Value)
	}
	if err := c.accounts().CheckSettings(ctx, params); err != nil {
		return err
	}
	return c.keepSettings(ctx, next)
}

// keepSettings replaces those of the session, and replies.
func (c *call) keepSettings(ctx context.Context, next map[string][]byte) error {
	if c.Client.Connected {
		c.Client.params = next
		return c.done(nil)
	}
	c.session.Params = next
	return c.done(c.saveSession(ctx))
}

func (c *call) use(ctx context.Context) error {
	cur := c.Cursor()
	cur.Accept("USE")
	if cur.At(2).IsName() {
		cur.Accept("DATABASE")
	}
	name, ok := cur.Name()
	if !ok || cur.Pos < cur.Len() {
		return parse.ErrUnknownForm
	}
	if err := c.NeedDatabase(name); err != nil {
		return err
	}
	if c.Client.Connected {
		c.Client.Database = name
		return c.done(nil)
	}
	c.session.Database = name
	return c.done(c.saveSession(ctx))
}

// saveSession commits an HTTP session. Without one, a change lasts only for the request, as on one server.
func (c *call) saveSession(ctx context.Context) error {
	if c.Session.ID == "" {
		return nil
	}
	c.session.ExpiresUnixMillis = session.Expiry(time.Now(), c.Session.Timeout)
	return c.Meta.Commit(ctx, c.Head, c.Head.Records.PutSession(c.sessionKey(), c.session))
}

// openTemporary gives the session a database for temporary tables, and asks for the statement to be run anew.
func (c *call) openTemporary(ctx context.Context) error {
	key, timeout := c.sessionKey(), c.Session.Timeout
	switch {
	case c.Client.Connected:
		key, timeout, c.session.Params = layout.NewID(), connectionTimeout, nil
	case key == "":
		return cherr.New(cherr.NoSession, "A temporary table needs a session: give the request a session_id")
	}
	c.session.Temporary, c.session.ExpiresUnixMillis = model.TemporaryPrefix+layout.NewID(), session.Expiry(time.Now(), timeout)
	create := &storev1.Op{Kind: &storev1.Op_CreateDatabase{CreateDatabase: &storev1.Database{Name: c.session.Temporary}}}
	if err := c.Meta.Commit(ctx, c.Head, create, c.Head.Records.PutSession(key, c.session)); err != nil {
		return err
	}
	if c.Client.Connected {
		c.Client.key, c.Client.release = key, c.Sessions.Use(key, timeout)
	}
	return scope.ErrRace
}
