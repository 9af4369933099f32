package alter

import (
	"context"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// bucketedAlike reports whether a part of one table would be in the right bucket in the other.
func bucketedAlike(a, b *storev1.Table) bool {
	return slices.Equal(a.BucketKey, b.BucketKey) && (len(a.BucketKey) == 0 || a.Buckets == b.Buckets)
}

// checkCanTrade refuses two tables that their users have bucketed differently. If one has adopted its key, rows are hashed anew.
func checkCanTrade(a, b *storev1.Table, format uint32) error {
	if bucketedAlike(a, b) || seal.AdoptedKeys.In(format) && (schema.HasAdoptedKey(a) || schema.HasAdoptedKey(b)) {
		return nil
	}
	return cherr.New(cherr.BadArguments,
		"Tables %s and %s are not bucketed alike: give both the same buckets and bucket_by, or use INSERT SELECT", a.Name, b.Name)
}

// rehashed returns the steps of moves, with new parts in place of each move between tables that are not bucketed alike.
func (m Mover) rehashed(ctx context.Context, ticket *meta.Ticket, head *meta.Head, steps []*storev1.Op) ([]*storev1.Op, error) {
	var all []*storev1.Op
	for i, step := range steps {
		move := step.GetMoveParts()
		from, to := head.ByID(move.TableId), head.ByID(move.TargetId)
		if to == nil || bucketedAlike(from.Def, to.Def) {
			all = append(all, step)
			continue
		}
		if slices.ContainsFunc(steps[:i], func(earlier *storev1.Op) bool { return changesSource(earlier.GetMoveParts(), move) }) {
			return nil, cherr.Unsupported("An ALTER that changes a partition, and then copies it to a table with other buckets,")
		}
		parts, err := m.Meta.Parts(ctx, from.Def.Id, from.Buckets)
		if err != nil {
			return nil, err
		}
		parts = slices.DeleteFunc(parts, func(p *storev1.Part) bool {
			return move.PartitionId != nil && !model.InPartition(from.Def, p, move.GetPartitionId())
		})
		add, err := m.Rewriter.Rehash(ctx, ticket, head, from.Def, to.Def, parts)
		if err != nil {
			return nil, err
		}
		if !move.Keep {
			removal := PartsOf(from.Def, move.PartitionId)
			removal.UnchangedSince = new(head.Version)
			all = append(all, model.MoveStep(removal))
		}
		all = append(all, &storev1.Op{Kind: &storev1.Op_AddParts{AddParts: add}})
	}
	return all, nil
}

// changesSource reports whether one move adds to or takes from the partition that a later one reads.
func changesSource(earlier, later *storev1.MoveParts) bool {
	sameTable := earlier.TargetId == later.TableId || earlier.TableId == later.TableId && !earlier.Keep
	return sameTable && (earlier.PartitionId == nil || later.PartitionId == nil || earlier.GetPartitionId() == later.GetPartitionId())
}
