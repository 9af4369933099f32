package write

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

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestRollbackTellsWhatBecameOfACommit(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	e := InNewDatabase(t, nodes[0].Endpoint)
	Run(t, e, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n")
	s := NewRoamingSession(t, nodes, e.Database)
	s.Run("BEGIN TRANSACTION", "COMMIT")
	WantError(t, s.Do("ROLLBACK"), CodeInvalidTransaction, model.LastCommitted)
	s.Run("BEGIN TRANSACTION", "ROLLBACK")
	WantError(t, s.Do("ROLLBACK"), CodeInvalidTransaction, "was rolled back")
	for n := range 6 {
		s.Run("BEGIN TRANSACTION", fmt.Sprintf("INSERT INTO t VALUES (%d)", n))
		finish := SendAsync(t, nodes[n%3].Endpoint, testcluster.Request{SQL: "COMMIT", Params: s.Params})
		committed := s.ResolveCommit()
		Equal(t, "whether the COMMIT succeeded", finish().Err() == nil, committed)
		Equal(t, "whether the row is there", QueryInt(t, e, fmt.Sprint("SELECT count() FROM t WHERE n = ", n)) == 1, committed)
	}
}

// faultyCluster has three nodes, collects garbage within seconds, and has an empty table t.
type faultyCluster struct {
	*testcluster.Cluster
	s3    *testcluster.Proxy
	nodes []testcluster.Node
}

func upForFaults(t *testing.T) faultyCluster {
	SkipUnlessLong(t)
	c, s3 := StartBehindProxy(t, testcluster.Options{Nodes: 3, Flags: []string{"--retention", "1s"}})
	Run(t, c.Endpoint, "SYSTEM STOP MERGES", BatchTable)
	return faultyCluster{c, s3, NodesOf(t, c.Admin, 3)}
}

// transact begins a transaction on the first node, and inserts a row through each of the others.
func (c faultyCluster) transact(t *testing.T) *RoamingSession {
	s := NewRoamingSession(t, c.nodes, "default")
	s.Run("BEGIN TRANSACTION", "INSERT INTO t VALUES (1, 1)", "INSERT INTO t VALUES (1, 2)")
	s.Nodes = c.nodes[1:]
	return s
}

// wantNoLitter waits until S3 has just the packs of the present parts.
func (c faultyCluster) wantNoLitter(t *testing.T) {
	t.Helper()
	Eventually(t, func(ctx context.Context) error {
		return Answers(c.Endpoint, "SELECT uniqExact(pack) FROM system.parts", fmt.Sprint(len(PackKeys(t, c.s3.Storage))))(ctx)
	})
	CleanFsck(t, c.Admin)
}

func TestLongCommitWithAnUnknownOutcome(t *testing.T) {
	SkipUnlessLong(t)
	for _, frozen := range []string{"keeper", "metad"} {
		t.Run(frozen, func(t *testing.T) {
			s3 := NewProxy(t, NewStorage(t))
			metad := StartMetad(t, StartEtcd(t), s3.Storage)
			keeper, other := StartComputed(t, "a", metad.Addr, s3.Storage), StartComputed(t, "b", metad.Addr, s3.Storage)
			s := NewRoamingSession(t, NodesOf(t, metad.Admin, 2), "default")
			s.Params.Set("session_timeout", "600")
			Run(t, other.Endpoint, BatchTable)
			s.Run("BEGIN TRANSACTION", "INSERT INTO t VALUES (1, 1), (1, 2)")
			s.Nodes = s.Nodes[1:]

			// While its log cannot be archived, metad keeps the edit waiting.
			lift := s3.Inject(testcluster.Stall, testcluster.Writes(layout.Segments))
			defer lift()
			Eventually(t, func(ctx context.Context) error {
				ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
				defer cancel()
				if _, err := other.Query(ctx, fmt.Sprint("CREATE DATABASE db", NameCounter.Add(1))); err == nil {
					return errors.New("commits are not held back yet")
				}
				return nil
			})
			finish := SendAsync(t, other.Endpoint, testcluster.Request{SQL: "COMMIT", Params: s.Params})
			Eventually(t, Answers(other.Endpoint, "SELECT count() FROM system.processes WHERE query = 'COMMIT' AND elapsed > 0.5", "1"))
			thaw := Freeze(t, map[string]int{"keeper": keeper.PID(), "metad": metad.PID()}[frozen])
			lift()
			WantError(t, finish(), CodeUnknownStatus)
			if frozen == "metad" {
				thaw()
			}
			committed := s.ResolveCommit()
			t.Log("committed:", committed)
			thaw()
			NodesOf(t, metad.Admin, 2)
			WantResult(t, keeper.Endpoint, "SELECT sum(n) FROM t", map[bool]string{false: "0", true: "3"}[committed])
			CleanFsck(t, metad.Admin)
		})
	}
}

func TestLongTransactionCannotCommitSweptPacks(t *testing.T) {
	c := upForFaults(t)
	s := c.transact(t)
	packs := PackKeys(t, c.s3.Storage)
	Equal(t, "packs", len(packs), 2)
	thaw := Freeze(t, c.nodes[0].PID)
	Eventually(t, PacksStored(c.s3.Storage, packs, 0))
	thaw()
	s.Nodes = c.nodes[:1]
	WantError(t, s.Do("COMMIT"), CodeBadArguments, "not retained")
	Equal(t, "rows", s.Run("ROLLBACK", "SELECT count() FROM t").Body, "0\n")
	c.wantNoLitter(t)
}

func TestLongSweepSparesAnOpenTransaction(t *testing.T) {
	c := upForFaults(t)
	Run(t, c.Endpoint, "CREATE TABLE source AS t", "INSERT INTO source VALUES (1, 3)")
	s := c.transact(t)
	s.Run("ALTER TABLE t ATTACH PARTITION tuple() FROM source")
	Run(t, c.Endpoint, "DROP TABLE source")
	// Each node that has uploaded for it stays away for longer than the retention, and its loss starts a sweep.
	for _, victim := range c.nodes[1:] {
		c.s3.Reset()
		thaw := Freeze(t, victim.PID)
		Eventually(t, func(context.Context) error {
			if len(c.s3.Requests(func(r testcluster.S3Request) bool { return strings.HasSuffix(r.Query, "uploads=") && r.Key == "" })) == 0 {
				return errors.New("no sweep has come to its last step")
			}
			return nil
		})
		thaw()
		NodesOf(t, c.Admin, 3)
	}
	s.Nodes = c.nodes[:1]
	s.Run("COMMIT")
	c.wantNoLitter(t)
	WantResult(t, c.Endpoint, "SELECT n FROM t ORDER BY n", "1\n2\n3")
}

func TestLongKilledNodeLosesNoPooledInsertThatItAcknowledged(t *testing.T) {
	const writers = 12
	c := upForFaults(t)
	var sent Batches
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			for sent.Insert(t.Context(), c.nodes[0].Endpoint) == nil {
				continue
			}
		})
	}
	Eventually(t, Answers(c.nodes[1].Endpoint, "SELECT max(rows) > 3 AND sum(rows) > 150 FROM system.parts", "1"))
	// One commit waits for S3, and the other writers in the next pool.
	arrived, lift := StallUploads(t, c.s3)
	arrived()
	Eventually(t, Answers(c.nodes[1].Endpoint, "SELECT count() FROM system.processes WHERE startsWith(query, 'INSERT')", fmt.Sprint(writers)))
	Check(t, syscall.Kill(c.nodes[0].PID, syscall.SIGKILL))
	all.Wait()
	lift()
	Equal(t, "inserts without an answer", len(slices.DeleteFunc(slices.Clone(sent.Outcomes), func(r testcluster.Reply) bool { return r.Status != 0 })), writers)
	sent.Verify(t, c.nodes[1].Endpoint)
	c.wantNoLitter(t)
}

func TestLongKilledPopulateShowsNoPartOfItsRows(t *testing.T) {
	c := upForFaults(t)
	e := c.nodes[2].Endpoint
	const view = " ENGINE = MergeTree ORDER BY n POPULATE AS SELECT n FROM t"
	Run(t, e, "INSERT INTO t VALUES (1, 1)", "CREATE MATERIALIZED VIEW old"+view)
	for i, create := range []string{"CREATE MATERIALIZED VIEW fresh", "CREATE OR REPLACE MATERIALIZED VIEW old"} {
		arrived, lift := StallUploads(t, c.s3)
		var client sync.WaitGroup
		client.Go(func() {
			if _, err := c.nodes[i].Query(t.Context(), create+view); err == nil {
				t.Errorf("%s succeeded", create)
			}
		})
		arrived()
		Check(t, syscall.Kill(c.nodes[i].PID, syscall.SIGKILL))
		client.Wait()
		lift()
	}
	Run(t, e, "INSERT INTO t VALUES (2, 2)")
	WantError(t, Attempt(t, e, "SELECT * FROM fresh"), CodeUnfinished, "drop it")
	leftOver := Run(t, e, "SHOW TABLES LIKE '.tmp_replace_%'")
	Run(t, e, "DROP TABLE `"+leftOver+"`", "DROP TABLE fresh", "CREATE MATERIALIZED VIEW fresh"+view)
	WantResult(t, e, "SELECT _table, n FROM merge('^(old|fresh)$') ORDER BY ALL", "fresh\t1\nfresh\t2\nold\t1\nold\t2")
	c.wantNoLitter(t)
}
