package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// allAtOnce sends statements at the same time, through endpoints in turn, and returns their replies. Each must succeed.
func allAtOnce(t testing.TB, endpoints []testcluster.Endpoint, statements []string) []testcluster.Reply {
	t.Helper()
	replies := make([]testcluster.Reply, len(statements))
	var all sync.WaitGroup
	for i, sql := range statements {
		all.Go(func() {
			var err error
			if replies[i], err = endpoints[i%len(endpoints)].Do(t.Context(), testcluster.Request{SQL: sql}); err != nil || replies[i].Err() != nil {
				t.Error(sql, err, replies[i].Err())
			}
		})
	}
	all.Wait()
	return replies
}

func numbered(format string, from, to int) (statements []string) {
	for n := from; n < to; n++ {
		statements = append(statements, fmt.Sprintf(format, n))
	}
	return statements
}

func TestKeysInDefinitionsAreUsedAndNotShown(t *testing.T) {
	t.Parallel()
	e := inNewDatabase(t, nodesOf(t, spreadCluster(t).Admin, 3)[0].Endpoint)
	const (
		mac    = "hex(HMAC('sha256', s, 'hush'))"
		sealed = "encrypt('aes-128-ecb', s, 'hush hush hush!!')"
		mysql  = "aes_encrypt_mysql('aes-128-ecb', s, 'hush hush hush!!')"
	)
	one := []testcluster.Endpoint{e}
	t.Run("in inserts that share a commit", func(t *testing.T) {
		run(t, e, "CREATE TABLE signed (s String, m String DEFAULT "+mac+") ENGINE = MergeTree ORDER BY s")
		allAtOnce(t, one, numbered("INSERT INTO signed (s) VALUES ('%d')", 0, 30))
		wantResult(t, e, "SELECT count(), countIf(m = "+mac+") FROM signed", "30\t30")
	})
	t.Run("in every kind of column, and in copies", func(t *testing.T) {
		run(t, e, "CREATE FUNCTION "+e.Database+"_mac AS (s) -> "+mac,
			"CREATE TABLE t (s String, p String EPHEMERAL "+mac+", q UInt8 EPHEMERAL, m String DEFAULT p COMMENT 'c' CODEC(ZSTD), "+
				"e String MATERIALIZED "+sealed+", a String ALIAS "+mysql+", f String DEFAULT "+e.Database+"_mac(s), "+
				"CONSTRAINT c CHECK m = "+mac+") ENGINE = MergeTree ORDER BY s SETTINGS bucket_by = 's'",
			"DROP FUNCTION "+e.Database+"_mac", "ALTER TABLE t ADD COLUMN added String DEFAULT "+mysql,
			"CREATE TABLE copy AS t", "CREATE TABLE clone CLONE AS t", "CREATE MATERIALIZED VIEW v TO copy AS SELECT s FROM clone")
		allAtOnce(t, one, append(numbered("INSERT INTO t (s) VALUES ('%d')", 0, 12), numbered("INSERT INTO clone (s) VALUES ('%d')", 0, 12)...))
		for _, table := range []string{"t", "copy", "clone"} {
			wantResult(t, e, "SELECT countIf(m = "+mac+" AND f = m AND e = "+sealed+" AND a = "+mysql+" AND added = a) FROM "+table, "12")
		}
		shown := run(t, e, "SELECT default_expression FROM system.columns WHERE database = currentDatabase()") +
			run(t, e, "SHOW CREATE t") + run(t, e, "DESCRIBE t") + run(t, e, "SHOW COLUMNS FROM t")
		if strings.Contains(shown, "hush") || !strings.Contains(shown, "[HIDDEN]") {
			t.Errorf("the keys are not hidden in %s", shown)
		}
	})
	t.Run("in a table that stands for another with another key", func(t *testing.T) {
		run(t, e, "CREATE TABLE behind (s String, m String DEFAULT hex(HMAC('sha256', s, 'other'))) ENGINE = MergeTree ORDER BY s",
			"CREATE TABLE front (s String, m String DEFAULT "+mac+") ENGINE = Distributed(c, currentDatabase(), behind)", "INSERT INTO front (s) VALUES ('a')")
		wantResult(t, e, "SELECT m = "+mac+" FROM behind", "1")
	})
	t.Run("and what is shown cannot be run", func(t *testing.T) {
		run(t, e, "CREATE TABLE dumped (s String, m String DEFAULT "+mac+") ENGINE = Memory")
		dump := run(t, e, "SHOW CREATE dumped FORMAT TSVRaw")
		run(t, e, "DROP TABLE dumped")
		wantError(t, do(t, e, testcluster.Request{SQL: dump}), codeBadArguments, "[HIDDEN]")
	})
}
