package ddl

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
)

// Detach handles DETACH, which hides a table, a view or a dictionary, and ATTACH, which brings it back. No restart does that.
type Detach struct{ Queue alter.Queue }

// Handle is a command.Handler.
func (h Detach) Handle(ctx context.Context, req command.Request) (command.Result, error) {
	t, err := planDetach(req.Scope)
	if t == nil {
		return command.Result{}, err
	}
	def := proto.CloneOf(t.Def)
	def.Detached = !def.Detached
	return h.Queue.Redefine(ctx, req, t, def, "DETACH")
}

// planDetach returns the table that is to be detached or attached, or nil if there is nothing to do.
func planDetach(sc scope.Scope) (*meta.Table, error) {
	cur := sc.Cursor()
	detaching := cur.Accept("DETACH")
	cur.Accept("ATTACH")
	named := schema.ReadObject(cur)
	lenient := cur.Accept("IF", "EXISTS") || cur.Accept("IF", "NOT", "EXISTS")
	database, name, ok := sc.TableName(cur)
	parse.SkipCluster(cur)
	cur.Accept("PERMANENTLY")
	if named == "" || !ok || !parse.AtEndOfDrop(cur) {
		return nil, parse.ErrUnknownForm
	}
	if model.IsTemporary(database) {
		if detaching {
			return nil, cherr.New(cherr.SyntaxError, "DETACH of TEMPORARY tables is not supported")
		}
		database = sc.Database
	}
	t, object := cmp.Or(sc.Head.Table(database, name), sc.Head.Detached(database, name)), model.ObjectTable
	if t != nil {
		object = model.KindOf(t.Def).Object()
	}
	need := privileges[object].create
	if detaching {
		need = privileges[object].drop
	}
	if err := sc.Caller.Need(need, database, name); err != nil {
		return nil, err
	}
	switch visible := t != nil && !t.Def.Detached; {
	case lenient && detaching != visible: // It is as the statement would leave it.
		return nil, nil
	case detaching && !visible:
		return nil, cherr.New(cherr.UnknownTable, "Table %s.%s does not exist", database, name)
	case t == nil:
		return nil, cherr.New(cherr.CannotGetCreateQuery, "Table %s.%s doesn't exist", database, name)
	case !detaching && visible:
		return nil, cherr.New(cherr.TableExists, "Table %s.%s already exists", database, name)
	}
	if err := schema.CheckObject(t.Def, named); err != nil {
		return nil, err
	}
	if len(model.Pending(t.State)) > 0 && model.MergesStopped(sc.Head.Switches, t.State) {
		return nil, cherr.Unsupported("DETACH of a table that has pending mutations while its merges are stopped")
	}
	return t, nil
}
