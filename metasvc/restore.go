package metasvc

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/metasvc/internal/backup"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// tidyTimeout bounds the deleting of a failed restore's or repack's packs. What is left, a sweep finds.
const tidyTimeout = time.Minute

func (a *adminServer) Restore(ctx context.Context, req *adminv1.RestoreRequest) (*adminv1.RestoreResponse, error) {
	if req.As != "" && req.Table == "" {
		return nil, status.Error(codes.InvalidArgument, "only a single table can be given another name")
	}
	return withBackups(ctx, a.store, req.From, func(from *objstore.Store) (*adminv1.RestoreResponse, error) {
		t := termOf(ctx)
		return t.restore(ctx, from, a.copiers(t, req.From, true), req)
	})
}

func (t *term) restore(
	ctx context.Context, from backup.Store, nodes backup.Nodes, req *adminv1.RestoreRequest,
) (*adminv1.RestoreResponse, error) {
	contents, err := backup.Read(ctx, from, req.BackupId)
	if err == nil && req.Table != "" {
		contents, err = backup.Select(contents, req.Table, req.As)
	}
	if err != nil {
		return nil, err
	}
	contents = credential.Decrypt(t.journal.Keyring().Keys, contents)
	if format := t.etcd.Format.Get(); contents.Format > format { // Its packs are copied as they are.
		return nil, status.Errorf(codes.FailedPrecondition, "the backup has format %d, and the cluster writes %d: run `tidehouse upgrade` first", contents.Format, format)
	}
	base := t.holdTickets()
	defer base.release()
	ticket := &storev1.Ticket{Base: base.version, Nonce: layout.NewID()}
	plan, err := backup.Plan(contents, base.catalog, ticket)
	if err != nil {
		return nil, err
	}
	if err = plan.Copy(ctx, from, t.store, nodes); err == nil { // A crash after this leaves orphans for the next leader's sweep.
		err = t.journal.AwaitRoom(ctx)
	}
	if err != nil {
		t.discard(plan.Keys())
		return nil, err
	}
	// The caller's leaving does not end the wait, or it would be unknown whether the packs may go.
	outcome, err := t.commit(t.alive, &storev1.Edit{Ticket: ticket, Ops: plan.Ops(t.version.Get())})
	if err != nil {
		return nil, status.Error(codes.Unavailable, "metad's leader changed during the commit: either all of the tables were restored, or none")
	}
	if refusal := outcome.GetRefused(); refusal != nil {
		t.discard(plan.Keys())
		return nil, status.Error(codes.Aborted, refusal.Message)
	}
	copied := plan.Volume()
	t.log.Info("restored", "from", from.String(), "backup", contents.Id, "tables", len(contents.Tables), "version", outcome.GetCommitted())
	return &adminv1.RestoreResponse{
		BackupId: contents.Id, Version: outcome.GetCommitted(), Tables: uint64(len(contents.Tables)), Packs: copied.Packs, Bytes: copied.Bytes,
		MissingSecrets: missingSecrets(t.version.Get()), Nodes: copied.Nodes,
	}, nil
}

// discard deletes the packs of a ticket that will never commit.
func (t *term) discard(keys []string) {
	ctx, cancel := context.WithTimeout(t.alive, tidyTimeout)
	defer cancel()
	if err := t.store.Delete(ctx, keys...); err != nil {
		t.log.Warn("cannot delete the packs of a failed copy yet", "error", err)
	}
	t.collector.littered.Store(true) // Even after a success: an upload that was cut short may land after its deletion.
}
