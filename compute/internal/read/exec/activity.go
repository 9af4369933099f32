package exec

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// askTimeout bounds a question to all nodes about their statements.
const askTimeout = 30 * time.Second

// Queries lists this node's statements, the running ones with the progress that the engine reports.
func (r *Runner) Queries(ctx context.Context, req *clusterv1.QueriesRequest) (*clusterv1.QueriesResponse, error) {
	list := r.Activity.List(req)
	rows, err := engine.Select[struct {
		ID           string `ch:"query_id"`
		ReadRows     uint64 `ch:"read_rows"`
		ReadBytes    uint64 `ch:"read_bytes"`
		WrittenRows  uint64 `ch:"written_rows"`
		WrittenBytes uint64 `ch:"written_bytes"`
		TotalRows    uint64 `ch:"total_rows_approx"`
		Memory       int64  `ch:"memory_usage"`
	}](ctx, r.Engine, "SELECT query_id, read_rows, read_bytes, written_rows, written_bytes, total_rows_approx, memory_usage FROM system.processes")
	for _, row := range rows {
		if i := slices.IndexFunc(list, func(q *clusterv1.Query) bool { return !q.Ended && q.Id == row.ID }); i >= 0 {
			q := list[i]
			q.ReadRows, q.ReadBytes, q.WrittenRows, q.WrittenBytes = row.ReadRows, row.ReadBytes, row.WrittenRows, row.WrittenBytes
			q.TotalRows, q.MemoryBytes = row.TotalRows, uint64(max(row.Memory, 0))
		}
	}
	resp := &clusterv1.QueriesResponse{Queries: list}
	if err == nil && req.Ended { // After the list, so that none of those has yet to end in the engine.
		resp.Scans, err = r.Engine.Scans(ctx)
	}
	for _, s := range resp.Scans {
		s.QueryId = activity.Text(s.QueryId)
	}
	return resp, err
}

// ClusterQueries is Queries on every node. It fails if one does not answer.
func (r *Runner) ClusterQueries(ctx context.Context, req *clusterv1.QueriesRequest) ([]*clusterv1.Query, error) {
	own, err := r.Queries(ctx, req)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = r.eachPeer(ctx, func(ctx context.Context, _ string, peer clusterv1.PeerServiceClient) error {
		resp, err := peer.Queries(ctx, req)
		mu.Lock()
		defer mu.Unlock()
		own.Queries = append(own.Queries, resp.GetQueries()...)
		own.Scans = append(own.Scans, resp.GetScans()...)
		return err
	})
	activity.AddScans(own.Queries, own.Scans)
	return own.Queries, err
}

// clusterHistory lists every node's samples. It fails if one does not answer.
func (r *Runner) clusterHistory(ctx context.Context, req *clusterv1.HistoryRequest) ([]*clusterv1.Sample, error) {
	var mu sync.Mutex
	list := r.History(ctx, req)
	err := r.eachPeer(ctx, func(ctx context.Context, _ string, peer clusterv1.PeerServiceClient) error {
		resp, err := peer.History(ctx, req)
		mu.Lock()
		defer mu.Unlock()
		list = append(list, resp.GetSamples()...)
		return err
	})
	return list, err
}

// clusterConsumers lists what every node reads from Kafka. It fails if one does not answer.
func (r *Runner) clusterConsumers(ctx context.Context, req *clusterv1.ConsumersRequest) ([]*clusterv1.Consumption, error) {
	var mu sync.Mutex
	list := r.Consumers.List(req)
	err := r.eachPeer(ctx, func(ctx context.Context, _ string, peer clusterv1.PeerServiceClient) error {
		resp, err := peer.Consumers(ctx, req)
		mu.Lock()
		defer mu.Unlock()
		list = append(list, resp.GetList()...)
		return err
	})
	return list, err
}

// Kill cancels statements, given by the id of the node that runs them.
func (r *Runner) Kill(ctx context.Context, byNode map[string][]string, wait bool) error {
	if err := r.Activity.Kill(ctx, &clusterv1.KillRequest{Ids: byNode[r.Node], Wait: wait}); err != nil {
		return err
	}
	return r.eachPeer(ctx, func(ctx context.Context, node string, peer clusterv1.PeerServiceClient) (err error) {
		if len(byNode[node]) > 0 {
			_, err = peer.Kill(ctx, &clusterv1.KillRequest{Ids: byNode[node], Wait: wait})
		}
		return err
	})
}

func (r *Runner) eachPeer(ctx context.Context, ask func(ctx context.Context, node string, peer clusterv1.PeerServiceClient) error) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var g errgroup.Group
	for _, m := range r.Meta.Placement.Get().Members {
		if m.Id == r.Node {
			continue
		}
		g.Go(func() error {
			peer, err := r.Peers.Client(m)
			if err == nil {
				err = ask(ctx, m.Id, peer)
			}
			if err != nil {
				return cherr.New(cherr.NetworkError, "Node %s does not answer: %s", m.Id, status.Convert(err).Message())
			}
			return nil
		})
	}
	return g.Wait()
}
