// Package show answers SHOW and EXISTS, mostly as a SELECT over the system tables.
package show

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/read/lakes"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
)

// Handlers answers on one node.
type Handlers struct {
	Engine *engine.Engine
	Runner *exec.Runner
}

// Show answers any SHOW statement.
func (h Handlers) Show(ctx context.Context, req command.Request) (command.Result, error) {
	cur := req.Cursor()
	cur.Accept("SHOW")
	cur.Accept("EXTENDED")
	full := cur.Accept("FULL")
	switch next := cur.Peek(); {
	case cur.Accept("DATABASES"):
		return list(req, cur, "SELECT name FROM system.databases WHERE 1")
	case full && cur.Accept("TABLES"):
		return tables(ctx, req, cur, "name, engine", "tables")
	case cur.Accept("TABLES"):
		return tables(ctx, req, cur, "name", "tables")
	case cur.Accept("TEMPORARY", "TABLES"):
		return list(req, cur, "SELECT name FROM system.tables WHERE is_temporary")
	case cur.Accept("DICTIONARIES"):
		return tables(ctx, req, cur, "name", "dictionaries")
	case cur.Accept("USERS"), cur.Accept("ROLES"):
		return list(req, cur, "SELECT name FROM system."+strings.ToLower(next.Text)+" WHERE 1")
	case cur.Accept("CLUSTERS"):
		return list(req, cur, "SELECT DISTINCT cluster FROM system.clusters WHERE 1")
	case cur.Accept("PROCESSLIST"):
		return req.AnswerWith(cur, "* FROM system.processes ORDER BY elapsed DESC")
	case cur.Accept("GRANTS"):
		return grants(req, cur)
	case cur.Accept("CREATE", "USER"), cur.Accept("CREATE", "ROLE"):
		return createAccount(req, cur, cur.At(cur.Pos-1).Is("ROLE"))
	case next.Is("COLUMNS", "FIELDS", "INDEX", "INDEXES", "INDICES", "KEYS"):
		return command.Result{Sent: true}, h.structure(ctx, req, cur)
	case next.Is("SETTINGS", "SETTING", "CHANGED", "FUNCTIONS", "ENGINES"):
		return command.Result{Answer: req.Statement}, nil
	case cur.Accept("CREATE") || next.Is("TABLE", "DATABASE", "VIEW", "DICTIONARY"):
		return create(req, cur)
	}
	return command.Result{}, parse.ErrUnknownForm
}

// tables lists columns of a system table's rows for one database.
func tables(ctx context.Context, req command.Request, cur *sqltext.Cursor, columns, systemTable string) (command.Result, error) {
	database := req.Database
	if cur.Accept("FROM") || cur.Accept("IN") {
		var ok bool
		if database, ok = cur.Name(); !ok {
			return command.Result{}, parse.ErrUnknownForm
		}
	}
	if err := req.Catalog().NeedDatabase(database); err != nil {
		return command.Result{}, err
	}
	if req.Source.Lake(database) == nil || systemTable != "tables" {
		return list(req, cur, "SELECT "+columns+" FROM system."+systemTable+" WHERE database = "+sqltext.Quote(database))
	}
	names, err := lakeTables(ctx, req.Scope, database)
	if err != nil {
		return command.Result{}, err
	}
	return list(req, cur, fmt.Sprintf("SELECT %s FROM (SELECT %s AS name, '%s' AS engine) WHERE 1", columns, command.Lines(names), schema.LakeEngine))
}

// lakeTables returns the names in a database's Iceberg catalog that the user may know of.
func lakeTables(ctx context.Context, s scope.Scope, database string) ([]string, error) {
	if err := s.NeedDatabase(database); err != nil {
		return nil, err
	}
	if err := cherr.MissingSecrets(credential.OfCatalog(database, s.Source.Lake(database))); err != nil {
		return nil, err
	}
	names, err := lakes.List(ctx, s.Source.Lake(database).Settings)
	return slices.DeleteFunc(names, func(name string) bool { return s.Caller.Need(auth.Show, database, name) != nil }), err
}

// list completes a SELECT with a SHOW statement's [NOT] [I]LIKE or WHERE, and its LIMIT, SETTINGS and FORMAT.
func list(req command.Request, cur *sqltext.Cursor, sql string) (command.Result, error) {
	end := cur.Len()
	for _, keyword := range []string{"LIMIT", "SETTINGS", "FORMAT"} {
		end = cur.Find(cur.Pos, end, keyword)
	}
	switch {
	case cur.Accept("WHERE"):
		sql += " AND (" + cur.Slice(cur.Pos, end) + ")"
	case cur.Peek().Is("NOT", "LIKE", "ILIKE"):
		sql += " AND name " + cur.Slice(cur.Pos, end)
	case cur.Pos != end:
		return command.Result{}, parse.ErrUnknownForm
	}
	return command.Result{Answer: req.WithSQL(sql + " ORDER BY name " + cur.Slice(end, cur.Len()))}, nil
}
