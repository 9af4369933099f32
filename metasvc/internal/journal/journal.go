// Package journal keeps the catalog's log. An entry is committed once it is in etcd; within seconds it is
// archived in S3, and later a checkpoint in S3 replaces it, so that etcd stays small.
//
// A Journal lasts one leader's term.
package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/internal/watched"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ErrMismatch means that etcd and S3 do not belong together. Only an operator can mend that.
var ErrMismatch = errors.New("etcd and S3 do not belong to the same cluster")

// ErrUnfit means that the S3 server lacks something that the journal needs.
var ErrUnfit = errors.New("the S3 server cannot be used")

// Both are well below the 1.5 MiB that etcd takes in a request by default.
const spillBytes, placementBytes = 512 << 10, 1 << 20

// Store is the part of objstore.Store that a journal uses.
type Store interface {
	fmt.Stringer
	Read(ctx context.Context, key string, m proto.Message) error
	Write(ctx context.Context, key string, m proto.Message) error
	Create(ctx context.Context, key string, m proto.Message) error
	Exists(ctx context.Context, key string) (bool, error)
	List(ctx context.Context, folder string, visit func(key string, size int64)) error
	Delete(ctx context.Context, keys ...string) error
}

// Journal is the log of one term. Append, Archive and Checkpoint may run beside each other, but not beside
// themselves. Trim counts as Checkpoint.
type Journal struct {
	etcd     Fenced
	store    Store
	Identity *storev1.Identity
	opened   time.Time

	keyring   watched.Value[*Keyring]
	backlog   watched.Value[backlog]             // with its entries as they are stored
	manifests watched.Value[map[string][]uint64] // of the newest checkpoint, by table id

	untrimmed *storev1.Checkpoint // the newest checkpoint, until Trim has succeeded for it
	trimMu    sync.RWMutex        // held by Trim, and shared by those who read what it might delete

	progressMu sync.Mutex // held across the write to etcd, which keeps both numbers from going back
	progress   *storev1.Progress
	broken     error // a write of it failed, and may yet land, so no other may follow
}

// Open reads the catalog back, from the last checkpoint and the log after it. On first use it claims the S3
// prefix. If etcd is empty and the prefix is not, it rebuilds etcd if restore is set, and otherwise fails.
func Open(ctx context.Context, etcd Fenced, store Store, restore bool) (*Journal, *catalog.Catalog, error) {
	j, c, err := open(ctx, etcd, store, restore)
	if errors.Is(err, objstore.ErrNotFound) {
		err = cmp.Or(etcd.Confirm(ctx), err) // A later leader may have trimmed the record.
	}
	return j, c, err
}

func open(ctx context.Context, etcd Fenced, store Store, restore bool) (*Journal, *catalog.Catalog, error) {
	j := &Journal{etcd: etcd, store: store, Identity: &storev1.Identity{}, progress: &storev1.Progress{}, opened: time.Now()}
	if err := j.identifyWithKeys(ctx, restore); err != nil {
		return nil, nil, err
	}
	if err := j.checkConditionalWrites(ctx); err != nil {
		return nil, nil, err
	}
	if err := etcd.get(ctx, progressKey, j.progress); err != nil {
		return nil, nil, err
	}
	if err := j.CheckSole(ctx); err != nil {
		return nil, nil, err
	}
	c, err := j.loadCheckpoint(ctx, j.progress.Checkpoint)
	if err != nil {
		return nil, nil, err
	}
	// The age of an earlier term's entries is unknown, so they count as overdue.
	b := backlog{archived: j.progress.Archived}
	err = j.scan(ctx, j.progress.Checkpoint+1, func(entry *storev1.LogEntry) error {
		if key := entry.SpilledTo; key != "" {
			if err := j.store.Read(ctx, key, entry); err != nil {
				return err
			}
		}
		if entry.Version > b.archived {
			b.entries = append(b.entries, pending{entry: entry})
		}
		if err := c.Replay(decrypted(j, entry)); err != nil {
			return fmt.Errorf("%w: %w", seal.ErrCorrupt, err)
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	if reached := c.Publish().Number; reached < b.archived {
		return nil, nil, fmt.Errorf("%w: etcd's log ends at version %d, but %d was archived", ErrMismatch, reached, b.archived)
	}
	j.backlog.Set(b)
	// This also finds an etcd that is behind the archive, as one restored from an old backup would be.
	for err == nil {
		err = j.adopt(ctx)
	}
	if !errors.Is(err, objstore.ErrNotFound) {
		return nil, nil, err
	}
	return j, c, nil
}

// Append commits the next entry. After an error its fate is unknown, and the term must end.
func (j *Journal) Append(ctx context.Context, entry *storev1.LogEntry) error {
	entry = encrypted(j, entry)
	now, stored := time.Now(), entry
	if proto.Size(entry) > spillBytes {
		stored = &storev1.LogEntry{Version: entry.Version, SpilledTo: layout.Spill(entry.Version, layout.NewID())}
		if err := j.store.Write(ctx, stored.SpilledTo, entry); err != nil { // A crash after this leaves only an orphan.
			return err
		}
	}
	if err := j.etcd.put(ctx, logKey(entry.Version), stored); err != nil {
		return fmt.Errorf("commit version %d: %w", entry.Version, err)
	}
	j.backlog.Update(func(b backlog) backlog {
		b.entries = append(b.entries, pending{entry: entry, since: now})
		return b
	})
	return nil
}

// scan visits etcd's entries from a version on, in order. A spilled one is only its pointer.
func (j *Journal) scan(ctx context.Context, from uint64, visit func(*storev1.LogEntry) error) error {
	end := clientv3.GetPrefixRangeEnd(j.etcd.Prefix + logPrefix)
	for more := true; more; {
		resp, err := j.etcd.do(ctx, clientv3.OpGet(j.etcd.Prefix+logKey(from), clientv3.WithRange(end), clientv3.WithLimit(256)))
		if err != nil {
			return err
		}
		page := resp.Responses[0].GetResponseRange()
		for _, kv := range page.Kvs {
			entry := &storev1.LogEntry{}
			if err := seal.Unmarshal(kv.Value, entry); err != nil {
				return fmt.Errorf("etcd key %s: %w", kv.Key, err)
			}
			if err := visit(entry); err != nil {
				return err
			}
			from = entry.Version + 1
		}
		more = page.More
	}
	return nil
}

// Placement returns the last saved placement; an empty one at first.
func (j *Journal) Placement(ctx context.Context) (*storev1.Placement, error) {
	p := &storev1.Placement{}
	return p, j.etcd.get(ctx, placementKey, p)
}

// SavePlacement stores a placement for the next leader. It is not archived: nodes rebuild it by their heartbeats.
func (j *Journal) SavePlacement(ctx context.Context, p *storev1.Placement) error {
	return j.etcd.put(ctx, placementKey, fitted(p))
}

// fitted leaves out the maps for the highest bucket counts, as far as etcd would refuse them, which would end every
// term. The next leader makes those anew.
func fitted(p *storev1.Placement) *storev1.Placement {
	size, byCount := proto.Size(p), map[int]int{}
	if size <= placementBytes {
		return p
	}
	for _, m := range p.Maps {
		byCount[len(m.Owners)] += proto.Size(m)
	}
	for _, count := range slices.Backward(slices.Sorted(maps.Keys(byCount))) {
		if size > placementBytes {
			size -= byCount[count]
			delete(byCount, count)
		}
	}
	kept := slices.DeleteFunc(slices.Clone(p.Maps), func(m *storev1.Owners) bool { return byCount[len(m.Owners)] == 0 })
	return &storev1.Placement{Epoch: p.Epoch, Members: p.Members, Maps: kept}
}

// advance raises the numbers in the progress record, in one transaction with any other operations.
func (j *Journal) advance(ctx context.Context, archived, checkpoint uint64, also ...clientv3.Op) error {
	j.progressMu.Lock()
	defer j.progressMu.Unlock()
	next := &storev1.Progress{Archived: max(archived, j.progress.Archived), Checkpoint: max(checkpoint, j.progress.Checkpoint)}
	if j.broken == nil {
		if j.broken = j.etcd.put(ctx, progressKey, next, also...); j.broken == nil {
			j.progress = next
		}
	}
	return j.broken
}
