package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
)

// ErrDeposed means that another metad may be the leader now.
var ErrDeposed = errors.New("no longer the leader")

// Keys below the cluster's etcd prefix.
const (
	identityKey   = "identity"
	progressKey   = "progress"
	placementKey  = "placement"
	secretKeysKey = "secret-keys"
	metadPrefix   = "metads/"
	logPrefix     = "log/"
)

const etcdTimeout = 5 * time.Second

func logKey(version uint64) string { return fmt.Sprintf("%s%016x", logPrefix, version) }

// Fenced is etcd as a leader sees it: every request fails once the leader's election key is gone.
type Fenced struct {
	KV     clientv3.KV
	Prefix string
	// Format is that of the records, which the journal raises. It is shared with the store.
	Format *seal.Format
	// Supplied is an operator's keys for the secrets in the records.
	Supplied credential.Supplied
	// Fence holds for as long as the term lasts, and never again.
	Fence clientv3.Cmp
}

// Confirm checks, by a linearizable read, that the term still lasts.
func (f Fenced) Confirm(ctx context.Context) error {
	// Without a read in it, a member would answer the transaction from its own state, which may lag.
	_, err := f.do(ctx, clientv3.OpGet(f.Prefix+progressKey, clientv3.WithCountOnly()))
	return err
}

// do runs a transaction. After an error other than ErrDeposed it may still take effect, until the term ends.
func (f Fenced) do(ctx context.Context, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	resp, err := f.KV.Txn(ctx).If(f.Fence).Then(ops...).Commit()
	if err != nil {
		return nil, fmt.Errorf("etcd: %w", err)
	}
	if !resp.Succeeded {
		return nil, ErrDeposed
	}
	return resp, nil
}

// put stores a record, in one transaction with any other operations.
func (f Fenced) put(ctx context.Context, key string, m proto.Message, also ...clientv3.Op) error {
	b, err := f.Format.Marshal(m)
	if err != nil {
		return err
	}
	if _, err = f.do(ctx, append(also, clientv3.OpPut(f.Prefix+key, string(b)))...); err != nil {
		// The write may yet land, even after a later one. Only ending the term, and with it the fence, rules that out.
		return fmt.Errorf("%w, after a failed write: %w", ErrDeposed, err)
	}
	return nil
}

// get opens a record into m, which it leaves alone if the key is absent.
func (f Fenced) get(ctx context.Context, key string, m proto.Message) error {
	resp, err := f.do(ctx, clientv3.OpGet(f.Prefix+key))
	if err != nil {
		return err
	}
	for _, kv := range resp.Responses[0].GetResponseRange().Kvs {
		if err := seal.Unmarshal(kv.Value, m); err != nil {
			return fmt.Errorf("etcd key %s: %w", kv.Key, err)
		}
	}
	return nil
}

// Compact has etcd drop the history of all its keys, other users' too, up to a revision, and returns the
// present one. Until then, a deleted entry takes as much space as before.
func (f Fenced) Compact(ctx context.Context, revision int64) (int64, error) {
	resp, err := f.do(ctx)
	if err != nil {
		return revision, err
	}
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	if revision > 0 {
		if _, err := f.KV.Compact(ctx, revision); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
			return revision, fmt.Errorf("compact etcd: %w", err)
		}
	}
	return resp.Header.Revision, nil
}
