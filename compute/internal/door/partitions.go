package door

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// movesParts reports whether an ALTER command takes parts in or out as they are.
func movesParts(command string) bool {
	t := sqltext.Parse(command)
	return t.At(0).Is("DROP", "DETACH", "ATTACH", "REPLACE", "MOVE") && t.At(1).Is("PARTITION", "PART", "DETACHED")
}

// moveParts commits partition commands as one edit. No data is read or written, so a corrupt part can be set aside.
func (a *alteration) moveParts(ctx context.Context, commands []string) error {
	if err := a.admit(commands); err != nil {
		return err
	}
	var ops []*storev1.Op
	for _, command := range commands {
		if !movesParts(command) {
			return cherr.Unsupported("An ALTER that mixes partition commands with others")
		}
		moves, err := a.planMove(ctx, sqltext.NewCursor(command))
		if err != nil {
			return err
		}
		for _, move := range moves {
			if t := a.Head.ByID(move.TargetId); t != nil && model.Closed(t.State) {
				return a.awaitMutations(ctx, t)
			}
			ops = append(ops, moveOp(move))
		}
	}
	if len(ops) == 0 {
		return nil
	}
	return a.commitMoves(ctx, ops...)
}

func moveOp(move *storev1.MoveParts) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_MoveParts{MoveParts: move}}
}

// partsOf returns a step that removes all of a table's parts, or those of one partition.
func partsOf(def *storev1.Table, partition *string) *storev1.MoveParts {
	return &storev1.MoveParts{TableId: def.Id, SchemaVersion: def.SchemaVersion, PartitionId: partition}
}

func into(move *storev1.MoveParts, def *storev1.Table) *storev1.MoveParts {
	move.TargetId, move.TargetSchemaVersion = def.Id, def.SchemaVersion
	return move
}

func (a *alteration) planMove(ctx context.Context, cur *sqltext.Cursor) ([]*storev1.MoveParts, error) {
	def, verb := a.table.Def, cur.Peek()
	cur.Pos++
	move := partsOf(def, nil)
	move.FromDetached = cur.Accept("DETACHED") || verb.Is("ATTACH")
	byName := cur.Peek().Is("PART")
	start := cur.Pos + 1
	cur.Pos = cur.Find(start, cur.Find(start, cur.Len(), "FROM"), "TO")
	which, other, err := cur.Slice(start, cur.Pos), (*meta.Table)(nil), error(nil)
	check := cur.Slice(0, cur.Pos)
	if cur.Accept("FROM") || cur.Accept("TO", "TABLE") {
		database, name, ok := a.call.TableName(cur)
		if !ok || byName {
			return nil, cherr.Unsupported("ALTER TABLE … %s", cur.Source)
		}
		need := auth.Select
		if verb.Is("MOVE") {
			need = auth.Insert
		}
		if other, err = a.call.Table(need, database, name); err == nil {
			other, err = a.holder(other, need)
		}
		if err != nil {
			return nil, err
		}
	} else if cur.Pos < cur.Len() {
		return nil, cherr.Unsupported("Moving parts to a disk, volume or shard")
	}
	if byName {
		move.PartId, err = a.partID(ctx, which, move.FromDetached)
	} else {
		move.PartitionId, err = a.checkMove(ctx, check, which, verb, other)
	}
	switch {
	case err != nil:
		return nil, err
	case other == nil && verb.Is("DROP"):
		return []*storev1.MoveParts{move}, nil
	case other == nil:
		move.ToDetached = verb.Is("DETACH")
		return []*storev1.MoveParts{into(move, def)}, nil
	case verb.Is("MOVE"):
		return []*storev1.MoveParts{into(move, other.Def)}, nil
	}
	return a.planCopy(ctx, other, move.PartitionId, verb.Is("REPLACE"))
}

// planCopy plans ATTACH or REPLACE PARTITION from another table.
func (a *alteration) planCopy(ctx context.Context, source *meta.Table, partition *string, replace bool) ([]*storev1.MoveParts, error) {
	if err := a.CheckTableUnwritten(source); err != nil {
		return nil, err
	}
	copied := into(partsOf(source.Def, partition), a.table.Def)
	if copied.Keep = true; !replace {
		return []*storev1.MoveParts{copied}, nil
	}
	parts, err := a.Meta.Parts(ctx, source.Def.Id, source.Buckets)
	if err != nil {
		return nil, err
	}
	const override = "allow_replace_partition_from_empty_source"
	if !slices.ContainsFunc(parts, func(p *storev1.Part) bool { return partition == nil || model.InPartition(source.Def, p, *partition) }) && !a.Settings.On(override) {
		return nil, cherr.New(cherr.BadArguments, "Table %s has no parts in that partition, so REPLACE PARTITION would only drop data; use DROP PARTITION, or set %s", source.Def.Name, override)
	}
	if source == a.table {
		return nil, nil
	}
	return []*storev1.MoveParts{partsOf(a.table.Def, partition), copied}, nil
}

// checkMove has the engine try a partition command on empty tables, and returns the partition's id.
func (a *alteration) checkMove(ctx context.Context, command, partition string, verb sqltext.Token, other *meta.Table) (*string, error) {
	d, drop, err := a.draftOf(ctx, a.table.Def)
	if err != nil {
		return nil, err
	}
	defer drop()
	if other != nil {
		mine, theirs := a.table.Def, other.Def
		if !slices.Equal(mine.BucketKey, theirs.BucketKey) || len(mine.BucketKey) > 0 && mine.Buckets != theirs.Buckets {
			return nil, cherr.New(cherr.BadArguments, "Tables %s and %s are not bucketed alike: give both the same buckets and bucket_by, or use INSERT SELECT", mine.Name, theirs.Name)
		}
		spare := sqltext.Name(d.scratch, spareName)
		if err := a.Engine.Exec(ctx, "CREATE TABLE "+spare+" "+schema.Logical(theirs)); err != nil {
			return nil, err
		}
		if command += " FROM "; verb.Is("MOVE") {
			command = command[:len(command)-len("FROM ")] + "TO TABLE "
		}
		command += spare
	}
	a.params["allow_replace_partition_from_empty_source"] = "1"
	if err := d.try(ctx, "ALTER", "("+command+")", a.params); err != nil {
		return nil, err
	}
	return d.partitionID(ctx, partition, a.withClause())
}

// partitionID returns the id of the user's partition that follows the keyword PARTITION, or nil for all. It is worked out
// under a statement's settings.
func (d *draft) partitionID(ctx context.Context, partition string, under *resolve.Statement) (*string, error) {
	t, key := sqltext.Parse(partition), schema.KeyElements(d.def.Schema.PartitionBy)
	expression := t.Slice(1, t.Len())
	switch {
	case t.Len() == 0 || t.Len() == 1 && t.At(0).Is("ALL"):
		return nil, nil
	case t.At(0).Is("ID"):
	case len(key) == 0:
		expression = "'all'"
	default:
		tuple, err := engine.One(engine.Select[engine.Described](ctx, d.Engine, "DESCRIBE (SELECT "+schema.Tuple(key)+" FROM "+d.table()+")"))
		if err != nil {
			return nil, err
		}
		given := schema.KeyElements(partition)
		if len(given) == len(key) {
			partition = schema.Tuple(given)
		}
		values := make([]string, len(key))
		for i := range values {
			values[i] = fmt.Sprintf("tupleElement(CAST(%s, %s), %d)", partition, sqltext.Quote(tuple.Type), i+1)
		}
		expression = schema.PartitionID(values)
	}
	s := under.WithSQL("SELECT " + expression)
	if d.visit != nil { // The expression may read a table.
		if _, err := d.Analyze(s); err != nil {
			return nil, err
		}
	}
	id, err := engine.One(exec.Evaluate[string](ctx, d.Runner, d.Head, s))
	if err != nil {
		return nil, cherr.New(cherr.BadArguments, "Cannot tell which partition %s is: %v", t.Source, err)
	}
	id = sqltext.Escape(id)
	return &id, nil
}

func (a *alteration) partID(ctx context.Context, literal string, detached bool) (*uint64, error) {
	parts, err := a.Meta.AllParts(ctx, a.table.Def.Id, a.table.Buckets)
	if err != nil {
		return nil, err
	}
	name := sqltext.Parse(literal).At(0).Value()
	for _, p := range parts {
		if p.Detached == detached && model.PartName(p) == name {
			return &p.Id, nil
		}
	}
	return nil, cherr.New(cherr.NoSuchDataPart, "Table %s has no such part as %s", a.table.Def.Name, literal)
}

func (c *call) truncate(ctx context.Context) error {
	cur := c.Cursor()
	cur.Accept("TRUNCATE")
	temporary := cur.Accept("TEMPORARY")
	cur.Accept("TABLE")
	ifExists := cur.Accept("IF", "EXISTS")
	database, name, ok := c.TableName(cur)
	if !ok || !endOfDrop(cur) {
		return parse.ErrUnknownForm
	}
	t, err := c.Table(auth.Truncate, database, name)
	if err = cmp.Or(checkTemporary(temporary, database, name), err); err != nil {
		return c.done(err, when(ifExists, cherr.UnknownTable, cherr.UnknownDatabase)...)
	}
	// On one server this leaves a Distributed table's rows alone, which nobody could tell from its success.
	if kind := schema.KindOf(t.Def); kind == schema.Table && t.Def.Target != nil || kind == schema.View || kind == schema.Dictionary || t.Def.Lake != nil {
		return cherr.New(cherr.NotImplemented, "Truncate is not supported by storage %s: name the table that holds the rows", schema.EngineName(t.Def))
	}
	if err := c.checkDropSize(t); err != nil {
		return err
	}
	return c.done(c.commitMoves(ctx, moveOp(partsOf(t.Def, nil))))
}
