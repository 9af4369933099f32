package ddl

import (
	"cmp"
	"unicode/utf8"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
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
