package frontdoor

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/schema"
	"github.com/tidehouse/tidehouse/internal/rules"
)

// detach hides a table, a view or a dictionary until ATTACH brings it back. No restart does.
func (c *call) detach(ctx context.Context) error {
	cur := c.cursor()
	detaching := cur.Accept("DETACH")
	cur.Accept("ATTACH")
	named := readKind(cur)
	if named == "" {
		return errUnparsed
	}
	lenient := cur.Accept("IF", "EXISTS") || cur.Accept("IF", "NOT", "EXISTS")
	database, name, ok := c.tableName(cur)
	skipCluster(cur)
	if cur.Accept("PERMANENTLY"); !ok || !endOfDrop(cur) {
		return errUnparsed
	}
	if rules.IsTemporary(database) {
		if detaching {
			return cherr.New(cherr.SyntaxError, "DETACH of TEMPORARY tables is not supported")
		}
		database = c.Database
	}
	t, kind := cmp.Or(c.head.Table(database, name), c.head.Detached(database, name)), schema.Table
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
	case len(rules.Pending(t.State)) > 0 && rules.MergesStopped(c.head.Switches, t.State):
		return cherr.Unsupported("DETACH of a table that has pending mutations while its merges are stopped")
	}
	def := proto.CloneOf(t.Def)
	def.Detached = detaching
	return c.done((&alteration{call: c, table: t}).redefine(ctx, def, "DETACH"))
}
