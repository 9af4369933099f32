// Package activity is a node's record of the statements that its clients are running, and of the latest that have ended.
package activity

import (
	"context"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

const (
	// maxText is how much of a statement's text, and of its error, is kept.
	maxText = 10_000
	// keptBytes bounds the statements that have ended. Each counts for its texts and overhead more.
	keptBytes, overhead = 16 << 20, 512
)

// Log is safe for concurrent use.
type Log struct {
	// SlowAfter, if set, is the time from which a statement is slow. Ended, if set, is told of each that ends, and
	// must not change it.
	SlowAfter time.Duration
	Ended     func(*clusterv1.Query)

	mu      sync.Mutex
	running map[string]*Entry  // by id
	ended   []*clusterv1.Query // oldest first
	bytes   int
}

// Entry is a running statement.
type Entry struct {
	log    *Log
	query  *clusterv1.Query // guarded by log.mu
	began  time.Time
	cancel context.CancelCauseFunc
	done   chan struct{}
}

// Text makes text fit to be kept.
func Text(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxText)], "\uFFFD"))
}

// Begin records a statement, and returns a context that ends if it is killed. If another with its id is
// running, it fails, or with replace takes that one's place if it is the same user's.
func (l *Log) Begin(ctx context.Context, q *clusterv1.Query, replace bool) (context.Context, *Entry, error) {
	for {
		l.mu.Lock()
		other := l.running[q.Id]
		if other == nil {
			break
		}
		mine := other.query.User == q.User
		l.mu.Unlock()
		if !replace || !mine {
			return nil, nil, cherr.New(cherr.DuplicateQueryID, "Query with id = %s is already running", q.Id)
		}
		if err := l.Kill(ctx, &clusterv1.KillRequest{Ids: []string{q.Id}, Wait: true}); err != nil {
			return nil, nil, err
		}
	}
	defer l.mu.Unlock()
	e := &Entry{log: l, query: q, began: time.Now(), done: make(chan struct{})}
	q.StartedUnixMicros = e.began.UnixMicro()
	ctx, e.cancel = context.WithCancelCause(ctx)
	if l.running == nil {
		l.running = map[string]*Entry{}
	}
	l.running[q.Id] = e
	return ctx, e, nil
}

// Note changes what is recorded. Work that is no client's has a nil entry.
func (e *Entry) Note(change func(*clusterv1.Query)) {
	if e == nil {
		return
	}
	e.log.mu.Lock()
	defer e.log.mu.Unlock()
	change(e.query)
}

// End moves the statement to those that have ended, and forgets the oldest of them.
func (e *Entry) End() {
	l, took := e.log, time.Since(e.began)
	if l.Ended != nil {
		defer l.Ended(e.query)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	e.query.Ended, e.query.ElapsedMicros, e.query.Slow = true, took.Microseconds(), l.SlowAfter > 0 && took >= l.SlowAfter
	delete(l.running, e.query.Id)
	for l.ended, l.bytes = append(l.ended, e.query), l.bytes+size(e.query); l.bytes > keptBytes; l.ended = l.ended[1:] {
		l.bytes -= size(l.ended[0])
		l.ended[0] = nil
	}
	e.cancel(nil)
	close(e.done)
}

func size(q *clusterv1.Query) int { return proto.Size(q) + overhead }

// List returns the statements asked for. The caller may change the running ones.
func (l *Log) List(req *clusterv1.QueriesRequest) (list []*clusterv1.Query) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.running {
		if req.User == "" || req.User == e.query.User {
			q := proto.CloneOf(e.query)
			q.ElapsedMicros, list = time.Since(e.began).Microseconds(), append(list, q)
		}
	}
	for i := 0; req.Ended && i < len(l.ended); i++ {
		if req.User == "" || req.User == l.ended[i].User {
			list = append(list, l.ended[i])
		}
	}
	return list
}

// Kill cancels those of the statements that are still running.
func (l *Log) Kill(ctx context.Context, req *clusterv1.KillRequest) error {
	var killed []*Entry
	l.mu.Lock()
	for _, id := range req.Ids {
		if e := l.running[id]; e != nil {
			e.query.Cancelled, killed = true, append(killed, e)
			e.cancel(cherr.New(cherr.QueryWasCancelled, "Query was cancelled"))
		}
	}
	l.mu.Unlock()
	for i := 0; req.Wait && i < len(killed); i++ {
		select {
		case <-killed[i].done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Running counts the statements that have not ended.
func (l *Log) Running() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.running)
}
