package exec

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exchange"
	"github.com/tidehouse/tidehouse/compute/internal/read/functions"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan"
	"github.com/tidehouse/tidehouse/compute/internal/read/snapshot"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/tasks"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// PinStream is a peer's request for pins, which last until it closes the stream.
type PinStream = grpc.BidiStreamingServer[clusterv1.PinRequest, clusterv1.PinResponse]

var errEngineStopped = status.Error(codes.Unavailable, "its engine has stopped")

// PinServer is one engine's part in the queries that other nodes spread. It is safe for concurrent use.
type PinServer struct {
	engine    *engine.Engine
	meta      *meta.Client
	functions *functions.Registry
	snapshots *snapshot.Registry
	// receivers wait for peers to close their streams. Its context ends with the engine.
	receivers *tasks.Group
}

// NewPinServer returns the server for an engine that runs until alive ends. The caller closes it.
func NewPinServer(alive context.Context, e *engine.Engine, c *meta.Client, f *functions.Registry, s *snapshot.Registry) *PinServer {
	return &PinServer{engine: e, meta: c, functions: f, snapshots: s, receivers: tasks.NewGroup(alive)}
}

// Close makes Serve end the streams whose snapshots are pinned, and waits until nothing reads from those any more.
func (s *PinServer) Close() { s.receivers.Close() }

// Serve pins the snapshots that another node asks for and takes part in its exchanges, until it is done or the engine stops.
func (s *PinServer) Serve(stream PinStream) error {
	req, err := stream.Recv()
	if err != nil {
		return err
	}
	if req.Engine != s.engine.ID() {
		return status.Error(codes.Unavailable, "its engine has been restarted")
	}
	if err := s.catchUpFunctions(stream.Context(), req); err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	end := snapshot.Pin.Release
	for _, spec := range req.Snapshots {
		pin, err := s.snapshots.Pin(stream.Context(), spec)
		if err != nil {
			return status.Error(codes.Unavailable, err.Error())
		}
		defer func() { end(pin) }()
	}
	end = snapshot.Pin.Abandon // From here on the peer may be querying, until it says that it is done.
	if err := s.serveQuery(stream, req); !errors.Is(err, io.EOF) {
		return err
	}
	end = snapshot.Pin.Release
	return nil
}

// serveQuery answers a peer whose snapshots are pinned. It returns io.EOF once the peer has closed the stream in good order.
func (s *PinServer) serveQuery(stream PinStream, first *clusterv1.PinRequest) error {
	open, end := context.WithCancelCause(context.WithoutCancel(stream.Context()))
	defer end(nil)
	defer context.AfterFunc(s.receivers.Context(), func() { end(errEngineStopped) })()
	waves := make(chan *clusterv1.Wave)
	s.receivers.Go(func(context.Context) { end(receiveWaves(open, stream, waves)) })

	running, fail := context.WithCancelCause(open)
	defer fail(nil)
	var tables *exchange.Tables
	var err error
	if first.Exchanges != nil {
		tables, err = exchange.Open(running, s.engine, first.Exchanges, first.Storage, "", fail)
	}
	if tables != nil {
		defer tables.Close() // Not at a failure, or the errors of those who send here might reach the peer before its cause.
	}
	if err == nil {
		err = sendWaves(running, stream, tables, waves)
	}
	if exception, ofQuery := errors.AsType[*cherr.Error](err); ofQuery {
		_ = stream.Send(&clusterv1.PinResponse{Exception: cherr.Encode(exception)}) // If this fails, so does receiving.
	} else if open.Err() == nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	<-open.Done()
	return context.Cause(open)
}

// receiveWaves passes on the requests after the first, and returns why the stream ended. At the latest, it does when Serve returns.
func receiveWaves(ctx context.Context, stream PinStream, waves chan<- *clusterv1.Wave) error {
	for {
		req, err := stream.Recv()
		if err != nil {
			return err
		}
		select {
		case waves <- req.Wave:
		case <-ctx.Done():
		}
	}
}

// sendWaves says that this node is ready, and then sends its rows of each wave, until that fails or ctx ends.
func sendWaves(ctx context.Context, stream PinStream, tables *exchange.Tables, waves <-chan *clusterv1.Wave) (err error) {
	var sent *clusterv1.Sent
	for err == nil {
		_ = stream.Send(&clusterv1.PinResponse{Sent: sent}) // If this fails, so does receiving.
		select {
		case wave := <-waves:
			if tables == nil || wave == nil {
				return errors.New("it was asked for an exchange that it does not have")
			}
			sent, err = tables.Send(ctx, wave)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}

// catchUpFunctions gives the engine SQL functions no older than those that another node has planned its query with.
func (s *PinServer) catchUpFunctions(ctx context.Context, req *clusterv1.PinRequest) error {
	if !req.SqlFunctions && !plan.CallsSQLFunctions(req.Snapshots) {
		return nil
	}
	if _, err := s.meta.Current(ctx); err != nil {
		return err
	}
	return s.functions.Sync(ctx, s.meta.Known().Records)
}
