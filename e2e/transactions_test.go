package e2e

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	codeNoSession          = 113
	codeInvalidTransaction = 649
)

// roaming is an HTTP session that sends each request to the next node.
type roaming struct {
	t        testing.TB
	nodes    []testcluster.Node
	database string
	params   url.Values
	sent     int
}

func newRoaming(t testing.TB, nodes []testcluster.Node, database string) *roaming {
	return &roaming{t: t, nodes: nodes, database: database, params: url.Values{"session_id": {fmt.Sprint("roaming", databases.Add(1))}}}
}

func (r *roaming) do(sql string) testcluster.Reply {
	r.t.Helper()
	r.sent++
	return do(r.t, r.nodes[(r.sent-1)%len(r.nodes)].In(r.database), testcluster.Request{SQL: sql, Params: r.params})
}

func (r *roaming) run(statements ...string) (last testcluster.Reply) {
	r.t.Helper()
	for _, sql := range statements {
		if last = r.do(sql); last.Err() != nil {
			r.t.Fatalf("%s: %v", sql, last.Err())
		}
	}
	return last
}

func TestTransactionAppearsAtOnce(t *testing.T) {
	t.Parallel()
	nodes := nodesOf(t, spreadCluster(t).Admin, 3)
	e := inNewDatabase(t, nodes[0].Endpoint)
	run(t, e, "CREATE TABLE t (n UInt8) ENGINE = MergeTree PARTITION BY intDiv(n, 10) ORDER BY n", "CREATE TABLE staged AS t",
		"CREATE MATERIALIZED VIEW v ENGINE = Memory AS SELECT n FROM t",
		"INSERT INTO t SETTINGS insert_deduplication_token = 'old' VALUES (1), (11), (21)", "INSERT INTO staged VALUES (12)")
	const both = "SELECT (SELECT arraySort(groupArray(n)) FROM t), (SELECT arraySort(groupArray(n)) FROM v)"
	s := newRoaming(t, nodes, e.Database)
	s.run("BEGIN TRANSACTION", "INSERT INTO t VALUES (2), (22)", "SET max_threads = 2", "ALTER TABLE t DROP PARTITION 2", "ALTER TABLE t REPLACE PARTITION 1 FROM staged",
		"INSERT INTO t SETTINGS insert_deduplication_token = 'old' VALUES (3)", "INSERT INTO t SETTINGS insert_deduplication_token = 'new' SELECT n + 11 FROM staged",
		"INSERT INTO t SETTINGS insert_deduplication_token = 'new' VALUES (4)", "DESCRIBE t", "SHOW TABLES")
	run(t, e, "TRUNCATE staged", "INSERT INTO staged VALUES (13)")
	equal(t, "a table that it has not written", s.run("SELECT n FROM staged").Body, "13\n")
	wantResult(t, e, both, "[1,11,21]\t[1,11,21]")
	committed := s.run("COMMIT")
	equal(t, "inserts left out", committed.Header.Get("X-Tidehouse-Duplicate"), "2")
	wantResult(t, e, fmt.Sprint(both, " SETTINGS as_of = ", committed.Version()-1), "[1,11,21]\t[1,11,21]")
	wantResult(t, e, fmt.Sprint(both, " SETTINGS as_of = ", committed.Version()), "[1,2,12,23]\t[1,2,11,21,22,23]")
	wantError(t, s.do("ROLLBACK"), codeInvalidTransaction, "no current transaction")

	conn := openNative(t, nodes[1].Native, e.Database)
	for _, sql := range []string{"BEGIN TRANSACTION", "INSERT INTO t SELECT 5", "ROLLBACK", "BEGIN TRANSACTION", "TRUNCATE t", "TRUNCATE v", "INSERT INTO t VALUES (6)", "INSERT INTO t SELECT 7"} {
		check(t, conn.Exec(t.Context(), sql))
	}
	wantResult(t, e, "SELECT count() FROM t", "4")
	check(t, conn.Exec(t.Context(), "COMMIT"))
	wantResult(t, e, both, "[6,7]\t[6,7]")
}

func TestFailedStatementDoomsItsTransaction(t *testing.T) {
	t.Parallel()
	nodes := nodesOf(t, spreadCluster(t).Admin, 3)
	e := inNewDatabase(t, nodes[0].Endpoint)
	run(t, e, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n", "CREATE TABLE u AS t", "CREATE VIEW v AS SELECT * FROM t",
		"CREATE MATERIALIZED VIEW joined ENGINE = Memory AS SELECT n FROM u WHERE n IN (SELECT n FROM t)", "INSERT INTO t VALUES (1)")
	wantError(t, do(t, e, testcluster.Request{SQL: "BEGIN TRANSACTION"}), codeNoSession)
	s := newRoaming(t, nodes, e.Database)
	for sql, code := range map[string]int{
		"INSERT INTO t SELECT throwIf(1)": codeThrowIf, "BEGIN TRANSACTION": codeInvalidTransaction, "SELECT 1 SETTINGS dialect = 'prql'": codeNotImplemented,
		"SELECT * FROM v": codeNotImplemented, "INSERT INTO u VALUES (1)": codeNotImplemented, "SELECT total_rows FROM system.tables": codeNotImplemented,
		"ALTER TABLE u REPLACE PARTITION tuple() FROM t": codeNotImplemented, "ALTER TABLE t DELETE WHERE 1": codeNotImplemented, "DROP TABLE u": codeNotImplemented,
		"ALTER TABLE t DETACH PARTITION tuple()": codeNotImplemented, "INSERT INTO FUNCTION null('n UInt8') SELECT 1": codeNotImplemented,
	} {
		s.run("BEGIN TRANSACTION", "TRUNCATE t")
		wantError(t, s.do(sql), code)
		wantError(t, s.do("TRUNCATE t"), codeInvalidTransaction, "Expecting ROLLBACK")
		wantError(t, s.do("COMMIT"), codeInvalidTransaction)
		s.run("ROLLBACK")
	}

	// COMMIT overtakes an insert.
	s.run("BEGIN TRANSACTION", "TRUNCATE t")
	body, feed := io.Pipe()
	params := url.Values{"session_id": s.params["session_id"], "query_id": {e.Database}, "max_query_size": {"100"}}
	finish := begin(t, e, testcluster.Request{SQL: "INSERT INTO t FORMAT CSV", Params: params, Body: body})
	_, err := io.WriteString(feed, strings.Repeat("2\n", 10_000))
	check(t, err)
	eventually(t, answers(e, "SELECT current_database FROM system.processes WHERE query_id = '"+e.Database+"'", e.Database))
	wantError(t, s.do("COMMIT"), codeInvalidTransaction, "before one of its statements had ended")
	feed.Close()
	wantError(t, finish(), codeInvalidTransaction)
	s.run("ROLLBACK")

	// Another session drops a table that it has written.
	s.run("BEGIN TRANSACTION", "INSERT INTO u VALUES (1)", "TRUNCATE t")
	run(t, e, "DROP TABLE joined")
	wantError(t, s.do("COMMIT"), codeUnknownTable, "dropped")
	s.run("ROLLBACK")
	wantResult(t, e, "SELECT (SELECT groupArray(n) FROM t), (SELECT count() FROM u)", "[1]\t0")
}

func TestAbandonedTransactionLeavesNothing(t *testing.T) {
	t.Parallel()
	storage := newStorage(t)
	c := up(t, testcluster.Options{Nodes: 2, Storage: &storage, Flags: splitAll})
	nodes := nodesOf(t, c.Admin, 2)
	run(t, c.Endpoint, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n")
	packs := func(want int) func(context.Context) error {
		return func(ctx context.Context) error {
			all, err := storage.List(ctx, "packs/")
			if err == nil && len(all) != want {
				err = fmt.Errorf("S3 has %d packs, want %d", len(all), want)
			}
			return err
		}
	}
	s := newRoaming(t, nodes, "default")
	s.run("BEGIN TRANSACTION", "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)")
	check(t, packs(2)(t.Context()))
	s.run("ROLLBACK")
	check(t, packs(0)(t.Context()))

	conn := openNative(t, nodes[0].Native, "default")
	check(t, conn.Exec(t.Context(), "BEGIN TRANSACTION"))
	check(t, conn.Exec(t.Context(), "INSERT INTO t SELECT 3"))
	check(t, packs(1)(t.Context()))
	check(t, conn.Close())
	s.params.Set("session_timeout", "2")
	s.run("BEGIN TRANSACTION", "INSERT INTO t VALUES (4)")
	eventually(t, packs(0))
	wantError(t, s.do("INSERT INTO t VALUES (5)"), codeInvalidTransaction, "expired")
	s.run("ROLLBACK")

	s = newRoaming(t, nodes, "default")
	s.run("BEGIN TRANSACTION", "INSERT INTO t VALUES (6)")
	killDuringInsertFromFiles(t, nodes[1].Endpoint, nodes[0])
	s.nodes = nodes[1:]
	wantError(t, s.do("INSERT INTO t VALUES (7)"), codeInvalidTransaction)
	wantError(t, s.do("COMMIT"), codeInvalidTransaction)
	equal(t, "rows", s.run("ROLLBACK", "SELECT count() FROM t").Body, "0\n")
}

func TestTransactionAttachesPartitionsAndIsSafeToRepeat(t *testing.T) {
	t.Parallel()
	nodes := nodesOf(t, spreadCluster(t).Admin, 3)
	e := inNewDatabase(t, nodes[0].Endpoint)
	run(t, e, "CREATE TABLE t (n UInt8) ENGINE = ReplacingMergeTree PARTITION BY intDiv(n, 10) ORDER BY n SETTINGS buckets = 2", "CREATE TABLE source AS t",
		"INSERT INTO t VALUES (11)", "INSERT INTO source VALUES (2), (12), (13)")
	s := newRoaming(t, nodes, e.Database)
	s.run("BEGIN TRANSACTION", "ALTER TABLE t ATTACH PARTITION 1 FROM source", "ALTER TABLE source DROP PARTITION 1")
	run(t, e, "ALTER TABLE source DROP PARTITION 1", "INSERT INTO source VALUES (14)")
	wantResult(t, e, allRows, "[11]")
	s.run("COMMIT")
	wantResult(t, e, "SELECT ("+allRows+"), groupArray(n) FROM source", "[11,12,13]\t[2]")

	// The token outlives the partition, since it has rows in another.
	const insert = "INSERT INTO t SETTINGS insert_deduplication_token = 'once' VALUES (5), (15)"
	s.run("BEGIN TRANSACTION", "ALTER TABLE t DROP PARTITION 1", insert, insert, "COMMIT")
	s.run("BEGIN TRANSACTION", "ALTER TABLE t DROP PARTITION 1", insert)
	wantError(t, s.do("COMMIT"), codeInvalidTransaction, "committed before")
	wantResult(t, e, allRows, "[5,15]")
}
