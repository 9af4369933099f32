package door

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
)

// detach hides a table, a view or a dictionary until ATTACH brings it back. No restart does.
func (c *call) detach(ctx context.Context) error {
	cur := c.Cursor()
	detaching := cur.Accept("DETACH")
	cur.Accept("ATTACH")
	named := readKind(cur)
	if named == "" {
		return parse.ErrUnknownForm
	}
	lenient := cur.Accept("IF", "EXISTS") || cur.Accept("IF", "NOT", "EXISTS")
	database, name, ok := c.TableName(cur)
	parse.SkipCluster(cur)
	if cur.Accept("PERMANENTLY"); !ok || !endOfDrop(cur) {
		return parse.ErrUnknownForm
	}
	if model.IsTemporary(database) {
		if detaching {
			return cherr.New(cherr.SyntaxError, "DETACH of TEMPORARY tables is not supported")
		}
		database = c.Database
	}
	t, kind := cmp.Or(c.Head.Table(database, name), c.Head.Detached(database, name)), schema.Table
	if t != nil {
		kind = schema.KindOf(t.Def)
	}
	need := privileges[kind].create
	if detaching {
		need = privileges[kind].drop
	}
	switch err := c.Caller.Need(need, database, name); {
	case err != nil:
		return err
	case detaching && (t == nil || t.Def.Detached):
		return c.done(cherr.New(cherr.UnknownTable, "Table %s.%s does not exist", database, name), when(lenient, cherr.UnknownTable)...)
	case t == nil:
		return cherr.New(cherr.CannotGetCreateQuery, "Table %s.%s doesn't exist", database, name)
	case !detaching && !t.Def.Detached:
		return c.done(cherr.New(cherr.TableExists, "Table %s.%s already exists", database, name), when(lenient, cherr.TableExists)...)
	case checkKind(t.Def, named) != nil:
		return checkKind(t.Def, named)
	case len(model.Pending(t.State)) > 0 && model.MergesStopped(c.Head.Switches, t.State):
		return cherr.Unsupported("DETACH of a table that has pending mutations while its merges are stopped")
	}
	def := proto.CloneOf(t.Def)
	def.Detached = detaching
	return c.done((&alteration{call: c, table: t}).redefine(ctx, def, "DETACH"))
}
