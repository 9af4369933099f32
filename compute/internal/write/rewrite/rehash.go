package rewrite

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Rehash returns the step that adds the rows of some of a table's parts, in their order, to a table with the same columns and keys
// that is not bucketed alike.
func (w *Worker) Rehash(
	ctx context.Context, ticket *meta.Ticket, head *meta.Head, from, to *storev1.Table, parts []*storev1.Part,
) (*storev1.AddParts, error) {
	add := &storev1.AddParts{TableId: to.Id, SchemaVersion: to.SchemaVersion}
	if len(to.BucketKey) == 0 {
		add.FillBytes = &w.SplitMinBytes
	}
	if len(parts) == 0 {
		return add, nil
	}
	after := proto.CloneOf(from)
	after.Buckets, after.BucketKey = to.Buckets, to.BucketKey
	parts = slices.SortedStableFunc(slices.Values(parts), func(a, b *storev1.Part) int { return cmp.Compare(a.MinSequence, b.MinSequence) })
	changes, err := w.alter(ctx, ticket, head, from, after, &storev1.Commands{}, parts)
	for _, c := range changes {
		add.Parts = append(add.Parts, c.Results...)
	}
	return add, err
}
