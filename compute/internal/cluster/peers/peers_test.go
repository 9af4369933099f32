package peers

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// fakeNode has one sample, unless it is broken. It grants a pin, reports how the other side ends it, and then never ends its own side.
type fakeNode struct {
	clusterv1.UnimplementedPeerServiceServer
	id       string
	broken   bool
	released chan error
}

func (n *fakeNode) History(context.Context, *clusterv1.HistoryRequest) (*clusterv1.HistoryResponse, error) {
	if n.broken {
		return nil, errors.New("broken")
	}
	return &clusterv1.HistoryResponse{Samples: []*clusterv1.Sample{{Node: n.id}}}, nil
}

func (n *fakeNode) Pin(stream grpc.BidiStreamingServer[clusterv1.PinRequest, clusterv1.PinResponse]) error {
	if _, err := stream.Recv(); err != nil {
		return err
	}
	if err := stream.Send(&clusterv1.PinResponse{}); err != nil {
		return err
	}
	_, err := stream.Recv()
	n.released <- err
	<-stream.Context().Done()
	return nil
}

func serve(t *testing.T, n *fakeNode) *storev1.Member {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := rpc.NewServer(secret.Set{})
	clusterv1.RegisterPeerServiceServer(server, n)
	go func() { _ = server.Serve(ln) }()
	t.Cleanup(server.Stop)
	return &storev1.Member{Id: n.id, Peer: ln.Addr().String()}
}

func TestAQuestionNamesTheNodeThatFailsAndKeepsTheOtherAnswers(t *testing.T) {
	c := &Cluster{Node: "a", Local: &fakeNode{id: "a"}, Meta: &meta.Client{}, Pool: NewPool(secret.Set{}, nil)}
	defer c.Pool.Close()
	members := []*storev1.Member{{Id: "a"}, serve(t, &fakeNode{id: "b", broken: true}), serve(t, &fakeNode{id: "c"})}
	c.Meta.Placement.Set(&storev1.Placement{Members: members})
	samples, err := c.History(t.Context(), &clusterv1.HistoryRequest{})
	var nodes []string
	for _, s := range samples {
		nodes = append(nodes, s.Node)
	}
	if !slices.Equal(nodes, []string{"a", "c"}) || !cherr.Has(err, cherr.NetworkError) || !strings.Contains(err.Error(), "Node b ") {
		t.Errorf("got samples of %q, and %v", nodes, err)
	}
}

func TestAPinEndsInGoodOrderAndCloseDoesNotWaitForItsPeer(t *testing.T) {
	node, pool, ended := &fakeNode{id: "b", released: make(chan error, 1)}, NewPool(secret.Set{}, nil), make(chan error, 1)
	peer := serve(t, node)
	ctx, release := context.WithCancel(t.Context())
	if _, err := pool.Pin(ctx, peer, &clusterv1.PinRequest{}, func(err error) { ended <- err; release() }).Await(ctx); err != nil {
		t.Fatal(<-ended)
	}
	release()
	if err := <-node.released; !errors.Is(err, io.EOF) {
		t.Errorf("the peer saw a broken stream: %v", err)
	}
	began := time.Now()
	pool.Close()
	if took := time.Since(began); took > closeTimeout/2 || len(ended) != 1 {
		t.Fatalf("Close took %v, and %d pins had ended by then", took, len(ended))
	}
	<-ended
	pool.Pin(t.Context(), peer, nil, func(err error) { ended <- err })
	if err := <-ended; !errors.Is(err, errClosed) {
		t.Errorf("a pin after Close ended with %v", err)
	}
}
