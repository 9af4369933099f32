package exec

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// ServePin holds the snapshots that another node asks for, until it is done with them or alive ends.
func (r *Runner) ServePin(alive context.Context, stream grpc.BidiStreamingServer[clusterv1.PinRequest, clusterv1.PinResponse]) error {
	req, err := stream.Recv()
	if err != nil {
		return err
	}
	if req.Engine != r.cfg.Engine.ID() {
		return status.Error(codes.Unavailable, "its engine has been restarted")
	}
	if err := r.catchUpFunctions(stream.Context(), req.Snapshots); err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	end := mount.Pin.Release
	for _, spec := range req.Snapshots {
		pin, err := r.cfg.Mounts.Pin(stream.Context(), spec)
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
