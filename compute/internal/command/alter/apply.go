package alter

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/write/dryrun"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Applier runs the commands that change a table's definition or rewrite its rows.
type Applier struct {
	DryRun dryrun.Service
	Queue  Queue
	Kafka  KafkaChecker
}

// Apply tries commands on an empty copy of the table. If the engine would rewrite its parts for them, so does Tidehouse.
func (a Applier) Apply(ctx context.Context, s *Statement, commands Commands) (command.Result, error) {
	if err := s.authorize(commands); err != nil {
		return command.Result{}, err
	}
	background := s.WorkParams["mutations_sync"] == "0" && !s.Settings.On("apply_mutations_on_fly")
	delete(s.WorkParams, "mutations_sync")
	delete(s.WorkParams, "alter_update_mode") // With a patch part the engine would begin no mutation, and rewrite no part.
	old := s.Target.Def
	p, err := newPlan(commands, old)
	if err != nil {
		return command.Result{}, err
	}
	o, err := a.try(ctx, s, commands, p)
	if err != nil {
		return command.Result{}, err
	}
	if commands.blockedByKey(old, o.next) {
		return a.Queue.DropAdoptedKey(ctx, s)
	}
	c, err := p.decide(old, o)
	description := bracketed(commands.texts())
	switch m := c.mutation; {
	case c.definition != nil:
		return a.Queue.Redefine(ctx, s.Request, s.Target, c.definition, description, shrinkWindow(old, c.definition)...)
	case m != nil:
		m.Description, m.Background = description, background && m.Kind == storev1.MutationKind_MUTATION_KIND_MUTATE
		m.Commands.Params, m.Commands.User = s.WorkParams, s.Caller.User()
		return a.Queue.Mutate(ctx, s.Request, s.Target, m)
	}
	return command.Result{}, err
}

// try makes the dry run of a plan.
func (a Applier) try(ctx context.Context, s *Statement, commands Commands, p plan) (outcome, error) {
	trial, err := a.DryRun.Copy(ctx, s.Scope, s.Target.Def)
	if err != nil {
		return outcome{}, err
	}
	defer trial.Close()
	o := outcome{next: trial.Def}
	if len(p.forDryRun) > 0 {
		if err := trial.Try(ctx, "ALTER", bracketed(p.forDryRun), s.WorkParams); err != nil {
			return o, err
		}
	}
	if o.rewrites, err = trial.Mutated(ctx); err != nil {
		return o, err
	}
	if !o.rewrites && commands.Any(Command.updatesOrDeletes) {
		return o, errors.New("the engine began no mutation for an UPDATE or DELETE")
	}
	if err := readDefinition(ctx, trial, s.Target.Def, p); err != nil {
		return o, err
	}
	if commands.Any(Command.dropsColumn) {
		if err := trial.CheckViews(ctx, s.Target); err != nil {
			return o, err
		}
	}
	// One server reads a mutation's partition in the background, without the statement's settings.
	if o.partitionID, err = trial.PartitionID(ctx, p.partition, s.WithoutSettings()); err != nil {
		return o, err
	}
	if model.KindOf(o.next).IsKafka() {
		o.next.Schema.Elements = schema.WithKafkaVirtuals(schema.DeclaredElements(o.next))
		return o, a.Kafka.Check(ctx, s.Scope, o.next)
	}
	return o, nil
}

// readDefinition brings the definition of a dry run up to date after a plan's commands.
func readDefinition(ctx context.Context, trial *dryrun.Table, old *storev1.Table, p plan) error {
	switch err := trial.ReadBack(ctx, p.own); {
	case err != nil || proto.Equal(trial.Def.Schema, old.Schema) && !p.resetsKey:
		return err
	case p.needsNewBuckets(old, trial.Def):
		return trial.ChooseBuckets(ctx)
	}
	return trial.CheckPhysical(ctx)
}
