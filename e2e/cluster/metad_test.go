package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestLongLosingTheLeaderLosesAndDoublesNoRow(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	etcd, storage := StartEtcd(t), NewStorage(t)
	var metads []*testcluster.Metad
	var addrs []string
	for i := range 3 {
		metads = append(metads, StartMetad(t, etcd, storage, "--checkpoint-every", "200ms"))
		addrs = append(addrs, metads[i].Addr)
		AwaitCandidates(t, etcd, addrs...)
	}
	// One node knows only a metad that follows until the last step.
	nodes := []*testcluster.Computed{StartComputed(t, "a", strings.Join(addrs, ","), storage), StartComputed(t, "b", addrs[2], storage)}
	for _, m := range metads {
		WantBalanced(t, NodesOf(t, m.Admin, 2))
	}
	Run(t, nodes[1].Endpoint, BatchTable)

	var sent Batches
	writers := []*Loop{Repeat(t, sent.InsertUntilAcknowledged(nodes[0].Endpoint)), Repeat(t, sent.InsertUntilAcknowledged(nodes[1].Endpoint))}
	progress := func() {
		for _, w := range writers {
			w.Advance(5)
		}
	}
	progress()
	thaw := Freeze(t, metads[0].PID())
	progress()
	AwaitCandidates(t, etcd, addrs[1], addrs[2])
	thaw()
	progress()
	AwaitCandidates(t, etcd, addrs[1], addrs[2], addrs[0])
	NodesOf(t, metads[0].Admin, 2)
	metads[1].Kill()
	progress()
	for _, w := range writers {
		w.Stop()
	}
	for _, n := range nodes {
		sent.Verify(t, n.Endpoint)
	}
}

func TestBucketsOfAKilledNodeMove(t *testing.T) {
	t.Parallel()
	storage := NewStorage(t)
	metad := StartMetad(t, StartEtcd(t), storage)
	var nodes []*testcluster.Computed
	for _, id := range []string{"a", "b", "c"} {
		nodes = append(nodes, StartComputed(t, id, metad.Addr, storage, SplitAll...))
	}
	books := FillLedger(t, nodes[2].Endpoint)
	books.WantOn(t, NodesOf(t, metad.Admin, 3))
	reader := Repeat(t, books.Verifier(nodes[0].Endpoint))
	reader.Advance(1)
	nodes[2].Kill()
	reader.Advance(2)
	reader.Stop()
	rest := NodesOf(t, metad.Admin, 2)
	WantBalanced(t, rest)
	books.WantOn(t, rest)
}

// If etcd is lost, S3 has all but the last 5 seconds. So while S3 takes no log, commits must stop within that time.
func TestCommitsWaitWhileTheLogCannotBeArchived(t *testing.T) {
	t.Parallel()
	const atRisk = 5 * time.Second
	storage := NewStorage(t)
	s3 := NewProxy(t, storage)
	c := StartCluster(t, testcluster.Options{Storage: &s3.Storage})
	lift := s3.Inject(testcluster.Refuse, testcluster.Writes(layout.Segments))
	defer lift()
	Run(t, c.Endpoint, BatchTable)
	select { // The passing of this time is the condition.
	case <-time.After(atRisk):
	case <-t.Context().Done():
	}

	var sent Batches
	s3.Reset()
	done := make(chan error, 1)
	go func() { done <- sent.Insert(t.Context(), c.Endpoint) }()
	// Its commit follows its upload at once; two more tries at the log are far later.
	Eventually(t, func(context.Context) error {
		writes := s3.Requests(testcluster.Writes(""))
		if at := slices.IndexFunc(writes, testcluster.Writes(layout.Packs)); at < 0 || len(writes)-at < 3 {
			return fmt.Errorf("the writes so far: %v", writes)
		}
		return nil
	})
	WantResult(t, c.Endpoint, "SELECT count() FROM t", "0")

	lift()
	if err := <-done; err != nil {
		t.Logf("the insert that was held back: %v", err)
	}
	Check(t, sent.InsertUntilAcknowledged(c.Endpoint)(t.Context()))
	sent.Verify(t, c.Endpoint)
	segments, err := storage.List(t.Context(), layout.Segments)
	if err != nil || len(segments) == 0 {
		t.Errorf("commits went on, but the log in S3 is %v (%v)", segments, err)
	}
}

func TestEmptyEtcdOverAUsedPrefixIsRefused(t *testing.T) {
	t.Parallel()
	storage := NewStorage(t)
	Check(t, StartMetad(t, StartEtcd(t), storage).Stop(t.Context()))
	s3 := NewProxy(t, storage)
	// By environment, as a container would have it.
	env := append(storage.Env(), "TIDEHOUSE_LISTEN=127.0.0.1:0", "TIDEHOUSE_ETCD="+StartEtcd(t).URL, "TIDEHOUSE_S3="+s3.Storage.URL())
	output, err := Lab.Run(t.Context(), env, "metad")
	WantFailure(t, output, err, "etcd is empty", "already holds a cluster")
	Equal(t, "writes", fmt.Sprint(s3.Requests(testcluster.Writes(""))), "[]")
}
