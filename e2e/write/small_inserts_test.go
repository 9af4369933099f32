package write

import (
	"fmt"
	"maps"
	"net/url"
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

func TestSmallInsertsSharePartsUnderApplicationsSettings(t *testing.T) {
	t.Parallel()
	lists := maps.Clone(Applications)
	delete(lists, "PostHog") // It and Grafana send theirs only with queries.
	delete(lists, "Grafana")
	lists["a profile with limits"] = Params("max_rows_to_read=1000 max_result_rows=1 max_rows_in_set=1 limit=0 final=1")
	for name, params := range lists {
		if parts := insertAtOnce(t, params, ""); parts > 20 {
			t.Errorf("40 inserts at once with the settings of %s made %d parts", name, parts)
		}
	}
	if parts := insertAtOnce(t, Params("limit=1"), "SETTINGS limit = DEFAULT"); parts > 20 {
		t.Errorf("40 inserts at once that reset a setting made %d parts", parts)
	}
	// A batch is read by a SELECT. No row is lost to what would cut that short, and no insert fails at a limit that only the batch meets.
	for _, list := range []string{"limit=1", "max_rows_to_read=2", "max_rows_to_read=2 read_overflow_mode=break max_block_size=1"} {
		insertAtOnce(t, Params(list), "")
	}
}

// insertAtOnce sends 40 inserts to a new table through one node, checks that it has their rows, and returns how many parts they made.
func insertAtOnce(t *testing.T, params url.Values, clause string) (parts int64) {
	t.Helper()
	e := InNewDatabase(t, NodesOf(t, SpreadCluster(t).Admin, 3)[0].Endpoint)
	Run(t, e, "CREATE TABLE t (n UInt32) ENGINE = MergeTree ORDER BY n", "SYSTEM STOP MERGES t")
	var replies []func() testcluster.Reply
	for _, sql := range Numbered("INSERT INTO t "+clause+" VALUES (%d)", 0, 40) {
		replies = append(replies, SendAsync(t, e, testcluster.Request{SQL: sql, Params: params}))
	}
	for _, reply := range replies {
		Check(t, reply().Err())
	}
	WantResult(t, e, "SELECT count(), uniqExact(n) FROM t", "40\t40")
	return QueryInt(t, e, "SELECT count() FROM system.parts WHERE database = currentDatabase() AND table = 't'")
}
