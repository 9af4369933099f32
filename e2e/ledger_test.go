package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// ledger is a plain and a keyed table with parts in every bucket, and what one server says of them.
type ledger struct {
	want string
}

const ledgerQuery = `SELECT count(), sum(amount), sum(cityHash64(id, note, balance))
	FROM entries INNER JOIN (SELECT * FROM accounts FINAL) AS a USING account`

// fillLedger makes the tables in e's current database.
func fillLedger(t testing.TB, e testcluster.Endpoint) ledger {
	t.Helper()
	s, plain := seed(t), inNewDatabase(t, reference(t))
	for _, to := range []testcluster.Endpoint{e, plain} {
		run(t, to,
			"CREATE TABLE entries (id UInt64, account UInt32, amount Int64, note String) ENGINE = MergeTree PARTITION BY id % 32 ORDER BY id",
			"CREATE TABLE accounts (account UInt32, balance UInt64) ENGINE = ReplacingMergeTree ORDER BY account",
			fmt.Sprintf("INSERT INTO entries SELECT number, cityHash64(number, %d) %% 500 AS a, a * 7 - 900, hex(a) FROM numbers(20000)", s),
			fmt.Sprintf("INSERT INTO accounts SELECT number, cityHash64(number, %d) FROM numbers(500)", s),
			"INSERT INTO accounts SELECT number * 50, 1 FROM numbers(10)")
	}
	return ledger{want: run(t, plain, ledgerQuery)}
}

// holds is a step that reads the ledger.
func (l ledger) holds(e testcluster.Endpoint) func(context.Context) error {
	return answers(e, ledgerQuery, l.want)
}

// wantOn checks the answer through each node, and that all of them take part in it.
func (l ledger) wantOn(t testing.TB, nodes []testcluster.Node) {
	t.Helper()
	for _, n := range nodes {
		// A node learns of a new placement a moment after metad. Until then only the count of nodes may differ.
		eventually(t, func(context.Context) error {
			reply := succeed(t, n.Endpoint, testcluster.Request{SQL: ledgerQuery})
			if reply.Body != l.want+"\n" {
				t.Fatalf("%s answers %q, want %q", n.ID, reply.Body, l.want)
			}
			if reply.Nodes() != len(nodes) {
				return fmt.Errorf("%s runs the query on %d nodes of %d", n.ID, reply.Nodes(), len(nodes))
			}
			return nil
		})
	}
}
