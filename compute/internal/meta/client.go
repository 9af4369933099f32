// Package meta is a compute node's view of metad: the catalog's current version, the parts of buckets, and commits.
package meta

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/cache"
	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/internal/layout"
	"github.com/tidehouse/tidehouse/internal/rpc"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// patience is how long a call is retried. It outlasts a change of leader.
	patience = 10 * time.Second
	// attemptTimeout is when a call moves on from a metad that may be frozen.
	attemptTimeout = 3 * time.Second
	// bucketBytes bounds the lists of parts that a node keeps.
	bucketBytes = 64 << 20
)

// ErrOtherCluster means that metad now serves another cluster than the one that the node joined.
var ErrOtherCluster = errors.New("metad serves another cluster than this node joined; restart the node")

// Client talks to any of several metads. It is safe for concurrent use.
type Client struct {
	conns     []*grpc.ClientConn
	preferred atomic.Uint32
	store     layout.Reader

	clusterID atomic.Value // string
	head      watched.Value[*Head]
	// Placement is the newest that metad has sent.
	Placement watched.Value[*storev1.Placement]
	buckets   *cache.Memory[bucketKey, *bucket]

	ticketsMu sync.Mutex
	tickets   map[*Ticket]struct{} // the open ones
}

// Dial returns a client that connects when first used. Manifests are read from store.
func Dial(addrs []string, secret string, store layout.Reader) (*Client, error) {
	if len(addrs) == 0 {
		return nil, errors.New("no metad address is given")
	}
	c := &Client{store: store, tickets: map[*Ticket]struct{}{}, buckets: cache.NewMemory[bucketKey](bucketBytes, (*bucket).size)}
	c.head.Set(&Head{})
	c.Placement.Set(&storev1.Placement{})
	for _, addr := range addrs {
		conn, err := rpc.Dial(addr, secret)
		if err != nil {
			c.Close()
			return nil, err
		}
		c.conns = append(c.conns, conn)
	}
	return c, nil
}

// Close ends the connections.
func (c *Client) Close() {
	for _, conn := range c.conns {
		conn.Close()
	}
}

// Heartbeat reports on the node, and returns the key that its engine shares with the others.
func (c *Client) Heartbeat(ctx context.Context, req *clusterv1.HeartbeatRequest) ([]byte, error) {
	req.KnownEpoch, req.OldestTicket = c.Placement.Get().Epoch, c.oldestTicket()
	resp, err := call(ctx, c, clusterv1.MetaServiceClient.Heartbeat, req)
	if err != nil {
		return nil, err
	}
	return resp.EngineKey, c.learn(resp.ClusterId, resp.Placement)
}

func (c *Client) learn(clusterID string, p *storev1.Placement) error {
	if !c.clusterID.CompareAndSwap(nil, clusterID) && c.clusterID.Load() != clusterID {
		return ErrOtherCluster
	}
	if p != nil {
		c.Placement.Update(func(known *storev1.Placement) *storev1.Placement {
			if p.Epoch > known.Epoch {
				return p
			}
			return known
		})
	}
	return nil
}

// call makes a request, trying each metad in turn for as long as none can serve it.
func call[Req, Resp any](ctx context.Context, c *Client, method func(clusterv1.MetaServiceClient, context.Context, Req, ...grpc.CallOption) (Resp, error), req Req) (Resp, error) {
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		i := c.preferred.Load()
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		resp, err := method(clusterv1.NewMetaServiceClient(c.conns[i]), attempt, req)
		cancel()
		if err != nil && ctx.Err() != nil {
			return resp, context.Cause(ctx)
		}
		if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded {
			return resp, err
		}
		c.preferred.CompareAndSwap(i, (i+1)%uint32(len(c.conns)))
		if time.Now().After(deadline) {
			return resp, cherr.New(cherr.NetworkError, "The metadata service is unavailable: %s", status.Convert(err).Message())
		}
		watched.Receive(ctx, time.After(pause))
	}
}

// ClusterID names the cluster that metad serves, once a call has succeeded.
func (c *Client) ClusterID() string {
	id, _ := c.clusterID.Load().(string)
	return id
}
