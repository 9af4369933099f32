package nativeapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// errCancelled is the cause of a statement's end when the client has sent Cancel.
var errCancelled = fmt.Errorf("by the client: %w", context.Canceled)

// task is one statement, from its Query packet to the packet that ends it.
type task struct {
	relay  *relay
	cancel context.CancelCauseFunc
	// ended is set before the last packet is sent, and done is closed after.
	ended atomic.Bool
	done  chan struct{}
}

func (t *task) running() bool { return t != nil && !t.ended.Load() }

func (t *task) wait() {
	if t != nil {
		<-t.done
	}
}

// start hands a query to the door, and sends the last packet only when that has returned: after an INSERT's commit.
func (c *conn) start(ctx context.Context, q *query) *task {
	input, data, blocks, err := q.input(c.account)
	if err == nil && q.external {
		err = c.account.ReserveTables(q.tables.Len())
	}
	t := &task{done: make(chan struct{}), relay: &relay{
		out: c.out, account: c.account, revision: c.revision, version: c.facts.version, query: q, blocks: blocks, asked: make(chan struct{}),
		shown: names{node: c.name, database: cmp.Or(c.client.Database, "default")},
	}}
	ctx, t.cancel = context.WithCancelCause(ctx)
	go func() {
		defer close(t.done)
		defer c.rest()
		defer t.cancel(nil)
		if err == nil {
			err = c.guard(func() error {
				return c.node.Execute(ctx, door.Request{
					Client: c.client, Account: c.account, Input: input, Payload: command.Payload{Data: data, Wire: t.relay}, Reply: noResult,
				})
			})
		}
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = context.Cause(ctx)
		}
		q.sql, q.settings, q.parameters = "", nil, nil // The connection keeps its last task.
		c.account.Clear()
		t.ended.Store(true)
		// As in ClickHouse, a read that its client has cancelled just ends. For a change, that would say that it was made.
		if err == nil || errors.Is(err, errCancelled) && parse.New(input.SQL).Is(parse.Reads) {
			c.out.send([]byte{serverEndOfStream})
		} else {
			c.out.send(exceptionPacket(c.exception(err)))
		}
	}()
	return t
}

// noResult takes the door's reply to a statement that is not a read.
func noResult(_ http.Header, body io.Reader) error {
	if body != nil {
		return cherr.Unsupported("The result of this statement over the native protocol")
	}
	return nil
}
