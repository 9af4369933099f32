package meta

import (
	"context"
	"fmt"
	"maps"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Inserted returns head with one of its tables narrowed to the parts that were inserted after a version which
// the caller holds, and what else has changed that table's rows since.
func (c *Client) Inserted(ctx context.Context, head *Head, t *Table, since uint64) (*Head, []*clusterv1.Disruption, error) {
	resp, err := c.changes(ctx, t.Def.Id, since, head.Version)
	if err != nil {
		return nil, nil, err
	}
	narrow := &Table{Def: t.Def, State: t.State}
	for i := range t.Def.Buckets {
		narrow.Buckets = append(narrow.Buckets, &clusterv1.BucketSummary{Index: i})
	}
	for _, p := range resp.Inserted {
		if p.Bucket < t.Def.Buckets { // Only a disruption changes their number.
			b := narrow.Buckets[p.Bucket]
			b.Moved = max(b.Moved, p.Location.Moved)
			b.InsertedAfter, b.Version = &since, head.Version
			b.Parts, b.Rows, b.Bytes = b.Parts+1, b.Rows+p.Rows, b.Bytes+p.Bytes
		}
	}
	next := *head
	next.tables = maps.Clone(head.tables)
	next.tables[t.Def.Id] = narrow
	return &next, resp.Disruptions, nil
}

func (c *Client) changes(ctx context.Context, tableID string, since, until uint64) (*clusterv1.ChangesResponse, error) {
	resp, err := call(ctx, c, clusterv1.MetaServiceClient.Changes, &clusterv1.ChangesRequest{TableId: tableID, Since: since, Until: until})
	if status.Code(err) == codes.OutOfRange {
		return nil, cherr.New(cherr.BadArguments, "Cannot read with changes_since: %s", status.Convert(err).Message())
	}
	return resp, err
}

// insertedParts returns the parts behind summaries that Inserted has made.
func (c *Client) insertedParts(
	ctx context.Context, tableID string, wanted []*clusterv1.BucketSummary, since, until uint64,
) (parts []*storev1.Part, err error) {
	resp, err := c.changes(ctx, tableID, since, until)
	if err != nil {
		return nil, err
	}
	byBucket := map[uint32][]*storev1.Part{}
	for _, p := range resp.Inserted {
		byBucket[p.Bucket] = append(byBucket[p.Bucket], p)
	}
	for _, w := range wanted {
		if err := (&bucket{parts: byBucket[w.Index]}).check(w); err != nil {
			return nil, fmt.Errorf("table %s: %w", tableID, err)
		}
		parts = append(parts, byBucket[w.Index]...)
	}
	return parts, nil
}
