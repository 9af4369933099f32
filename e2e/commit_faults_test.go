package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// settle asks whether the session's COMMIT took effect, as a client does that has missed the reply.
func (r *roaming) settle() (committed bool) {
	r.t.Helper()
	eventually(r.t, func(context.Context) error {
		reply := r.do("ROLLBACK")
		if committed = strings.Contains(reply.Body, model.LastCommitted); committed || strings.Contains(reply.Body, "was rolled back") {
			return nil
		}
		return reply.Err()
	})
	return committed
}

func TestRollbackTellsWhatBecameOfACommit(t *testing.T) {
	t.Parallel()
	nodes := nodesOf(t, spreadCluster(t).Admin, 3)
	e := inNewDatabase(t, nodes[0].Endpoint)
	run(t, e, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n")
	s := newRoaming(t, nodes, e.Database)
	s.run("BEGIN TRANSACTION", "COMMIT")
	wantError(t, s.do("ROLLBACK"), codeInvalidTransaction, model.LastCommitted)
	s.run("BEGIN TRANSACTION", "ROLLBACK")
	wantError(t, s.do("ROLLBACK"), codeInvalidTransaction, "was rolled back")
	for n := range 6 {
		s.run("BEGIN TRANSACTION", fmt.Sprintf("INSERT INTO t VALUES (%d)", n))
		finish := begin(t, nodes[n%3].Endpoint, testcluster.Request{SQL: "COMMIT", Params: s.params})
		committed := s.settle()
		equal(t, "whether the COMMIT succeeded", finish().Err() == nil, committed)
		equal(t, "whether the row is there", number(t, e, fmt.Sprint("SELECT count() FROM t WHERE n = ", n)) == 1, committed)
	}
}

// faultyCluster has three nodes, collects garbage within seconds, and has an empty table t.
type faultyCluster struct {
	*testcluster.Cluster
	s3    *testcluster.Proxy
	nodes []testcluster.Node
}

func upForFaults(t *testing.T) faultyCluster {
	skipUnlessLong(t)
	c, s3 := upBehindProxy(t, testcluster.Options{Nodes: 3, Flags: []string{"--retention", "1s"}})
	run(t, c.Endpoint, "SYSTEM STOP MERGES", batchTable)
	return faultyCluster{c, s3, nodesOf(t, c.Admin, 3)}
}

// transact begins a transaction on the first node, and inserts a row through each of the others.
func (c faultyCluster) transact(t *testing.T) *roaming {
	s := newRoaming(t, c.nodes, "default")
	s.run("BEGIN TRANSACTION", "INSERT INTO t VALUES (1, 1)", "INSERT INTO t VALUES (1, 2)")
	s.nodes = c.nodes[1:]
	return s
}

// wantNoLitter waits until S3 has just the packs of the present parts.
func (c faultyCluster) wantNoLitter(t *testing.T) {
	t.Helper()
	eventually(t, func(ctx context.Context) error {
		return answers(c.Endpoint, "SELECT uniqExact(pack) FROM system.parts", fmt.Sprint(len(packKeys(t, c.s3.Storage))))(ctx)
	})
	cleanFsck(t, c.Admin)
}

func TestLongCommitWithAnUnknownOutcome(t *testing.T) {
	skipUnlessLong(t)
	for _, frozen := range []string{"keeper", "metad"} {
		t.Run(frozen, func(t *testing.T) {
			s3 := newProxy(t, newStorage(t))
			metad := startMetad(t, startEtcd(t), s3.Storage)
			keeper, other := startComputed(t, "a", metad.Addr, s3.Storage), startComputed(t, "b", metad.Addr, s3.Storage)
			s := newRoaming(t, nodesOf(t, metad.Admin, 2), "default")
			s.params.Set("session_timeout", "600")
			run(t, other.Endpoint, batchTable)
			s.run("BEGIN TRANSACTION", "INSERT INTO t VALUES (1, 1), (1, 2)")
			s.nodes = s.nodes[1:]

			// While its log cannot be archived, metad keeps the edit waiting.
			lift := s3.Inject(testcluster.Stall, testcluster.Writes(layout.Segments))
			defer lift()
			eventually(t, func(ctx context.Context) error {
				ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
				defer cancel()
				if _, err := other.Query(ctx, fmt.Sprint("CREATE DATABASE db", databases.Add(1))); err == nil {
					return errors.New("commits are not held back yet")
				}
				return nil
			})
			finish := begin(t, other.Endpoint, testcluster.Request{SQL: "COMMIT", Params: s.params})
			eventually(t, answers(other.Endpoint, "SELECT count() FROM system.processes WHERE query = 'COMMIT' AND elapsed > 0.5", "1"))
			thaw := freeze(t, map[string]int{"keeper": keeper.PID(), "metad": metad.PID()}[frozen])
			lift()
			wantError(t, finish(), codeUnknownStatus)
			if frozen == "metad" {
				thaw()
			}
			committed := s.settle()
			t.Log("committed:", committed)
			thaw()
			nodesOf(t, metad.Admin, 2)
			wantResult(t, keeper.Endpoint, "SELECT sum(n) FROM t", map[bool]string{false: "0", true: "3"}[committed])
			cleanFsck(t, metad.Admin)
		})
	}
}

func TestLongTransactionCannotCommitSweptPacks(t *testing.T) {
	c := upForFaults(t)
	s := c.transact(t)
	packs := packKeys(t, c.s3.Storage)
	equal(t, "packs", len(packs), 2)
	thaw := freeze(t, c.nodes[0].PID)
	eventually(t, packsStored(c.s3.Storage, packs, 0))
	thaw()
	s.nodes = c.nodes[:1]
	wantError(t, s.do("COMMIT"), codeBadArguments, "not retained")
	equal(t, "rows", s.run("ROLLBACK", "SELECT count() FROM t").Body, "0\n")
	c.wantNoLitter(t)
}

func TestLongSweepSparesAnOpenTransaction(t *testing.T) {
	c := upForFaults(t)
	run(t, c.Endpoint, "CREATE TABLE source AS t", "INSERT INTO source VALUES (1, 3)")
	s := c.transact(t)
	s.run("ALTER TABLE t ATTACH PARTITION tuple() FROM source")
	run(t, c.Endpoint, "DROP TABLE source")
	// Each node that has uploaded for it stays away for longer than the retention, and its loss starts a sweep.
	for _, victim := range c.nodes[1:] {
		c.s3.Reset()
		thaw := freeze(t, victim.PID)
		eventually(t, func(context.Context) error {
			if len(c.s3.Requests(func(r testcluster.S3Request) bool { return strings.HasSuffix(r.Query, "uploads=") && r.Key == "" })) == 0 {
				return errors.New("no sweep has come to its last step")
			}
			return nil
		})
		thaw()
		nodesOf(t, c.Admin, 3)
	}
	s.nodes = c.nodes[:1]
	s.run("COMMIT")
	c.wantNoLitter(t)
	wantResult(t, c.Endpoint, "SELECT n FROM t ORDER BY n", "1\n2\n3")
}

func TestLongKilledNodeLosesNoPooledInsertThatItAcknowledged(t *testing.T) {
	const writers = 12
	c := upForFaults(t)
	var sent batches
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			for sent.insert(t.Context(), c.nodes[0].Endpoint) == nil {
				continue
			}
		})
	}
	eventually(t, answers(c.nodes[1].Endpoint, "SELECT max(rows) > 3 AND sum(rows) > 150 FROM system.parts", "1"))
	// One commit waits for S3, and the other writers in the next pool.
	arrived, lift := stallUploads(t, c.s3)
	arrived()
	eventually(t, answers(c.nodes[1].Endpoint, "SELECT count() FROM system.processes WHERE startsWith(query, 'INSERT')", fmt.Sprint(writers)))
	check(t, syscall.Kill(c.nodes[0].PID, syscall.SIGKILL))
	all.Wait()
	lift()
	equal(t, "inserts without an answer", len(slices.DeleteFunc(slices.Clone(sent.outcomes), func(r testcluster.Reply) bool { return r.Status != 0 })), writers)
	sent.verify(t, c.nodes[1].Endpoint)
	c.wantNoLitter(t)
}

func TestLongKilledPopulateShowsNoPartOfItsRows(t *testing.T) {
	c := upForFaults(t)
	e := c.nodes[2].Endpoint
	const view = " ENGINE = MergeTree ORDER BY n POPULATE AS SELECT n FROM t"
	run(t, e, "INSERT INTO t VALUES (1, 1)", "CREATE MATERIALIZED VIEW old"+view)
	for i, create := range []string{"CREATE MATERIALIZED VIEW fresh", "CREATE OR REPLACE MATERIALIZED VIEW old"} {
		arrived, lift := stallUploads(t, c.s3)
		var client sync.WaitGroup
		client.Go(func() {
			if _, err := c.nodes[i].Query(t.Context(), create+view); err == nil {
				t.Errorf("%s succeeded", create)
			}
		})
		arrived()
		check(t, syscall.Kill(c.nodes[i].PID, syscall.SIGKILL))
		client.Wait()
		lift()
	}
	run(t, e, "INSERT INTO t VALUES (2, 2)")
	wantError(t, attempt(t, e, "SELECT * FROM fresh"), codeUnfinished, "drop it")
	leftOver := run(t, e, "SHOW TABLES LIKE '.tmp_replace_%'")
	run(t, e, "DROP TABLE `"+leftOver+"`", "DROP TABLE fresh", "CREATE MATERIALIZED VIEW fresh"+view)
	wantResult(t, e, "SELECT _table, n FROM merge('^(old|fresh)$') ORDER BY ALL", "fresh\t1\nfresh\t2\nold\t1\nold\t2")
	c.wantNoLitter(t)
}
