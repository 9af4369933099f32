package harness

import (
	"context"
	"fmt"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// Ledger is a plain and a keyed table with parts in every bucket, and what one server says of them.
type Ledger struct {
	Want string
}

// LedgerQuery reads all of a Ledger's rows.
const LedgerQuery = `SELECT count(), sum(amount), sum(cityHash64(id, note, balance))
	FROM entries INNER JOIN (SELECT * FROM accounts FINAL) AS a USING account`

// FillLedger makes the tables in e's current database.
func FillLedger(t testing.TB, e testcluster.Endpoint) Ledger {
	t.Helper()
	s, plain := Seed(t), InNewDatabase(t, Reference(t))
	for _, to := range []testcluster.Endpoint{e, plain} {
		Run(t, to,
			"CREATE TABLE entries (id UInt64, account UInt32, amount Int64, note String) "+
				"ENGINE = MergeTree PARTITION BY id % 32 ORDER BY id",
			"CREATE TABLE accounts (account UInt32, balance UInt64) ENGINE = ReplacingMergeTree ORDER BY account",
			fmt.Sprintf("INSERT INTO entries SELECT number, cityHash64(number, %d) %% 500 AS a, a * 7 - 900, hex(a) "+
				"FROM numbers(20000)", s),
			fmt.Sprintf("INSERT INTO accounts SELECT number, cityHash64(number, %d) FROM numbers(500)", s),
			"INSERT INTO accounts SELECT number * 50, 1 FROM numbers(10)")
	}
	return Ledger{Want: Run(t, plain, LedgerQuery)}
}

// Verifier returns a step or a condition that reads the ledger and checks the answer.
func (l Ledger) Verifier(e testcluster.Endpoint) func(context.Context) error {
	return Answers(e, LedgerQuery, l.Want)
}

// WantOn checks the answer through each node, and that all of them take part in it.
func (l Ledger) WantOn(t testing.TB, nodes []testcluster.Node) {
	t.Helper()
	for _, n := range nodes {
		// A node learns of a new placement a moment after metad. Until then only the count of nodes may differ.
		Eventually(t, func(context.Context) error {
			reply := Succeed(t, n.Endpoint, testcluster.Request{SQL: LedgerQuery})
			if reply.Body != l.Want+"\n" {
				t.Fatalf("%s answers %q, want %q", n.ID, reply.Body, l.Want)
			}
			if reply.Nodes() != len(nodes) {
				return fmt.Errorf("%s runs the query on %d nodes of %d", n.ID, reply.Nodes(), len(nodes))
			}
			return nil
		})
	}
}
