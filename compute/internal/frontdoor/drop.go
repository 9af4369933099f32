package frontdoor

import (
	"context"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/internal/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (c *call) drop(ctx context.Context) error {
	cur := c.cursor()
	cur.Accept("DROP")
	if cur.Accept("SNAPSHOT") {
		return c.dropSnapshot(ctx, cur)
	}
	database := cur.Accept("DATABASE")
	if !database && !cur.Accept("TABLE") {
		return errUnparsed
	}
	ifExists, ifEmpty := cur.Accept("IF", "EXISTS"), cur.Accept("IF", "EMPTY")
	ignored := when(ifExists, cherr.UnknownDatabase, cherr.UnknownTable)
	if database {
		name, ok := cur.Name()
		if !ok || !endOfDrop(cur) {
			return errUnparsed
		}
		return c.done(c.dropDatabase(ctx, name, ifEmpty), ignored...)
	}
	var ops []*storev1.Op
	var missing error
	for more := true; more; more = cur.Accept(",") {
		database, name, ok := cur.TableName(c.Database)
		if !ok {
			return errUnparsed
		}
		if table, err := c.head.NeedTable(database, name); err == nil {
			if !slices.ContainsFunc(ops, func(op *storev1.Op) bool { return op.GetDropTable().TableId == table.Def.Id }) {
				ops = append(ops, dropTable(table.Def, ifEmpty))
			}
		} else if !ifExists {
			missing = err
		}
	}
	if !endOfDrop(cur) {
		return errUnparsed
	}
	if missing != nil || len(ops) == 0 {
		return c.done(missing)
	}
	return c.done(c.Meta.Commit(ctx, c.head, ops...))
}

func dropTable(def *storev1.Table, ifEmpty bool) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_DropTable{DropTable: &storev1.DropTable{TableId: def.Id, IfEmpty: ifEmpty}}}
}

func endOfDrop(cur *sqltext.Cursor) bool {
	skipCluster(cur)
	_ = cur.Accept("SYNC") || cur.Accept("NO", "DELAY")
	return atEnd(cur)
}

func (c *call) dropDatabase(ctx context.Context, name string, ifEmpty bool) error {
	if name == statement.SystemDatabase || name == "default" {
		return cherr.New(cherr.AccessDenied, "Database %s cannot be dropped", name)
	}
	if err := c.head.NeedDatabase(name); err != nil {
		return err
	}
	return c.Meta.Commit(ctx, c.head, &storev1.Op{Kind: &storev1.Op_DropDatabase{DropDatabase: &storev1.DropDatabase{Name: name, IfEmpty: ifEmpty}}})
}
