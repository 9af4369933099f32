package alter

import (
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/dryrun"
	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// allowEmptySource is the setting that lets REPLACE PARTITION take a partition that has no parts.
const allowEmptySource = "allow_replace_partition_from_empty_source"

// Mover runs DROP, DETACH, ATTACH, REPLACE and MOVE of partitions and parts.
type Mover struct {
	DryRun dryrun.Service
	Meta   *meta.Client
	// Rewriter hashes rows anew, between tables that are not bucketed alike.
	Rewriter *rewrite.Worker
}

// Move commits partition commands as one edit. Within a table no data is read or written, so a corrupt part can be set aside.
func (m Mover) Move(ctx context.Context, s *Statement, commands Commands) (command.Result, error) {
	if err := s.authorize(commands); err != nil {
		return command.Result{}, err
	}
	var all []*storev1.MoveParts
	for _, c := range commands {
		moves, err := m.plan(ctx, s, c)
		if err != nil {
			return command.Result{}, err
		}
		for _, move := range moves {
			if t := s.Head.ByID(move.TargetId); t != nil && model.Closed(t.State) {
				return command.Result{WaitFor: t}, nil
			}
		}
		all = append(all, moves...)
	}
	if len(all) == 0 {
		return command.Result{}, nil
	}
	steps, err := moveSteps(s.Request, all)
	if err != nil {
		return command.Result{}, err
	}
	ticket := m.Meta.Begin(s.Head)
	defer ticket.Close()
	if steps, err = m.rehashed(ctx, ticket, s.Head, steps); err != nil {
		return command.Result{}, err
	}
	return command.Result{}, commitSteps(ctx, s.Request, ticket, steps)
}

// plan looks up what a command names, and returns its moves.
func (m Mover) plan(ctx context.Context, s *Statement, c Command) ([]*storev1.MoveParts, error) {
	pc, err := readPartitionCommand(s.Scope, c)
	if err != nil {
		return nil, err
	}
	table := s.Target
	if pc.verb == "MOVE" {
		if err := s.Caller.AuthorizeRead(s.Head, auth.RouteCopy, table.Def); err != nil {
			return nil, err
		}
	}
	if pc.byPartName {
		parts, err := m.Meta.AllParts(ctx, table.Def.Id, table.Buckets)
		if err != nil {
			return nil, err
		}
		id, err := pc.findPart(table.Def, parts)
		return pc.moves(table.Def, nil, id), err
	}
	partition, err := m.try(ctx, s, pc)
	if err != nil {
		return nil, err
	}
	if pc.copies() {
		if err := s.CheckTableUnwritten(pc.other); err != nil {
			return nil, err
		}
	}
	if pc.verb == "REPLACE" && pc.other != nil && !s.Settings.On(allowEmptySource) {
		parts, err := m.Meta.Parts(ctx, pc.other.Def.Id, pc.other.Buckets)
		if err != nil {
			return nil, err
		}
		if err := checkNotEmpty(pc.other.Def, parts, partition); err != nil {
			return nil, err
		}
	}
	return pc.moves(table.Def, partition, nil), nil
}

// try has the engine run a command on empty tables, and returns the id of its partition, or nil for all.
func (m Mover) try(ctx context.Context, s *Statement, pc partitionCommand) (*string, error) {
	trial, err := m.DryRun.Copy(ctx, s.Scope, s.Target.Def)
	if err != nil {
		return nil, err
	}
	defer trial.Close()
	text := pc.beforeOther
	if pc.other != nil {
		if err := checkCanTrade(s.Target.Def, pc.other.Def, m.Meta.Format()); err != nil {
			return nil, err
		}
		if err := trial.CreateHelper(ctx, schema.Logical(pc.other.Def)); err != nil {
			return nil, err
		}
		if pc.verb == "MOVE" {
			text += " TO TABLE " + trial.Helper()
		} else {
			text += " FROM " + trial.Helper()
		}
	}
	s.WorkParams[allowEmptySource] = "1"
	if err := trial.Try(ctx, "ALTER", "("+text+")", s.WorkParams); err != nil {
		return nil, err
	}
	return trial.PartitionID(ctx, pc.subject, s.WithOwnSettings())
}

// partitionCommand is a command that moves parts.
type partitionCommand struct {
	// verb is DROP, DETACH, ATTACH, REPLACE or MOVE.
	verb string
	// detached says that it takes the table's detached parts.
	detached bool
	// subject is what follows PARTITION, or with byPartName what follows PART.
	subject    string
	byPartName bool
	// other holds the rows of the table after FROM or TO TABLE, or is nil. beforeOther is the command up to those words.
	other       *meta.Table
	beforeOther string
}

// readPartitionCommand reads a command, and checks the user's privileges on the other table that it may name.
func readPartitionCommand(sc scope.Scope, c Command) (pc partitionCommand, err error) {
	if !c.MovesParts() {
		return pc, cherr.Unsupported("An ALTER that mixes partition commands with others")
	}
	cur := &sqltext.Cursor{Text: c.Text, Pos: 1}
	pc.verb = strings.ToUpper(c.At(0).Text)
	pc.detached = cur.Accept("DETACHED") || pc.verb == "ATTACH"
	pc.byPartName = cur.Peek().Is("PART")
	start := cur.Pos + 1
	cur.Pos = cur.Find(start, cur.Find(start, cur.Len(), "FROM"), "TO")
	pc.subject, pc.beforeOther = cur.Slice(start, cur.Pos), cur.Slice(0, cur.Pos)
	if cur.Pos == cur.Len() {
		return pc, nil
	}
	if !cur.Accept("FROM") && !cur.Accept("TO", "TABLE") {
		return pc, cherr.Unsupported("Moving parts to a disk, volume or shard")
	}
	database, name, ok := sc.TableName(cur)
	if !ok || pc.byPartName {
		return pc, cherr.Unsupported("ALTER TABLE … %s", c.Source)
	}
	if pc.verb != "MOVE" {
		pc.other, err = sc.StorageToRead(auth.RouteCopy, database, name)
		return pc, err
	}
	named, err := sc.Table(auth.Insert, database, name)
	if err != nil {
		return pc, err
	}
	pc.other, err = sc.StorageOf(named, auth.Insert)
	return pc, err
}

// copies reports whether the command is ATTACH or REPLACE PARTITION FROM.
func (pc partitionCommand) copies() bool { return pc.other != nil && pc.verb != "MOVE" }

// findPart returns the id of the part that the command names, among all of a table's.
func (pc partitionCommand) findPart(def *storev1.Table, parts []*storev1.Part) (*uint64, error) {
	name := sqltext.NewLexer(pc.subject).Next().Value()
	for _, p := range parts {
		if p.Detached == pc.detached && model.PartName(p) == name {
			return &p.Id, nil
		}
	}
	return nil, cherr.New(cherr.NoSuchDataPart, "Table %s has no such part as %s", def.Name, pc.subject)
}

// moves returns what the command does to a table, given the id of its partition or its part. With neither it takes all.
func (pc partitionCommand) moves(def *storev1.Table, partition *string, part *uint64) []*storev1.MoveParts {
	own := PartsOf(def, partition)
	if pc.copies() {
		copied := into(PartsOf(pc.other.Def, partition), def)
		copied.Keep = true
		switch {
		case pc.verb != "REPLACE":
			return []*storev1.MoveParts{copied}
		case pc.other.Def.Id == def.Id:
			return nil
		}
		return []*storev1.MoveParts{own, copied}
	}
	own.PartId, own.FromDetached, own.ToDetached = part, pc.detached, pc.verb == "DETACH"
	switch {
	case pc.other != nil:
		own = into(own, pc.other.Def)
	case pc.verb != "DROP":
		own = into(own, def)
	}
	return []*storev1.MoveParts{own}
}

// PartsOf returns the move that removes one partition of a table, or with nil all its parts.
func PartsOf(def *storev1.Table, partition *string) *storev1.MoveParts {
	return &storev1.MoveParts{TableId: def.Id, SchemaVersion: def.SchemaVersion, PartitionId: partition}
}

// into gives a move the table that its parts go to.
func into(move *storev1.MoveParts, def *storev1.Table) *storev1.MoveParts {
	move.TargetId, move.TargetSchemaVersion = def.Id, def.SchemaVersion
	return move
}

// checkNotEmpty refuses a source of REPLACE PARTITION that has none of its parts in the partition.
func checkNotEmpty(source *storev1.Table, parts []*storev1.Part, partition *string) error {
	if slices.ContainsFunc(parts, func(p *storev1.Part) bool { return partition == nil || model.InPartition(source, p, *partition) }) {
		return nil
	}
	return cherr.New(cherr.BadArguments,
		"Table %s has no parts in that partition, so REPLACE PARTITION would only drop data; use DROP PARTITION, or set %s",
		source.Name, allowEmptySource)
}

// CommitMoves commits moves of parts, or stages them in the request's transaction.
func CommitMoves(ctx context.Context, client *meta.Client, req command.Request, moves ...*storev1.MoveParts) error {
	steps, err := moveSteps(req, moves)
	if err != nil {
		return err
	}
	return commitSteps(ctx, req, client.Begin(req.Head), steps)
}

// moveSteps returns a step for each move. In a transaction, a copy is of the parts that its source has now, whatever becomes of
// those until the commit.
func moveSteps(req command.Request, moves []*storev1.MoveParts) ([]*storev1.Op, error) {
	steps := make([]*storev1.Op, len(moves))
	for i, move := range moves {
		steps[i] = model.MoveStep(move)
		if req.Transaction == nil {
			continue
		}
		if move.PartId != nil || move.FromDetached || move.TargetId != "" && !move.Keep {
			return nil, command.ErrNotStageable()
		}
		if move.Keep {
			move.At = new(req.Head.Version)
		}
	}
	return steps, nil
}

func commitSteps(ctx context.Context, req command.Request, ticket *meta.Ticket, steps []*storev1.Op) error {
	if req.Transaction != nil {
		return req.Transaction.Stage(ctx, ticket, steps...)
	}
	return ticket.Commit(ctx, steps...)
}
