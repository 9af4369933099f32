package kafka

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// documentedChangeStream returns the statements with which the manual follows a MySQL table.
func documentedChangeStream(t testing.TB) []string {
	t.Helper()
	page, err := os.ReadFile(Checkout + "/docs/streaming.md")
	Check(t, err)
	_, rest, _ := strings.Cut(string(page), "## Change streams")
	_, rest, _ = strings.Cut(rest, "```sql")
	sql, _, _ := strings.Cut(rest, "```")
	statements, _ := sqltext.Split(sql)
	return statements
}

// debeziumChanges returns batches of changes, one a line, and the rows that MySQL has after them. Its binary log moves to a
// new file with each batch.
func debeziumChanges() (batches, names, balances []string) {
	type customer struct{ name, balance int }
	rows, batches := map[int]*customer{}, make([]string, 3)
	image := func(id int, c *customer) string {
		if c == nil {
			return "null"
		}
		return fmt.Sprintf(`{"id": %d, "name": "n%d", "balance": %d}`, id, c.name, c.balance)
	}
	change := func(batch int, op string, id int, after *customer) {
		batches[batch] += fmt.Sprintf(`{"before": %s, "after": %s, "op": %q, "source": {"connector": "mysql", "file": "binlog.%06d", "pos": %d, "row": 0}}`+"\n",
			image(id, rows[id]), image(id, after), op, batch+9, len(batches[batch]))
		rows[id] = after
	}
	for id := range 12 {
		change(0, []string{"r", "c"}[id/6], id, &customer{id, 100})
		if id%2 == 0 {
			change(1, "u", id, &customer{id + 100, 50})
			change(1, "u", id, &customer{id + 200, id})
		}
		if id%3 == 0 {
			change(2, "d", id, nil)
		}
	}
	change(2, "c", 3, &customer{7, 7})
	for id := range 12 {
		if c := rows[id]; c != nil {
			names, balances = append(names, fmt.Sprintf("%d\tn%d", id, c.name)), append(balances, fmt.Sprintf("%d\t%d", id, c.balance))
		}
	}
	return batches, names, balances
}

func TestChangeStreamComesThroughKafka(t *testing.T) {
	e, k := WithTopic(t, 1)
	batches, names, balances := debeziumChanges()
	for change := range strings.Lines(strings.Join(batches, "")) {
		if k.Produce(0, change); strings.Contains(change, `"op": "d"`) {
			k.Produce(0, "") // A tombstone follows each delete.
		}
	}
	Run(t, e, fmt.Sprintf("CREATE TABLE changes (message String) ENGINE = Kafka('%s', '%s', '%[2]s', 'JSONAsString')", k.Brokers, k.TopicName), "SYSTEM STOP CONSUME changes")
	Run(t, e, documentedChangeStream(t)[1:]...)
	Run(t, e, "SYSTEM START CONSUME changes")
	Eventually(t, Answers(e, "SELECT id, name FROM customers FINAL ORDER BY id", strings.Join(names, "\n")))
	WantResult(t, e, "SELECT id, balance FROM balances FINAL ORDER BY id", strings.Join(balances, "\n"))
	Run(t, e, "DROP TABLE changes")
}

func TestStreamProcessorWritesAnywhereAndReadsByBucket(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	e := InNewDatabase(t, nodes[0].Endpoint)
	var addresses []string
	for _, n := range nodes {
		addresses = append(addresses, n.ID+" "+n.Native)
	}
	WantResult(t, e, "SELECT concat(node, ' ', host_name, ':', port) FROM system.clusters ORDER BY replica_num", strings.Join(addresses, "\n"))
	Run(t, e, documentedChangeStream(t)...)

	batches, names, balances := debeziumChanges()
	send := func(node int, token, batch string) testcluster.Reply {
		return Succeed(t, nodes[node%3].In(e.Database), testcluster.Request{
			SQL: "INSERT INTO changes FORMAT JSONAsString", Params: url.Values{"insert_deduplication_token": {token}}, Body: strings.NewReader(batch),
		})
	}
	for i, batch := range batches {
		send(i, fmt.Sprint(i), batch)
	}
	Equal(t, "a repeat through another node", send(2, "1", batches[1]).Header.Get("X-Tidehouse-Duplicate"), "1")
	WantResult(t, e, "SELECT id, balance FROM balances FINAL ORDER BY id", strings.Join(balances, "\n"))

	table := Succeed(t, e, testcluster.Request{SQL: "SELECT buckets FROM system.tables WHERE database = currentDatabase() AND name = 'customers'"})
	Equal(t, "buckets", table.Body, "32\n")
	Run(t, e, "TRUNCATE customers")
	var read []string
	for i, buckets := range []string{"0-10", "11,12-20", "21-31, 31"} {
		share := Run(t, nodes[i].In(e.Database), fmt.Sprintf("SELECT id, name FROM customers FINAL SETTINGS as_of = %d, read_buckets = '%s'", table.Version(), buckets))
		read = append(read, strings.FieldsFunc(share, func(r rune) bool { return r == '\n' })...)
	}
	slices.Sort(read)
	slices.Sort(names)
	Equal(t, "the shares together", strings.Join(read, "\n"), strings.Join(names, "\n"))

	Run(t, e, "CREATE VIEW v AS SELECT * FROM balances")
	for _, sql := range []string{
		"SELECT * FROM v", "SELECT * FROM to_balances", "SELECT * FROM balances, customers", "SELECT * FROM balances AS a JOIN balances AS b USING id",
		"SELECT * FROM balances WHERE id IN (SELECT id FROM balances)", "SELECT * FROM balances WHERE (id, 1, 1) IN balances", "SELECT * FROM merge('^balances$')",
		"SELECT 1", "INSERT INTO balances SELECT * FROM balances", "TRUNCATE balances", "CREATE VIEW w AS SELECT * FROM balances",
		"SELECT * FROM balances SETTINGS read_buckets = '1'",
	} {
		WantError(t, Do(t, e, testcluster.Request{SQL: sql, Params: url.Values{"read_buckets": {"0"}}}), CodeBadArguments, "read_buckets")
	}
	for _, buckets := range []string{"", "32", "3-1", "a", "1,"} {
		WantError(t, Do(t, e, testcluster.Request{SQL: "SELECT * FROM balances SETTINGS read_buckets = '" + buckets + "'"}), CodeBadArguments, "read_buckets")
	}
}
