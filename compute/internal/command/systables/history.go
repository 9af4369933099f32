package systables

import (
	"context"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// figures yields the name and value of each of a sample's counts and levels, which may be absent.
func figures(s *clusterv1.Sample) iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		for _, message := range []proto.Message{s.GetCounts(), s.GetLevels()} {
			m := message.ProtoReflect()
			for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
				if !yield(string(fields.Get(i).Name()), m.Get(fields.Get(i)).Uint()) {
					return
				}
			}
		}
	}
}

var historyColumns = func() string {
	columns := "node String, compute_group String, millis Int64 EPHEMERAL, " +
		"event_time DateTime DEFAULT intDiv(millis, 1000), seconds Float64"
	for name := range figures(nil) {
		columns += ", " + name + " UInt64"
	}
	return columns
}()

// history returns all nodes' samples. It needs a grant, since the figures are those of everybody's work.
func (r request) history(ctx context.Context, req *clusterv1.HistoryRequest) ([]*clusterv1.Sample, error) {
	if err := r.Caller.Need(auth.Select, model.SystemDatabase, "node_history"); err != nil {
		return nil, err
	}
	return r.Peers.History(ctx, req)
}

func nodeHistory(ctx context.Context, r request, add func(...any)) error {
	samples, err := r.history(ctx, &clusterv1.HistoryRequest{})
	for _, s := range samples {
		row := []any{s.Node, s.Group, s.UnixMillis, float64(s.Millis) / 1000}
		for _, value := range figures(s) {
			row = append(row, value)
		}
		add(row...)
	}
	return err
}
