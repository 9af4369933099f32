package operate

import (
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

func TestPromptOnATerminal(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	terminal, err := Lab.OnTerminal(nil, "sql", "--http", e.Addr, "--database", e.Database, "--history", "")
	Check(t, err)
	defer terminal.Close()
	enter := func(keys string, shown ...string) {
		t.Helper()
		Check(t, terminal.Type(keys))
		Check(t, terminal.Expect(t.Context(), shown...))
	}
	prompt := e.Database + " :) "
	enter("", prompt)
	enter("CREATE TABLE t (n UInt32)\rENGINE = MergeTree ORDER BY n;\r", "Ok, in ", prompt)
	enter("INSERT INTO t SELECT * FROM numbers(2000);\r", "Ok, 2,000 rows written in ", prompt)
	enter("SELECT n % 2 AS odd, max(n) FROM t GROUP BY odd ORDER BY odd;\r", "┌─odd─┬", "1998 │", "1999 │", "2 rows in ", "Read 2,000 rows", prompt)
	enter("SELECT n FROM t WHERE n > 2000;\r", "0 rows in ", prompt)
	enter("SELECT * FROM missing;\r", "UNKNOWN_TABLE", prompt)
	enter("SELECT sum(sleepEachRow(0.01)) FROM system.numbers SETTINGS max_block_size = 1;\r", "\n", " s")
	enter("\x03", "Cancelled.", prompt)
	enter("SELECT count() AS c FROM t\\G\r", "c: 2000", "1 row in ", prompt)
	enter("\x04")
	Check(t, terminal.Wait(t.Context()))
}
