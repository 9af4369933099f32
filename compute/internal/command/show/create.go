package show

import (
	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
)

// create answers SHOW CREATE of a database, or of a table of any kind.
func create(req command.Request, cur *sqltext.Cursor) (command.Result, error) {
	declare := declareTable
	if cur.Accept("DATABASE") {
		declare = declareDatabase
	}
	statement, err := declare(req.Scope, cur)
	if err != nil {
		return command.Result{}, err
	}
	return req.AnswerWith(cur, "formatQuery("+sqltext.Quote(statement)+") AS statement")
}

func declareDatabase(s scope.Scope, cur *sqltext.Cursor) (string, error) {
	name, ok := cur.Name()
	if !ok {
		return "", parse.ErrUnknownForm
	}
	if err := s.NeedDatabase(name); err != nil {
		return "", err
	}
	database := s.Source.Databases[name]
	statement := "CREATE DATABASE " + sqltext.Name(name) + " ENGINE = " + schema.DatabaseEngine(database)
	if database.GetComment() != "" {
		statement += " COMMENT " + sqltext.Quote(database.Comment)
	}
	return statement, nil
}

func declareTable(s scope.Scope, cur *sqltext.Cursor) (string, error) {
	cur.Accept("TEMPORARY")
	if cur.At(cur.Pos + 1).IsName() {
		schema.ReadObject(cur)
	}
	database, name, ok := s.TableName(cur)
	if rest := *cur; !ok || !parse.AtEnd(&rest) {
		return "", parse.ErrUnknownForm
	}
	if database == model.SystemDatabase {
		return "", cherr.Unsupported("SHOW CREATE of a system table")
	}
	table, err := s.TableToRead(auth.RouteDefinition, database, name)
	if cherr.Has(err, cherr.UnknownTable) {
		return "", cherr.New(cherr.CannotGetCreateQuery, "Table %s doesn't exist", sqltext.Name(name))
	}
	if err != nil {
		return "", err
	}
	return schema.Declared(table.Def), nil
}
