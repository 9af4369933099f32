package peers

import (
	"context"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// closeTimeout is how long the stream of a released pin may take to end in good order.
const closeTimeout = 5 * time.Second

// Pin is a peer's part in one run of a query. Its holder awaits the reply to each request before it asks again.
type Pin struct {
	requests chan *clusterv1.PinRequest
	replies  chan *clusterv1.PinResponse
}

// Pin sends a peer its first request, and keeps what that names pinned until ctx ends. It returns at once.
//
// It calls failed with any exception that the peer reports, and with the reason once the pin is gone. If that is before ctx has ended,
// the peer has failed. failed must end the contexts with which the pin is used.
func (p *Pool) Pin(ctx context.Context, peer *storev1.Member, first *clusterv1.PinRequest, failed func(error)) *Pin {
	pin := &Pin{requests: make(chan *clusterv1.PinRequest, 1), replies: make(chan *clusterv1.PinResponse, 1)}
	pin.requests <- first
	if !p.pins.Go(func(context.Context) { failed(p.streamPin(ctx, peer, pin, failed)) }) {
		failed(errClosed)
	}
	return pin
}

// Ask sends a further request, unless ctx ends first.
func (p *Pin) Ask(ctx context.Context, req *clusterv1.PinRequest) {
	select {
	case p.requests <- req:
	case <-ctx.Done():
	}
}

// Await returns the reply to the latest request.
func (p *Pin) Await(ctx context.Context) (*clusterv1.PinResponse, error) {
	select {
	case reply := <-p.replies:
		return reply, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// streamPin runs the stream of a pin, and returns why it ended.
func (p *Pool) streamPin(ctx context.Context, peer *storev1.Member, pin *Pin, failed func(error)) error {
	client, err := p.Client(peer)
	if err != nil {
		return err
	}
	// The stream outlasts ctx for a moment, since a broken one tells the peer that the query may still be running.
	streaming, stop := context.WithCancel(context.WithoutCancel(ctx))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer stop()
	helpers.Go(func() {
		defer stop()
		if watched.Receive(streaming, ctx.Done()) {
			watched.Receive(streaming, time.After(closeTimeout))
		}
	})
	stream, err := client.Pin(streaming)
	if err != nil {
		return err
	}
	helpers.Go(func() { // After a failure in sending, Recv has the reason.
		for {
			select {
			case req := <-pin.requests:
				_ = stream.Send(req)
			case <-ctx.Done():
				_ = stream.CloseSend()
				return
			case <-streaming.Done():
				return
			}
		}
	})
	for {
		reply, err := stream.Recv()
		if err != nil {
			return err
		}
		if reply.Exception != nil {
			failed(cherr.Decode(reply.Exception))
			continue
		}
		select {
		case pin.replies <- reply:
		case <-ctx.Done():
		}
	}
}
