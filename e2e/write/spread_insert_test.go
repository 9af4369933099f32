package write

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// smallBlocks makes the table of fillSource more than one block of an insert.
const smallBlocks = " SETTINGS min_insert_block_size_rows = 5000"

// fillSource makes a dealt table src with the numbers below 12,000, in 12 parts.
func fillSource(t *testing.T, e testcluster.Endpoint) {
	Run(t, e, "CREATE TABLE src (n UInt64, s String) ENGINE = MergeTree PARTITION BY intDiv(n, 1000) ORDER BY n",
		"INSERT INTO src SELECT number, toString(number % 7) FROM numbers(12000)")
}

// writersCluster is three nodes that split every table, each with its own proxy in front of S3.
type writersCluster struct {
	nodes   []*testcluster.Computed
	s3      []*testcluster.Proxy
	storage testcluster.Storage
}

func startWriters(t *testing.T) (c writersCluster) {
	c.storage = NewStorage(t)
	metad := StartMetad(t, StartEtcd(t), c.storage)
	for _, id := range []string{"a", "b", "c"} {
		s3 := NewProxy(t, c.storage)
		c.nodes, c.s3 = append(c.nodes, StartComputed(t, id, metad.Addr, s3.Storage, SplitAll...)), append(c.s3, s3)
	}
	NodesOf(t, metad.Admin, len(c.nodes))
	Run(t, c.nodes[0].Endpoint, "SYSTEM STOP MERGES")
	return c
}

// writers returns how many nodes upload packs while do runs.
func (c writersCluster) writers(do func()) (count int) {
	for _, s3 := range c.s3 {
		s3.Reset()
	}
	do()
	for _, s3 := range c.s3 {
		count += min(1, len(s3.Requests(testcluster.Writes(layout.Packs))))
	}
	return count
}

func TestEachNodeInsertsItsOwnRows(t *testing.T) {
	t.Parallel()
	c := startWriters(t)
	database := NewDatabase(t, c.nodes[0].Endpoint, Reference(t))
	e, one := c.nodes[0].In(database), Reference(t).In(database)
	for _, e := range []testcluster.Endpoint{e, one} {
		fillSource(t, e)
		Run(t, e, "CREATE TABLE names ENGINE = MergeTree ORDER BY s AS SELECT toString(number) AS s, s || '!' AS name FROM numbers(7)",
			"CREATE TABLE t (n UInt64, s String DEFAULT 'none', m UInt64 MATERIALIZED n * 2, CONSTRAINT low CHECK n < 1000000) "+
				"ENGINE = MergeTree ORDER BY n",
			"CREATE MATERIALIZED VIEW v ENGINE = SummingMergeTree ORDER BY name AS SELECT name, sum(m) AS total FROM t "+
				"LEFT JOIN names USING s GROUP BY name",
			"CREATE TABLE stamped (n UInt64, at DateTime64(9) DEFAULT now64(9)) ENGINE = MergeTree ORDER BY n")
	}
	const both = "SELECT count(), sum(cityHash64(n, s, m)), (SELECT sum(cityHash64(*)) FROM v FINAL) FROM t"
	for _, step := range []struct {
		sql, check        string
		writers, versions int
	}{
		{"INSERT INTO t SELECT * FROM src" + smallBlocks, both, 3, 1},
		{"INSERT INTO t (s, n) SELECT n % 5, toString(n) FROM src WHERE n % 2" + smallBlocks, both, 3, 1},
		{"INSERT INTO t (* EXCEPT s) SELECT if(n % 2, n, NULL) FROM src" + smallBlocks, both, 3, 1},
		{"INSERT INTO t SELECT * FROM src ORDER BY n LIMIT 10" + smallBlocks, both, 1, 1},
		{"INSERT INTO t SELECT * FROM src", both, 1, 1},
		{"INSERT INTO stamped (n) SELECT n FROM src" + smallBlocks, "SELECT count() FROM stamped", 1, 1},
		{"CREATE TABLE u ENGINE = ReplacingMergeTree ORDER BY n AS SELECT n % 100 AS n, 1 AS v FROM src" + smallBlocks,
			"SELECT count(), sum(n) FROM u FINAL", 3, 1},
		{"CREATE MATERIALIZED VIEW p ENGINE = MergeTree ORDER BY n POPULATE AS SELECT n, s FROM src WHERE n % 3 = 0" + smallBlocks,
			"SELECT count(), sum(cityHash64(*)) FROM p", 3, 2},
	} {
		before := VersionAfter(t, e)
		Equal(t, "nodes that wrote for "+step.sql, c.writers(func() { Run(t, e, step.sql) }), step.writers)
		Equal(t, "versions made by "+step.sql, int(VersionAfter(t, e)-before), step.versions)
		Equal(t, "rows after "+step.sql, Run(t, e, step.check), Run(t, one, step.sql, step.check))
	}

	Run(t, e, "CREATE TABLE counts (n UInt64, c UInt64) ENGINE = MergeTree ORDER BY n")
	grouped := testcluster.Request{
		SQL:    "INSERT INTO counts SELECT n, count() FROM src WHERE n % 3 = 0 GROUP BY n" + smallBlocks,
		Params: url.Values{"spread_by": {"exchange"}, "insert_deduplication_token": {"once"}},
	}
	reply := Succeed(t, e, grouped)
	Equal(t, "nodes that wrote exchanged groups", reply.Nodes(), 3)
	Contains(t, "their summary", reply.Header.Get("X-ClickHouse-Summary"), `"written_rows":"4000"`)
	Succeed(t, e, grouped)
	WantResult(t, e, "SELECT count(), min(c), max(c) FROM counts", "4000\t1\t1")

	session := func(sql string) testcluster.Reply {
		return Succeed(t, e, testcluster.Request{SQL: sql, Params: url.Values{"session_id": {"s"}}})
	}
	session("BEGIN TRANSACTION")
	Equal(t, "nodes that wrote in a transaction", session("INSERT INTO counts SELECT n, 0 FROM src"+smallBlocks).Nodes(), 3)
	WantResult(t, e, "SELECT count() FROM counts", "4000")
	session("COMMIT")
	WantResult(t, e, "SELECT count() FROM counts", "16000")
	Equal(t, "nodes that filled a temporary table", c.writers(func() { session("CREATE TEMPORARY TABLE tmp AS SELECT n FROM src" + smallBlocks) }), 3)
	Equal(t, "its rows", session("SELECT count() FROM tmp").Body, "12000\n")

	rows, packs := Run(t, e, both), PackKeys(t, c.storage)
	for _, n := range []int{0, 5000, 11999} {
		WantRefusal(t, e, fmt.Sprintf("INSERT INTO t SELECT if(n = %d, 1000000, n), s FROM src", n)+smallBlocks, 469, "low")
	}
	WantRefusal(t, e, "INSERT INTO counts SELECT n, 0 FROM src"+smallBlocks+", max_rows_to_read = 11999", 158)
	WantResult(t, e, both, rows)
	Eventually(t, func(context.Context) error {
		if now := PackKeys(t, c.storage); !slices.Equal(now, packs) {
			return fmt.Errorf("failed inserts have left %d packs", len(now)-len(packs))
		}
		return nil
	})

	// A node is lost with its parts made, and another's are in S3.
	arrived, lift := StallUploads(t, c.s3[1])
	defer lift()
	finish := SendAsync(t, e, testcluster.Request{SQL: "INSERT INTO counts SELECT n, 7 FROM src" + smallBlocks})
	arrived()
	c.nodes[1].Kill()
	Check(t, finish().Err())
	WantResult(t, e, "SELECT count(), uniqExact(n) FROM counts WHERE c = 7", "12000\t12000")
}

func TestANativeClientHearsOfAllNodesRows(t *testing.T) {
	t.Parallel()
	node := NodesOf(t, SpreadCluster(t).Admin, 3)[0]
	e := InNewDatabase(t, node.Endpoint)
	fillSource(t, e)
	Run(t, e, "CREATE TABLE t (n UInt64) ENGINE = MergeTree ORDER BY n")
	var read, written uint64
	ctx := clickhouse.Context(t.Context(), clickhouse.WithQueryID(e.Database), clickhouse.WithProgress(func(p *clickhouse.Progress) {
		read, written = read+p.Rows, written+p.WroteRows
	}))
	Check(t, OpenNative(t, node.Native, e.Database).Exec(ctx, "INSERT INTO t SELECT n FROM src WHERE n % 2"+smallBlocks))
	Equal(t, "rows read and written", [2]uint64{read, written}, [2]uint64{12000, 6000})
	WantResult(t, e, "SELECT count() FROM t", "6000")
}
