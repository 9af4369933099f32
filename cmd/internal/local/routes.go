package local

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/net/proxy"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// routes keeps the proxies' targets, the default group, in step with metad. While metad is away, the last ones stay.
type routes struct {
	http, native *proxy.Nodes
	status       atomic.Pointer[adminv1.ClusterStatus] // nil until metad has answered

	mu sync.Mutex
	// unready has the HTTP addresses of the nodes that say so themselves, which metad does not know.
	unready map[string]bool
}

// follow watches metad and the nodes until ctx ends.
func (r *routes) follow(ctx context.Context, admin adminv1.AdminServiceClient) {
	var probing sync.WaitGroup
	defer probing.Wait()
	probing.Go(func() { r.probe(ctx) })
	for {
		stream, err := admin.Watch(ctx, &adminv1.WatchRequest{}, grpc.WaitForReady(true))
		for err == nil {
			var resp *adminv1.WatchResponse
			if resp, err = stream.Recv(); err == nil {
				r.set(resp.GetStatus())
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (r *routes) set(status *adminv1.ClusterStatus) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.route(status)
}

// setUnready notes which nodes fail their /ping.
func (r *routes) setUnready(addrs map[string]bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !maps.Equal(addrs, r.unready) {
		r.unready = addrs
		r.route(r.status.Load())
	}
}

// route sets the proxies' targets. The caller holds r.mu.
func (r *routes) route(status *adminv1.ClusterStatus) {
	var http, native []proxy.Target
	for _, n := range status.GetNodes() {
		if model.Group(n) != model.DefaultGroup {
			continue
		}
		ready := n.GetState() == adminv1.NodeState_NODE_STATE_READY && !r.unready[n.GetHttp()]
		http = append(http, proxy.Target{Addr: n.GetHttp(), Ready: ready})
		native = append(native, proxy.Target{Addr: n.GetNative(), Ready: ready})
	}
	r.http.Set(http)
	r.native.Set(native)
	r.status.Store(status)
}

// checkMembers tells whether all of our processes are ready members, and how many members are not ours.
// It compares process ids because metad still lists, for a while, the nodes of a cluster that was killed.
func checkMembers(status *adminv1.ClusterStatus, pids map[string]int) (allReady bool, foreign int) {
	ready := 0
	for _, n := range status.GetNodes() {
		if pid := pids[n.GetId()]; pid == 0 || pid != int(n.GetPid()) {
			foreign++
		} else if n.GetState() == adminv1.NodeState_NODE_STATE_READY {
			ready++
		}
	}
	return ready == len(pids), foreign
}
