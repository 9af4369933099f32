package meta

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ErrGone means that a version can no longer be read. A newer one can.
var ErrGone = errors.New("the table was dropped during the query")

type bucketKey struct {
	table string
	index uint32
}

// bucket is the parts of a bucket up to a version. Any earlier version can be read off it. It never changes.
type bucket struct {
	version uint64
	parts   []*storev1.Part
}

func (b *bucket) size() int64 {
	const perPart = 400
	return int64(1+len(b.parts)) * perPart
}

// Parts returns the parts that these summaries stand for. A bucket that the node does not know yet is read
// from its manifest in S3 and the log's tail from metad; a known one needs only the tail.
func (c *Client) Parts(ctx context.Context, tableID string, wanted []*clusterv1.BucketSummary) ([]*storev1.Part, error) {
	buckets, behind := make([]*bucket, len(wanted)), map[uint32]uint64{}
	for i, w := range wanted {
		var ok bool
		if buckets[i], ok = c.buckets.Lookup(bucketKey{tableID, w.Index}); !ok {
			buckets[i] = &bucket{}
		}
		if buckets[i].version < w.Version {
			behind[w.Index] = buckets[i].version
		}
	}
	if len(behind) > 0 {
		if err := c.catchUp(ctx, &clusterv1.TailRequest{TableId: tableID, Known: behind}, wanted, buckets); err != nil {
			return nil, err
		}
	}
	var parts []*storev1.Part
	for i, w := range wanted {
		var n, rows uint64
		for _, p := range buckets[i].parts {
			if p.Added <= w.Version {
				parts, n, rows = append(parts, p), n+1, rows+p.Rows
			}
		}
		if n != w.Parts || rows != w.Rows {
			return nil, fmt.Errorf("bucket %d of table %s has %d parts of %d rows at version %d, not %d of %d", w.Index, tableID, n, rows, w.Version, w.Parts, w.Rows)
		}
	}
	return parts, nil
}

// catchUp replaces the buckets that are behind.
func (c *Client) catchUp(ctx context.Context, req *clusterv1.TailRequest, wanted []*clusterv1.BucketSummary, buckets []*bucket) error {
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
		tail := resp.Buckets[w.Index]
		if tail == nil {
			continue
		}
		g.Go(func() error {
			base := buckets[i].parts
			if tail.Manifest != 0 {
				m := &storev1.Manifest{}
				if err := layout.ReadManifest(ctx, c.store, req.TableId, w.Index, tail.Manifest, m); err != nil {
					return err
				}
				base = m.Parts
			}
			buckets[i] = &bucket{version: tail.Version, parts: slices.Concat(base, tail.Parts)}
			c.buckets.Put(bucketKey{req.TableId, w.Index}, buckets[i])
			return nil
		})
	}
	return g.Wait()
}
