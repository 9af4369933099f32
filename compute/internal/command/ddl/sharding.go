package ddl

import (
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// commitEmpty commits the steps that create a table without rows. If that is a Distributed one, the same edit may give its sharding
// key to the table behind it. Whatever stands in the way of that leaves the latter as it is, and is no failure.
func (h Create) commitEmpty(ctx context.Context, sc scope.Scope, def *storev1.Table, steps []*storev1.Op) error {
	if local, columns := planAdoption(sc, def, h.Meta.Format()); local != nil {
		if keyed := h.Tables.withKey(ctx, sc, local, columns); keyed != nil {
			err := h.Meta.Commit(ctx, sc.Head, slices.Concat(steps, adoptionSteps(keyed))...)
			if meta.RefusedStep(err) < len(steps) {
				return err
			}
		}
	}
	return h.Meta.Commit(ctx, sc.Head, steps...)
}

// planAdoption returns the table that is to be hashed by a new Distributed table's sharding key, with the key's columns, or nil.
func planAdoption(sc scope.Scope, distributed *storev1.Table, format uint32) (*storev1.Table, []string) {
	columns := schema.ShardingColumns(distributed)
	if columns == nil || !seal.AdoptedKeys.In(format) || model.IsTemporary(distributed.Database) {
		return nil, nil
	}
	local := sc.Head.Table(distributed.Target.Database, distributed.Target.Name)
	if local == nil || local == sc.Head.Table(distributed.Database, distributed.Name) {
		return nil, nil
	}
	used := slices.ContainsFunc(local.Buckets, func(b *clusterv1.BucketSummary) bool { return b.Version != 0 })
	mayAlter := sc.Caller.Need(auth.AlterDefinition, local.Def.Database, local.Def.Name) == nil
	if used || !mayAlter || len(model.Pending(local.State)) > 0 || !schema.CanAdopt(local.Def, columns) {
		return nil, nil
	}
	return local.Def, columns
}

// withKey returns a table's definition with these columns for its bucket key, or nil if that is no change or the engine objects.
func (d TableDefiner) withKey(ctx context.Context, sc scope.Scope, def *storev1.Table, columns []string) *storev1.Table {
	trial, err := d.DryRun.Copy(ctx, sc, def)
	if err != nil {
		return nil
	}
	defer trial.Close()
	trial.AdoptKey(ctx, columns)
	if slices.Equal(trial.Def.BucketKey, def.BucketKey) {
		return nil
	}
	return trial.Def
}

// adoptionSteps return the steps that give a table a definition with another bucket key: a rewriting ALTER that begins and ends in
// one edit. It has seen no part, so it is refused if the table has one by then. An insert that commits later converts its parts.
func adoptionSteps(keyed *storev1.Table) []*storev1.Op {
	m := &storev1.Mutation{
		Id: layout.NewID(), Kind: storev1.MutationKind_MUTATION_KIND_ALTER, Table: keyed, Commands: &storev1.Commands{},
		Description: "(BUCKET BY THE SHARDING KEY " + strings.Join(keyed.BucketKey, ", ") + ")",
	}
	begin := &storev1.BeginMutation{TableId: keyed.Id, SchemaVersion: keyed.SchemaVersion, Mutation: m}
	finish := &storev1.SwapParts{TableId: keyed.Id, SchemaVersion: keyed.SchemaVersion, MutationId: m.Id}
	return []*storev1.Op{{Kind: &storev1.Op_BeginMutation{BeginMutation: begin}}, {Kind: &storev1.Op_SwapParts{SwapParts: finish}}}
}
