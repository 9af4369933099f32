package door

import (
	"cmp"
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// renaming is the names as a RENAME or EXCHANGE has left them so far.
type renaming struct {
	head  *meta.Head
	moved map[[2]string]*meta.Table // nil for a name that has been freed
}

func (r renaming) at(name [2]string) *meta.Table {
	if t, moved := r.moved[name]; moved {
		return t
	}
	return r.head.Table(name[0], name[1])
}

// rename commits all pairs of a RENAME or EXCHANGE at once.
func (c *call) rename(ctx context.Context) error {
	cur, between := c.Cursor(), "TO"
	exchange := cur.Accept("EXCHANGE", "TABLES") || cur.Accept("EXCHANGE", "DICTIONARIES")
	if exchange {
		between = "AND"
	} else if !cur.Accept("RENAME", "TABLE") && !cur.Accept("RENAME", "DICTIONARY") {
		return parse.ErrUnknownForm
	}
	r := renaming{head: c.Head, moved: map[[2]string]*meta.Table{}}
	for more := true; more; more = cur.Accept(",") {
		var from, to [2]string
		var ok bool
		ifExists := cur.Accept("IF", "EXISTS")
		if from[0], from[1], ok = cur.TableName(c.Database); !ok || !cur.Accept(between) {
			return parse.ErrUnknownForm
		}
		if to[0], to[1], ok = cur.TableName(c.Database); !ok {
			return parse.ErrUnknownForm
		}
		leave, arrive := auth.Select|auth.DropTable, auth.CreateTable|auth.Insert
		if exchange {
			leave, arrive = leave|arrive, leave|arrive
		}
		if err := cmp.Or(c.Caller.Need(leave, from[0], from[1]), c.checkNewName(arrive, to[0], to[1])); err != nil {
			return err
		}
		switch source, target := r.at(from), r.at(to); {
		case source == nil && ifExists:
		case source == nil:
			return cherr.New(cherr.UnknownTable, "Table %s.%s does not exist", from[0], from[1])
		case target == nil && exchange:
			return cherr.New(cherr.UnknownTable, "Table %s.%s does not exist", to[0], to[1])
		case target != nil && !exchange:
			return cherr.New(cherr.TableExists, "Table %s.%s already exists", to[0], to[1])
		default:
			r.moved[from], r.moved[to] = target, source
		}
	}
	if parse.SkipCluster(cur); !parse.AtEnd(cur) {
		return parse.ErrUnknownForm
	}
	op := &storev1.RenameTables{}
	ops := []*storev1.Op{{Kind: &storev1.Op_RenameTables{RenameTables: op}}}
	for name, t := range r.moved {
		if t == nil {
			continue
		}
		op.Renames = append(op.Renames, &storev1.Rename{TableId: t.Def.Id, SchemaVersion: t.Def.SchemaVersion, Database: name[0], Name: name[1]})
		if t.Def.Lake != nil && t != c.Head.Table(name[0], name[1]) {
			def := underViews(t.Def)
			if def.Database, def.Name, def.SchemaVersion = name[0], name[1], 0; len(c.Head.ViewsOf(def)) > 0 {
				ops = append(ops, alterOp(def))
			}
		}
	}
	return c.done(c.Meta.Commit(ctx, c.Head, ops...))
}
