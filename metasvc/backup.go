package metasvc

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/backup"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const maxBackupsListed = 10_000

func (a *adminServer) Backup(ctx context.Context, req *adminv1.BackupRequest) (*adminv1.BackupResponse, error) {
	return withBackups(ctx, a.store, req.To, func(to *objstore.Store) (*adminv1.BackupResponse, error) {
		if err := backup.CheckDestination(ctx, to); err != nil {
			return nil, err
		}
		t := termOf(ctx)
		return t.backup(ctx, to, a.copiers(t, req.To, false), req.AsOf)
	})
}

func (a *adminServer) ListBackups(ctx context.Context, req *adminv1.ListBackupsRequest) (*adminv1.ListBackupsResponse, error) {
	return withBackups(ctx, a.store, req.Store, func(s *objstore.Store) (*adminv1.ListBackupsResponse, error) {
		indexes, err := backup.List(ctx, s, maxBackupsListed)
		if err != nil {
			return nil, err
		}
		resp := &adminv1.ListBackupsResponse{}
		for _, index := range indexes {
			resp.Backups = append(resp.Backups, describeBackup(index))
		}
		return resp, nil
	})
}

// withBackups runs a call on a store of backups. where holds secrets, so it must never be printed.
func withBackups[R any](ctx context.Context, own *objstore.Store, where *adminv1.BackupStore, call func(*objstore.Store) (*R, error)) (*R, error) {
	s, err := own.OpenOther(ctx, where.GetUrl(), objstore.Access{
		AccessKey: where.GetAccessKey(), SecretKey: where.GetSecretKey(), SessionToken: where.GetSessionToken(),
		Region: where.GetRegion(), Endpoint: where.GetEndpoint(),
	})
	if err != nil {
		return nil, asFailure(ctx, err)
	}
	defer s.Close()
	s.Format = own.Format
	resp, err := call(s)
	return resp, asFailure(ctx, err)
}

func (t *term) backup(ctx context.Context, to backup.Store, nodes backup.Nodes, asOf string) (*adminv1.BackupResponse, error) {
	if err := t.confirm(ctx); err != nil {
		return nil, err
	}
	if _, ok := versionNamed(t.version.Get(), asOf); !ok {
		return nil, status.Errorf(codes.NotFound, "there is no snapshot %q", asOf)
	}
	held, err := t.hold(func(v *catalog.Version) (uint64, bool) { return versionNamed(v, asOf) })
	if err != nil {
		return nil, err
	}
	defer held.release()
	src := backup.Source{Store: t.store, ClusterID: t.journal.Identity.ClusterId, Catalog: held.catalog, Version: held.version, Format: t.etcd.Format.Get()}
	if seal.EncryptedSecrets.In(src.Format) {
		to = encrypting{to, t.journal.Keyring().Keys}
	}
	index, copied, err := backup.Take(ctx, src, to, nodes, time.Now())
	if err != nil {
		return nil, err
	}
	t.log.Info("backed up", "to", to.String(), "backup", index.Id, "version", index.Version, "copied", copied.Bytes, "nodes", copied.Nodes)
	return &adminv1.BackupResponse{
		Backup: describeBackup(index), CopiedPacks: copied.Packs, CopiedBytes: copied.Bytes, Nodes: copied.Nodes,
	}, nil
}

// versionNamed reads a snapshot's name, or else a number. An empty name is the present.
func versionNamed(v *catalog.Version, name string) (uint64, bool) {
	if name == "" {
		return v.Number, true
	}
	if version, ok := v.Snapshot(name); ok {
		return version, true
	}
	version, err := strconv.ParseUint(name, 10, 64)
	return version, err == nil
}

func describeBackup(b *storev1.BackupIndex) *adminv1.Backup {
	return &adminv1.Backup{Id: b.Id, ClusterId: b.ClusterId, Version: b.Version, UnixMillis: b.UnixMillis, Tables: b.Tables, Packs: b.Packs, Bytes: b.Bytes}
}
