package lifecycle

import (
	"net/url"
	"os/exec"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestKillingAStatementEndsItsMutation(t *testing.T) {
	t.Parallel()
	c, proxy := StartBehindProxy(t, testcluster.Options{})
	e := c.Endpoint
	fillFourParts(t, e)
	before := Run(t, e, partsOfT)
	unchanged := func() {
		t.Helper()
		Eventually(t, Answers(e, "SELECT count() FROM system.merges", "0"))
		WantResult(t, e, "SELECT count(), sum(v) FROM t", "1000\t1000")
		WantResult(t, e, partsOfT, before)
	}
	for _, sql := range []string{"DELETE FROM t WHERE id % 2 = 0", "ALTER TABLE t RENAME COLUMN v TO w"} {
		arrived, lift := StallUploads(t, proxy)
		finish := SendAsync(t, e, testcluster.Request{SQL: sql, Params: url.Values{"query_id": {"doomed"}}})
		arrived()
		Run(t, e, "KILL QUERY WHERE query_id = 'doomed' SYNC")
		lift()
		WantError(t, finish(), CodeCancelled, "changed nothing")
		unchanged()
	}

	terminal, err := Lab.OnTerminal(nil, "sql", "--http", e.Addr, "--history", "")
	Check(t, err)
	defer terminal.Close()
	arrived, lift := StallUploads(t, proxy)
	Check(t, terminal.Expect(t.Context(), ":) "))
	Check(t, terminal.Type("UPDATE t SET v = 2 WHERE true;\r"))
	arrived()
	Check(t, terminal.Type("\x03"))
	Check(t, terminal.Expect(t.Context(), "changed nothing", ":) "))
	lift()
	unchanged()
}

func TestAScriptsRowsAreNotTakenForSQL(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	cmd := exec.CommandContext(t.Context(), Lab.Binary, "sql", "--http", e.Addr, "--database", e.Database)
	cmd.Stdin = strings.NewReader(`CREATE TABLE t (s String) ENGINE = MergeTree ORDER BY s; // was; DROP TABLE t;
INSERT INTO t FORMAT TSV
a;TRUNCATE TABLE t;b
it's

INSERT INTO t FORMAT CSV
"z;
USE d";
SELECT s FROM t ORDER BY s FORMAT TSVRaw`)
	output, err := cmd.CombinedOutput()
	Equal(t, "the script's output", string(output), "a;TRUNCATE TABLE t;b\nit's\nz;\nUSE d\n")
	Check(t, err)
}
