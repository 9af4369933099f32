package lifecycle

import (
	"context"
	"fmt"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

func TestAQueueOfMutationsStarvesNoStatement(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (id UInt64, v UInt64) ENGINE = MergeTree ORDER BY id", "INSERT INTO t SELECT number, 0 FROM numbers(1000)")
	// Each client has the next statement queued while another's runs, so the queue is never empty.
	var clients []*Loop
	for range 4 {
		clients = append(clients, Repeat(t, func(ctx context.Context) error {
			_, err := e.Query(ctx, "DELETE FROM t WHERE id = (SELECT max(id) + sleep(0.1) FROM t)")
			return err
		}))
	}
	clients[0].Advance(1)
	for _, sql := range []string{
		"ALTER TABLE t ADD COLUMN added UInt8 DEFAULT 5",
		"ALTER TABLE t MODIFY COLUMN v Int128",
		"CREATE MATERIALIZED VIEW copy ENGINE = MergeTree ORDER BY id POPULATE AS SELECT id FROM t",
		"SELECT count() FROM t SETTINGS apply_mutations_on_fly = 1",
	} {
		Run(t, e, sql)
	}
	var deleted int64
	for _, c := range clients {
		c.Advance(1)
		c.Stop()
		deleted += c.Rounds.Load()
	}
	Equal(t, "the rows that are left", QueryInt(t, e, "SELECT count() FROM t WHERE added = 5 AND toTypeName(v) = 'Int128'"), 1000-deleted)
}

func TestADefinitionWaitsItsTurnAmongMutations(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	const pending = "SELECT count() FROM system.mutations WHERE database = currentDatabase() AND NOT is_done"
	Run(t, e, "CREATE TABLE t (id UInt64, v UInt64, w UInt64 DEFAULT 1) ENGINE = MergeTree ORDER BY id", "INSERT INTO t (id) VALUES (1)",
		"SYSTEM STOP MERGES t", "ALTER TABLE t UPDATE v = w WHERE 1 SETTINGS mutations_sync = 0")
	done := make(chan error, 2)
	send := func(sql string) {
		_, err := e.Query(t.Context(), sql)
		done <- err
	}
	go send("ALTER TABLE t MODIFY COLUMN w DEFAULT 2")
	Eventually(t, Answers(e, pending, "2"))
	go send("ALTER TABLE t UPDATE v = v * 10 WHERE 1")
	Run(t, e, "INSERT INTO t (id) VALUES (2)", "SYSTEM START MERGES t")
	Check(t, <-done)
	Check(t, <-done)
	Run(t, e, "INSERT INTO t (id) VALUES (3)")
	WantResult(t, e, "SELECT * FROM t ORDER BY id", "1\t10\t1\n2\t0\t1\n3\t0\t2")
	WantResult(t, e, "SELECT count() FROM system.mutations WHERE database = currentDatabase()", "2")
}

func TestAViewsNewQueryDoesNotWaitForItsMutations(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (id UInt64, a UInt64, b UInt64) ENGINE = MergeTree ORDER BY id",
		"CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY id AS SELECT id, a AS x FROM t", "INSERT INTO t VALUES (1, 10, 11), (2, 20, 21)",
		"SYSTEM STOP MERGES v", "ALTER TABLE v DELETE WHERE id = 1 SETTINGS mutations_sync = 0",
		"ALTER TABLE v MODIFY QUERY SELECT id, b AS x FROM t")
	WantError(t, Attempt(t, e, "ALTER TABLE t DROP COLUMN b"), CodeColumnInUse)
	Run(t, e, "INSERT INTO t VALUES (3, 30, 31)", "SYSTEM START MERGES v")
	Eventually(t, Answers(e, "SELECT groupArray(x) FROM (SELECT x FROM v ORDER BY id)", "[20,31]"))
	Equal(t, "a row inserted after the mutation", Run(t, e, "INSERT INTO t VALUES (4, 40, 41)", "SELECT x FROM v WHERE id = 4"), "41")
}

func TestAQueuedDefinitionKeepsARenameAndCanBeWithdrawn(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	const pending = "SELECT count() FROM system.mutations WHERE database = currentDatabase() AND NOT is_done"
	Run(t, e, "CREATE TABLE t (id UInt64) ENGINE = MergeTree ORDER BY id", "INSERT INTO t VALUES (1), (2)",
		"SYSTEM STOP MERGES t", "ALTER TABLE t DELETE WHERE id = 1 SETTINGS mutations_sync = 0")
	done := make(chan error, 1)
	queue := func(sql string) {
		go func() {
			_, err := e.Query(t.Context(), sql)
			done <- err
		}()
		Eventually(t, Answers(e, pending, "2"))
	}
	queue("ALTER TABLE t ADD COLUMN withdrawn UInt8")
	Run(t, e, "KILL MUTATION WHERE database = '"+e.Database+"' AND command LIKE '%withdrawn%'")
	Contains(t, "the withdrawn ALTER's error", fmt.Sprint(<-done), "killed")
	queue("ALTER TABLE t ADD COLUMN added UInt8 DEFAULT 5")
	Run(t, e, "RENAME TABLE t TO u", "INSERT INTO u VALUES (3)", "SYSTEM START MERGES u")
	Check(t, <-done)
	WantResult(t, e, "SELECT * FROM u ORDER BY id", "2\t5\n3\t5")
}
