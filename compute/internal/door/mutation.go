package door

import (
	"context"
	"net/http"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command/systables"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// mutate commits a mutation, for this node to run, and waits for it unless it is for the background.
// It goes on if the client leaves, and on another node if this one does. It ends if the statement is killed.
func (a *alteration) mutate(ctx context.Context, m *storev1.Mutation, with ...*storev1.Op) error {
	def := a.table.Def
	if model.Altering(a.table.State) || m.Table != nil && !a.mayQueue() && len(model.Pending(a.table.State)) > 0 {
		return a.awaitMutations(ctx, a.table)
	}
	m.Id, m.Node, m.NodeStarted = layout.NewID(), a.Worker.Node, a.Worker.Started
	begin := &storev1.BeginMutation{TableId: def.Id, SchemaVersion: def.SchemaVersion, Mutation: m, BehindOthers: a.mayQueue()}
	if err := a.Meta.Commit(ctx, a.Head, append(with, &storev1.Op{Kind: &storev1.Op_BeginMutation{BeginMutation: begin}})...); err != nil {
		return err
	}
	a.Hold.Release() // Waiting needs neither a version nor a slot.
	a.pass.Yield()
	var ended *storev1.Mutation
	err := a.awaitMutation(ctx, def.Id, m, func(h *meta.Head) bool {
		ended = nil
		if t := h.ByID(def.Id); t != nil {
			if i := slices.IndexFunc(t.State.GetMutations(), func(other *storev1.Mutation) bool { return other.Id == m.Id }); i >= 0 {
				ended = t.State.Mutations[i]
			}
		}
		return m.Background || ended == nil || !model.IsPending(ended)
	})
	switch {
	case m.Background || ended.GetState() == storev1.MutationState_MUTATION_STATE_DONE:
		return nil
	case ended.GetState() == storev1.MutationState_MUTATION_STATE_FAILED && m.Kind == storev1.MutationKind_MUTATION_KIND_OPTIMIZE:
		return &cherr.Error{Code: cherr.Code(ended.ErrorCode), Status: http.StatusInternalServerError, Text: ended.Error}
	case ended.GetState() == storev1.MutationState_MUTATION_STATE_FAILED:
		return cherr.New(cherr.Unfinished, "Mutation %s failed and changed nothing: '%s'", systables.MutationName(ended), ended.Error)
	case ended.GetState() == storev1.MutationState_MUTATION_STATE_KILLED && a.wasKilled():
		return cherr.New(cherr.QueryWasCancelled, "Query was cancelled. Mutation %s was killed and changed nothing", systables.MutationName(ended))
	case ended.GetState() == storev1.MutationState_MUTATION_STATE_KILLED:
		return cherr.New(cherr.Unfinished, "Mutation %s was killed and changed nothing", systables.MutationName(ended))
	case err != nil:
		return cherr.New(cherr.Unfinished, "The mutation goes on, but cannot be waited for; see system.mutations: %v", err)
	}
	return cherr.New(cherr.Unfinished, "The mutation's outcome is not known: its table was dropped, or has had too many since")
}

func (c *call) optimize(ctx context.Context) error {
	a, err := c.readAlteration(ctx, "OPTIMIZE", "TABLE")
	if err != nil {
		return err
	}
	if err := a.need(auth.Optimize, false); err != nil || schema.EngineName(a.table.Def) == "Buffer" { // It is always flushed.
		return c.done(err)
	}
	if err := a.need(auth.Optimize, true); err != nil {
		return err
	}
	body := sqltext.NewCursor(a.body())
	m := &storev1.Mutation{Kind: storev1.MutationKind_MUTATION_KIND_OPTIMIZE, Description: "OPTIMIZE " + body.Source}
	end := body.Len()
	for _, keyword := range []string{"FINAL", "DEDUPLICATE", "CLEANUP"} {
		end = body.Find(0, end, keyword)
	}
	partition := body.Slice(1, end)
	if end > 0 && !body.Peek().Is("PARTITION") {
		return parse.ErrUnknownForm
	}
	body.Pos = end
	m.Final = body.Accept("FINAL")
	delete(a.params, "optimize_throw_if_noop")
	m.Commands = &storev1.Commands{Sql: body.Rest(), Params: a.params}
	if partition != "" || m.Commands.Sql != "" {
		d, drop, err := a.draftOf(ctx, a.table.Def)
		if err != nil {
			return err
		}
		defer drop()
		if err := d.try(ctx, "OPTIMIZE", body.Source, a.params); err != nil {
			return err
		}
		if m.PartitionId, err = d.partitionID(ctx, partition, a.withClause()); err != nil {
			return err
		}
	}
	return c.done(a.mutate(ctx, m))
}
