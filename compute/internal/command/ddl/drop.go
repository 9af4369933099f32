package ddl

import (
	"cmp"
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Drop handles DROP of tables, views and dictionaries. All that one statement names go in one edit.
type Drop struct{ Meta *meta.Client }

// Handle is a command.Handler.
func (h Drop) Handle(ctx context.Context, req command.Request) (command.Result, error) {
	steps, err := planDrop(req.Scope)
	if len(steps) == 0 {
		return command.Result{}, err
	}
	return command.Result{}, alter.CommitViews(ctx, h.Meta, req.Head, steps...)
}

// dropStatement is a DROP that has been read.
type dropStatement struct {
	object                       model.Object
	temporary, ifExists, ifEmpty bool
	names                        []tableName
}

func readDrop(sc scope.Scope) (d dropStatement, err error) {
	cur := sc.Cursor()
	cur.Accept("DROP")
	d.temporary = cur.Accept("TEMPORARY")
	if d.object = schema.ReadObject(cur); d.object == "" || d.object == model.ObjectMaterializedView {
		return d, parse.ErrUnknownForm
	}
	d.ifExists = cur.Accept("IF", "EXISTS")
	d.ifEmpty = cur.Accept("IF", "EMPTY")
	for more := true; more; more = cur.Accept(",") {
		database, name, ok := sc.TableName(cur)
		if !ok {
			return d, parse.ErrUnknownForm
		}
		d.names = append(d.names, tableName{database, name})
	}
	if !parse.AtEndOfDrop(cur) {
		return d, parse.ErrUnknownForm
	}
	return d, nil
}

// planDrop returns a step for each table that is to go. If any is refused there are none, and the error is that of the last.
func planDrop(sc scope.Scope) (steps []*storev1.Op, refusal error) {
	d, err := readDrop(sc)
	if err != nil {
		return nil, err
	}
	dropped, needed := map[tableName]bool{}, dictionarySources(sc.Head)
	for _, n := range d.names {
		t, err := d.find(sc, n, needed[n])
		if err != nil {
			refusal = cmp.Or(command.IgnoreIf(d.ifExists, err, cherr.UnknownDatabase, cherr.UnknownTable), refusal)
		} else if !dropped[n] {
			dropped[n] = true
			steps = append(steps, model.DropStep(t.Def, d.ifEmpty))
		}
	}
	if refusal != nil {
		return nil, refusal
	}
	return steps, nil
}

// find returns the table of a name, if the statement may drop it.
func (d dropStatement) find(sc scope.Scope, n tableName, feedsDictionary bool) (*meta.Table, error) {
	if n.database == model.DeadLetterDatabase {
		return nil, cherr.New(cherr.AccessDenied, "system.dead_letter_queue cannot be dropped; TRUNCATE empties it")
	}
	if err := alter.CheckTemporary(d.temporary, n.database, n.name); err != nil {
		return nil, err
	}
	object := d.object
	if t := sc.Head.Table(n.database, n.name); t != nil {
		object = model.KindOf(t.Def).Object()
	}
	t, err := sc.Table(privileges[object].drop, n.database, n.name)
	if err != nil {
		return nil, err
	}
	if err := schema.CheckObject(t.Def, d.object); err != nil {
		return nil, err
	}
	if feedsDictionary && !sc.Settings.Off("check_table_dependencies") {
		return nil, cherr.New(cherr.HasDependents, "Cannot drop %s, because a dictionary depends on it", n)
	}
	return t, alter.CheckDropSize(sc, t)
}

// dictionarySources returns the names of the tables that dictionaries are loaded from.
func dictionarySources(head *meta.Head) map[tableName]bool {
	sources := map[tableName]bool{}
	for t := range head.Unordered() {
		if source := t.Def.View.GetDictionary().GetTable(); source != nil && !t.Def.Detached {
			sources[tableName{source.Database, source.Name}] = true
		}
	}
	return sources
}
