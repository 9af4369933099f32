package ddl

import (
	"cmp"
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Rename handles RENAME and EXCHANGE. All pairs of a statement go in one edit.
type Rename struct{ Meta *meta.Client }

// Handle is a command.Handler.
func (h Rename) Handle(ctx context.Context, req command.Request) (command.Result, error) {
	steps, err := planRename(req.Scope)
	if err != nil {
		return command.Result{}, err
	}
	return command.Result{}, h.Meta.Commit(ctx, req.Head, steps...)
}

// renamePair is one "a TO b" or "a AND b".
type renamePair struct {
	from, to tableName
	ifExists bool
}

func readRename(sc scope.Scope) (pairs []renamePair, exchange bool, err error) {
	cur, between := sc.Cursor(), "TO"
	exchange = cur.Accept("EXCHANGE", "TABLES") || cur.Accept("EXCHANGE", "DICTIONARIES")
	if exchange {
		between = "AND"
	} else if !cur.Accept("RENAME", "TABLE") && !cur.Accept("RENAME", "DICTIONARY") {
		return nil, false, parse.ErrUnknownForm
	}
	for more := true; more; more = cur.Accept(",") {
		p := renamePair{ifExists: cur.Accept("IF", "EXISTS")}
		var ok bool
		if p.from.database, p.from.name, ok = cur.TableName(sc.Database); !ok || !cur.Accept(between) {
			return nil, false, parse.ErrUnknownForm
		}
		if p.to.database, p.to.name, ok = cur.TableName(sc.Database); !ok {
			return nil, false, parse.ErrUnknownForm
		}
		pairs = append(pairs, p)
	}
	parse.SkipCluster(cur)
	if !parse.AtEnd(cur) {
		return nil, false, parse.ErrUnknownForm
	}
	return pairs, exchange, nil
}

// planRename applies the pairs one after another, and returns the steps that give each table its last name.
func planRename(sc scope.Scope) ([]*storev1.Op, error) {
	pairs, exchange, err := readRename(sc)
	if err != nil {
		return nil, err
	}
	leave, arrive := auth.Select|auth.DropTable, auth.CreateTable|auth.Insert
	if exchange {
		leave, arrive = leave|arrive, leave|arrive
	}
	moved := map[tableName]*meta.Table{} // It has nil for a name that has been freed.
	tableAt := func(n tableName) *meta.Table {
		if t, changed := moved[n]; changed {
			return t
		}
		return sc.Head.Table(n.database, n.name)
	}
	for _, p := range pairs {
		if err := cmp.Or(sc.Caller.Need(leave, p.from.database, p.from.name), checkNewName(sc, arrive, p.to)); err != nil {
			return nil, err
		}
		switch source, target := tableAt(p.from), tableAt(p.to); {
		case source == nil && p.ifExists:
		case source == nil:
			return nil, cherr.New(cherr.UnknownTable, "Table %s does not exist", p.from)
		case target == nil && exchange:
			return nil, cherr.New(cherr.UnknownTable, "Table %s does not exist", p.to)
		case target != nil && !exchange:
			return nil, cherr.New(cherr.TableExists, "Table %s already exists", p.to)
		default:
			moved[p.from], moved[p.to] = target, source
		}
	}
	for _, t := range moved {
		if t == nil {
			continue
		}
		if err := sc.Caller.AuthorizeRead(sc.Head, auth.RouteCopy, t.Def); err != nil {
			return nil, err
		}
	}
	return renameSteps(sc.Head, moved), nil
}

// renameSteps returns the steps that put tables under new names. An Iceberg table that thereby gets materialized views is stopped.
func renameSteps(head *meta.Head, moved map[tableName]*meta.Table) []*storev1.Op {
	all := &storev1.RenameTables{}
	steps := []*storev1.Op{{Kind: &storev1.Op_RenameTables{RenameTables: all}}}
	for n, t := range moved {
		if t == nil {
			continue
		}
		rename := &storev1.Rename{TableId: t.Def.Id, SchemaVersion: t.Def.SchemaVersion, Database: n.database, Name: n.name}
		all.Renames = append(all.Renames, rename)
		if model.KindOf(t.Def) != model.IcebergTable || t == head.Table(n.database, n.name) {
			continue
		}
		def := stoppedForOldViews(t.Def)
		def.Database, def.Name, def.SchemaVersion = n.database, n.name, 0 // 0 stands for the version of this edit.
		if len(head.ViewsOf(def)) > 0 {
			steps = append(steps, model.AlterStep(def))
		}
	}
	return steps
}
