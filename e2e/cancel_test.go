package e2e

import (
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestKillingAStatementEndsItsMutation(t *testing.T) {
	t.Parallel()
	const codeCancelled = 394
	c, proxy := upBehindProxy(t, testcluster.Options{})
	e := c.Endpoint
	fillFourParts(t, e)
	before := run(t, e, partsOfT)
	unchanged := func() {
		t.Helper()
		eventually(t, answers(e, "SELECT count() FROM system.merges", "0"))
		wantResult(t, e, "SELECT count(), sum(v) FROM t", "1000\t1000")
		wantResult(t, e, partsOfT, before)
	}
	for _, sql := range []string{"DELETE FROM t WHERE id % 2 = 0", "ALTER TABLE t RENAME COLUMN v TO w"} {
		arrived, lift := stallUploads(t, proxy)
		finish := begin(t, e, testcluster.Request{SQL: sql, Params: url.Values{"query_id": {"doomed"}}})
		arrived()
		run(t, e, "KILL QUERY WHERE query_id = 'doomed' SYNC")
		lift()
		wantError(t, finish(), codeCancelled, "changed nothing")
		unchanged()
	}

	terminal, err := lab.OnTerminal(nil, "sql", "--http", e.Addr, "--history", "")
	check(t, err)
	defer terminal.Close()
	arrived, lift := stallUploads(t, proxy)
	check(t, terminal.Expect(t.Context(), ":) "))
	check(t, terminal.Type("UPDATE t SET v = 2 WHERE true;\r"))
	arrived()
	check(t, terminal.Type("\x03"))
	check(t, terminal.Expect(t.Context(), "changed nothing", ":) "))
	lift()
	unchanged()
}

func TestAScriptsRowsAreNotTakenForSQL(t *testing.T) {
	t.Parallel()
	e := inNewDatabase(t, stockCluster(t).Endpoint)
	cmd := exec.CommandContext(t.Context(), lab.Binary, "sql", "--http", e.Addr, "--database", e.Database)
	cmd.Stdin = strings.NewReader(`CREATE TABLE t (s String) ENGINE = MergeTree ORDER BY s; // was; DROP TABLE t;
INSERT INTO t FORMAT TSV
a;TRUNCATE TABLE t;b
it's

INSERT INTO t FORMAT CSV
"z;
USE d";
SELECT s FROM t ORDER BY s FORMAT TSVRaw`)
	output, err := cmd.CombinedOutput()
	equal(t, "the script's output", string(output), "a;TRUNCATE TABLE t;b\nit's\nz;\nUSE d\n")
	check(t, err)
}
