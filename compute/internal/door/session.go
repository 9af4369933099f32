package door

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/door/session"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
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
func sessionKey(req Request) string {
	if req.Session.ID == "" {
		return req.Client.key
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(req.Client.account.GetId()+"/"+req.Session.ID)))
}

// clientSession changes what a client's later statements run with. A connection keeps that in its Client, and an HTTP session in the
// catalog. Without either, a change lasts only for the request, as on one server.
type clientSession struct {
	meta    *meta.Client
	keeper  *session.Keeper
	client  *Client
	options Session
	key     string
	// record is the attempt's own copy, and inherited the settings that it and the user's profile give.
	record    *storev1.Session
	inherited url.Values
}

// save commits an HTTP session's record, as a change of the one at head.
func (s *clientSession) save(ctx context.Context, head *meta.Head) error {
	if s.options.ID == "" {
		return nil
	}
	s.record.ExpiresUnixMillis = session.Expiry(time.Now(), s.options.Timeout)
	return s.meta.Commit(ctx, head, head.Records.PutSession(s.key, s.record))
}

// keepSettings replaces the session's settings.
func (s *clientSession) keepSettings(ctx context.Context, head *meta.Head, next map[string][]byte) error {
	if s.client.Connected {
		s.client.params = next
		return nil
	}
	s.record.Params = next
	return s.save(ctx, head)
}

// use is the handler of USE.
func (s *clientSession) use(ctx context.Context, req command.Request) (command.Result, error) {
	cur := req.Cursor()
	cur.Accept("USE")
	if cur.At(2).IsName() {
		cur.Accept("DATABASE")
	}
	name, ok := cur.Name()
	if !ok || cur.Pos < cur.Len() {
		return command.Result{}, parse.ErrUnknownForm
	}
	if err := req.NeedDatabase(name); err != nil {
		return command.Result{}, err
	}
	if s.client.Connected {
		s.client.Database = name
		return command.Result{}, nil
	}
	s.record.Database = name
	return command.Result{}, s.save(ctx, req.Head)
}

// openTemporary gives the session a database for temporary tables. A connection gets its record in the catalog only now.
func (s *clientSession) openTemporary(ctx context.Context, in scope.Scope) error {
	if err := in.Caller.Need(auth.CreateTemporaryTable, "", ""); err != nil {
		return err
	}
	key, timeout := s.key, s.options.Timeout
	switch {
	case s.client.Connected:
		key, timeout, s.record.Params = layout.NewID(), connectionTimeout, nil
	case key == "":
		return cherr.New(cherr.NoSession, "A temporary table needs a session: give the request a session_id")
	}
	s.record.Temporary = model.TemporaryPrefix + layout.NewID()
	s.record.ExpiresUnixMillis = session.Expiry(time.Now(), timeout)
	create := &storev1.Op{Kind: &storev1.Op_CreateDatabase{CreateDatabase: &storev1.Database{Name: s.record.Temporary}}}
	if err := s.meta.Commit(ctx, in.Head, create, in.Head.Records.PutSession(key, s.record)); err != nil {
		return err
	}
	if s.client.Connected {
		s.client.key, s.client.release = key, s.keeper.Use(key, timeout)
	}
	return nil
}
