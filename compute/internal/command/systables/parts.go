package systables

import (
	"context"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const partColumns = "partition String, name String, active UInt8, rows UInt64, bytes_on_disk UInt64, modification_time DateTime, " +
	"partition_id String, min_block_number Int64, max_block_number Int64, level UInt32, database String, table String, engine String, " +
	"bucket UInt32, node String, pack String, indexes_pending UInt8, marks UInt64, data_compressed_bytes UInt64, " +
	"data_uncompressed_bytes UInt64, primary_key_size UInt64, marks_bytes UInt64, secondary_indices_compressed_bytes UInt64, " +
	"secondary_indices_marks_bytes UInt64, first_day UInt16 EPHEMERAL, min_date Date DEFAULT first_day, last_day UInt16 EPHEMERAL, " +
	"max_date Date DEFAULT last_day, min_time DateTime, max_time DateTime, wide UInt8 EPHEMERAL, " +
	"part_type String DEFAULT if(wide, 'Wide', 'Compact'), disk_name String DEFAULT 'default', is_frozen UInt8 DEFAULT 0, " +
	"has_lightweight_delete UInt8 DEFAULT 0, bytes UInt64 ALIAS bytes_on_disk, part_name String ALIAS name"

func partsOf(detached bool) func(context.Context, request, func(...any)) error {
	return func(ctx context.Context, r request, add func(...any)) error {
		for _, t := range r.tables(auth.RouteStatistics) {
			list, err := r.Meta.AllParts(ctx, t.Def.Id, t.Buckets)
			if err != nil {
				return err
			}
			owners := meta.Map(r.Meta.Placement.Get(), r.Node, len(t.Buckets)).GetOwners()
			for _, p := range list {
				if p.Detached != detached {
					continue
				}
				owner, partitionID, f := "", p.UserPartitionId, p.Figures
				if len(t.Def.BucketKey) == 0 {
					partitionID = p.PartitionId
				}
				if owners != nil {
					owner = owners[p.Bucket]
				}
				add(p.UserPartition, model.PartName(p), !detached, p.Rows, p.Bytes, p.UnixSeconds, partitionID, p.MinSequence,
					p.MaxSequence, p.Level, t.Def.Database, t.Def.Name, t.Def.Schema.Engine, p.Bucket, owner, p.Location.Pack, p.Unindexed,
					f.GetMarks(), f.GetDataCompressedBytes(), f.GetDataUncompressedBytes(), f.GetPrimaryKeySize(), f.GetMarksBytes(),
					f.GetSecondaryIndicesCompressedBytes(), f.GetSecondaryIndicesMarksBytes(), f.GetMinDate(), f.GetMaxDate(),
					f.GetMinTime(), f.GetMaxTime(), f.GetWide())
			}
		}
		return nil
	}
}

const mergeColumns = "database String, table String, elapsed Float64, num_parts UInt64, source_part_names Array(String), " +
	"partition_id String, is_mutation UInt8, total_size_bytes_compressed UInt64, total_rows UInt64, node String"

func merges(ctx context.Context, r request, add func(...any)) error {
	list, err := r.Meta.Merges(ctx)
	for _, m := range list {
		if t := r.Head.ByID(m.TableId); t != nil && r.has(auth.RouteStatistics, t) {
			add(t.Def.Database, t.Def.Name, time.Since(time.UnixMilli(m.UnixMillis)).Seconds(), len(m.Parts), m.Parts, m.PartitionId,
				m.Mutation, m.Bytes, m.Rows, m.Node)
		}
	}
	return err
}

const mutationColumns = "database String, table String, mutation_id String, command String, create_time DateTime, " +
	"parts_to_do_names Array(String), parts_to_do Int64 DEFAULT length(parts_to_do_names), is_done UInt8, is_killed UInt8, " +
	"latest_fail_reason String, latest_fail_error_code Int32, state String, node String, " +
	"latest_fail_error_code_name String ALIAS if(latest_fail_error_code = 0, '', errorCodeToName(latest_fail_error_code))"

func mutations(ctx context.Context, r request, add func(...any)) error {
	for _, t := range r.tables(auth.RouteStatistics) {
		for _, m := range t.State.GetMutations() {
			pending, toDo := model.IsPending(m), []string{}
			if pending { // Its results appear all at once, so until then every part is still to do.
				parts, err := r.Meta.AllParts(ctx, t.Def.Id, t.Buckets)
				if err != nil {
					return err
				}
				for _, p := range parts {
					if !p.Detached {
						toDo = append(toDo, model.PartName(p))
					}
				}
			} else if m.Kind == storev1.MutationKind_MUTATION_KIND_OPTIMIZE || m.Kind == storev1.MutationKind_MUTATION_KIND_REDEFINE {
				continue // It is listed only so that it can be killed.
			}
			state := strings.ToLower(strings.TrimPrefix(m.State.String(), "MUTATION_STATE_"))
			add(t.Def.Database, t.Def.Name, model.MutationName(m), credential.MaskSQL(m.Description), m.UnixMillis/1000, toDo, !pending,
				m.State == storev1.MutationState_MUTATION_STATE_KILLED, m.Error, m.ErrorCode, state, m.Node)
		}
	}
	return nil
}

func snapshots(_ context.Context, r request, add func(...any)) error {
	for _, s := range r.Head.Snapshots {
		add(s.Name, s.Version, s.UnixMillis/1000)
	}
	return nil
}

func catalogVersion(_ context.Context, r request, add func(...any)) error {
	add(r.Head.Version)
	return nil
}
