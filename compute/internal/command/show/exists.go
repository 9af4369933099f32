package show

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/systables"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
)

// Exists answers EXISTS, for a database or a table of any kind.
func Exists(ctx context.Context, req command.Request) (command.Result, error) {
	cur := req.Cursor()
	asked, ok := readSought(req.Scope, cur)
	if !asked.temporary && !resolve.IsBuiltIn(asked.database) {
		if err := req.Caller.Need(auth.Show, asked.database, asked.table); err != nil {
			return command.Result{}, err
		}
	}
	if !ok {
		return command.Result{}, parse.ErrUnknownForm
	}
	found := asked.foundIn(req.Catalog())
	if req.Source.Lake(asked.database) != nil && asked.table != "" {
		names, err := lakeTables(ctx, req.Scope, asked.database)
		if err != nil {
			return command.Result{}, err
		}
		found = slices.Contains(names, asked.table)
	}
	return req.AnswerWith(cur, fmt.Sprintf("toUInt8(%t) AS result", found))
}

// sought is what EXISTS asks about. It is a database if it has no table.
type sought struct {
	database, table string
	object          model.Object
	temporary       bool
}

// readSought takes a keyword for the name itself if no name follows it.
func readSought(s scope.Scope, cur *sqltext.Cursor) (asked sought, ok bool) {
	nameFollows := func() bool { return cur.At(cur.Pos + 1).IsName() }
	cur.Accept("EXISTS")
	asked.temporary = nameFollows() && cur.Accept("TEMPORARY")
	if nameFollows() && cur.Accept("DATABASE") {
		asked.database, ok = cur.Name()
		return asked, ok
	}
	if nameFollows() {
		asked.object = schema.ReadObject(cur)
	}
	asked.database, asked.table, ok = s.TableName(cur)
	if model.IsTemporary(asked.database) && !asked.temporary {
		asked.database = s.Database
	}
	return asked, ok
}

func (s sought) foundIn(catalog resolve.Catalog) bool {
	if s.table == "" {
		return catalog.NeedDatabase(s.database) == nil
	}
	if s.temporary != model.IsTemporary(s.database) {
		return false
	}
	if s.database == model.SystemDatabase && systables.Has(s.table) {
		return true
	}
	t := catalog.Table(s.database, s.table)
	return t != nil && (s.object == "" || model.KindOf(t.Def).Is(s.object))
}
