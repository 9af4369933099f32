package dml

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/write/dryrun"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Optimize handles OPTIMIZE TABLE, which runs as a mutation.
type Optimize struct {
	Engine *engine.Engine
	DryRun dryrun.Service
	Queue  alter.Queue
}

// Handle is a command.Handler.
func (h Optimize) Handle(ctx context.Context, req command.Request) (command.Result, error) {
	s, err := alter.Read(ctx, h.Engine, req, "OPTIMIZE", "TABLE")
	if err != nil {
		return command.Result{}, err
	}
	m, partition, err := planOptimize(s)
	if m == nil {
		return command.Result{}, err
	}
	if partition != "" || m.Commands.Sql != "" {
		if m.PartitionId, err = h.try(ctx, s, partition); err != nil {
			return command.Result{}, err
		}
	}
	if alter.OptimizeBlockedByKey(s.Target.Def, m.Commands.Sql) {
		return h.Queue.DropAdoptedKey(ctx, s)
	}
	return h.Queue.Mutate(ctx, req, s.Target, m)
}

// planOptimize returns a statement's mutation, and what follows PARTITION in it. The mutation is nil if there is nothing to do.
func planOptimize(s *alter.Statement) (m *storev1.Mutation, partition string, err error) {
	if schema.EngineName(s.Target.Def) == "Buffer" { // OPTIMIZE flushes one, and here it is always flushed.
		return nil, "", s.Need(auth.Optimize)
	}
	if err := s.NeedRows(auth.Optimize); err != nil {
		return nil, "", err
	}
	body := sqltext.NewCursor(s.Body())
	end := body.Len()
	for _, keyword := range []string{"FINAL", "DEDUPLICATE", "CLEANUP"} {
		end = body.Find(0, end, keyword)
	}
	if end > 0 && !body.Peek().Is("PARTITION") {
		return nil, "", parse.ErrUnknownForm
	}
	body.Pos = end
	delete(s.WorkParams, "optimize_throw_if_noop")
	m = &storev1.Mutation{Kind: storev1.MutationKind_MUTATION_KIND_OPTIMIZE, Description: "OPTIMIZE " + body.Source}
	m.Final = body.Accept("FINAL")
	m.Commands = &storev1.Commands{Sql: body.Rest(), Params: s.WorkParams}
	return m, body.Slice(1, end), nil
}

// try has the engine check the statement on an empty table, and returns the id of its partition, or nil for all.
func (h Optimize) try(ctx context.Context, s *alter.Statement, partition string) (*string, error) {
	trial, err := h.DryRun.Copy(ctx, s.Scope, s.Target.Def)
	if err != nil {
		return nil, err
	}
	defer trial.Close()
	if err := trial.Try(ctx, "OPTIMIZE", s.Body(), s.WorkParams); err != nil {
		return nil, err
	}
	return trial.PartitionID(ctx, partition, s.WithOwnSettings())
}
