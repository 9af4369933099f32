package harness

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// RoamingSession is an HTTP session that sends each request to the next node.
type RoamingSession struct {
	t        testing.TB
	Nodes    []testcluster.Node
	database string
	Params   url.Values
	sent     int
}

// NewRoamingSession returns a new session with this current database.
func NewRoamingSession(t testing.TB, nodes []testcluster.Node, database string) *RoamingSession {
	id := fmt.Sprint("roaming", NameCounter.Add(1))
	return &RoamingSession{t: t, Nodes: nodes, database: database, Params: url.Values{"session_id": {id}}}
}

// ResolveCommit asks whether the session's COMMIT took effect, as a client does that has missed the reply.
func (r *RoamingSession) ResolveCommit() (committed bool) {
	r.t.Helper()
	Eventually(r.t, func(context.Context) error {
		reply := r.Do("ROLLBACK")
		committed = strings.Contains(reply.Body, model.LastCommitted)
		if committed || strings.Contains(reply.Body, "was rolled back") {
			return nil
		}
		return reply.Err()
	})
	return committed
}

// Do sends a statement that may fail.
func (r *RoamingSession) Do(sql string) testcluster.Reply {
	r.t.Helper()
	r.sent++
	return Do(r.t, r.Nodes[(r.sent-1)%len(r.Nodes)].In(r.database), testcluster.Request{SQL: sql, Params: r.Params})
}

// Run sends statements that must succeed, and returns the last reply.
func (r *RoamingSession) Run(statements ...string) (last testcluster.Reply) {
	r.t.Helper()
	for _, sql := range statements {
		if last = r.Do(sql); last.Err() != nil {
			r.t.Fatalf("%s: %v", sql, last.Err())
		}
	}
	return last
}
