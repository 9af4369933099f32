package txn

import (
	"fmt"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestStatementsAreTakenOnceAndUpToTheLimit(t *testing.T) {
	tx := newTransaction("", 0, time.Now())
	steps := []*storev1.Op{{Kind: &storev1.Op_AddParts{AddParts: &storev1.AddParts{TableId: "t"}}}}
	for i := range maxWrites + 1 {
		req := &clusterv1.TransactRequest{Statement: fmt.Sprint(i), Steps: steps, Packs: []string{"pack"}}
		tx.running[req.Statement] = true
		for range 2 {
			if err := tx.finish(req); cherr.Has(err, cherr.LimitExceeded) != (i == maxWrites) {
				t.Fatalf("statement %d: %v", i, err)
			}
		}
	}
	if len(tx.writes) != maxWrites || len(tx.packs) != maxWrites || !tx.written["t"] || !tx.writing() {
		t.Errorf("%d statements and %d packs, to %v, with %v running", len(tx.writes), len(tx.packs), tx.written, tx.running)
	}
}

func TestAbandoned(t *testing.T) {
	began := time.Now()
	for name, c := range map[string]struct {
		session, named string
		running, want  bool
		after          time.Duration
	}{
		"in use":                  {session: "s", named: "id", after: time.Second},
		"idle":                    {session: "s", named: "id", after: 2 * time.Minute, want: true},
		"in a long statement":     {session: "s", named: "id", after: 2 * time.Minute, running: true},
		"whose statement is lost": {session: "s", named: "id", after: 2 * time.Hour, running: true, want: true},
		"followed by another":     {session: "s", named: "next", want: true},
		"a connection's":          {after: 2 * time.Hour},
		"too old":                 {after: maxAge + time.Second, want: true},
	} {
		tx := newTransaction(c.session, time.Minute, began)
		if tx.id = "id"; c.running {
			tx.running["statement"] = true
		}
		record := &storev1.Session{Transaction: &storev1.Transaction{Id: c.named}, ExpiresUnixMillis: began.Add(time.Hour).UnixMilli()}
		if got := tx.abandoned(record, began.Add(c.after)); got != c.want {
			t.Errorf("%s: %v", name, got)
		}
	}
}
