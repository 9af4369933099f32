package ddl

import (
	"cmp"
	"context"
	"unicode/utf8"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
)

// privileges has what it takes to create and to drop each object.
var privileges = map[model.Object]struct{ create, drop auth.Privilege }{
	model.ObjectTable:            {auth.CreateTable, auth.DropTable},
	model.ObjectView:             {auth.CreateView, auth.DropView},
	model.ObjectMaterializedView: {auth.CreateView, auth.DropView},
	model.ObjectDictionary:       {auth.CreateDictionary, auth.DropDictionary},
}

// tableName is the name of a table, a view or a dictionary.
type tableName struct{ database, name string }

func (n tableName) String() string { return n.database + "." + n.name }

// checkNewName makes sure that the user has privileges for a name, and that a table can have it. It may be taken.
func checkNewName(sc scope.Scope, p auth.Privilege, n tableName) error {
	if resolve.IsBuiltIn(n.database) {
		return cherr.New(cherr.AccessDenied, "Database %s is read-only", n.database)
	}
	if err := cmp.Or(sc.Caller.Need(p, n.database, n.name), sc.Head.NeedDatabase(n.database)); err != nil {
		return err
	}
	if sc.Head.Lake(n.database) != nil {
		return cherr.Unsupported("Creating anything in a %s", schema.CatalogEngine)
	}
	return checkName(n.name)
}

func checkName(name string) error {
	if name == "" || len(name) > 255 || !utf8.ValidString(name) {
		return cherr.New(cherr.BadArguments, "A name must be from 1 to 255 bytes of UTF-8")
	}
	return nil
}

// skipPlacement passes UUID and ON CLUSTER, which DDL from another cluster may hold.
func skipPlacement(cur *sqltext.Cursor) {
	if cur.At(cur.Pos+1).Kind == sqltext.String && cur.Accept("UUID") {
		cur.Pos++
	}
	parse.SkipCluster(cur)
}

// formatted returns a statement as the engine prints it, from after a keyword on.
func formatted(ctx context.Context, e *engine.Engine, sql, keyword string) (*sqltext.Cursor, error) {
	text, err := e.Format(ctx, sql)
	if err != nil {
		return nil, err
	}
	cur := sqltext.NewCursor(sqltext.Escape(text))
	if cur.Find(0, cur.Len(), "PARALLEL", "WITH") < cur.Len() {
		return nil, cherr.Unsupported("PARALLEL WITH")
	}
	cur.Pos = cur.Find(0, cur.Len(), keyword) + 1
	return cur, nil
}
