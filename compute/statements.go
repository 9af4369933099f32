package compute

import (
	"context"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Queries lists this node's statements. While the engine works, the running ones have the progress that it reports.
func (n *node) Queries(ctx context.Context, req *clusterv1.QueriesRequest) (*clusterv1.QueriesResponse, error) {
	resp := &clusterv1.QueriesResponse{Queries: n.activity.List(req)}
	b := n.backend.Get()
	if !b.takesWork() {
		return resp, nil
	}
	running, err := b.engine.Running(ctx)
	if err != nil {
		return nil, err
	}
	for _, p := range running {
		if i := slices.IndexFunc(resp.Queries, func(q *clusterv1.Query) bool { return !q.Ended && q.Id == p.QueryID }); i >= 0 {
			q := resp.Queries[i]
			q.ReadRows, q.ReadBytes, q.WrittenRows, q.WrittenBytes = p.ReadRows, p.ReadBytes, p.WrittenRows, p.WrittenBytes
			q.TotalRows, q.MemoryBytes = p.TotalRows, uint64(max(p.MemoryBytes, 0))
		}
	}
	if req.Ended { // The scans are read after the list, so that every statement that is listed as ended has its own among them.
		resp.Scans, err = b.engine.Scans(ctx)
	}
	for _, s := range resp.Scans {
		s.QueryId = activity.Text(s.QueryId)
	}
	return resp, err
}

// Kill cancels statements of this node's, for a KILL QUERY on any node.
func (n *node) Kill(ctx context.Context, req *clusterv1.KillRequest) (*clusterv1.KillResponse, error) {
	return &clusterv1.KillResponse{}, n.activity.Kill(ctx, req)
}
