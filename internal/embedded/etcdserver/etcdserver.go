// Package etcdserver runs a one-member etcd for a local cluster.
package etcdserver

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
)

// Config says where etcd keeps its data and listens. The addresses may differ from one run to the next.
type Config struct {
	Dir    string
	Listen string // host:port for clients
	Peer   string // host:port for other members; etcd needs one even when alone, but nothing listens there
	Token  string // if set, what clients must present
	// Exposed lets Listen be any address, if there is a Token. It is for a development cluster's own network.
	Exposed bool
}

// Run serves until ctx ends. It has no TLS, so it refuses any address but loopback unless it is Exposed.
func Run(ctx context.Context, cfg Config) error {
	if cfg.Exposed && cfg.Token == "" {
		return errors.New("an exposed etcd needs a token: set " + rpc.EtcdTokenEnv)
	}
	for _, addr := range []string{cfg.Listen, cfg.Peer} {
		if !rpc.IsLoopback(addr) && !cfg.Exposed {
			return fmt.Errorf("%q is not a loopback host:port", addr)
		}
	}
	etcd, err := embed.StartEtcd(cfg.embedded())
	if err != nil {
		return fmt.Errorf("start in %s: %w", cfg.Dir, err)
	}
	defer etcd.Close()
	select {
	case <-ctx.Done():
		return nil
	case err := <-etcd.Err():
		return fmt.Errorf("serve: %w", err)
	case <-etcd.Server.StopNotify():
		return errors.New("the server stopped by itself")
	}
}

func (cfg Config) embedded() *embed.Config {
	client := []url.URL{{Scheme: "http", Host: cfg.Listen}}
	peer := []url.URL{{Scheme: "http", Host: cfg.Peer}}
	c := embed.NewConfig()
	c.Dir = cfg.Dir
	c.ListenClientUrls, c.AdvertiseClientUrls = client, client
	c.ListenPeerUrls, c.AdvertisePeerUrls = nil, peer // That port would take Raft messages from anyone.
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	c.LogLevel = "error"
	c.AutoCompactionMode, c.AutoCompactionRetention = embed.CompactorModePeriodic, "5m"
	// A lone member cannot lose an election, so a short timeout only makes it start sooner.
	c.TickMs, c.ElectionMs = 40, 200
	// The JSON gateway would let any web page that the user opens write to the catalog.
	c.EnableGRPCGateway = false
	if !cfg.Exposed { // Nor may one that has pointed its own name here read the metrics.
		c.HostWhitelist = map[string]struct{}{"localhost": {}, client[0].Hostname(): {}}
	}
	c.GRPCAdditionalServerOptions = rpc.ServerWindows
	if cfg.Token != "" {
		c.GRPCAdditionalServerOptions = slices.Concat(rpc.ServerWindows, rpc.Guard(cfg.checkToken))
	}
	return c
}

// checkToken stands in for etcd's own users, which are kept in its data and can be made only once it is serving.
func (cfg Config) checkToken(ctx context.Context, _ string) error {
	if secret.Among(metadata.ValueFromIncomingContext(ctx, rpctypes.TokenFieldNameGRPC), cfg.Token) {
		return nil
	}
	return status.Error(codes.Unauthenticated, "wrong or missing token: set "+rpc.EtcdTokenEnv)
}
