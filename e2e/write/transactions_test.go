package write

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestTransactionAppearsAtOnce(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	e := InNewDatabase(t, nodes[0].Endpoint)
	Run(t, e, "CREATE TABLE t (n UInt8) ENGINE = MergeTree PARTITION BY intDiv(n, 10) ORDER BY n", "CREATE TABLE staged AS t",
		"CREATE MATERIALIZED VIEW v ENGINE = Memory AS SELECT n FROM t",
		"INSERT INTO t SETTINGS insert_deduplication_token = 'old' VALUES (1), (11), (21)", "INSERT INTO staged VALUES (12)")
	const both = "SELECT (SELECT arraySort(groupArray(n)) FROM t), (SELECT arraySort(groupArray(n)) FROM v)"
	s := NewRoamingSession(t, nodes, e.Database)
	s.Run("BEGIN TRANSACTION", "INSERT INTO t VALUES (2), (22)", "SET max_threads = 2", "ALTER TABLE t DROP PARTITION 2", "ALTER TABLE t REPLACE PARTITION 1 FROM staged",
		"INSERT INTO t SETTINGS insert_deduplication_token = 'old' VALUES (3)", "INSERT INTO t SETTINGS insert_deduplication_token = 'new' SELECT n + 11 FROM staged",
		"INSERT INTO t SETTINGS insert_deduplication_token = 'new' VALUES (4)", "DESCRIBE t", "SHOW TABLES")
	Run(t, e, "TRUNCATE staged", "INSERT INTO staged VALUES (13)")
	Equal(t, "a table that it has not written", s.Run("SELECT n FROM staged").Body, "13\n")
	WantResult(t, e, both, "[1,11,21]\t[1,11,21]")
	committed := s.Run("COMMIT")
	Equal(t, "inserts left out", committed.Header.Get("X-Tidehouse-Duplicate"), "2")
	WantResult(t, e, fmt.Sprint(both, " SETTINGS as_of = ", committed.Version()-1), "[1,11,21]\t[1,11,21]")
	WantResult(t, e, fmt.Sprint(both, " SETTINGS as_of = ", committed.Version()), "[1,2,12,23]\t[1,2,11,21,22,23]")
	WantError(t, s.Do("ROLLBACK"), CodeInvalidTransaction, "no current transaction")

	conn := OpenNative(t, nodes[1].Native, e.Database)
	for _, sql := range []string{"BEGIN TRANSACTION", "INSERT INTO t SELECT 5", "ROLLBACK", "BEGIN TRANSACTION", "TRUNCATE t", "TRUNCATE v", "INSERT INTO t VALUES (6)", "INSERT INTO t SELECT 7"} {
		Check(t, conn.Exec(t.Context(), sql))
	}
	WantResult(t, e, "SELECT count() FROM t", "4")
	Check(t, conn.Exec(t.Context(), "COMMIT"))
	WantResult(t, e, both, "[6,7]\t[6,7]")
}

func TestFailedStatementDoomsItsTransaction(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	e := InNewDatabase(t, nodes[0].Endpoint)
	Run(t, e, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n", "CREATE TABLE u AS t", "CREATE VIEW v AS SELECT * FROM t",
		"CREATE MATERIALIZED VIEW joined ENGINE = Memory AS SELECT n FROM u WHERE n IN (SELECT n FROM t)", "INSERT INTO t VALUES (1)")
	WantError(t, Do(t, e, testcluster.Request{SQL: "BEGIN TRANSACTION"}), CodeNoSession)
	s := NewRoamingSession(t, nodes, e.Database)
	for sql, code := range map[string]int{
		"INSERT INTO t SELECT throwIf(1)": CodeThrowIf, "BEGIN TRANSACTION": CodeInvalidTransaction, "SELECT 1 SETTINGS dialect = 'prql'": CodeNotImplemented,
		"SELECT * FROM v": CodeNotImplemented, "INSERT INTO u VALUES (1)": CodeNotImplemented, "SELECT total_rows FROM system.tables": CodeNotImplemented,
		"ALTER TABLE u REPLACE PARTITION tuple() FROM t": CodeNotImplemented, "ALTER TABLE t DELETE WHERE 1": CodeNotImplemented, "DROP TABLE u": CodeNotImplemented,
		"ALTER TABLE t DETACH PARTITION tuple()": CodeNotImplemented, "INSERT INTO FUNCTION null('n UInt8') SELECT 1": CodeNotImplemented,
	} {
		s.Run("BEGIN TRANSACTION", "TRUNCATE t")
		WantError(t, s.Do(sql), code)
		WantError(t, s.Do("TRUNCATE t"), CodeInvalidTransaction, "Expecting ROLLBACK")
		WantError(t, s.Do("COMMIT"), CodeInvalidTransaction)
		s.Run("ROLLBACK")
	}

	// COMMIT overtakes an insert.
	s.Run("BEGIN TRANSACTION", "TRUNCATE t")
	body, feed := io.Pipe()
	params := url.Values{"session_id": s.Params["session_id"], "query_id": {e.Database}, "max_query_size": {"100"}}
	finish := SendAsync(t, e, testcluster.Request{SQL: "INSERT INTO t FORMAT CSV", Params: params, Body: body})
	_, err := io.WriteString(feed, strings.Repeat("2\n", 10_000))
	Check(t, err)
	Eventually(t, Answers(e, "SELECT current_database FROM system.processes WHERE query_id = '"+e.Database+"'", e.Database))
	WantError(t, s.Do("COMMIT"), CodeInvalidTransaction, "before one of its statements had ended")
	feed.Close()
	WantError(t, finish(), CodeInvalidTransaction)
	s.Run("ROLLBACK")

	// Another session drops a table that it has written.
	s.Run("BEGIN TRANSACTION", "INSERT INTO u VALUES (1)", "TRUNCATE t")
	Run(t, e, "DROP TABLE joined")
	WantError(t, s.Do("COMMIT"), CodeUnknownTable, "dropped")
	s.Run("ROLLBACK")
	WantResult(t, e, "SELECT (SELECT groupArray(n) FROM t), (SELECT count() FROM u)", "[1]\t0")
}

func TestAbandonedTransactionLeavesNothing(t *testing.T) {
	t.Parallel()
	storage := NewStorage(t)
	c := StartCluster(t, testcluster.Options{Nodes: 2, Storage: &storage, Flags: SplitAll})
	nodes := NodesOf(t, c.Admin, 2)
	Run(t, c.Endpoint, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n")
	packs := func(want int) func(context.Context) error {
		return func(ctx context.Context) error {
			all, err := storage.List(ctx, "packs/")
			if err == nil && len(all) != want {
				err = fmt.Errorf("S3 has %d packs, want %d", len(all), want)
			}
			return err
		}
	}
	s := NewRoamingSession(t, nodes, "default")
	s.Run("BEGIN TRANSACTION", "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)")
	Check(t, packs(2)(t.Context()))
	s.Run("ROLLBACK")
	Check(t, packs(0)(t.Context()))

	conn := OpenNative(t, nodes[0].Native, "default")
	Check(t, conn.Exec(t.Context(), "BEGIN TRANSACTION"))
	Check(t, conn.Exec(t.Context(), "INSERT INTO t SELECT 3"))
	Check(t, packs(1)(t.Context()))
	Check(t, conn.Close())
	s.Params.Set("session_timeout", "2")
	s.Run("BEGIN TRANSACTION", "INSERT INTO t VALUES (4)")
	Eventually(t, packs(0))
	WantError(t, s.Do("INSERT INTO t VALUES (5)"), CodeInvalidTransaction, "expired")
	s.Run("ROLLBACK")

	s = NewRoamingSession(t, nodes, "default")
	s.Run("BEGIN TRANSACTION", "INSERT INTO t VALUES (6)")
	killDuringInsertFromFiles(t, nodes[1].Endpoint, nodes[0])
	s.Nodes = nodes[1:]
	WantError(t, s.Do("INSERT INTO t VALUES (7)"), CodeInvalidTransaction)
	WantError(t, s.Do("COMMIT"), CodeInvalidTransaction)
	Equal(t, "rows", s.Run("ROLLBACK", "SELECT count() FROM t").Body, "0\n")
}

func TestTransactionAttachesPartitionsAndIsSafeToRepeat(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	e := InNewDatabase(t, nodes[0].Endpoint)
	Run(t, e, "CREATE TABLE t (n UInt8) ENGINE = ReplacingMergeTree PARTITION BY intDiv(n, 10) ORDER BY n SETTINGS buckets = 2", "CREATE TABLE source AS t",
		"INSERT INTO t VALUES (11)", "INSERT INTO source VALUES (2), (12), (13)")
	s := NewRoamingSession(t, nodes, e.Database)
	s.Run("BEGIN TRANSACTION", "ALTER TABLE t ATTACH PARTITION 1 FROM source", "ALTER TABLE source DROP PARTITION 1")
	Run(t, e, "ALTER TABLE source DROP PARTITION 1", "INSERT INTO source VALUES (14)")
	WantResult(t, e, AllNumbers, "[11]")
	s.Run("COMMIT")
	WantResult(t, e, "SELECT ("+AllNumbers+"), groupArray(n) FROM source", "[11,12,13]\t[2]")

	// The token outlives the partition, since it has rows in another.
	const insert = "INSERT INTO t SETTINGS insert_deduplication_token = 'once' VALUES (5), (15)"
	s.Run("BEGIN TRANSACTION", "ALTER TABLE t DROP PARTITION 1", insert, insert, "COMMIT")
	s.Run("BEGIN TRANSACTION", "ALTER TABLE t DROP PARTITION 1", insert)
	WantError(t, s.Do("COMMIT"), CodeInvalidTransaction, "committed before")
	WantResult(t, e, AllNumbers, "[5,15]")
}
