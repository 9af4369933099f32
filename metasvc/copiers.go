package metasvc

import (
	"context"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/metasvc/internal/backup"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// copiers returns the nodes that do background work, to copy packs to a store of backups, or with restore from it.
// They get the command's keys, if it has any, and never metad's own.
func (s *service) copiers(t *term, where *adminv1.BackupStore, restore bool) backup.Nodes {
	access := &clusterv1.S3Access{
		AccessKey: where.GetAccessKey(), SecretKey: where.GetSecretKey(), SessionToken: where.GetSessionToken(),
		Region: where.GetRegion(), Endpoint: where.GetEndpoint(),
	}
	connect := func(ctx context.Context, m *storev1.Member) (backup.CopyFunc, error) {
		conn, err := rpc.Dial(m.Peer, s.secret, s.tls)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { conn.Close() })
		stream, err := clusterv1.NewPeerServiceClient(conn).Copy(ctx)
		if err != nil {
			return nil, err
		}
		return func(pack *clusterv1.PackCopy) (*clusterv1.CopyResponse, error) {
			// After a failed Send, Recv has the reason.
			_ = stream.Send(&clusterv1.CopyRequest{Url: where.GetUrl(), Access: access, Restore: restore, Pack: pack})
			return stream.Recv()
		}, nil
	}
	return backup.Nodes{Members: model.Workers(t.view.Get().placement), Connect: connect, Log: t.log}
}
