package meta

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// oneTable is a metad with a table t of one bucket, to which each version has added a part.
type oneTable struct {
	clusterv1.UnimplementedMetaServiceServer
	version, commits atomic.Uint64
	onCommit         func(*storev1.Edit) (*clusterv1.CommitResponse, error)
}

func (*oneTable) Heartbeat(context.Context, *clusterv1.HeartbeatRequest) (*clusterv1.HeartbeatResponse, error) {
	return &clusterv1.HeartbeatResponse{}, nil
}

func (m *oneTable) Current(context.Context, *clusterv1.CurrentRequest) (*clusterv1.CurrentResponse, error) {
	v := m.version.Load()
	return &clusterv1.CurrentResponse{Version: v, Listing: &clusterv1.Listing{TableIds: []string{"t"}}, Tables: []*clusterv1.TableChange{
		{TableId: "t", Table: &storev1.Table{Id: "t", Buckets: 1}, Buckets: []*clusterv1.BucketSummary{{Version: v, Parts: v}}},
	}}, nil
}

func (*oneTable) Tail(_ context.Context, req *clusterv1.TailRequest) (*clusterv1.TailResponse, error) {
	tail := &clusterv1.BucketTail{}
	for id := range req.Buckets[0].Wanted {
		tail.Added = append(tail.Added, &storev1.Part{Id: id})
	}
	return &clusterv1.TailResponse{Buckets: map[uint32]*clusterv1.BucketTail{0: tail}}, nil
}

func (m *oneTable) Commit(_ context.Context, req *clusterv1.CommitRequest) (*clusterv1.CommitResponse, error) {
	m.commits.Add(1)
	return m.onCommit(req.Edit)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, m *oneTable) *Client {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := rpc.NewServer(secret.Fixed(""))
	clusterv1.RegisterMetaServiceServer(server, m)
	go func() { _ = server.Serve(ln) }()
	t.Cleanup(server.Stop)
	c, err := Dial([]string{ln.Addr().String()}, secret.Fixed(""), nil, nil, &seal.Format{})
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func cutOff(c *Client) { c.outage.Set(outageState{length: cutOffAfter}) }

func TestOnlyAHeartbeatGetsOutOfANodeThatIsCutOff(t *testing.T) {
	m := &oneTable{}
	c := serve(t, m)
	cutOff(c)
	_, read := c.Current(t.Context())
	for _, err := range []error{read, c.Commit(t.Context(), c.Known()), c.Begin(c.Known()).settle(t.Context(), nil)} {
		if !Unavailable(err) || !cherr.Has(err, cherr.NetworkError) || m.commits.Load() > 0 {
			t.Errorf("got %v, after %d commits", err, m.commits.Load())
		}
	}
	_, err := c.Heartbeat(t.Context(), &clusterv1.HeartbeatRequest{})
	must(t, err)
	_, err = c.Current(t.Context())
	must(t, err)
}

func TestCommitThatWasSentIsSettledEvenWhenCutOff(t *testing.T) {
	for _, revocation := range []error{nil, status.Error(codes.Internal, "no answer")} {
		m := &oneTable{}
		c := serve(t, m)
		m.onCommit = func(edit *storev1.Edit) (*clusterv1.CommitResponse, error) {
			if len(edit.Ops) == 0 {
				cutOff(c)
				return nil, status.Error(codes.Unavailable, "the leader is changing")
			}
			return &clusterv1.CommitResponse{Outcome: &clusterv1.CommitResponse_Committed{Committed: 7}}, revocation
		}
		err := c.Commit(t.Context(), c.Known())
		if revocation == nil && err != nil || revocation != nil && !cherr.Has(err, cherr.UnknownStatusOfInsert) {
			t.Errorf("after a revocation with error %v: %v", revocation, err)
		}
	}
}

func TestPauseOfTheNodeDoesNotCutItOff(t *testing.T) {
	if s := (outageState{}).after(time.Hour, ""); s.length > cutOffAfter/4 {
		t.Errorf("one attempt counts for %v", s.length)
	}
}

func TestWholeVersionStaysReadableWhenNewerOnesAreNot(t *testing.T) {
	m := &oneTable{}
	c := serve(t, m)
	at := func(version uint64) *Head {
		m.version.Store(version)
		head, err := c.Current(t.Context())
		must(t, err)
		return head
	}
	count := func(head *Head) (int, error) {
		parts, err := c.Parts(t.Context(), "t", head.ByID("t").Buckets)
		return len(parts), err
	}
	first := at(1)
	c.loadKnown(t.Context())
	_, err := count(at(2)) // It replaces the first in the cache.
	must(t, err)
	last := at(3)
	cutOff(c)
	if c.loadKnown(t.Context()) || c.Loaded() != first {
		t.Fatalf("without metad, the loaded version became %d", c.Loaded().Version)
	}
	if n, err := count(first); n != 1 || err != nil {
		t.Errorf("the loaded version has %d parts (%v)", n, err)
	}
	if n, err := count(last); n != 0 || !Unavailable(err) {
		t.Errorf("a version that was never loaded has %d parts (%v)", n, err)
	}
}

func TestSmallestTablesAreKept(t *testing.T) {
	head := &Head{tables: map[string]*Table{}}
	for id, parts := range map[string]uint64{"empty": 0, "small": 2, "middle": 5, "large": 9} {
		head.tables[id] = &Table{Def: &storev1.Table{Id: id}, Buckets: []*clusterv1.BucketSummary{{Parts: parts, Version: parts}, {}}}
	}
	for budget, want := range map[uint64][]string{0: {"empty"}, 8: {"empty", "small"}, 9: {"empty", "small", "middle"}} {
		var got []string
		for _, t := range smallest(head, budget) {
			got = append(got, t.Def.Id)
		}
		if !slices.Equal(got, want) {
			t.Errorf("within %d: got %v, want %v", budget, got, want)
		}
	}
}
