package peers

import (
	"context"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// closeTimeout is how long the stream of a released pin may take to end in good order.
const closeTimeout = 5 * time.Second

// Pin keeps snapshots pinned on a peer until ctx ends. It returns at once, with a channel that closes when they are readable.
// It calls ended once the pin is gone, with the reason. If that is before ctx has ended, the peer has failed.
func (p *Pool) Pin(ctx context.Context, peer *storev1.Member, snapshots []*clusterv1.Snapshot, ended func(error)) (pinned <-chan struct{}) {
	readable := make(chan struct{})
	if !p.pins.Go(func(context.Context) { ended(p.streamPin(ctx, peer, snapshots, readable)) }) {
		ended(errClosed)
	}
	return readable
}

// streamPin runs the stream of a pin, and returns why it ended.
func (p *Pool) streamPin(ctx context.Context, peer *storev1.Member, snapshots []*clusterv1.Snapshot, readable chan<- struct{}) error {
	client, err := p.Client(peer)
	if err != nil {
		return err
	}
	// The stream outlasts ctx for a moment, since a broken one tells the peer that the query may still be running.
	streaming, stop := context.WithCancel(context.WithoutCancel(ctx))
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() {
		defer stop()
		if watched.Receive(streaming, ctx.Done()) {
			watched.Receive(streaming, time.After(closeTimeout))
		}
	})
	stream, err := client.Pin(streaming)
	if err != nil {
		return err
	}
	// After a failed Send, Recv has the reason.
	_ = stream.Send(&clusterv1.PinRequest{Engine: peer.Engine, Snapshots: snapshots})
	defer context.AfterFunc(ctx, func() { _ = stream.CloseSend() })()
	if _, err := stream.Recv(); err != nil {
		return err
	}
	close(readable)
	_, err = stream.Recv()
	return err
}
