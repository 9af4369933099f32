package write

import (
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestTokenMakesAnInsertCountOnceThroughAnyNode(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	e := InNewDatabase(t, nodes[0].Endpoint)
	Run(t, e, "CREATE TABLE t (n UInt8) ENGINE = MergeTree PARTITION BY n % 2 ORDER BY n SETTINGS replicated_deduplication_window = 3",
		"CREATE MATERIALIZED VIEW v ENGINE = Memory AS SELECT n FROM t")
	request := func(token, values string) testcluster.Request {
		return testcluster.Request{SQL: "INSERT INTO t VALUES " + values, Params: url.Values{"insert_deduplication_token": {token}}}
	}
	var duplicates atomic.Int32
	var all sync.WaitGroup
	for i := range 6 {
		all.Go(func() {
			reply, err := nodes[i%3].In(e.Database).Do(t.Context(), request("a", "(1), (2)"))
			if err != nil || reply.Err() != nil {
				t.Error(err, reply.Err())
			} else if reply.Header.Get("X-Tidehouse-Duplicate") == "1" {
				duplicates.Add(1)
			}
		})
	}
	all.Wait()
	Equal(t, "duplicates", duplicates.Load(), 5)
	WantResult(t, e, "SELECT (SELECT count() FROM t), (SELECT count() FROM v)", "2\t2")

	lands := func(token, values string, want bool) {
		t.Helper()
		before := QueryInt(t, e, "SELECT count() FROM v")
		Succeed(t, e, request(token, values))
		Equal(t, fmt.Sprint("whether ", token, " lands"), QueryInt(t, e, "SELECT count() FROM v") > before, want)
	}
	WantError(t, Do(t, e, request("b", "(throwIf(1))")), CodeThrowIf)
	lands("b", "(3)", true)
	Run(t, e, "OPTIMIZE TABLE t FINAL", "ALTER TABLE t DROP PARTITION 1")
	lands("a", "(1), (2)", false) // Some of its rows are left.
	lands("b", "(3)", true)
	lands("c", "(4)", true)
	lands("d", "(4)", true)
	lands("a", "(1)", true) // It has left the window.
	lands("d", "(4)", false)
	Run(t, e, "TRUNCATE t")
	lands("d", "(4)", true)
}
