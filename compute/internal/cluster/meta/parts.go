package meta

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ErrGone means that a version can no longer be read, which takes a node that was out of the cluster for a while.
var ErrGone = errors.New("the version that the statement reads has expired")

// maxTailParts bounds the parts of the buckets that one call asks about. Without a manifest they all come in its reply.
const maxTailParts = 100_000

type bucketKey struct {
	table string
	index uint32
}

// bucket is the parts of a bucket in one version, detached ones too. It never changes.
type bucket struct {
	version uint64
	// moved is a version up to which the parts' locations have followed every move.
	moved uint64
	parts []*storev1.Part
}

// is reports whether the bucket is the one that a summary stands for.
func (b *bucket) is(want *clusterv1.BucketSummary) bool {
	return want.Version == 0 || b.version == want.Version && b.moved >= want.Moved
}

var noParts = &bucket{}

func (b *bucket) size() int64 {
	const perPart = 400
	return int64(1+len(b.parts)) * perPart
}

// Parts returns the parts that these summaries of buckets stand for, without the detached ones.
func (c *Client) Parts(ctx context.Context, tableID string, wanted []*clusterv1.BucketSummary) ([]*storev1.Part, error) {
	parts, err := c.AllParts(ctx, tableID, wanted)
	return slices.DeleteFunc(parts, (*storev1.Part).GetDetached), err
}

// AllParts returns the parts that these summaries of buckets stand for, detached ones too.
// A bucket that the node does not know yet is read from its
// manifest in S3 and the log's tail from metad; a known one needs only the tail.
func (c *Client) AllParts(ctx context.Context, tableID string, wanted []*clusterv1.BucketSummary) ([]*storev1.Part, error) {
	if i := slices.IndexFunc(wanted, func(w *clusterv1.BucketSummary) bool { return w.InsertedAfter != nil }); i >= 0 {
		return c.insertedParts(ctx, tableID, wanted, wanted[i].GetInsertedAfter(), wanted[i].Version)
	}
	buckets, err := c.load(ctx, tableID, wanted)
	var parts []*storev1.Part
	for _, b := range buckets {
		parts = append(parts, b.parts...)
	}
	return parts, err
}

// load returns the buckets that these summaries stand for.
func (c *Client) load(ctx context.Context, tableID string, wanted []*clusterv1.BucketSummary) ([]*bucket, error) {
	buckets, kept := make([]*bucket, len(wanted)), c.loaded.Get()
	for i, w := range wanted {
		key := bucketKey{tableID, w.Index}
		buckets[i] = kept.bucket(key)
		if w.Version == 0 {
			buckets[i] = noParts
		} else if cached, ok := c.buckets.Lookup(key); ok && !buckets[i].is(w) {
			buckets[i] = cached
		}
	}
	err := c.catchUp(ctx, tableID, wanted, buckets)
	for tries := 0; tries < 3 && errors.Is(err, objstore.ErrNotFound); tries++ { // A checkpoint has replaced the manifest.
		err = c.catchUp(ctx, tableID, wanted, buckets)
	}
	if err != nil {
		return nil, err
	}
	for i, w := range wanted {
		if err := buckets[i].check(w); err != nil {
			return nil, fmt.Errorf("table %s: %w", tableID, err)
		}
	}
	return buckets, nil
}

// check makes sure that a bucket has as many parts and rows as its summary says.
func (b *bucket) check(want *clusterv1.BucketSummary) error {
	var parts, rows uint64
	for _, p := range b.parts {
		if !p.Detached {
			parts, rows = parts+1, rows+p.Rows
		}
	}
	if parts != want.Parts || rows != want.Rows {
		return fmt.Errorf("%w: bucket %d has %d of its %d parts at version %d", ErrGone, want.Index, parts, want.Parts, want.Version)
	}
	return nil
}

// catchUp replaces the buckets that are not of the version wanted.
func (c *Client) catchUp(ctx context.Context, tableID string, wanted []*clusterv1.BucketSummary, buckets []*bucket) error {
	req, parts := &clusterv1.TailRequest{TableId: tableID, Buckets: map[uint32]*clusterv1.BucketSpan{}}, uint64(0)
	for i, w := range wanted {
		if b := buckets[i]; !b.is(w) {
			req.Buckets[w.Index] = &clusterv1.BucketSpan{Known: b.version, KnownMoved: b.moved, Wanted: w.Version}
			parts += w.Parts
		}
	}
	if half := len(wanted) / 2; parts > maxTailParts && half > 0 {
		if err := c.catchUp(ctx, tableID, wanted[:half], buckets[:half]); err != nil {
			return err
		}
		return c.catchUp(ctx, tableID, wanted[half:], buckets[half:])
	}
	if len(req.Buckets) == 0 {
		return nil
	}
	resp, err := call(ctx, c, clusterv1.MetaServiceClient.Tail, req)
	if status.Code(err) == codes.NotFound {
		return ErrGone
	}
	if err != nil {
		return err
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(16)
	for i, w := range wanted {
		if tail := resp.Buckets[w.Index]; tail != nil {
			g.Go(func() error {
				start, err := c.tailStart(ctx, bucketKey{tableID, w.Index}, buckets[i], tail.From)
				if err != nil {
					return err
				}
				next := &bucket{version: w.Version, moved: w.Moved, parts: applyTail(start, tail)}
				if next.version >= buckets[i].version && next.check(w) == nil {
					c.buckets.Put(bucketKey{tableID, w.Index}, next)
				}
				buckets[i] = next
				return nil
			})
		}
	}
	return g.Wait()
}

// tailStart returns the parts of the version that a tail starts from.
func (c *Client) tailStart(ctx context.Context, key bucketKey, known *bucket, from uint64) ([]*storev1.Part, error) {
	switch from {
	case 0:
		return nil, nil
	case known.version:
		return known.parts, nil
	}
	m := &storev1.Manifest{}
	err := layout.ReadManifest(ctx, c.store, key.table, key.index, from, m)
	return slices.DeleteFunc(m.Parts, func(p *storev1.Part) bool { return !model.Visible(p, from) }), err
}

// applyTail returns the parts that a bucket has after the changes in a tail.
func applyTail(start []*storev1.Part, tail *clusterv1.BucketTail) []*storev1.Part {
	removed := make(map[uint64]bool, len(tail.Removed))
	for _, id := range tail.Removed {
		removed[id] = true
	}
	parts := slices.DeleteFunc(slices.Concat(start, tail.Added), func(p *storev1.Part) bool { return removed[p.Id] })
	for i, p := range parts {
		if at := tail.Moved[p.Id]; at != nil {
			parts[i] = proto.CloneOf(p)
			parts[i].Location = at
		}
	}
	return parts
}
