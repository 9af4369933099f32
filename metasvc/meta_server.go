package metasvc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	"github.com/tidehouse/tidehouse/metasvc/internal/roster"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// holdLimit is how long one Commit call waits for the archive before it tells the node why.
const holdLimit = 2 * time.Second

// metaServer answers compute nodes. Its handlers run only within a term; see service.dispatch.
type metaServer struct {
	clusterv1.UnimplementedMetaServiceServer
}

func (metaServer) Heartbeat(ctx context.Context, req *clusterv1.HeartbeatRequest) (*clusterv1.HeartbeatResponse, error) {
	if req.Member.GetId() == "" {
		return nil, status.Error(codes.InvalidArgument, "a heartbeat needs a node id")
	}
	t := termOf(ctx)
	err := t.change(func(r *roster.Roster) error { return r.Heartbeat(req) })
	if errors.Is(err, roster.ErrSuperseded) {
		return nil, status.Error(codes.AlreadyExists, err.Error())
	}
	if errors.Is(err, seal.ErrNewer) {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	if err != nil {
		return nil, err
	}
	return &clusterv1.HeartbeatResponse{
		ClusterId: t.incarnation(), EngineKey: t.journal.Identity.EngineKey, Placement: t.placementAfter(req.KnownEpoch), Version: t.version.Get().Number,
		Format: t.etcd.Format.Get(),
	}, nil
}

func (metaServer) NextPlacement(ctx context.Context, req *clusterv1.NextPlacementRequest) (*clusterv1.NextPlacementResponse, error) {
	t := termOf(ctx)
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = t.view.Await(ctx, func(v view) bool { return v.placement.Epoch > req.KnownEpoch })
	return &clusterv1.NextPlacementResponse{ClusterId: t.incarnation(), Placement: t.placementAfter(req.KnownEpoch)}, nil
}

// incarnation names the cluster to its nodes. A restore changes it, since what they know may have been lost.
func (t *term) incarnation() string {
	return fmt.Sprintf("%s/%d", t.journal.Identity.ClusterId, t.journal.Identity.Restored)
}

func (metaServer) Merges(ctx context.Context, _ *clusterv1.MergesRequest) (*clusterv1.MergesResponse, error) {
	resp := &clusterv1.MergesResponse{}
	termOf(ctx).inspect(func(r *roster.Roster) { resp.Merges = r.Merges() })
	return resp, nil
}

func (metaServer) Past(ctx context.Context, req *clusterv1.PastRequest) (*clusterv1.PastResponse, error) {
	t := termOf(ctx)
	if err := t.confirm(ctx); err != nil {
		return nil, err
	}
	h, err := t.hold(func(v *catalog.Version) (uint64, bool) {
		switch moment := req.Moment.(type) {
		case *clusterv1.PastRequest_UnixMillis:
			return v.At(moment.UnixMillis)
		case *clusterv1.PastRequest_BeforeDrop:
			return v.BeforeDrop(moment.BeforeDrop.Database, moment.BeforeDrop.Name)
		}
		return req.GetVersion(), true
	})
	if err != nil {
		return nil, err
	}
	time.AfterFunc(2*silenceLimit, h.release)                                       // By then the node's heartbeats hold it, or the node is no member.
	past := credential.Decrypt(t.journal.Keyring().Keys, h.catalog.Past(h.version)) // A key may have come since they were loaded.
	past.ClusterId = t.incarnation()
	return &clusterv1.PastResponse{Catalog: past, LastNames: h.catalog.LastNames(h.version)}, nil
}

func (metaServer) Current(ctx context.Context, req *clusterv1.CurrentRequest) (*clusterv1.CurrentResponse, error) {
	t := termOf(ctx)
	if err := t.confirm(ctx); err != nil {
		return nil, err
	}
	v := t.version.Get()
	if req.KnownVersion > v.Number {
		return nil, status.Errorf(codes.FailedPrecondition, "the node has seen version %d, but metad is at %d: was etcd replaced?", req.KnownVersion, v.Number)
	}
	if err := t.cover(v); err != nil {
		return nil, err
	}
	resp := v.Since(req.KnownVersion)
	resp.ClusterId, resp.Placement, resp.Format = t.incarnation(), t.placementAfter(req.KnownEpoch), t.etcd.Format.Get()
	return resp, nil
}

func (metaServer) Offsets(ctx context.Context, req *clusterv1.OffsetsRequest) (*clusterv1.OffsetsResponse, error) {
	t := termOf(ctx)
	if err := t.confirm(ctx); err != nil {
		return nil, err
	}
	return &clusterv1.OffsetsResponse{Cursors: t.version.Get().CursorSets[req.Set].GetCursors()}, nil
}

func (metaServer) Tail(ctx context.Context, req *clusterv1.TailRequest) (*clusterv1.TailResponse, error) {
	t := termOf(ctx)
	if err := t.confirm(ctx); err != nil {
		return nil, err
	}
	// The manifests are looked up first, so that none is newer than the version.
	manifests := map[uint32]uint64{}
	for bucket := range req.Buckets {
		manifests[bucket] = t.journal.Manifest(req.TableId, bucket)
	}
	table := t.version.Get().Tables[req.TableId]
	if table == nil {
		return nil, status.Error(codes.NotFound, "the table was dropped, and has expired")
	}
	resp := &clusterv1.TailResponse{Buckets: map[uint32]*clusterv1.BucketTail{}}
	for bucket, span := range req.Buckets {
		if int(bucket) >= len(table.Buckets) {
			return nil, status.Errorf(codes.InvalidArgument, "the table has no bucket %d", bucket)
		}
		resp.Buckets[bucket] = table.Buckets[bucket].Tail(span, manifests[bucket])
	}
	return resp, nil
}

func (metaServer) Changes(ctx context.Context, req *clusterv1.ChangesRequest) (*clusterv1.ChangesResponse, error) {
	t := termOf(ctx)
	if err := t.confirm(ctx); err != nil {
		return nil, err
	}
	resp, err := t.version.Get().Changes(req.TableId, req.Since, req.Until)
	if err != nil {
		return nil, status.Error(codes.OutOfRange, err.Error())
	}
	return resp, nil
}

// Gone needs no confirmation: a wrong answer costs a node only some of its cache.
func (metaServer) Gone(ctx context.Context, req *clusterv1.GoneRequest) (*clusterv1.GoneResponse, error) {
	named := termOf(ctx).version.Get().Packs()
	return &clusterv1.GoneResponse{Packs: slices.DeleteFunc(req.Packs, func(name string) bool { return named[name] })}, nil
}

func (metaServer) Commit(ctx context.Context, req *clusterv1.CommitRequest) (*clusterv1.CommitResponse, error) {
	if !layout.IsID(req.Edit.GetTicket().GetNonce()) {
		return nil, status.Error(codes.InvalidArgument, "an edit needs a ticket")
	}
	if slices.ContainsFunc(req.Edit.Ops, func(op *storev1.Op) bool { return op.GetCollect() != nil || op.GetRepack() != nil }) {
		return nil, status.Error(codes.InvalidArgument, "only metad collects, since only it knows what is held")
	}
	t := termOf(ctx)
	// A revocation is never held back: it is how a writer learns its outcome, and there is nothing in it to lose.
	if !catalog.Revokes(req.Edit) {
		wait, cancel := context.WithTimeout(ctx, holdLimit)
		defer cancel()
		if t.journal.AwaitRoom(wait) != nil {
			return nil, status.Error(codes.Unavailable, "commits are held back, because metad cannot archive its log to S3")
		}
	}
	return t.commit(ctx, req.Edit)
}
