package meta

import (
	"context"
	"net"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// fullMetad has large buckets and no manifests. It refuses an edit for the reason that its one database is named after.
type fullMetad struct {
	clusterv1.UnimplementedMetaServiceServer
}

const fullBucket = maxTailParts / 2

var errTooLarge = status.Error(codes.ResourceExhausted, "larger than max")

func (fullMetad) Tail(_ context.Context, req *clusterv1.TailRequest) (*clusterv1.TailResponse, error) {
	if len(req.Buckets)*fullBucket > maxTailParts {
		return nil, errTooLarge
	}
	resp := &clusterv1.TailResponse{Buckets: map[uint32]*clusterv1.BucketTail{}}
	for bucket := range req.Buckets {
		tail, p := &clusterv1.BucketTail{}, &storev1.Part{Bucket: bucket}
		for range fullBucket {
			tail.Added = append(tail.Added, p)
		}
		resp.Buckets[bucket] = tail
	}
	return resp, nil
}

func (fullMetad) Commit(_ context.Context, req *clusterv1.CommitRequest) (*clusterv1.CommitResponse, error) {
	reason := clusterv1.Reason(clusterv1.Reason_value["REASON_"+req.Edit.Ops[0].GetCreateDatabase().GetName()])
	if req.Edit.Ops[0].GetRevoke() != nil {
		reason = clusterv1.Reason_REASON_REVOKED
	} else if reason == 0 {
		return nil, errTooLarge
	}
	return &clusterv1.CommitResponse{Outcome: &clusterv1.CommitResponse_Refused{Refused: &clusterv1.Refusal{Reason: reason}}}, nil
}

func dialFullMetad(t *testing.T) *Client {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := rpc.NewServer(secret.Set{})
	t.Cleanup(server.Stop)
	clusterv1.RegisterMetaServiceServer(server, fullMetad{})
	go func() { _ = server.Serve(ln) }()
	c, err := Dial([]string{ln.Addr().String()}, secret.Set{}, nil, nil, &seal.Format{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestALargeTablesPartsComeInSeveralReplies(t *testing.T) {
	var wanted []*clusterv1.BucketSummary
	for i := range uint32(3) {
		wanted = append(wanted, &clusterv1.BucketSummary{Index: i, Version: 1, Parts: fullBucket})
	}
	parts, err := dialFullMetad(t).Parts(t.Context(), "table", wanted)
	if err != nil || len(parts) != 3*fullBucket || parts[fullBucket].Bucket != 1 || parts[2*fullBucket].Bucket != 2 {
		t.Errorf("got %d parts (%v)", len(parts), err)
	}
}

func TestLimitsOfTheCatalogHaveClickHousesCodes(t *testing.T) {
	c := dialFullMetad(t)
	for reason, want := range map[string]cherr.Code{"TOO_MANY_TABLES": 724, "TOO_MANY_DATABASES": 725, "TOO_MANY_MUTATIONS": 692, "TOO_LARGE": 290, "a large message": 290} {
		err := c.Commit(t.Context(), c.Known(), &storev1.Op{Kind: &storev1.Op_CreateDatabase{CreateDatabase: &storev1.Database{Name: reason}}})
		if err == nil || cherr.From(err).Code != want {
			t.Errorf("%s: got %v, want code %d", reason, err, want)
		}
	}
}
