package peers

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// askTimeout bounds a question to all nodes.
const askTimeout = 30 * time.Second

// Local answers for this node, as it would answer another over the network.
type Local interface {
	Queries(context.Context, *clusterv1.QueriesRequest) (*clusterv1.QueriesResponse, error)
	History(context.Context, *clusterv1.HistoryRequest) (*clusterv1.HistoryResponse, error)
	Consumers(context.Context, *clusterv1.ConsumersRequest) (*clusterv1.ConsumersResponse, error)
	Kill(context.Context, *clusterv1.KillRequest) (*clusterv1.KillResponse, error)
}

// Cluster asks every node at once, this one included. If another node does not answer, a method returns an error that names it,
// together with what the rest have said. It is safe for concurrent use.
type Cluster struct {
	// Node is this node's id.
	Node  string
	Local Local
	Meta  *meta.Client
	Pool  *Pool
}

// Queries lists the statements of all nodes, each with what it has scanned on any of them.
func (c *Cluster) Queries(ctx context.Context, req *clusterv1.QueriesRequest) ([]*clusterv1.Query, error) {
	all, err := c.Local.Queries(ctx, req)
	if err != nil {
		return nil, err
	}
	replies, err := askOthers(ctx, c, func(ctx context.Context, _ string, peer client) (*clusterv1.QueriesResponse, error) {
		return peer.Queries(ctx, req)
	})
	for _, reply := range replies {
		all.Queries = append(all.Queries, reply.Queries...)
		all.Scans = append(all.Scans, reply.Scans...)
	}
	activity.AddScans(all.Queries, all.Scans)
	return all.Queries, err
}

// History lists the samples that all nodes have taken of their own figures.
func (c *Cluster) History(ctx context.Context, req *clusterv1.HistoryRequest) ([]*clusterv1.Sample, error) {
	own, err := c.Local.History(ctx, req)
	if err != nil {
		return nil, err
	}
	lists, err := askOthers(ctx, c, func(ctx context.Context, _ string, peer client) ([]*clusterv1.Sample, error) {
		reply, err := peer.History(ctx, req)
		return reply.GetSamples(), err
	})
	return append(own.Samples, slices.Concat(lists...)...), err
}

// Consumers lists what all nodes read from Kafka.
func (c *Cluster) Consumers(ctx context.Context, req *clusterv1.ConsumersRequest) ([]*clusterv1.Consumption, error) {
	own, err := c.Local.Consumers(ctx, req)
	if err != nil {
		return nil, err
	}
	lists, err := askOthers(ctx, c, func(ctx context.Context, _ string, peer client) ([]*clusterv1.Consumption, error) {
		reply, err := peer.Consumers(ctx, req)
		return reply.GetList(), err
	})
	return append(own.List, slices.Concat(lists...)...), err
}

// Kill cancels statements. byNode has their ids under that of the node that runs them. With wait, it returns once they have ended.
func (c *Cluster) Kill(ctx context.Context, byNode map[string][]string, wait bool) error {
	if _, err := c.Local.Kill(ctx, &clusterv1.KillRequest{Ids: byNode[c.Node], Wait: wait}); err != nil {
		return err
	}
	_, err := askOthers(ctx, c, func(ctx context.Context, node string, peer client) (*clusterv1.KillResponse, error) {
		if len(byNode[node]) == 0 {
			return &clusterv1.KillResponse{}, nil
		}
		return peer.Kill(ctx, &clusterv1.KillRequest{Ids: byNode[node], Wait: wait})
	})
	return err
}

type client = clusterv1.PeerServiceClient

// askOthers calls ask for every other member at once, and returns the replies of those that answer.
func askOthers[T any](ctx context.Context, c *Cluster, ask func(ctx context.Context, node string, peer client) (T, error)) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var g errgroup.Group
	var mu sync.Mutex
	var replies []T
	for _, m := range c.Meta.Placement.Get().Members {
		if m.Id == c.Node {
			continue
		}
		g.Go(func() error {
			peer, err := c.Pool.Client(m)
			if err != nil {
				return NoAnswer(m.Id, err)
			}
			reply, err := ask(ctx, m.Id, peer)
			if err != nil {
				return NoAnswer(m.Id, err)
			}
			mu.Lock()
			defer mu.Unlock()
			replies = append(replies, reply)
			return nil
		})
	}
	err := g.Wait()
	return replies, err
}

// NoAnswer is the error that a user gets when a call to a node has failed.
func NoAnswer(node string, err error) error {
	return cherr.New(cherr.NetworkError, "Node %s does not answer: %s", node, status.Convert(err).Message())
}
