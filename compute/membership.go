package compute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	heartbeatEvery = 250 * time.Millisecond
	// farewellTimeout bounds each wait for metad while the node leaves.
	farewellTimeout = 2 * time.Second
)

func (n *node) heartbeat(ctx context.Context, leaving bool) ([]byte, error) {
	req := &clusterv1.HeartbeatRequest{Member: n.self.Get(), LoadedEpoch: n.loaded.Get(), PreparedEpoch: n.prepared.Get(), Load: n.load(), Leaving: leaving}
	req.FailedDeletions = n.meta.FailedDeletions.Load()
	if b := n.backend.Get(); b != nil {
		req.Merges = b.rewriter.Running()
	}
	return n.meta.Heartbeat(ctx, req)
}

// join enters the cluster and returns the engines' key. It makes sure that the node's S3 prefix is the
// cluster's, or it would commit parts that no other node can find.
func (n *node) join(ctx context.Context) ([]byte, error) {
	if _, err := n.meta.Current(ctx); err != nil {
		return nil, fmt.Errorf("join the cluster: %w%s", err, n.tls.Advice(err.Error(), "--tls-cert and --tls-key"))
	}
	id := &storev1.Identity{}
	if err := n.store.Read(ctx, layout.Identity, id); err != nil {
		return nil, fmt.Errorf("the S3 URL must be the same as metad's: %w", err)
	}
	if id.ClusterId != n.meta.ClusterID() {
		return nil, fmt.Errorf("%s holds another cluster than the one that metad serves", n.store)
	}
	return n.heartbeat(ctx, false)
}

// leave says goodbye, so that the others need not wait for the silence.
func (n *node) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, farewellTimeout)
	defer cancel()
	_, _ = n.heartbeat(ctx, true)
}

// update changes what the node says of itself, and tells metad at once.
func (n *node) update(change func(*storev1.Member)) {
	n.self.Update(func(m *storev1.Member) *storev1.Member {
		m = proto.CloneOf(m)
		change(m)
		return m
	})
	n.pokeHeartbeat()
}

func (n *node) pokeHeartbeat() {
	select {
	case n.poke <- struct{}{}:
	default:
	}
}

func (n *node) heartbeatLoop(ctx context.Context) error {
	for {
		select {
		case <-time.After(heartbeatEvery):
		case <-n.poke:
		case <-ctx.Done():
			return nil
		}
		_, err := n.heartbeat(ctx, false)
		if code := status.Code(err); code == codes.AlreadyExists || code == codes.FailedPrecondition || errors.Is(err, meta.ErrOtherCluster) {
			return errors.New(status.Convert(err).Message())
		}
		if err != nil && ctx.Err() == nil {
			n.log.Warn("cannot send a heartbeat", "error", err)
		}
	}
}

// placementLoop gets ready for the buckets that each new placement promises the node, and loads those that it gives it.
// Queries do not wait for it: they load what they lack themselves.
func (n *node) placementLoop(ctx context.Context) error {
	for {
		p, err := n.meta.Placement.Await(ctx, func(p *storev1.Placement) bool { return p.Epoch != n.loaded.Get() })
		if err != nil {
			return err
		}
		if p.Epoch != n.prepared.Get() {
			n.prepare(ctx, p)
			n.prepared.Set(p.Epoch)
			n.pokeHeartbeat()
		}
		if err := n.meta.LoadOwned(ctx, p, n.cfg.ID); err != nil {
			if !watched.Receive(ctx, time.After(heartbeatEvery)) {
				return ctx.Err()
			}
			n.log.Warn("cannot load buckets", "error", err)
			continue
		}
		n.loaded.Set(p.Epoch)
		n.pokeHeartbeat()
	}
}

// peersLoop closes the connections to nodes that have gone, which fails whatever waits on a frozen one.
func (n *node) peersLoop(ctx context.Context) error {
	for {
		p, changed := n.meta.Placement.Watch()
		if n.peers.Keep(p.Members); !watched.Receive(ctx, changed) {
			return nil
		}
	}
}

// state is the later of what the node has said of itself and what a placement says of this process. It is metad
// that finds a node ready, as it gives it buckets.
func (n *node) state(p *storev1.Placement) storev1.MemberState {
	self, m := n.self.Get(), meta.Member(p, n.cfg.ID)
	if m.GetStarted() != self.Started {
		return self.State
	}
	return max(self.State, m.State)
}

// draining reports whether a placement shows this process as leaving.
func (n *node) draining(p *storev1.Placement) bool {
	m := meta.Member(p, n.cfg.ID)
	return m.GetStarted() == n.self.Get().Started && m.GetState() == storev1.MemberState_MEMBER_STATE_DRAINING
}

// awaitDrain follows the placement until the node is to leave in good order, or reports false if it has failed.
func (n *node) awaitDrain(alive, stop context.Context) bool {
	for {
		p, changed := n.meta.Placement.Watch()
		if n.draining(p) {
			return true
		}
		if state := n.state(p); state != n.self.Get().State { // So that it is still ready if it is dropped for a while.
			n.update(func(m *storev1.Member) { m.State = state })
		}
		select {
		case <-changed:
		case <-stop.Done():
			return true
		case <-alive.Done():
			return false
		}
	}
}

// announceDrain returns once no more statements are on their way to it.
func (n *node) announceDrain(ctx context.Context) {
	n.log.Info("draining")
	n.update(func(m *storev1.Member) { m.State = storev1.MemberState_MEMBER_STATE_DRAINING })
	wait, cancel := context.WithTimeout(ctx, farewellTimeout)
	defer cancel()
	_, _ = n.meta.Placement.Await(wait, n.draining)
	watched.Receive(ctx, time.After(max(lingerFor, n.cfg.Linger)))
}

// awaitHandover returns once the node has no buckets. It goes on scanning them while their next owners warm up.
func (n *node) awaitHandover(ctx context.Context) {
	_, _ = n.meta.Placement.Await(ctx, func(p *storev1.Placement) bool {
		return !n.draining(p) || !slices.ContainsFunc(p.Maps, func(m *storev1.Owners) bool { return slices.Contains(m.Owners, n.cfg.ID) })
	})
}
