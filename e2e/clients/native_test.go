package clients

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/ext"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	newestRevision = 54464
)

// plainBlock returns a query's one block as a plain engine writes it for a revision.
func plainBlock(t testing.TB, revision int, sql string) []byte {
	t.Helper()
	params := url.Values{"client_protocol_version": {fmt.Sprint(min(revision, newestRevision))}}
	return []byte(Succeed(t, Reference(t), testcluster.Request{SQL: sql + " FORMAT Native", Params: params}).Body)
}

// selectColumns returns a query for 300 rows of the sample columns of these kinds.
func selectColumns(t testing.TB, kinds ...string) string {
	text, err := os.ReadFile(Checkout + "/compute/internal/api/nativeapi/testdata/columns.txt")
	Check(t, err)
	sql := "SELECT number AS id"
	for i, line := range strings.Split(string(text), "\n") {
		if kind, expression, _ := strings.Cut(line, " "); slices.Contains(kinds, kind) {
			sql += fmt.Sprintf(", materialize(%s) AS c%d", expression, i)
		}
	}
	return sql + " FROM numbers(300)"
}

func TestNativeCarriesEveryTypeAtOldAndNewRevisions(t *testing.T) {
	t.Parallel()
	c, plain := SpreadCluster(t), Reference(t)
	database := NewDatabase(t, c.Endpoint, plain)
	plainServer, err := SharedPlain()
	Check(t, err)
	for _, kind := range []string{"stored", "opaque"} {
		for _, e := range []testcluster.Endpoint{c.Endpoint, plain} {
			Run(t, e.In(database), "CREATE TABLE "+kind+" ENGINE = MergeTree ORDER BY id SETTINGS min_bytes_for_wide_part = 1000000000 EMPTY AS "+selectColumns(t, kind))
		}
	}
	for _, way := range []struct {
		revision   int
		compressed bool
	}{{54213, false}, {54412, true}, {54453, false}, {newestRevision, true}, {54486, false}} {
		client := DialRaw(t, c.Native, database, way.revision, way.compressed)
		sql := selectColumns(t, "stored", "transient", "opaque")
		client.Query(sql, map[string]uint64{"max_threads": 1})
		Check(t, client.Await(proto.ServerCodeEndOfStream, plainBlock(t, way.revision, sql)))

		for _, client := range []*RawClient{client, DialRaw(t, plainServer.Native, database, client.Revision, way.compressed)} {
			for _, kind := range []string{"stored", "opaque"} {
				client.Query("INSERT INTO "+kind+" VALUES", nil)
				Check(t, client.Await(proto.ServerCodeData))
				packet := client.Data(plainBlock(t, way.revision, selectColumns(t, kind)))
				client.Write(slices.Concat(packet, packet, client.Data(LastBlock)))
				Check(t, client.Await(proto.ServerCodeEndOfStream))
			}
		}
	}
	for _, kind := range []string{"stored", "opaque"} {
		WantResult(t, c.In(database), "SELECT count() FROM "+kind, "3000")
		sql := "SELECT * FROM " + kind + " ORDER BY id"
		WantResult(t, c.In(database), sql, Run(t, plain.In(database), sql))
	}
}

func TestNativeSettingsOfOldRevisionsAreCheckedAndApplied(t *testing.T) {
	t.Parallel()
	client := DialRaw(t, SpreadCluster(t).Native, "", 54213, false)
	client.Query("SELECT getSetting('max_block_size')::UInt64 AS n", map[string]uint64{"max_block_size": 300})
	Check(t, client.Await(proto.ServerCodeEndOfStream, plainBlock(t, 54213, "SELECT 300::UInt64 AS n")))
	client.Query("SELECT 1", map[string]uint64{"apply_deleted_mask": 0})
	WantCode(t, client.Await(proto.ServerCodeEndOfStream), CodeNotImplemented, "apply_deleted_mask")
}

func TestNativeQueries(t *testing.T) {
	t.Parallel()
	c := SpreadCluster(t)
	e := InNewDatabase(t, c.Endpoint)
	conn := OpenNative(t, c.Native, e.Database)
	Check(t, conn.Exec(t.Context(), "CREATE TABLE t (id UInt64, kind String) ENGINE = MergeTree ORDER BY id SETTINGS bucket_by = 'id'"))
	Check(t, conn.Exec(t.Context(), "INSERT INTO t SELECT number, toString(number % 2) FROM numbers(1000)"))

	t.Run("totals, progress and profiles", func(t *testing.T) {
		var read, beforeLimit uint64
		hosts := map[string]bool{}
		ctx := clickhouse.Context(t.Context(),
			clickhouse.WithProgress(func(p *clickhouse.Progress) { read += p.Rows }),
			clickhouse.WithProfileInfo(func(p *clickhouse.ProfileInfo) { beforeLimit = p.RowsBeforeLimit }),
			clickhouse.WithProfileEvents(func(events []clickhouse.ProfileEvent) {
				for _, event := range events {
					hosts[event.Hostname] = true
				}
			}),
			clickhouse.WithLogs(func(l *clickhouse.Log) { t.Errorf("the engine's log shows: %s", l.Text) }),
			clickhouse.WithSettings(clickhouse.Settings{"send_logs_level": "trace"}))
		Equal(t, "the result", NativeRows(ctx, t, conn, "SELECT kind, toString(sum(id)) FROM t GROUP BY kind WITH TOTALS ORDER BY kind LIMIT 1"), "0 249500\n 499500")
		Equal(t, "rows read and before the limit", fmt.Sprint(read, beforeLimit), "1000 2")
		if len(hosts) != 1 || !strings.HasPrefix(fmt.Sprint(hosts), "map[node-") {
			t.Errorf("the counters are of the hosts %v", hosts)
		}
	})
	t.Run("parameters", func(t *testing.T) {
		plain, err := SharedPlain()
		Check(t, err)
		ctx := clickhouse.Context(t.Context(), clickhouse.WithParameters(clickhouse.Parameters{
			"s": `it's \t \\ "é"`, "a": `['x', 'y\'']`, "n": `\N`, "table": "numbers", "limit": "2",
		}))
		const sql = "SELECT {s:String}, toString({a:Array(String)}), toString({n:Nullable(UInt8)} IS NULL) FROM system.{table:Identifier} LIMIT {limit:UInt8}"
		got := NativeRows(ctx, t, conn, sql)
		Equal(t, "the result", got, NativeRows(ctx, t, OpenNative(t, plain.Native, ""), sql))
		Contains(t, "the result", got, "it's \t \\ \"é\" ['x','y\\''] 1\n")
	})
	t.Run("external tables", func(t *testing.T) {
		wanted, err := ext.NewTable("wanted", ext.Column("id", "UInt64"), ext.Column("note", "LowCardinality(String)"))
		Check(t, err)
		others, err := ext.NewTable("others", ext.Column("id", "UInt64"))
		Check(t, err)
		Check(t, wanted.Append(uint64(3), "three"))
		Check(t, wanted.Append(uint64(4), "four"))
		Check(t, others.Append(uint64(4)))
		ctx := clickhouse.Context(t.Context(), clickhouse.WithExternalTable(wanted, others))
		Equal(t, "the join", NativeRows(ctx, t, conn, "SELECT kind, note FROM t JOIN wanted USING id WHERE id NOT IN others"), "1 three")
		Check(t, conn.Exec(ctx, "CREATE TABLE noted (id UInt64, note String) ENGINE = MergeTree ORDER BY id"))
		Check(t, conn.Exec(ctx, "INSERT INTO noted SELECT * FROM wanted"))
		WantResult(t, e, "SELECT * FROM noted ORDER BY id", "3\tthree\n4\tfour")
	})
	t.Run("inserts with their data in the text", func(t *testing.T) {
		for _, sql := range []string{
			"CREATE TABLE inline ENGINE = MergeTree ORDER BY s AS SELECT 'a' AS s", "INSERT INTO inline VALUES ('b'), ('c');",
			"INSERT INTO inline VALUES ((SELECT concat('d', max(kind)) FROM t))", "INSERT INTO inline FORMAT CSV\ne\nf\n",
		} {
			Check(t, conn.Exec(t.Context(), sql))
		}
		WantResult(t, e, "SELECT arraySort(groupArray(s)) FROM inline", "['a','b','c','d1','e','f']")
	})
	t.Run("an insert from input()", func(t *testing.T) {
		Run(t, e, "CREATE TABLE doubled (n UInt64) ENGINE = MergeTree ORDER BY n")
		client := DialRaw(t, c.Native, e.Database, newestRevision, false)
		client.Query("INSERT INTO doubled SELECT 2 * number FROM input('number UInt64') FORMAT Native", nil)
		Check(t, client.Await(proto.ServerCodeData))
		client.Write(append(client.Data(plainBlock(t, newestRevision, "SELECT number FROM numbers(4)")), client.Data(LastBlock)...))
		Check(t, client.Await(proto.ServerCodeEndOfStream))
		WantResult(t, e, "SELECT sum(n) FROM doubled", "12")
	})
	t.Run("what the door answers", func(t *testing.T) {
		Equal(t, "the tables", NativeRows(t.Context(), t, conn, "SHOW TABLES LIKE 't'"), "t")
		Equal(t, "the database", NativeRows(t.Context(), t, conn, "SELECT currentDatabase()"), e.Database)
		Contains(t, "the definition", NativeRows(t.Context(), t, conn, "SHOW CREATE TABLE t"), "CREATE TABLE "+e.Database+".t")
		Contains(t, "the description", NativeRows(t.Context(), t, conn, "DESCRIBE t"), "kind String")
	})
	t.Run("errors", func(t *testing.T) {
		const unknownIdentifier, accessDenied = 47, 497
		WantCode(t, conn.Exec(t.Context(), "SELECT nothing FROM "+e.Database+".t"), unknownIdentifier, e.Database+".t")
		WantCode(t, conn.Exec(t.Context(), "SELECT * FROM _th_empty.t"), accessDenied)
		refused := clickhouse.Context(t.Context(), clickhouse.WithSettings(clickhouse.Settings{"dialect": "prql"}))
		WantCode(t, conn.Exec(refused, "SELECT 1"), CodeNotImplemented, "dialect")
		WantCode(t, PingNative(t.Context(), &clickhouse.Options{Addr: []string{c.Native}, Auth: clickhouse.Auth{Password: "wrong"}}), CodeAuthentication)
	})
	t.Run("the status of tables", func(t *testing.T) {
		client := DialRaw(t, c.Native, e.Database, newestRevision, false)
		client.Write([]byte("\x05\x02\x00\x07missing\x00\x01t"))
		Equal(t, "the answer", string(client.ReadBytes(6)), "\x09\x01\x00\x01t\x00")
	})
}

func TestNativeInsertThatDoesNotEndChangesNothing(t *testing.T) {
	t.Parallel()
	c := SpreadCluster(t)
	e := InNewDatabase(t, c.Endpoint)
	Run(t, e, "CREATE TABLE t (number UInt64) ENGINE = MergeTree ORDER BY number")
	block := plainBlock(t, newestRevision, "SELECT number FROM numbers(5000)")
	node := NodesOf(t, c.Admin, 3)[0]
	for _, compressed := range []bool{false, true} {
		begin := func() *RawClient {
			client := DialRaw(t, node.Native, e.Database, newestRevision, compressed)
			client.Query("INSERT INTO t VALUES", map[string]uint64{"min_insert_block_size_rows": 1, "min_insert_block_size_bytes": 1})
			Check(t, client.Await(proto.ServerCodeData))
			for range 3 {
				client.Write(client.Data(block))
				Check(t, client.Await(proto.ServerProfileEvents)) // The engine has taken the block.
			}
			return client
		}
		for _, tail := range [][]byte{nil, block, LastBlock} {
			client := begin()
			if tail != nil {
				packet := client.Data(tail)
				client.Write(packet[:len(packet)-1])
			}
			Check(t, client.Conn.Close())
		}
		client := begin()
		client.Write([]byte{byte(proto.ClientCodeCancel)})
		WantCode(t, client.Await(proto.ServerCodeEndOfStream), CodeCancelled)

		client = begin()
		WantResult(t, e, "SELECT count() FROM t", "0")
		client.Write(client.Data(LastBlock))
		Check(t, client.Await(proto.ServerCodeEndOfStream))
		WantResult(t, e, "SELECT count() FROM t", "15000")
		Run(t, e, "TRUNCATE TABLE t")
	}
}

// It runs alone, since it tells from a limit on concurrent queries whether an engine is running any.
func TestNativeClientThatCancelsOrLeavesStopsItsQueryOnAllNodes(t *testing.T) {
	c := SpreadCluster(t)
	e, nodes := InNewDatabase(t, c.Endpoint), NodesOf(t, c.Admin, 3)
	Run(t, e, "CREATE TABLE t (id UInt64) ENGINE = MergeTree ORDER BY id SETTINGS bucket_by = 'id', index_granularity = 1", "INSERT INTO t SELECT number FROM numbers(100000)")
	everyNodeAnswers := func(code int) {
		t.Helper()
		for _, node := range nodes {
			Eventually(t, func(ctx context.Context) error {
				reply, err := node.Do(ctx, testcluster.Request{SQL: "SELECT 1 SETTINGS max_concurrent_queries_for_all_users = 1"})
				if err == nil && reply.Code != code {
					err = fmt.Errorf("%s answers with code %d, not %d", node.ID, reply.Code, code)
				}
				return err
			})
		}
	}
	const endless = "SELECT sum(arraySum(range(10000000 + id % 2))) FROM t SETTINGS max_block_size = 1, max_threads = 1, max_execution_time = 300"
	client := DialRaw(t, c.Native, e.Database, newestRevision, false)
	everyNodeAnswers(0)
	client.Query(endless, nil)
	everyNodeAnswers(CodeTooManyQueries)
	client.Write([]byte{byte(proto.ClientCodeCancel)})
	Check(t, client.Await(proto.ServerCodeEndOfStream))
	everyNodeAnswers(0)

	client.Query(endless, nil)
	everyNodeAnswers(CodeTooManyQueries)
	Check(t, client.Conn.Close())
	everyNodeAnswers(0)
}
