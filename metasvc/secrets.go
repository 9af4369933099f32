package metasvc

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/watched"
	"github.com/tidehouse/tidehouse/metasvc/internal/backup"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (a *adminServer) Secrets(ctx context.Context, req *adminv1.SecretsRequest) (*adminv1.SecretsResponse, error) {
	t := termOf(ctx)
	if err := t.confirm(ctx); err != nil {
		return nil, err
	}
	keys := t.journal.Keyring()
	resp := &adminv1.SecretsResponse{
		Encrypted: t.journal.Encrypts(), Supplied: keys.Supplied, Settled: keys.Settled(), Missing: missingSecrets(t.version.Get()),
	}
	if req.WithKey {
		resp.GeneratedKey = keys.Record.Generated
	}
	return resp, nil
}

// missingSecrets lists, by owner, those that no key opens.
func missingSecrets(v *catalog.Version) (all []*adminv1.MissingSecret) {
	add := func(m *credential.Missing) {
		if m != nil {
			all = append(all, &adminv1.MissingSecret{Owner: m.Owner, Names: m.Names, Statement: m.Statement})
		}
	}
	for _, db := range v.Databases {
		add(credential.OfCatalog(db.Name, db.Lake))
	}
	for _, t := range v.Tables {
		if t.Def == nil {
			continue
		}
		add(credential.OfTable(t.Def))
		for _, m := range model.Pending(t.State) {
			add(credential.OfCommands(t.Def, m.Commands))
		}
	}
	for _, r := range v.Records {
		add(credential.OfPublication(r.GetPublication()))
		add(credential.OfAccount(r.GetAccount()))
	}
	slices.SortFunc(all, func(a, b *adminv1.MissingSecret) int { return cmp.Compare(a.Owner, b.Owner) })
	return all
}

// rewriting is the storing anew of all secrets, under some keys. It is complete with a checkpoint of its version.
type rewriting struct {
	fingerprint []byte
	version     uint64
	// partial says that it left out a table whose ALTER was pending, and so must be done again.
	partial bool
}

// secretsLoop follows the supplied keys, and has all secrets stored anew after those or the format have changed.
func (t *term) secretsLoop(ctx context.Context) error {
	for _, m := range missingSecrets(t.version.Get()) {
		t.log.Warn("no key opens these secrets: set "+credential.KeyEnv+", or give them again",
			"of", m.Owner, "secrets", m.Names, "statement", m.Statement)
	}
	var begun rewriting
	for ticker := time.Tick(secret.FreshFor); watched.Receive(ctx, ticker); {
		if err := t.tolerate(ctx, "encrypt the stored secrets", t.settleSecrets(ctx, &begun)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (t *term) settleSecrets(ctx context.Context, begun *rewriting) error {
	if err := t.journal.RefreshKeys(ctx); err != nil {
		return err
	}
	switch keys := t.journal.Keyring(); {
	case !t.journal.Encrypts() || keys.Settled():
		return nil
	case !bytes.Equal(begun.fingerprint, keys.Fingerprint), begun.partial && !altersSecrets(t.version.Get()):
		var err error
		*begun, err = t.restateSecrets(ctx, keys.Keys)
		return err
	case begun.partial, t.journal.Checkpointed() < begun.version:
		return nil
	}
	err := t.journal.Settle(ctx)
	if err == nil {
		t.log.Info("encrypted the stored secrets anew")
	}
	return err
}

// restateSecrets makes a version whose checkpoint replaces all that was stored before.
func (t *term) restateSecrets(ctx context.Context, keys *credential.Keys) (rewriting, error) {
	// The log's last segment is never trimmed, so it must be one that begins after the change.
	t.catalogMu.Lock()
	version := t.version.Get().Number
	t.catalogMu.Unlock()
	if err := t.journal.AwaitArchived(ctx, version); err != nil {
		return rewriting{}, err
	}
	t.catalogMu.Lock()
	defer t.catalogMu.Unlock()
	if _, err := t.applyLocked(ctx, restatements(t.version.Get(), keys)); err != nil {
		t.end(err)
		return rewriting{}, err
	}
	v := t.version.Get()
	return rewriting{fingerprint: keys.Fingerprint, version: v.Number, partial: altersSecrets(v)}, nil
}

// holdsSecrets reports whether a table, which may be nil, needs a secret to be read or fed.
func holdsSecrets(def *storev1.Table) bool {
	return credential.Holds(&storev1.Table{Kafka: def.GetKafka(), Lake: def.GetLake(), View: def.GetView()})
}

// altersSecrets reports whether a table with a secret has a pending ALTER, during which it takes no other definition.
func altersSecrets(v *catalog.Version) bool {
	for _, t := range v.Tables {
		if model.Altering(t.State) && holdsSecrets(t.Def) {
			return true
		}
	}
	return false
}

// restatements defines anew all that has a secret, so that nodes get those which the keys open. The first edit changes
// nothing but the version.
func restatements(v *catalog.Version, keys *credential.Keys) []*storev1.Edit {
	var edits []*storev1.Edit
	add := func(ops ...*storev1.Op) { edits = append(edits, credential.Decrypt(keys, &storev1.Edit{Ops: ops})) }
	add(&storev1.Op{Kind: &storev1.Op_Revoke{Revoke: &storev1.Revoke{}}})
	for _, db := range v.Databases {
		if credential.Holds(db) { // It stands for a catalog, and so has no tables.
			add(&storev1.Op{Kind: &storev1.Op_DropDatabase{DropDatabase: &storev1.DropDatabase{Name: db.Name}}},
				&storev1.Op{Kind: &storev1.Op_CreateDatabase{CreateDatabase: db}})
		}
	}
	for _, t := range v.Tables {
		if holdsSecrets(t.Def) {
			add(&storev1.Op{Kind: &storev1.Op_AlterTable{AlterTable: &storev1.AlterTable{Table: t.Def, BesideMutations: true}}})
		}
	}
	for _, r := range v.Records {
		if r.GetSession() == nil && credential.Holds(r) {
			add(&storev1.Op{Kind: &storev1.Op_PutRecord{PutRecord: r}})
		}
	}
	return edits
}

// encrypting is a store of backups that encrypts the secrets in its records.
type encrypting struct {
	backup.Store
	keys *credential.Keys
}

func (s encrypting) Write(ctx context.Context, key string, m proto.Message) error {
	return s.Store.Write(ctx, key, credential.Encrypt(s.keys, m))
}
