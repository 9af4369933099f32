package shell

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/watched"
)

const (
	// killEvery is the time between tries to kill a statement, which may not yet have reached its node at the first try.
	killEvery = 500 * time.Millisecond
	// killFor is how long a cancelled statement is given to say how it ended.
	killFor = 15 * time.Second
)

var errNotCancelled = errors.New("the statement did not answer its cancellation, and may still take effect; see system.mutations")

// mayMutate reports whether a statement may start a mutation, which goes on when its client leaves.
func mayMutate(sql string) bool {
	return slices.ContainsFunc([]string{"ALTER", "DELETE", "UPDATE", "OPTIMIZE"}, func(word string) bool { return begins(sql, word) })
}

// send runs a statement until ctx ends. One that may mutate is then killed, and its own answer tells what it has done.
func send(ctx context.Context, c sqlclient.Client, sql string, out io.Writer) (sqlclient.Summary, error) {
	if !mayMutate(sql) || ctx.Err() != nil {
		return c.Do(ctx, sql, nil, out)
	}
	id := cmp.Or(c.Params.Get("query_id"), uuid.NewString())
	running, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	defer context.AfterFunc(ctx, func() {
		defer time.AfterFunc(killFor, func() { end(errNotCancelled) }).Stop()
		outside := sqlclient.Client{Addr: c.Addr, TLS: c.TLS, User: c.User, Password: c.Password} // The session is busy.
		for again := true; again; again = watched.Receive(running, time.After(killEvery)) {
			_, _ = outside.Value(running, "KILL QUERY WHERE query_id = "+sqltext.Quote(id)) // The statement's answer is what counts.
		}
	})()
	summary, err := c.With("query_id", id).Do(running, sql, nil, out)
	if err != nil && running.Err() != nil {
		err = context.Cause(running)
	}
	return summary, err
}
