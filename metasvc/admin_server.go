package metasvc

import (
	"context"
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/watched"
	"github.com/tidehouse/tidehouse/metasvc/internal/roster"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const maxNodes = 1024

// adminServer answers operators. Its unary handlers run only within a term; see service.dispatch.
type adminServer struct {
	adminv1.UnimplementedAdminServiceServer
	*service

	// resizing orders the requests to the scaler, so that targets has the last one's for each group.
	resizing sync.Mutex
	targets  watched.Value[map[string]int]
}

// aimAt notes a group's size to be; -1 ends any wait for one. The caller holds resizing.
func (a *adminServer) aimAt(group string, nodes int) {
	targets := map[string]int{}
	maps.Copy(targets, a.targets.Get())
	targets[group] = nodes
	a.targets.Set(targets)
}

func (a *adminServer) Status(ctx context.Context, _ *adminv1.StatusRequest) (*adminv1.StatusResponse, error) {
	s, err := a.fullStatus(ctx, termOf(ctx))
	return &adminv1.StatusResponse{Status: s}, err
}

func (a *adminServer) BucketMap(ctx context.Context, req *adminv1.BucketMapRequest) (*adminv1.BucketMapResponse, error) {
	t := termOf(ctx)
	if err := t.confirm(ctx); err != nil {
		return nil, err
	}
	if err := t.change(nil); err != nil { // A table made a moment ago may need a new map.
		return nil, err
	}
	p := t.view.Get().placement
	resp := &adminv1.BucketMapResponse{Epoch: p.Epoch}
	for _, m := range p.Maps {
		if model.Group(m) == model.Group(req) {
			resp.Maps = append(resp.Maps, &adminv1.BucketMap{Buckets: uint32(len(m.Owners)), Owners: m.Owners})
		}
	}
	return resp, nil
}

func (a *adminServer) Scale(ctx context.Context, req *adminv1.ScaleRequest) (*adminv1.ScaleResponse, error) {
	t, n, group := termOf(ctx), int(req.Nodes), model.Group(req)
	if n < 1 && req.Group == "" || n > maxNodes {
		return nil, status.Errorf(codes.InvalidArgument, "the number of nodes must be from 1 to %d, or 0 for a group that is named", maxNodes)
	}
	if err := model.CheckGroup(group); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if a.scaler == nil {
		return nil, status.Error(codes.FailedPrecondition, "this metad has no scaler: start more computed processes, or drain some")
	}
	a.resizing.Lock()
	_, err := a.scaler.Resize(ctx, &clusterv1.ResizeRequest{Nodes: req.Nodes, Group: group, ReadOnly: req.ReadOnly})
	if err == nil {
		a.aimAt(group, n)
	}
	a.resizing.Unlock()
	for err == nil {
		v, placed := t.view.Watch()
		targets, retargeted := a.targets.Watch()
		if targets[group] != n {
			return nil, status.Error(codes.Aborted, "a later request has changed the number of nodes")
		}
		if !slices.Contains(v.unsettled, group) && len(model.Members(v.placement, group)) == n {
			return &adminv1.ScaleResponse{Status: t.describe(t.version.Get().Number, v.placement)}, nil
		}
		select {
		case <-placed:
		case <-retargeted:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return nil, err
}

func (a *adminServer) Drain(ctx context.Context, req *adminv1.DrainRequest) (*adminv1.DrainResponse, error) {
	t := termOf(ctx)
	started, err := a.beginDrain(ctx, t, req.NodeId)
	if err != nil {
		return nil, err
	}
	_, err = t.view.Await(ctx, func(v view) bool {
		return !slices.ContainsFunc(v.placement.Members, func(m *storev1.Member) bool { return m.Id == req.NodeId && m.Started == started })
	})
	return &adminv1.DrainResponse{Status: t.status()}, err
}

// beginDrain marks a node as draining and returns when its process started.
func (a *adminServer) beginDrain(ctx context.Context, t *term, id string) (int64, error) {
	a.resizing.Lock()
	defer a.resizing.Unlock()
	members := t.view.Get().placement.Members
	i := slices.IndexFunc(members, func(m *storev1.Member) bool { return m.Id == id })
	if i < 0 {
		return 0, status.Errorf(codes.NotFound, "there is no node %q", id)
	}
	group := model.Group(members[i])
	if !slices.ContainsFunc(members, func(m *storev1.Member) bool { return m.Id != id && model.Group(m) == group && model.Ready(m) }) {
		return 0, status.Errorf(codes.FailedPrecondition, "no other node is ready to take the buckets of %s", id)
	}
	if a.scaler != nil {
		if _, err := a.scaler.Retire(ctx, &clusterv1.RetireRequest{NodeId: id}); err != nil {
			return 0, err
		}
		a.aimAt(group, -1)
	}
	return members[i].Started, t.change(func(r *roster.Roster) error { r.Drain(id); return nil })
}

func (a *adminServer) Watch(req *adminv1.WatchRequest, stream grpc.ServerStreamingServer[adminv1.WatchResponse]) error {
	r, ctx, cancel, err := a.resolve(stream.Context())
	if err != nil {
		return err
	}
	defer cancel()
	if r.term == nil {
		return asStatus(stream.Context(), relayWatch(ctx, r.leader, req, stream))
	}
	for {
		version, committed := r.term.version.Watch()
		v, placed := r.term.view.Watch()
		if err := stream.Send(&adminv1.WatchResponse{Status: r.term.describe(version.Number, v.placement)}); err != nil {
			return err
		}
		select {
		case <-committed:
		case <-placed:
		case <-ctx.Done():
			return asStatus(stream.Context(), ctx.Err())
		}
	}
}

func relayWatch(ctx context.Context, leader *grpc.ClientConn, req *adminv1.WatchRequest, out grpc.ServerStreamingServer[adminv1.WatchResponse]) error {
	in, err := adminv1.NewAdminServiceClient(leader).Watch(ctx, req)
	for err == nil {
		var resp *adminv1.WatchResponse
		if resp, err = in.Recv(); err == nil {
			err = out.Send(resp)
		}
	}
	return err
}

func (t *term) status() *adminv1.ClusterStatus {
	return t.describe(t.version.Get().Number, t.view.Get().placement)
}

var nodeStates = map[storev1.MemberState]adminv1.NodeState{
	storev1.MemberState_MEMBER_STATE_JOINING:  adminv1.NodeState_NODE_STATE_JOINING,
	storev1.MemberState_MEMBER_STATE_READY:    adminv1.NodeState_NODE_STATE_READY,
	storev1.MemberState_MEMBER_STATE_DRAINING: adminv1.NodeState_NODE_STATE_DRAINING,
}

func (t *term) describe(version uint64, p *storev1.Placement) *adminv1.ClusterStatus {
	var loads map[string]*clusterv1.Load
	s := &adminv1.ClusterStatus{Version: version, Epoch: p.Epoch}
	t.inspect(func(r *roster.Roster) { loads, s.Format = r.Loads(), r.Format })
	owned := map[string]uint32{}
	for _, m := range p.Maps {
		if len(m.Owners) == layout.DefaultBuckets {
			for _, id := range m.Owners {
				owned[id]++
			}
		}
	}
	for _, m := range p.Members {
		load := loads[m.Id]
		s.Nodes = append(s.Nodes, &adminv1.Node{
			Id: m.Id, State: nodeStates[m.State], Pid: m.Pid, Http: m.Http, Native: m.Native, Buckets: owned[m.Id],
			Group: model.Group(m), ReadOnly: m.ReadOnly, Benched: m.Benched, Build: m.Build, NewestFormat: m.NewestFormat,
			Load: &adminv1.Load{Running: load.GetRunning(), Queued: load.GetQueued(), KafkaLag: load.GetKafkaLag()},
		})
	}
	return s
}
