package harness

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// StatementTimeout only turns a hang into a failure that names the statement.
const StatementTimeout = 90 * time.Second

// Do sends a request whose response must arrive whole, whatever its status.
func Do(t testing.TB, e testcluster.Endpoint, r testcluster.Request) testcluster.Reply {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), StatementTimeout)
	defer cancel()
	reply, err := e.Do(ctx, r)
	if err != nil {
		t.Fatalf("%.300s: %v", r.SQL, err)
	}
	return reply
}

// Attempt runs a statement, whatever comes of it.
func Attempt(t testing.TB, e testcluster.Endpoint, sql string) testcluster.Reply {
	t.Helper()
	return Do(t, e, testcluster.Request{SQL: sql})
}

// Succeed sends a request that must succeed.
func Succeed(t testing.TB, e testcluster.Endpoint, r testcluster.Request) testcluster.Reply {
	t.Helper()
	reply := Do(t, e, r)
	if err := reply.Err(); err != nil {
		t.Fatalf("%.300s: %v", r.SQL, err)
	}
	return reply
}

// Run runs statements that must succeed, and returns the last one's result without its last newline.
func Run(t testing.TB, e testcluster.Endpoint, statements ...string) (result string) {
	t.Helper()
	for _, sql := range statements {
		result = Succeed(t, e, testcluster.Request{SQL: sql}).Body
	}
	return strings.TrimSuffix(result, "\n")
}

// QueryInt returns the result of a query that gives one integer.
func QueryInt(t testing.TB, e testcluster.Endpoint, sql string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(Run(t, e, sql), 10, 64)
	Check(t, err)
	return n
}

// SendAsync sends a request, and returns a function that waits for its reply.
func SendAsync(t testing.TB, e testcluster.Endpoint, r testcluster.Request) (finish func() testcluster.Reply) {
	var reply testcluster.Reply
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(t.Context(), StatementTimeout)
		defer cancel()
		var err error
		reply, err = e.Do(ctx, r)
		done <- err
	}()
	return func() testcluster.Reply {
		t.Helper()
		Check(t, <-done)
		return reply
	}
}

// AllAtOnce sends statements at the same time, through endpoints in turn, and returns their replies. Each must succeed.
func AllAtOnce(t testing.TB, endpoints []testcluster.Endpoint, statements []string) []testcluster.Reply {
	t.Helper()
	replies := make([]testcluster.Reply, len(statements))
	var all sync.WaitGroup
	for i, sql := range statements {
		all.Go(func() {
			var err error
			replies[i], err = endpoints[i%len(endpoints)].Do(t.Context(), testcluster.Request{SQL: sql})
			if err != nil || replies[i].Err() != nil {
				t.Error(sql, err, replies[i].Err())
			}
		})
	}
	all.Wait()
	return replies
}

// Numbered returns a statement for each number of a half-open range, which fills in the format.
func Numbered(format string, from, to int) (statements []string) {
	for n := from; n < to; n++ {
		statements = append(statements, fmt.Sprintf(format, n))
	}
	return statements
}

// Answers is a step or a condition: the query gives this result.
func Answers(e testcluster.Endpoint, sql, want string) func(context.Context) error {
	return func(ctx context.Context) error {
		got, err := e.Query(ctx, sql)
		if err == nil && got != want {
			err = fmt.Errorf("%s gave %q, want %q", sql, got, want)
		}
		return err
	}
}

// WantResult checks the result of a query, without its last newline.
func WantResult(t testing.TB, e testcluster.Endpoint, sql, want string) {
	t.Helper()
	Equal(t, sql, Run(t, e, sql), want)
}

// WantError checks for a failure in ClickHouse's form.
func WantError(t testing.TB, reply testcluster.Reply, code int, words ...string) {
	t.Helper()
	if reply.Code != code || reply.Status < 400 {
		t.Errorf("want error %d, got HTTP %d with code %d: %.500s", code, reply.Status, reply.Code, reply.Body)
		return
	}
	Contains(t, "the error", reply.Body, append(words, fmt.Sprintf("Code: %d.", code))...)
}

// WantRefusal checks that a statement fails with this code and these words.
func WantRefusal(t testing.TB, e testcluster.Endpoint, sql string, code int, words ...string) {
	t.Helper()
	WantError(t, Do(t, e, testcluster.Request{SQL: sql}), code, words...)
}

// VersionNow returns the current version, as SQL.
func VersionNow(t testing.TB, e testcluster.Endpoint) string {
	t.Helper()
	return fmt.Sprint(Succeed(t, e, testcluster.Request{SQL: "SELECT 1"}).Version())
}

// VersionAfter runs statements, and returns a version that has them.
func VersionAfter(t testing.TB, e testcluster.Endpoint, statements ...string) uint64 {
	t.Helper()
	Run(t, e, statements...)
	return uint64(QueryInt(t, e, "SELECT version FROM system.catalog_version"))
}

// OfTable is a condition for system tables.
func OfTable(table string) string {
	return " WHERE database = currentDatabase() AND table = '" + table + "'"
}
