package k8s

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	"github.com/tidehouse/tidehouse/internal/watched"
)

const (
	sumQuery  = "SELECT toString(sum(n)) FROM numbered"
	sumAnswer = "499999500000"
)

func (c *cluster) createTables(t *testing.T) {
	for _, sql := range []string{
		"CREATE TABLE numbered (n UInt64) ENGINE = ReplacingMergeTree ORDER BY n SETTINGS buckets = 8",
		"INSERT INTO numbered SELECT * FROM numbers(1000000)",
		"CREATE TABLE ledger (n UInt64) ENGINE = MergeTree ORDER BY n",
	} {
		must(c.sql("sql").Query(t.Context(), sql))(t)
	}
}

// request is one client's statement, which it never tries again.
type request func(context.Context) error

func expect(e testcluster.Endpoint, r testcluster.Request, want string) request {
	return func(ctx context.Context) error {
		reply, err := e.Do(ctx, r)
		if err == nil && (reply.Err() != nil || reply.Body != want) {
			err = fmt.Errorf("HTTP %d: got %q, want %q", reply.Status, reply.Body, want)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", r.SQL, err)
		}
		return nil
	}
}

var newConnection = http.Header{"Connection": {"close"}}

// clients repeat their requests side by side, and fail the test at any error. stop lets the last ones finish.
func clients(t *testing.T, name string, pause time.Duration, requests ...request) (stop func()) {
	going, cancel := context.WithCancel(context.Background())
	var all sync.WaitGroup
	var made atomic.Int64
	for _, r := range requests {
		all.Go(func() {
			for more := true; more; more = watched.Receive(going, time.After(pause)) && going.Err() == nil {
				ctx, done := context.WithTimeout(t.Context(), time.Minute)
				if err := r(ctx); err != nil && t.Context().Err() == nil {
					t.Errorf("%s, at %s: %v", name, time.Now().Format(time.TimeOnly), err)
				}
				done()
				made.Add(1)
			}
		})
	}
	stop = sync.OnceFunc(func() {
		cancel()
		all.Wait()
		t.Logf("%s: %d requests", name, made.Load())
	})
	t.Cleanup(stop)
	return stop
}

// trickle keeps a few clients going, too few to call for a second node: reads on a kept connection and on new ones
// of both protocols, and inserts, which stop counts.
func (c *cluster) trickle(t *testing.T) (stop func()) {
	e := c.sql("sql")
	count := func() string { return must(e.Query(t.Context(), "SELECT count() FROM ledger"))(t) }
	var rows int
	must(fmt.Sscan(count(), &rows))(t)
	insert := expect(e, testcluster.Request{SQL: "INSERT INTO ledger SELECT rand64()", Header: newConnection}, "")
	stopClients := clients(t, "light traffic", 200*time.Millisecond,
		expect(e, testcluster.Request{SQL: sumQuery}, sumAnswer+"\n"),
		c.nativeSum,
		func(ctx context.Context) error { rows++; return insert(ctx) },
	)
	return func() {
		stopClients()
		if got := count(); got != fmt.Sprint(rows) {
			t.Errorf("the ledger has %s rows after %d inserts", got, rows)
		}
	}
}

func (c *cluster) nativeSum(ctx context.Context) error {
	options := &clickhouse.Options{Addr: []string{c.address("sql", 9000)}, Auth: clickhouse.Auth{Password: c.Password}}
	if c.TLS != nil {
		options.TLS = c.TLS.Trust.Client(options.Addr[0])
	}
	conn, err := clickhouse.Open(options)
	if err != nil {
		return err
	}
	defer conn.Close()
	var got string
	if err := conn.QueryRow(ctx, sumQuery).Scan(&got); err != nil {
		return fmt.Errorf("over the native protocol: %w", err)
	}
	if got != sumAnswer {
		return fmt.Errorf("over the native protocol: got %s, want %s", got, sumAnswer)
	}
	return nil
}

// crowd keeps this many queries running. They sleep, so that the load is the same on any machine.
func (c *cluster) crowd(t *testing.T, service string, queries int) (stop func()) {
	var requests []request
	for range queries {
		r := testcluster.Request{SQL: "SELECT sum(n) + sleep(2) FROM numbered", Header: newConnection}
		requests = append(requests, expect(c.sql(service), r, sumAnswer+"\n"))
	}
	return clients(t, "heavy traffic", 0, requests...)
}

// spreadAll makes every query of the small test tables need all of a group's nodes.
const spreadAll = "add configmap tidehouse --from-literal=TIDEHOUSE_SPLIT_MIN_BYTES=0"

type step struct {
	name string
	run  func(*testing.T, *cluster)
}

// steps runs each under light traffic, of which no request may fail.
func (c *cluster) steps(t *testing.T, steps ...step) {
	c.createTables(t)
	for _, s := range steps {
		if !t.Run(s.name, func(t *testing.T) {
			stop := c.trickle(t)
			s.run(t, c)
			c.awaitSettled(t)
			stop()
		}) {
			return
		}
	}
}
