package compute

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Publish writes a file for another node's round of publishing.
func (n *node) Publish(ctx context.Context, req *clusterv1.PublishRequest) (*clusterv1.PublishResponse, error) {
	b := n.backend.Get()
	if n.cfg.ReadOnly || !b.takesWork() {
		return nil, status.Error(codes.Unavailable, "it is read-only, or its engine is not running")
	}
	return b.publisher.WriteForPeer(ctx, req)
}

// Copy copies packs for a backup or a restore that metad runs. A node that drains takes no more, so that it can stop.
func (n *node) Copy(stream clusterv1.PeerService_CopyServer) error {
	ctx := stream.Context()
	req, err := stream.Recv()
	if err != nil {
		return err
	}
	a := req.Access
	backups, err := n.store.OpenOther(ctx, req.Url, objstore.Access{
		AccessKey: a.GetAccessKey(), SecretKey: a.GetSecretKey(), SessionToken: a.GetSessionToken(),
		Region: a.GetRegion(), Endpoint: a.GetEndpoint(),
	})
	if err != nil {
		return err
	}
	defer backups.Close()
	from, to := n.store, backups
	if req.Restore {
		from, to = backups, n.store
	}
	for !n.cfg.ReadOnly && n.state(n.meta.Placement.Get()) != storev1.MemberState_MEMBER_STATE_DRAINING {
		copied, err := pack.Copy(ctx, from, to, req.Pack)
		if err != nil {
			return err
		}
		if err := stream.Send(copied); err != nil {
			return err
		}
		if req, err = stream.Recv(); err != nil {
			return err
		}
	}
	return status.Error(codes.Unavailable, "it is read-only, or about to stop")
}
