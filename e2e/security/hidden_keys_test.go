package security

import (
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestKeysInDefinitionsAreUsedAndNotShown(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, NodesOf(t, SpreadCluster(t).Admin, 3)[0].Endpoint)
	const (
		mac    = "hex(HMAC('sha256', s, 'hush'))"
		sealed = "encrypt('aes-128-ecb', s, 'hush hush hush!!')"
		mysql  = "aes_encrypt_mysql('aes-128-ecb', s, 'hush hush hush!!')"
	)
	one := []testcluster.Endpoint{e}
	t.Run("in inserts that share a commit", func(t *testing.T) {
		Run(t, e, "CREATE TABLE signed (s String, m String DEFAULT "+mac+") ENGINE = MergeTree ORDER BY s")
		AllAtOnce(t, one, Numbered("INSERT INTO signed (s) VALUES ('%d')", 0, 30))
		WantResult(t, e, "SELECT count(), countIf(m = "+mac+") FROM signed", "30\t30")
	})
	t.Run("in every kind of column, and in copies", func(t *testing.T) {
		Run(t, e, "CREATE FUNCTION "+e.Database+"_mac AS (s) -> "+mac,
			"CREATE TABLE t (s String, p String EPHEMERAL "+mac+", q UInt8 EPHEMERAL, m String DEFAULT p COMMENT 'c' CODEC(ZSTD), "+
				"e String MATERIALIZED "+sealed+", a String ALIAS "+mysql+", f String DEFAULT "+e.Database+"_mac(s), "+
				"CONSTRAINT c CHECK m = "+mac+") ENGINE = MergeTree ORDER BY s SETTINGS bucket_by = 's'",
			"DROP FUNCTION "+e.Database+"_mac", "ALTER TABLE t ADD COLUMN added String DEFAULT "+mysql,
			"CREATE TABLE copy AS t", "CREATE TABLE clone CLONE AS t", "CREATE MATERIALIZED VIEW v TO copy AS SELECT s FROM clone")
		AllAtOnce(t, one, append(Numbered("INSERT INTO t (s) VALUES ('%d')", 0, 12), Numbered("INSERT INTO clone (s) VALUES ('%d')", 0, 12)...))
		for _, table := range []string{"t", "copy", "clone"} {
			WantResult(t, e, "SELECT countIf(m = "+mac+" AND f = m AND e = "+sealed+" AND a = "+mysql+" AND added = a) FROM "+table, "12")
		}
		shown := Run(t, e, "SELECT default_expression FROM system.columns WHERE database = currentDatabase()") +
			Run(t, e, "SHOW CREATE t") + Run(t, e, "DESCRIBE t") + Run(t, e, "SHOW COLUMNS FROM t")
		if strings.Contains(shown, "hush") || !strings.Contains(shown, "[HIDDEN]") {
			t.Errorf("the keys are not hidden in %s", shown)
		}
	})
	t.Run("in a table that stands for another with another key", func(t *testing.T) {
		Run(t, e, "CREATE TABLE behind (s String, m String DEFAULT hex(HMAC('sha256', s, 'other'))) ENGINE = MergeTree ORDER BY s",
			"CREATE TABLE front (s String, m String DEFAULT "+mac+") ENGINE = Distributed(c, currentDatabase(), behind)", "INSERT INTO front (s) VALUES ('a')")
		WantResult(t, e, "SELECT m = "+mac+" FROM behind", "1")
	})
	t.Run("and what is shown cannot be run", func(t *testing.T) {
		Run(t, e, "CREATE TABLE dumped (s String, m String DEFAULT "+mac+") ENGINE = Memory")
		dump := Run(t, e, "SHOW CREATE dumped FORMAT TSVRaw")
		Run(t, e, "DROP TABLE dumped")
		WantError(t, Do(t, e, testcluster.Request{SQL: dump}), CodeBadArguments, "[HIDDEN]")
	})
}
