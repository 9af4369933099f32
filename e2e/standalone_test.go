package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func own(t testing.TB, p *testcluster.Process) {
	t.Cleanup(p.Kill)
	logOnFailure(t, p)
}

func startEtcd(t testing.TB) *testcluster.Etcd {
	t.Helper()
	etcd, err := lab.Etcd(t.Context())
	check(t, err)
	t.Cleanup(etcd.Kill)
	return etcd
}

func startMetad(t testing.TB, etcd *testcluster.Etcd, s testcluster.Storage, flags ...string) *testcluster.Metad {
	t.Helper()
	m, err := lab.Metad(t.Context(), etcd, s, flags...)
	check(t, err)
	own(t, m.Process)
	return m
}

func startComputed(t testing.TB, id, metads string, s testcluster.Storage, flags ...string) *testcluster.Computed {
	t.Helper()
	c, err := lab.Computed(t.Context(), id, metads, s, flags...)
	check(t, err)
	own(t, c.Process)
	return c
}

// awaitCandidates waits until just these metads stand in etcd's election, in this order. The first leads.
func awaitCandidates(t testing.TB, etcd *testcluster.Etcd, addrs ...string) {
	t.Helper()
	client := etcdClient(t, etcd)
	eventually(t, func(ctx context.Context) error {
		reply, err := client.Get(ctx, "/tidehouse/leader/", clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
		if err != nil {
			return err
		}
		var got []string
		for _, kv := range reply.Kvs {
			got = append(got, string(kv.Value))
		}
		if !slices.Equal(got, addrs) {
			return fmt.Errorf("the candidates are %v, want %v", got, addrs)
		}
		return nil
	})
}

// batches numbers inserts of three rows each into a table t, and keeps what their clients were told.
type batches struct {
	mu       sync.Mutex
	outcomes []testcluster.Reply
}

const batchTable = "CREATE TABLE t (batch UInt32, n UInt8) ENGINE = MergeTree ORDER BY batch"

// insert sends the next batch. Its error is the statement's, or else the connection's.
func (b *batches) insert(ctx context.Context, e testcluster.Endpoint) error {
	b.mu.Lock()
	id := len(b.outcomes)
	b.outcomes = append(b.outcomes, testcluster.Reply{})
	b.mu.Unlock()
	reply, err := e.Do(ctx, testcluster.Request{SQL: fmt.Sprintf("INSERT INTO t VALUES (%[1]d, 1), (%[1]d, 2), (%[1]d, 3)", id)})
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.outcomes[id] = reply; err != nil {
		return err
	}
	return reply.Err()
}

// insertUntilAcknowledged is a step that sends new batches until one succeeds.
func (b *batches) insertUntilAcknowledged(e testcluster.Endpoint) func(context.Context) error {
	return func(ctx context.Context) error {
		return testcluster.Await(ctx, func(ctx context.Context) error { return b.insert(ctx, e) })
	}
}

// verify checks that each batch is there once if it was acknowledged, is absent if it was refused, and is one
// or the other if its client could not know.
func (b *batches) verify(t testing.TB, e testcluster.Endpoint) {
	t.Helper()
	rows, acknowledged := tally(strings.Fields(run(t, e, "SELECT batch FROM t"))), 0
	for id, told := range b.outcomes {
		got, allowed := rows[fmt.Sprint(id)], []int{0}
		switch {
		case told.Err() == nil:
			allowed = []int{3}
			acknowledged++
		case told.Code == 0 || told.Code == codeUnknownStatus:
			allowed = []int{0, 3}
		}
		if !slices.Contains(allowed, got) {
			t.Errorf("batch %d has %d rows, after its client was told: %v", id, got, told.Err())
		}
	}
	t.Logf("%d of %d inserts were acknowledged", acknowledged, len(b.outcomes))
}

func TestLongLosingTheLeaderLosesAndDoublesNoRow(t *testing.T) {
	skipUnlessLong(t)
	t.Parallel()
	etcd, storage := startEtcd(t), newStorage(t)
	var metads []*testcluster.Metad
	var addrs []string
	for i := range 3 {
		metads = append(metads, startMetad(t, etcd, storage, "--checkpoint-every", "200ms"))
		addrs = append(addrs, metads[i].Addr)
		awaitCandidates(t, etcd, addrs...)
	}
	// One node knows only a metad that follows until the last step.
	nodes := []*testcluster.Computed{startComputed(t, "a", strings.Join(addrs, ","), storage), startComputed(t, "b", addrs[2], storage)}
	for _, m := range metads {
		wantBalanced(t, nodesOf(t, m.Admin, 2))
	}
	run(t, nodes[1].Endpoint, batchTable)

	var sent batches
	writers := []*loop{repeat(t, sent.insertUntilAcknowledged(nodes[0].Endpoint)), repeat(t, sent.insertUntilAcknowledged(nodes[1].Endpoint))}
	progress := func() {
		for _, w := range writers {
			w.advance(5)
		}
	}
	progress()
	thaw := freeze(t, metads[0].PID())
	progress()
	awaitCandidates(t, etcd, addrs[1], addrs[2])
	thaw()
	progress()
	awaitCandidates(t, etcd, addrs[1], addrs[2], addrs[0])
	nodesOf(t, metads[0].Admin, 2)
	metads[1].Kill()
	progress()
	for _, w := range writers {
		w.stop()
	}
	for _, n := range nodes {
		sent.verify(t, n.Endpoint)
	}
}

func TestBucketsOfAKilledNodeMove(t *testing.T) {
	t.Parallel()
	storage := newStorage(t)
	metad := startMetad(t, startEtcd(t), storage)
	var nodes []*testcluster.Computed
	for _, id := range []string{"a", "b", "c"} {
		nodes = append(nodes, startComputed(t, id, metad.Addr, storage, splitAll...))
	}
	books := fillLedger(t, nodes[2].Endpoint)
	books.wantOn(t, nodesOf(t, metad.Admin, 3))
	reader := repeat(t, books.holds(nodes[0].Endpoint))
	reader.advance(1)
	nodes[2].Kill()
	reader.advance(2)
	reader.stop()
	rest := nodesOf(t, metad.Admin, 2)
	wantBalanced(t, rest)
	books.wantOn(t, rest)
}

// If etcd is lost, S3 has all but the last 5 seconds. So while S3 takes no log, commits must stop within that time.
func TestCommitsWaitWhileTheLogCannotBeArchived(t *testing.T) {
	t.Parallel()
	const atRisk = 5 * time.Second
	storage := newStorage(t)
	s3 := newProxy(t, storage)
	c := up(t, testcluster.Options{Storage: &s3.Storage})
	lift := s3.Inject(testcluster.Refuse, testcluster.Writes(layout.Segments))
	defer lift()
	run(t, c.Endpoint, batchTable)
	select { // The passing of this time is the condition.
	case <-time.After(atRisk):
	case <-t.Context().Done():
	}

	var sent batches
	s3.Reset()
	done := make(chan error, 1)
	go func() { done <- sent.insert(t.Context(), c.Endpoint) }()
	// Its commit follows its upload at once; two more tries at the log are far later.
	eventually(t, func(context.Context) error {
		writes := s3.Requests(testcluster.Writes(""))
		if at := slices.IndexFunc(writes, testcluster.Writes(layout.Packs)); at < 0 || len(writes)-at < 3 {
			return fmt.Errorf("the writes so far: %v", writes)
		}
		return nil
	})
	wantResult(t, c.Endpoint, "SELECT count() FROM t", "0")

	lift()
	if err := <-done; err != nil {
		t.Logf("the insert that was held back: %v", err)
	}
	check(t, sent.insertUntilAcknowledged(c.Endpoint)(t.Context()))
	sent.verify(t, c.Endpoint)
	segments, err := storage.List(t.Context(), layout.Segments)
	if err != nil || len(segments) == 0 {
		t.Errorf("commits went on, but the log in S3 is %v (%v)", segments, err)
	}
}

func TestEmptyEtcdOverAUsedPrefixIsRefused(t *testing.T) {
	t.Parallel()
	storage := newStorage(t)
	check(t, startMetad(t, startEtcd(t), storage).Stop(t.Context()))
	s3 := newProxy(t, storage)
	// By environment, as a container would have it.
	env := append(storage.Env(), "TIDEHOUSE_LISTEN=127.0.0.1:0", "TIDEHOUSE_ETCD="+startEtcd(t).URL, "TIDEHOUSE_S3="+s3.Storage.URL())
	output, err := lab.Run(t.Context(), env, "metad")
	wantFailure(t, output, err, "etcd is empty", "already holds a cluster")
	equal(t, "writes", fmt.Sprint(s3.Requests(testcluster.Writes(""))), "[]")
}
