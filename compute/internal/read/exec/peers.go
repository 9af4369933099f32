package exec

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// farewellTimeout is how long a released pin's stream may take to end in good order.
const farewellTimeout = 5 * time.Second

// Peers keeps connections to other nodes. It is safe for concurrent use.
type Peers struct {
	Secret secret.Set
	TLS    *certs.Source

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn
}

func (p *Peers) conn(addr string) (*grpc.ClientConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn := p.conns[addr]; conn != nil {
		return conn, nil
	}
	conn, err := rpc.Dial(addr, p.Secret, p.TLS)
	if err != nil {
		return nil, err
	}
	if p.conns == nil {
		p.conns = map[string]*grpc.ClientConn{}
	}
	p.conns[addr] = conn
	return conn, nil
}

// Client returns the way to call a member.
func (p *Peers) Client(m *storev1.Member) (clusterv1.PeerServiceClient, error) {
	conn, err := p.conn(m.Peer)
	if err != nil {
		return nil, err
	}
	return clusterv1.NewPeerServiceClient(conn), nil
}

// Keep closes the connections to all but these members.
func (p *Peers) Keep(members []*storev1.Member) {
	wanted := map[string]bool{}
	for _, m := range members {
		wanted[m.Peer] = true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for addr, conn := range p.conns {
		if !wanted[addr] {
			conn.Close()
			delete(p.conns, addr)
		}
	}
}

// peerError blames a node, so that the query can be run again without it.
type peerError struct {
	node string
	err  error
}

func (e *peerError) Error() string {
	return fmt.Sprintf("node %s failed: %s", e.node, status.Convert(e.err).Message())
}

// hold pins snapshots on a peer until ctx ends. It calls pinned once they are readable, and returns early
// only with an error. A node that is dropped from the cluster, frozen or not, loses its connection in Keep.
func (p *Peers) hold(ctx context.Context, peer *storev1.Member, snapshots []*clusterv1.Snapshot, pinned func()) error {
	conn, err := p.conn(peer.Peer)
	if err != nil {
		return err
	}
	// The stream outlasts ctx for a moment, since a broken one tells the peer that the query may still be running.
	streaming, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(farewellTimeout, stop) })()
	stream, err := clusterv1.NewPeerServiceClient(conn).Pin(streaming)
	if err != nil {
		return err
	}
	// After a failed Send, Recv has the reason.
	_ = stream.Send(&clusterv1.PinRequest{Engine: peer.Engine, Snapshots: snapshots})
	defer context.AfterFunc(ctx, func() { _ = stream.CloseSend() })()
	if _, err := stream.Recv(); err != nil {
		return err
	}
	pinned()
	_, err = stream.Recv()
	return err
}

// ServePin holds the snapshots that another node asks for, until it is done with them or alive ends.
func (r *Runner) ServePin(alive context.Context, stream grpc.BidiStreamingServer[clusterv1.PinRequest, clusterv1.PinResponse]) error {
	req, err := stream.Recv()
	if err != nil {
		return err
	}
	if req.Engine != r.Engine.ID() {
		return status.Error(codes.Unavailable, "its engine has been restarted")
	}
	if err := r.catchUpFunctions(stream.Context(), req.Snapshots); err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	end := mount.Pin.Release
	for _, spec := range req.Snapshots {
		pin, err := r.Mounts.Pin(stream.Context(), spec)
		if err != nil {
			return status.Error(codes.Unavailable, err.Error())
		}
		defer func() { end(pin) }()
	}
	end = mount.Pin.Abandon
	if err := stream.Send(&clusterv1.PinResponse{}); err != nil {
		return err
	}
	closed := make(chan error, 1)
	go func() { _, err := stream.Recv(); closed <- err }()
	select {
	case err = <-closed:
	case <-alive.Done():
		return status.Error(codes.Unavailable, "its engine has stopped")
	}
	if errors.Is(err, io.EOF) {
		end, err = mount.Pin.Release, nil
	}
	return err
}
