package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	"github.com/tidehouse/tidehouse/internal/watched"
)

const (
	callTimeout = 40 * time.Second
	batchRows   = 12
	// codeUnknownStatus is the one error after which an insert may have been committed.
	codeUnknownStatus = 319
)

// Each batch of the ledger has rows in two partitions, and through a view in a second table.
var schema = []string{
	"CREATE TABLE IF NOT EXISTS ledger (batch UInt32, i UInt8, v UInt64) ENGINE = MergeTree PARTITION BY i % 2 ORDER BY (batch, i) SETTINGS buckets = 4",
	"CREATE MATERIALIZED VIEW IF NOT EXISTS totals ENGINE = SummingMergeTree ORDER BY batch SETTINGS buckets = 4 AS SELECT batch, count() AS n FROM ledger GROUP BY batch",
	"CREATE TABLE IF NOT EXISTS register ENGINE = MergeTree ORDER BY k SETTINGS buckets = 4 AS SELECT toUInt8(number) AS k, toUInt32(0) AS v FROM numbers(2)",
	"CREATE TABLE IF NOT EXISTS queue (n UInt64) ENGINE = Kafka('$BROKER', '" + topic + "', 'chaos', 'CSV') SETTINGS kafka_flush_interval_ms = 500",
	"CREATE MATERIALIZED VIEW IF NOT EXISTS landed ENGINE = MergeTree ORDER BY (p, o) SETTINGS buckets = 4 AS SELECT n, _partition AS p, _offset AS o FROM queue",
}

// ledgerQuery returns the whole batches, the number of others, and by how many rows the view differs. The second
// condition is there for the engine to prune by, which it must do correctly.
func ledgerQuery(table string) string {
	surplus := "0"
	if table == "ledger" {
		surplus = "sum(rows) - (SELECT sum(n) FROM totals)"
	}
	return fmt.Sprintf("SELECT arrayStringConcat(groupArrayIf(batch, whole), ' '), countIf(NOT whole), %s FROM ("+
		"SELECT batch, count() AS rows, rows = %d AND groupBitOr(bitShiftLeft(toUInt16(1), i)) = %d AND min(v = cityHash64(batch, i)) AS whole "+
		"FROM %s WHERE i < %[2]d GROUP BY batch)", surplus, batchRows, 1<<batchRows-1, table)
}

// clients are the cluster's users. Each node has its own, so that one that hangs holds up no other's.
type clients struct {
	*cluster
	history
	batches, values, produced atomic.Int64
	// stop lets the calls under way end.
	stop func()
}

func startClients(c *cluster) *clients {
	w := &clients{cluster: c, history: history{start: time.Now()}}
	for _, sql := range schema {
		w.mustRun(strings.Replace(sql, "$BROKER", c.brokerLink.Addr().String(), 1))
	}
	producer, err := kgo.NewClient(kgo.SeedBrokers(c.brokerLink.Addr().String()), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	c.check(err)
	c.Cleanup(producer.Close)

	ctx, cancel := context.WithCancel(c.Context())
	var wg sync.WaitGroup
	w.stop = func() {
		cancel()
		wg.Wait()
	}
	c.Cleanup(w.stop)
	every := func(pause time.Duration, step func()) {
		wg.Go(func() {
			for watched.Receive(ctx, time.After(pause)) {
				step()
			}
		})
	}
	for _, n := range c.nodes {
		for range 4 { // Data from clients shares parts with other inserts.
			every(100*time.Millisecond, func() { w.insert(n, false, false) })
		}
		every(500*time.Millisecond, func() { w.insert(n, rand.IntN(2) == 0, rand.IntN(3) > 0) })
		every(300*time.Millisecond, func() { w.read(n) })
		every(time.Second, func() { w.get(n); w.consumed(n); w.reread(n) })
		every(5*time.Second, func() { w.set(n); w.clone(n) })
	}
	every(20*time.Millisecond, func() {
		if err := producer.ProduceSync(c.Context(), kgo.StringRecord(fmt.Sprint(w.produced.Add(1)))).FirstErr(); err != nil && c.Context().Err() == nil {
			c.Error("the producer failed:", err)
		}
	})
	return w
}

// mustRun repeats a statement until it succeeds.
func (w *clients) mustRun(sql string) {
	w.Helper()
	w.check(w.await(func(ctx context.Context) error {
		_, err := testcluster.Endpoint{Addr: w.nodes[0].addr}.Query(ctx, sql)
		return err
	}))
}

// send makes a request. The caller completes the call and records it.
func (w *clients) send(k kind, n *member, sql string, params url.Values) (c call, fields []string) {
	ctx, cancel := context.WithTimeout(w.Context(), callTimeout)
	defer cancel()
	c = call{Kind: k, Node: n.name, Began: w.now(), Outcome: done}
	reply, err := testcluster.Endpoint{Addr: n.addr}.Do(ctx, testcluster.Request{SQL: sql, Params: params})
	c.Ended, c.Version = w.now(), reply.Version()
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		c.Outcome, c.Error = failed, err.Error()
	case err != nil:
		c.Outcome, c.Error = unknown, err.Error()
	case reply.Code == codeUnknownStatus:
		c.Outcome, c.Error = unknown, reply.Body
	case reply.Err() != nil:
		c.Outcome, c.Error = failed, reply.Body
	}
	return c, strings.Split(strings.TrimSuffix(reply.Body, "\n"), "\t")
}

// insert sends a batch. One with a token is sent again through another node if its outcome is unknown.
func (w *clients) insert(n *member, byQuery, token bool) {
	batch, params := int(w.batches.Add(1)), url.Values{}
	if token {
		params.Set("insert_deduplication_token", fmt.Sprint(batch))
	}
	sql := fmt.Sprintf("INSERT INTO ledger SELECT toUInt32(%d) AS batch, toUInt8(number) AS i, cityHash64(batch, i) FROM numbers(%d)", batch, batchRows)
	if !byQuery {
		sql = "INSERT INTO ledger VALUES"
		for i := range batchRows {
			sql += fmt.Sprintf(" (%d, %d, cityHash64(toUInt32(%[1]d), toUInt8(%[2]d)))", batch, i)
		}
	}
	for _, through := range []*member{n, w.nodes[batch%steadyNodes]} {
		c, _ := w.send(insert, through, sql, params)
		c.Value = batch
		if w.add(c); c.Outcome != unknown || len(params) == 0 {
			return
		}
	}
}

func (w *clients) readLedger(k kind, n *member, table string, params url.Values) call {
	c, fields := w.send(k, n, ledgerQuery(table), params)
	if c.Batches = new(big.Int); c.Outcome != done {
		return c
	}
	if len(fields) != 3 || fields[1] != "0" || fields[2] != "0" {
		c.Flaw = fmt.Sprintf("broken batches, and rows that the view lacks: %q", fields[1:])
	}
	for field := range strings.FieldsSeq(fields[0]) {
		batch, _ := strconv.Atoi(field)
		c.Batches.SetBit(c.Batches, min(batch, 1<<24), 1)
	}
	return c
}

func (w *clients) read(n *member) call {
	c := w.readLedger(read, n, "ledger", nil)
	w.add(c)
	return c
}

// reread goes back a few seconds, which is about the edge of what is retained.
func (w *clients) reread(n *member) {
	since := w.now() - 6*time.Second
	if recent := w.where(func(c call) bool { return c.Ended > since && succeeded(read)(c) }); len(recent) > 0 {
		w.add(w.readLedger(reread, n, "ledger", url.Values{"as_of": {fmt.Sprint(recent[rand.IntN(len(recent))].Version)}}))
	}
}

// clone reads the node's last copy of the ledger, whose parts have been merged away since, and makes the next.
func (w *clients) clone(n *member) {
	var last call
	for _, c := range w.where(func(c call) bool { return c.Kind == cloning && c.Node == n.name }) {
		last = c
	}
	name := func(c call) string { return fmt.Sprint("copy_", c.Value) }
	if last.Outcome == done {
		c := w.readLedger(clone, n, name(last), nil)
		c.Began, c.Ended = last.Began, last.Ended
		w.add(c)
	}
	w.send(cloning, n, "DROP TABLE IF EXISTS "+name(last), nil)
	next := call{Value: int(w.values.Add(1))}
	c, _ := w.send(cloning, n, "CREATE TABLE "+name(next)+" CLONE AS ledger", nil)
	c.Value = next.Value
	w.add(c)
}

func (w *clients) set(n *member) {
	value := int(w.values.Add(1))
	c, _ := w.send(set, n, fmt.Sprintf("ALTER TABLE register UPDATE v = %d WHERE 1", value), nil)
	if c.Value = value; c.Outcome == failed { // A mutation goes on without its client.
		c.Outcome = unknown
	}
	w.add(c)
}

func (w *clients) get(n *member) {
	c, fields := w.send(get, n, "SELECT min(v), count() = 2 AND min(v) = max(v) FROM register", nil)
	if c.Value, _ = strconv.Atoi(fields[0]); c.Outcome == done && fields[len(fields)-1] != "1" {
		c.Flaw = "the register's rows differ"
	}
	w.add(c)
}

// consumed checks that of each partition, the messages up to some offset have landed once each.
func (w *clients) consumed(n *member) call {
	c, fields := w.send(consumed, n, "SELECT sum(rows), countIf(rows != messages OR rows != last + 1) FROM "+
		"(SELECT count() AS rows, uniqExact(n) AS messages, max(o) AS last FROM landed GROUP BY p)", nil)
	if c.Value, _ = strconv.Atoi(fields[0]); c.Outcome == done && fields[len(fields)-1] != "0" {
		c.Flaw = "a partition's messages are doubled or have a gap"
	}
	w.add(c)
	return c
}
