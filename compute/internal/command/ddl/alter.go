package ddl

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Alter handles ALTER TABLE.
type Alter struct {
	Engine  *engine.Engine
	Meta    *meta.Client
	Applier alter.Applier
	Mover   alter.Mover
	Views   ViewDefiner
	Iceberg IcebergDescriber
}

// Handle is a command.Handler.
func (h Alter) Handle(ctx context.Context, req command.Request) (command.Result, error) {
	s, err := alter.Read(ctx, h.Engine, req, "ALTER", "TABLE")
	if err != nil {
		return command.Result{}, err
	}
	switch commands, kind := s.Commands(), model.KindOf(s.Target.Def); {
	case len(commands) == 0:
		return command.Result{}, parse.ErrUnknownForm
	case req.Transaction != nil && !commands.All(alter.Command.MovesParts):
		return command.Result{}, command.ErrNotStageable()
	case len(commands) == 1 && commands[0].Has(0, "MODIFY", "QUERY"):
		return h.modifyQuery(ctx, s, commands[0].Slice(2, commands[0].Len()))
	case kind == model.IcebergTable:
		return command.Result{}, h.modifyIceberg(ctx, s, commands)
	case kind.IsKafka() && commands.Any(alter.Command.ChangesSettings):
		return command.Result{}, h.modifyKafka(ctx, s, commands)
	case commands.Any(alter.Command.MovesParts):
		return h.Mover.Move(ctx, s, commands)
	default:
		return h.Applier.Apply(ctx, s, commands)
	}
}

// modifyQuery gives a materialized view another query, which runs for whoever wrote it.
func (h Alter) modifyQuery(ctx context.Context, s *alter.Statement, query string) (command.Result, error) {
	def, v, err := planModifyQuery(ctx, s, query)
	if err != nil {
		return command.Result{}, err
	}
	if _, err := h.Views.completeMaterialized(ctx, defining(s.Scope), def, v); err != nil {
		return command.Result{}, err
	}
	// If it waited in the queue, nothing would keep the columns that the query reads, or its definer, from being dropped.
	step := alter.BesideMutations(s.Target, def, h.Meta.Format())
	if step == nil {
		return command.Result{WaitFor: s.Target}, nil
	}
	return command.Result{}, alter.CommitViews(ctx, h.Meta, s.Head, step)
}

// planModifyQuery returns a materialized view's definition with another query, and the clauses that would create it so.
func planModifyQuery(ctx context.Context, s *alter.Statement, query string) (def *storev1.Table, v schema.ViewClauses, err error) {
	if err := s.Need(auth.AlterDefinition); err != nil {
		return nil, v, err
	}
	def = proto.CloneOf(s.Target.Def)
	if !model.KindOf(def).IsMaterialized() {
		return nil, v, cherr.Unsupported("MODIFY QUERY of anything but a materialized view")
	}
	if def.View.Filling {
		return nil, v, scope.ErrRace
	}
	v = schema.ViewClauses{Query: query, Security: def.View.Security, Comment: def.Schema.Comment}
	def.View, err = planView(ctx, defining(s.Scope), v, true)
	return def, v, err
}

func (h Alter) modifyIceberg(ctx context.Context, s *alter.Statement, commands alter.Commands) error {
	def, err := planIcebergSettings(s, commands)
	if err != nil {
		return err
	}
	if _, err := h.Iceberg.LakeColumns(ctx, def, nil); err != nil { // The new credentials must work.
		return err
	}
	return h.Meta.Commit(ctx, s.Head, model.AlterStep(def))
}

func (h Alter) modifyKafka(ctx context.Context, s *alter.Statement, commands alter.Commands) error {
	def, err := planKafkaSettings(s, commands)
	if err != nil {
		return err
	}
	if err := h.Applier.Kafka.Check(ctx, s.Scope, def); err != nil {
		return err
	}
	return h.Meta.Commit(ctx, s.Head, model.AlterStep(def))
}

// applySettings runs MODIFY SETTING and RESET SETTING on a map, and returns the names that they give.
func applySettings(settings map[string]string, commands alter.Commands) (named []string) {
	for _, c := range commands {
		for _, s := range c.Settings() {
			named = append(named, s.Name)
			if c.Resets() {
				delete(settings, s.Name)
			} else {
				settings[s.Name] = s.Value
			}
		}
	}
	return named
}
