package exec

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/read/functions"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan"
	"github.com/tidehouse/tidehouse/compute/internal/read/snapshot"
	"github.com/tidehouse/tidehouse/internal/tasks"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// PinStream is a peer's request for pins, which last until it closes the stream.
type PinStream = grpc.BidiStreamingServer[clusterv1.PinRequest, clusterv1.PinResponse]

var errEngineStopped = status.Error(codes.Unavailable, "its engine has stopped")

// PinServer is one engine's part in the queries that other nodes spread. It is safe for concurrent use.
type PinServer struct {
	engineID  string
	meta      *meta.Client
	functions *functions.Registry
	snapshots *snapshot.Registry
	// receivers wait for peers to close their streams. Its context ends with the engine.
	receivers *tasks.Group
}

// NewPinServer returns the server for an engine that runs until alive ends. The caller closes it.
func NewPinServer(alive context.Context, engineID string, c *meta.Client, f *functions.Registry, s *snapshot.Registry) *PinServer {
	return &PinServer{engineID: engineID, meta: c, functions: f, snapshots: s, receivers: tasks.NewGroup(alive)}
}

// Close makes Serve end the streams whose snapshots are pinned, and waits until nothing reads from those any more.
func (s *PinServer) Close() { s.receivers.Close() }

// Serve pins the snapshots that another node asks for, until it is done with them or the engine stops.
func (s *PinServer) Serve(stream PinStream) error {
	req, err := stream.Recv()
	if err != nil {
		return err
	}
	if req.Engine != s.engineID {
		return status.Error(codes.Unavailable, "its engine has been restarted")
	}
	if err := s.catchUpFunctions(stream.Context(), req.Snapshots); err != nil {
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
	if err := stream.Send(&clusterv1.PinResponse{}); err != nil {
		return err
	}
	if err := s.awaitClose(stream); !errors.Is(err, io.EOF) {
		return err
	}
	end = snapshot.Pin.Release
	return nil
}

// awaitClose returns io.EOF once the peer has closed the stream in good order.
func (s *PinServer) awaitClose(stream PinStream) error {
	received := make(chan error, 1)
	s.receivers.Go(func(context.Context) {
		_, err := stream.Recv() // At the latest, it ends when Serve returns.
		received <- err
	})
	select {
	case err := <-received:
		return err
	case <-s.receivers.Context().Done():
		return errEngineStopped
	}
}

// catchUpFunctions gives the engine SQL functions no older than those that another node has named these snapshots by.
func (s *PinServer) catchUpFunctions(ctx context.Context, snapshots []*clusterv1.Snapshot) error {
	if !plan.CallsSQLFunctions(snapshots) {
		return nil
	}
	if _, err := s.meta.Current(ctx); err != nil {
		return err
	}
	return s.functions.Sync(ctx, s.meta.Known().Records)
}
