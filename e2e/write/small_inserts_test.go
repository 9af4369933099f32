package write

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestSmallInsertsSharePartsAndFailAlone(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	e := InNewDatabase(t, nodes[0].Endpoint)
	other := nodes[1].In(e.Database)
	Run(t, e, "CREATE TABLE t (n UInt32, given UInt32 EPHEMERAL 7, m UInt32 MATERIALIZED given + n, s String DEFAULT 'x', CONSTRAINT c CHECK n != 1000) ENGINE = MergeTree ORDER BY n",
		"CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY n AS SELECT n FROM t WHERE NOT throwIf(n = 2000)", "SYSTEM STOP MERGES t")
	burst := func(from int, bad map[string]int) {
		var all sync.WaitGroup
		send := func(sql string, then func(testcluster.Reply)) {
			all.Go(func() {
				if reply, err := e.Do(t.Context(), testcluster.Request{SQL: sql}); err != nil {
					t.Error(err)
				} else {
					then(reply)
				}
			})
		}
		for n := from; n < from+40; n++ {
			sql := []string{"INSERT INTO t (n) VALUES (%d)", "INSERT INTO t (n, given) FORMAT CSV\n%d,7", `INSERT INTO t FORMAT JSONEachRow {"n": %d}`}[n%3]
			send(fmt.Sprintf(sql, n), func(reply testcluster.Reply) {
				if err := Answers(other, fmt.Sprintf("SELECT m, s FROM t WHERE n = %d AND n IN (SELECT n FROM v)", n), fmt.Sprint(n+7, "\tx"))(t.Context()); err != nil {
					t.Errorf("after the reply %q: %v", reply.Body, err)
				}
			})
			for sql, code := range bad {
				if n == from+20 {
					send(sql, func(reply testcluster.Reply) { WantError(t, reply, code) })
				}
			}
		}
		all.Wait()
		WantResult(t, e, "SELECT (SELECT count() FROM v), count() FROM t", fmt.Sprintf("%[1]d\t%[1]d", from+40))
	}
	burst(0, map[string]int{
		"INSERT INTO t (n) VALUES (500), (1000)":                            469,
		"INSERT INTO t (n) FORMAT TSV\n" + strings.Repeat("1\n", 1e5) + "x": CodeCannotParseInput,
	})
	if parts := QueryInt(t, e, "SELECT count() FROM system.parts WHERE database = currentDatabase() AND table = 't'"); parts > 20 {
		t.Errorf("40 inserts at once made %d parts", parts)
	}
	burst(40, map[string]int{"INSERT INTO t (n) VALUES (2000)": CodeThrowIf})
}
