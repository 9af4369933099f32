// Package meta is a compute node's view of metad: the catalog's current version, the parts of buckets, and commits.
package meta

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/tidehouse/tidehouse/cache"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// bucketBytes bounds the lists of parts that a node keeps.
const bucketBytes = 64 << 20

// ErrOtherCluster means that metad now serves another cluster than the one that the node joined.
var ErrOtherCluster = errors.New("metad serves another cluster than this node joined, or a restored one; restart the node")

// Store is the part of objstore.Store that a client uses.
type Store interface {
	layout.Reader
	Delete(ctx context.Context, keys ...string) error
}

// Client talks to any of several metads. It is safe for concurrent use.
type Client struct {
	conns     []*grpc.ClientConn
	preferred atomic.Uint32
	outage    watched.Value[outageState]
	store     Store
	format    *seal.Format

	clusterID atomic.Value // string
	head      watched.Value[*Head]
	announced watched.Value[uint64]
	// Placement is the newest that metad has sent.
	Placement watched.Value[*storev1.Placement]
	// FailedDeletions counts the tickets that have left uncommitted packs behind, for metad to sweep.
	FailedDeletions atomic.Uint64
	buckets         *cache.Memory[bucketKey, *bucket]
	loaded          watched.Value[loaded]

	holdsMu sync.Mutex
	holds   map[*Hold]struct{}
}

// Dial returns a client that connects when first used. Manifests are read from store. It keeps format at the cluster's.
func Dial(addrs []string, s secret.Set, tls *certs.Source, store Store, format *seal.Format) (*Client, error) {
	if len(addrs) == 0 {
		return nil, errors.New("no metad address is given")
	}
	c := &Client{store: store, format: format, holds: map[*Hold]struct{}{}}
	c.buckets = cache.NewMemory[bucketKey](bucketBytes, (*bucket).size)
	c.head.Set(&Head{Records: &Records{}})
	c.Placement.Set(&storev1.Placement{})
	for _, addr := range addrs {
		conn, err := rpc.Dial(addr, s, tls)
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
	req.KnownEpoch, req.Needs = c.Placement.Get().Epoch, c.needs()
	req.OldestNeeded = model.Oldest(req.Needs)
	resp, err := callAs(ctx, c, heartbeatCall, clusterv1.MetaServiceClient.Heartbeat, req)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.notePlacement(resp.ClusterId, resp.Placement), c.raiseFormat(resp.Format)); err != nil {
		return nil, err
	}
	if resp.Version > c.head.Get().Version {
		c.announced.Set(resp.Version)
	}
	return resp.EngineKey, nil
}

// Follow keeps Known up with the versions that heartbeats announce, until ctx ends.
func (c *Client) Follow(ctx context.Context) {
	for {
		_, announced := c.announced.Watch()
		if c.announced.Get() > c.head.Get().Version {
			_, _ = c.Current(ctx) // After a failure, the next heartbeat announces it again.
		}
		if !watched.Receive(ctx, announced) {
			return
		}
	}
}

// Merges lists what the cluster's nodes are rewriting.
func (c *Client) Merges(ctx context.Context) ([]*clusterv1.Merge, error) {
	resp, err := call(ctx, c, clusterv1.MetaServiceClient.Merges, &clusterv1.MergesRequest{})
	return resp.GetMerges(), err
}

// notePlacement keeps the placement in a reply, which may be nil, if it is the newest. It fails for a reply from another cluster.
func (c *Client) notePlacement(clusterID string, p *storev1.Placement) error {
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

// Format is the stored format that the cluster has agreed on, as far as this node knows. It only rises.
func (c *Client) Format() uint32 { return c.format.Get() }

// raiseFormat makes the node write the cluster's format, unless it is too old for that.
func (c *Client) raiseFormat(format uint32) error {
	err := seal.Admit(seal.Newest, format)
	if err == nil {
		c.format.Raise(format)
	}
	return err
}

// ClusterID names the cluster that metad serves, once a call has succeeded.
func (c *Client) ClusterID() string {
	incarnation, _ := c.clusterID.Load().(string)
	id, _, _ := strings.Cut(incarnation, "/")
	return id
}
