package journal

import (
	"context"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ErrEnlisted means that a metad has come since the list was read. Nothing has been done.
var ErrEnlisted = errors.New("another metad has just started")

// Enlist lists a metad, leader or not, for as long as its lease lasts, and fails if it is too old for the cluster.
// Both are one transaction, so either it sees an Agree or that sees it. It needs no Fence.
func (f Fenced) Enlist(ctx context.Context, lease clientv3.LeaseID, m *storev1.Metad) error {
	b, err := f.Format.Marshal(m)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	key := fmt.Sprintf("%s%s%x", f.Prefix, metadPrefix, lease)
	resp, err := f.KV.Txn(ctx).Then(clientv3.OpGet(f.Prefix+identityKey), clientv3.OpPut(key, string(b), clientv3.WithLease(lease))).Commit()
	if err != nil {
		return fmt.Errorf("etcd: %w", err)
	}
	id := &storev1.Identity{}
	for _, kv := range resp.Responses[0].GetResponseRange().Kvs {
		if err := seal.Unmarshal(kv.Value, id); err != nil {
			return fmt.Errorf("etcd key %s: %w", kv.Key, err)
		}
	}
	return seal.Admit(m.NewestFormat, id.Format)
}

// Metads returns those that are enlisted, and etcd's revision. Like Confirm, it shows that the term lasts.
func (f Fenced) Metads(ctx context.Context) (metads []*storev1.Metad, revision int64, err error) {
	resp, err := f.do(ctx, clientv3.OpGet(f.Prefix+metadPrefix, clientv3.WithPrefix()))
	if err != nil {
		return nil, 0, err
	}
	for _, kv := range resp.Responses[0].GetResponseRange().Kvs {
		m := &storev1.Metad{}
		if err := seal.Unmarshal(kv.Value, m); err != nil {
			return nil, 0, fmt.Errorf("etcd key %s: %w", kv.Key, err)
		}
		metads = append(metads, m)
	}
	return metads, resp.Header.Revision, nil
}

// Agree stores the cluster's format in etcd, unless a metad has enlisted since a revision. From then on older metads
// are refused. After another error than ErrEnlisted, the term must end.
func (j *Journal) Agree(ctx context.Context, format uint32, revision int64) error {
	id := proto.CloneOf(j.Identity)
	id.Format = format
	b, err := j.etcd.Format.Marshal(id)
	if err != nil {
		return err
	}
	unchanged := clientv3.Compare(clientv3.ModRevision(j.etcd.Prefix+metadPrefix), "<", revision+1).WithPrefix()
	resp, err := j.etcd.do(ctx, clientv3.OpTxn([]clientv3.Cmp{unchanged}, []clientv3.Op{clientv3.OpPut(j.etcd.Prefix+identityKey, string(b))}, nil))
	if err == nil && !resp.Responses[0].GetResponseTxn().Succeeded {
		return ErrEnlisted
	}
	return err
}

// Use begins to write an agreed format. S3 is told first, so that a cluster restored from it refuses older builds too.
func (j *Journal) Use(ctx context.Context, format uint32) error {
	if format <= j.etcd.Format.Get() {
		return nil
	}
	err := j.store.Write(ctx, layout.Identity, &storev1.Identity{ClusterId: j.Identity.ClusterId, Format: format})
	if err == nil {
		j.etcd.Format.Raise(format)
	}
	return err
}

// resumeFormat takes up the format that the identities name, and finishes a raise that has not reached S3's.
func (j *Journal) resumeFormat(ctx context.Context, inS3 uint32) error {
	j.etcd.Format.Raise(inS3)
	j.Identity.Format = max(j.Identity.Format, inS3)
	return j.Use(ctx, j.Identity.Format)
}
