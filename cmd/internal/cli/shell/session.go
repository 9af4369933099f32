package shell

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
)

// ClickHouse's error codes.
const (
	codeRequiredPassword     = 194
	codeSessionNotFound      = 372
	codeSessionIsLocked      = 373
	codeAuthenticationFailed = 516
)

// lockedFor is how long a cancelled statement may go on holding its session.
const lockedFor = 10 * time.Second

var errSessionLost = errors.New("the session has ended, and with it its settings and temporary tables; this statement was not run")

// session runs statements that build on each other.
type session struct {
	// client names the current database in every request, so that a session which expires cannot change it.
	client sqlclient.Client
	// hasState says that the server keeps settings or temporary tables for the session.
	hasState bool
}

func newSession(c sqlclient.Client) *session {
	return &session{client: c.With("session_id", rand.Text()).With("session_timeout", "3600")}
}

// run runs sql with c, which derives from the session's client.
func (s *session) run(ctx context.Context, c sqlclient.Client, sql string, out io.Writer) (sqlclient.Summary, error) {
	use := begins(sql, "USE")
	if use || begins(sql, "CREATE", "DATABASE") {
		c.Database = "" // It may have been dropped.
	}
	if s.hasState {
		c = c.With("session_check", "1")
	}
	var summary sqlclient.Summary
	err := retryWhileLocked(ctx, func() (err error) {
		summary, err = send(ctx, c, sql, out)
		return err
	})
	switch {
	case sqlclient.HasCode(err, codeSessionNotFound):
		s.hasState, err = false, errSessionLost
	case err != nil:
	case use:
		s.client.Database = ""
		err = s.learnDatabase(context.WithoutCancel(ctx))
	case begins(sql, "SET"), begins(sql, "CREATE", "TEMPORARY"), begins(sql, "CREATE", "OR", "REPLACE", "TEMPORARY"):
		s.hasState = true
	}
	return summary, err
}

func (s *session) learnDatabase(ctx context.Context) error {
	return retryWhileLocked(ctx, func() error {
		// In RawBLOB, no setting of the session can change how the name is written.
		name, err := s.client.Value(ctx, "SELECT currentDatabase() FORMAT RawBLOB")
		if err == nil {
			s.client.Database = name
		}
		return err
	})
}

// retryWhileLocked repeats a request that found the session in use, and so did nothing.
func retryWhileLocked(ctx context.Context, request func() error) error {
	_, err := backoff.Retry(ctx, func() (none struct{}, _ error) {
		err := request()
		if !sqlclient.HasCode(err, codeSessionIsLocked) {
			return none, backoff.Permanent(err)
		}
		return none, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(lockedFor))
	return err
}

// close frees what the server would otherwise keep until the session expires.
func (s *session) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	c := s.client.With("close_session", "1")
	c.Database = "" // It may have been dropped.
	_, _ = c.Value(ctx, "SELECT 1")
}
