package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// statementTimeout only turns a hang into a failure that names the statement.
const statementTimeout = 90 * time.Second

// ClickHouse's error codes.
const (
	codeCannotParseInput = 27
	codeNotImplemented   = 48
	codeReadOnly         = 164
	codeUnknownStatus    = 319
	codeThrowIf          = 395
	codeAuthentication   = 516
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got: %.1000s\nwant: %.1000s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%.2000s", what, part, text)
		}
	}
}

// do sends a request whose response must arrive whole, whatever its status.
func do(t testing.TB, e testcluster.Endpoint, r testcluster.Request) testcluster.Reply {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), statementTimeout)
	defer cancel()
	reply, err := e.Do(ctx, r)
	if err != nil {
		t.Fatalf("%.300s: %v", r.SQL, err)
	}
	return reply
}

// succeed sends a request that must succeed.
func succeed(t testing.TB, e testcluster.Endpoint, r testcluster.Request) testcluster.Reply {
	t.Helper()
	reply := do(t, e, r)
	if err := reply.Err(); err != nil {
		t.Fatalf("%.300s: %v", r.SQL, err)
	}
	return reply
}

// run runs statements that must succeed, and returns the last one's result without its last newline.
func run(t testing.TB, e testcluster.Endpoint, statements ...string) (result string) {
	t.Helper()
	for _, sql := range statements {
		result = succeed(t, e, testcluster.Request{SQL: sql}).Body
	}
	return strings.TrimSuffix(result, "\n")
}

func wantResult(t testing.TB, e testcluster.Endpoint, sql, want string) {
	t.Helper()
	equal(t, sql, run(t, e, sql), want)
}

func number(t testing.TB, e testcluster.Endpoint, sql string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(run(t, e, sql), 10, 64)
	check(t, err)
	return n
}

// wantError checks for a failure in ClickHouse's form.
func wantError(t testing.TB, reply testcluster.Reply, code int, words ...string) {
	t.Helper()
	if reply.Code != code || reply.Status < 400 {
		t.Errorf("want error %d, got HTTP %d with code %d: %.500s", code, reply.Status, reply.Code, reply.Body)
		return
	}
	contains(t, "the error", reply.Body, append(words, fmt.Sprintf("Code: %d.", code))...)
}

func eventually(t testing.TB, condition func(context.Context) error) {
	t.Helper()
	check(t, testcluster.Await(t.Context(), condition))
}

// answers is a step or a condition: the query gives this result.
func answers(e testcluster.Endpoint, sql, want string) func(context.Context) error {
	return func(ctx context.Context) error {
		got, err := e.Query(ctx, sql)
		if err == nil && got != want {
			err = fmt.Errorf("%s gave %q, want %q", sql, got, want)
		}
		return err
	}
}

// seed returns a number for the test's generated data, and prints it.
func seed(t testing.TB) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(os.Getenv("TIDEHOUSE_SEED"), 10, 32)
	if err != nil {
		n = uint64(rand.Uint32())
	}
	t.Logf("TIDEHOUSE_SEED=%d", n)
	return n
}

// loop repeats a step in the background. Its first error fails the test.
type loop struct {
	t      testing.TB
	rounds atomic.Int64
	failed atomic.Bool
	// stop lets the step under way finish.
	stop func()
}

func repeat(t testing.TB, step func(context.Context) error) *loop {
	l := &loop{t: t}
	var stopping atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		for ; !stopping.Load(); l.rounds.Add(1) {
			ctx, cancel := context.WithTimeout(t.Context(), statementTimeout)
			err := step(ctx)
			cancel()
			if err != nil {
				if l.failed.Store(true); t.Context().Err() == nil {
					t.Errorf("in the background, round %d: %v", l.rounds.Load()+1, err)
				}
				return
			}
		}
	})
	l.stop = func() {
		stopping.Store(true)
		wg.Wait()
	}
	t.Cleanup(l.stop)
	return l
}

// advance waits for that many more steps that begin after now.
func (l *loop) advance(steps int64) {
	l.t.Helper()
	goal := l.rounds.Load() + steps + 1
	eventually(l.t, func(context.Context) error {
		if at := l.rounds.Load(); at < goal && !l.failed.Load() {
			return fmt.Errorf("the background loop is at round %d of %d", at, goal)
		}
		return nil
	})
	if l.failed.Load() {
		l.t.FailNow()
	}
}
