package compute

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/tunnel"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
)

// startEngine runs an engine on loopback, and connects it with other nodes' for as long as alive lasts.
func (n *node) startEngine(alive context.Context, entrances *tunnel.Entrances, cfg engine.Config) (*engine.Engine, error) {
	cfg.Host, cfg.Route = "127.0.0.1", entrances.Route
	// In a plain cluster on one machine, engines reach each other without help.
	if peer := n.self.Get().Peer; n.tls != nil || n.cfg.Advertise != "" || !rpc.IsLoopback(peer) {
		cfg.ID = tunnel.NewID(peer)
	}
	e, err := engine.Start(alive, cfg)
	if err != nil {
		return nil, err
	}
	n.exit.SetEngine(alive, e.ID(), e.Native)
	return e, nil
}
