package e2e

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

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	newestRevision = 54464

	codeTooManyQueries  = 202
	codeClientCancelled = 394
)

// openNative connects clickhouse-go to a database.
func openNative(t testing.TB, addr, database string) clickhouse.Conn {
	t.Helper()
	conn, err := clickhouse.Open(&clickhouse.Options{Addr: []string{addr}, Auth: clickhouse.Auth{Database: database}, MaxOpenConns: 1, ReadTimeout: statementTimeout})
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// nativeRows returns a query's rows, and then its totals, as text. Each column must be a String.
func nativeRows(ctx context.Context, t testing.TB, conn clickhouse.Conn, sql string) string {
	t.Helper()
	rows, err := conn.Query(ctx, sql)
	check(t, err)
	defer rows.Close()
	var lines []string
	take := func(scan func(...any) error) {
		values, targets := make([]string, len(rows.Columns())), make([]any, len(rows.Columns()))
		for i := range values {
			targets[i] = &values[i]
		}
		if scan(targets...) == nil {
			lines = append(lines, strings.Join(values, " "))
		}
	}
	for rows.Next() {
		take(rows.Scan)
	}
	check(t, rows.Err())
	take(rows.Totals)
	return strings.Join(lines, "\n")
}

// plainBlock returns a query's one block as a plain engine writes it for a revision.
func plainBlock(t testing.TB, revision int, sql string) []byte {
	t.Helper()
	params := url.Values{"client_protocol_version": {fmt.Sprint(min(revision, newestRevision))}}
	return []byte(succeed(t, reference(t), testcluster.Request{SQL: sql + " FORMAT Native", Params: params}).Body)
}

// selectColumns returns a query for 300 rows of the sample columns of these kinds.
func selectColumns(t testing.TB, kinds ...string) string {
	text, err := os.ReadFile("../compute/internal/api/nativeapi/testdata/columns.txt")
	check(t, err)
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
	c, plain := spreadCluster(t), reference(t)
	database := newDatabase(t, c.Endpoint, plain)
	plainServer, err := sharedPlain()
	check(t, err)
	for _, kind := range []string{"stored", "opaque"} {
		for _, e := range []testcluster.Endpoint{c.Endpoint, plain} {
			run(t, e.In(database), "CREATE TABLE "+kind+" ENGINE = MergeTree ORDER BY id SETTINGS min_bytes_for_wide_part = 1000000000 EMPTY AS "+selectColumns(t, kind))
		}
	}
	for _, way := range []struct {
		revision   int
		compressed bool
	}{{54213, false}, {54412, true}, {54453, false}, {newestRevision, true}, {54486, false}} {
		client := dialRaw(t, c.Native, database, way.revision, way.compressed)
		sql := selectColumns(t, "stored", "transient", "opaque")
		client.query(sql, map[string]uint64{"max_threads": 1})
		check(t, client.await(proto.ServerCodeEndOfStream, plainBlock(t, way.revision, sql)))

		for _, client := range []*rawClient{client, dialRaw(t, plainServer.Native, database, client.revision, way.compressed)} {
			for _, kind := range []string{"stored", "opaque"} {
				client.query("INSERT INTO "+kind+" VALUES", nil)
				check(t, client.await(proto.ServerCodeData))
				packet := client.data(plainBlock(t, way.revision, selectColumns(t, kind)))
				client.write(slices.Concat(packet, packet, client.data(lastBlock)))
				check(t, client.await(proto.ServerCodeEndOfStream))
			}
		}
	}
	for _, kind := range []string{"stored", "opaque"} {
		wantResult(t, c.In(database), "SELECT count() FROM "+kind, "3000")
		sql := "SELECT * FROM " + kind + " ORDER BY id"
		wantResult(t, c.In(database), sql, run(t, plain.In(database), sql))
	}
}

func TestNativeSettingsOfOldRevisionsAreCheckedAndApplied(t *testing.T) {
	t.Parallel()
	client := dialRaw(t, spreadCluster(t).Native, "", 54213, false)
	client.query("SELECT getSetting('max_block_size')::UInt64 AS n", map[string]uint64{"max_block_size": 300})
	check(t, client.await(proto.ServerCodeEndOfStream, plainBlock(t, 54213, "SELECT 300::UInt64 AS n")))
	client.query("SELECT 1", map[string]uint64{"apply_deleted_mask": 0})
	wantCode(t, client.await(proto.ServerCodeEndOfStream), codeNotImplemented, "apply_deleted_mask")
}

func TestNativeQueries(t *testing.T) {
	t.Parallel()
	c := spreadCluster(t)
	e := inNewDatabase(t, c.Endpoint)
	conn := openNative(t, c.Native, e.Database)
	check(t, conn.Exec(t.Context(), "CREATE TABLE t (id UInt64, kind String) ENGINE = MergeTree ORDER BY id SETTINGS bucket_by = 'id'"))
	check(t, conn.Exec(t.Context(), "INSERT INTO t SELECT number, toString(number % 2) FROM numbers(1000)"))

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
		equal(t, "the result", nativeRows(ctx, t, conn, "SELECT kind, toString(sum(id)) FROM t GROUP BY kind WITH TOTALS ORDER BY kind LIMIT 1"), "0 249500\n 499500")
		equal(t, "rows read and before the limit", fmt.Sprint(read, beforeLimit), "1000 2")
		if len(hosts) != 1 || !strings.HasPrefix(fmt.Sprint(hosts), "map[node-") {
			t.Errorf("the counters are of the hosts %v", hosts)
		}
	})
	t.Run("parameters", func(t *testing.T) {
		plain, err := sharedPlain()
		check(t, err)
		ctx := clickhouse.Context(t.Context(), clickhouse.WithParameters(clickhouse.Parameters{
			"s": `it's \t \\ "é"`, "a": `['x', 'y\'']`, "n": `\N`, "table": "numbers", "limit": "2",
		}))
		const sql = "SELECT {s:String}, toString({a:Array(String)}), toString({n:Nullable(UInt8)} IS NULL) FROM system.{table:Identifier} LIMIT {limit:UInt8}"
		got := nativeRows(ctx, t, conn, sql)
		equal(t, "the result", got, nativeRows(ctx, t, openNative(t, plain.Native, ""), sql))
		contains(t, "the result", got, "it's \t \\ \"é\" ['x','y\\''] 1\n")
	})
	t.Run("external tables", func(t *testing.T) {
		wanted, err := ext.NewTable("wanted", ext.Column("id", "UInt64"), ext.Column("note", "LowCardinality(String)"))
		check(t, err)
		others, err := ext.NewTable("others", ext.Column("id", "UInt64"))
		check(t, err)
		check(t, wanted.Append(uint64(3), "three"))
		check(t, wanted.Append(uint64(4), "four"))
		check(t, others.Append(uint64(4)))
		ctx := clickhouse.Context(t.Context(), clickhouse.WithExternalTable(wanted, others))
		equal(t, "the join", nativeRows(ctx, t, conn, "SELECT kind, note FROM t JOIN wanted USING id WHERE id NOT IN others"), "1 three")
		check(t, conn.Exec(ctx, "CREATE TABLE noted (id UInt64, note String) ENGINE = MergeTree ORDER BY id"))
		check(t, conn.Exec(ctx, "INSERT INTO noted SELECT * FROM wanted"))
		wantResult(t, e, "SELECT * FROM noted ORDER BY id", "3\tthree\n4\tfour")
	})
	t.Run("inserts with their data in the text", func(t *testing.T) {
		for _, sql := range []string{
			"CREATE TABLE inline ENGINE = MergeTree ORDER BY s AS SELECT 'a' AS s", "INSERT INTO inline VALUES ('b'), ('c');",
			"INSERT INTO inline VALUES ((SELECT concat('d', max(kind)) FROM t))", "INSERT INTO inline FORMAT CSV\ne\nf\n",
		} {
			check(t, conn.Exec(t.Context(), sql))
		}
		wantResult(t, e, "SELECT arraySort(groupArray(s)) FROM inline", "['a','b','c','d1','e','f']")
	})
	t.Run("an insert from input()", func(t *testing.T) {
		run(t, e, "CREATE TABLE doubled (n UInt64) ENGINE = MergeTree ORDER BY n")
		client := dialRaw(t, c.Native, e.Database, newestRevision, false)
		client.query("INSERT INTO doubled SELECT 2 * number FROM input('number UInt64') FORMAT Native", nil)
		check(t, client.await(proto.ServerCodeData))
		client.write(append(client.data(plainBlock(t, newestRevision, "SELECT number FROM numbers(4)")), client.data(lastBlock)...))
		check(t, client.await(proto.ServerCodeEndOfStream))
		wantResult(t, e, "SELECT sum(n) FROM doubled", "12")
	})
	t.Run("what the front door answers", func(t *testing.T) {
		equal(t, "the tables", nativeRows(t.Context(), t, conn, "SHOW TABLES LIKE 't'"), "t")
		equal(t, "the database", nativeRows(t.Context(), t, conn, "SELECT currentDatabase()"), e.Database)
		contains(t, "the definition", nativeRows(t.Context(), t, conn, "SHOW CREATE TABLE t"), "CREATE TABLE "+e.Database+".t")
		contains(t, "the description", nativeRows(t.Context(), t, conn, "DESCRIBE t"), "kind String")
	})
	t.Run("errors", func(t *testing.T) {
		const unknownIdentifier, accessDenied = 47, 497
		wantCode(t, conn.Exec(t.Context(), "SELECT nothing FROM "+e.Database+".t"), unknownIdentifier, e.Database+".t")
		wantCode(t, conn.Exec(t.Context(), "SELECT * FROM _th_empty.t"), accessDenied)
		refused := clickhouse.Context(t.Context(), clickhouse.WithSettings(clickhouse.Settings{"dialect": "prql"}))
		wantCode(t, conn.Exec(refused, "SELECT 1"), codeNotImplemented, "dialect")
		wantCode(t, pingNative(t.Context(), &clickhouse.Options{Addr: []string{c.Native}, Auth: clickhouse.Auth{Password: "wrong"}}), codeAuthentication)
	})
	t.Run("the status of tables", func(t *testing.T) {
		client := dialRaw(t, c.Native, e.Database, newestRevision, false)
		client.write([]byte("\x05\x02\x00\x07missing\x00\x01t"))
		equal(t, "the answer", string(client.bytes(6)), "\x09\x01\x00\x01t\x00")
	})
}

func TestNativeInsertThatDoesNotEndChangesNothing(t *testing.T) {
	t.Parallel()
	c := spreadCluster(t)
	e := inNewDatabase(t, c.Endpoint)
	run(t, e, "CREATE TABLE t (number UInt64) ENGINE = MergeTree ORDER BY number")
	block := plainBlock(t, newestRevision, "SELECT number FROM numbers(5000)")
	node := nodesOf(t, c.Admin, 3)[0]
	for _, compressed := range []bool{false, true} {
		begin := func() *rawClient {
			client := dialRaw(t, node.Native, e.Database, newestRevision, compressed)
			client.query("INSERT INTO t VALUES", map[string]uint64{"min_insert_block_size_rows": 1, "min_insert_block_size_bytes": 1})
			check(t, client.await(proto.ServerCodeData))
			for range 3 {
				client.write(client.data(block))
				check(t, client.await(proto.ServerProfileEvents)) // The engine has taken the block.
			}
			return client
		}
		for _, tail := range [][]byte{nil, block, lastBlock} {
			client := begin()
			if tail != nil {
				packet := client.data(tail)
				client.write(packet[:len(packet)-1])
			}
			check(t, client.conn.Close())
		}
		client := begin()
		client.write([]byte{byte(proto.ClientCodeCancel)})
		wantCode(t, client.await(proto.ServerCodeEndOfStream), codeClientCancelled)

		client = begin()
		wantResult(t, e, "SELECT count() FROM t", "0")
		client.write(client.data(lastBlock))
		check(t, client.await(proto.ServerCodeEndOfStream))
		wantResult(t, e, "SELECT count() FROM t", "15000")
		run(t, e, "TRUNCATE TABLE t")
	}
}

// It runs alone, since it tells from a limit on concurrent queries whether an engine is running any.
func TestNativeClientThatCancelsOrLeavesStopsItsQueryOnAllNodes(t *testing.T) {
	c := spreadCluster(t)
	e, nodes := inNewDatabase(t, c.Endpoint), nodesOf(t, c.Admin, 3)
	run(t, e, "CREATE TABLE t (id UInt64) ENGINE = MergeTree ORDER BY id SETTINGS bucket_by = 'id', index_granularity = 1", "INSERT INTO t SELECT number FROM numbers(100000)")
	everyNodeAnswers := func(code int) {
		t.Helper()
		for _, node := range nodes {
			eventually(t, func(ctx context.Context) error {
				reply, err := node.Do(ctx, testcluster.Request{SQL: "SELECT 1 SETTINGS max_concurrent_queries_for_all_users = 1"})
				if err == nil && reply.Code != code {
					err = fmt.Errorf("%s answers with code %d, not %d", node.ID, reply.Code, code)
				}
				return err
			})
		}
	}
	const endless = "SELECT sum(arraySum(range(10000000 + id % 2))) FROM t SETTINGS max_block_size = 1, max_threads = 1, max_execution_time = 300"
	client := dialRaw(t, c.Native, e.Database, newestRevision, false)
	everyNodeAnswers(0)
	client.query(endless, nil)
	everyNodeAnswers(codeTooManyQueries)
	client.write([]byte{byte(proto.ClientCodeCancel)})
	check(t, client.await(proto.ServerCodeEndOfStream))
	everyNodeAnswers(0)

	client.query(endless, nil)
	everyNodeAnswers(codeTooManyQueries)
	check(t, client.conn.Close())
	everyNodeAnswers(0)
}
