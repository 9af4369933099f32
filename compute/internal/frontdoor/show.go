package frontdoor

import (
	"context"
	"fmt"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/query"
	"github.com/tidehouse/tidehouse/compute/internal/schema"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/compute/internal/systables"
	"github.com/tidehouse/tidehouse/internal/sqltext"
)

// show answers SHOW, mostly as a SELECT over the system tables.
func (c *call) show(ctx context.Context) error {
	cur := c.cursor()
	cur.Accept("SHOW")
	cur.Accept("EXTENDED")
	full := cur.Accept("FULL")
	switch next := cur.Peek(); {
	case cur.Accept("DATABASES"):
		return c.list(ctx, cur, "SELECT name FROM system.databases WHERE 1")
	case cur.Accept("TABLES"):
		return c.showTables(ctx, cur, full)
	case next.Is("COLUMNS", "FIELDS", "INDEX", "INDEXES", "INDICES", "KEYS"):
		return c.showOfTable(ctx, cur)
	case next.Is("SETTINGS", "SETTING", "CHANGED", "FUNCTIONS", "ENGINES"):
		return c.read(ctx, c.Statement)
	case cur.Accept("CREATE") || next.Is("TABLE", "DATABASE"):
		return c.showCreate(ctx, cur)
	}
	return errUnparsed
}

func (c *call) showTables(ctx context.Context, cur *sqltext.Cursor, full bool) error {
	database := c.Database
	if cur.Accept("FROM") || cur.Accept("IN") {
		var ok bool
		if database, ok = cur.Name(); !ok {
			return errUnparsed
		}
	}
	if err := c.source.NeedDatabase(database); err != nil && database != statement.SystemDatabase {
		return err
	}
	columns := "name"
	if full {
		columns += ", engine"
	}
	return c.list(ctx, cur, "SELECT "+columns+" FROM system.tables WHERE database = "+sqltext.Quote(database))
}

// list completes a SELECT with a SHOW statement's [NOT] [I]LIKE or WHERE, and its LIMIT, SETTINGS and FORMAT.
func (c *call) list(ctx context.Context, cur *sqltext.Cursor, sql string) error {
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
		return errUnparsed
	}
	return c.read(ctx, c.WithSQL(sql+" ORDER BY name "+cur.Slice(end, cur.Len())))
}

// showOfTable has the engine answer SHOW COLUMNS or SHOW INDEXES, about the table without its rows.
func (c *call) showOfTable(ctx context.Context, cur *sqltext.Cursor) error {
	cur.Pos++
	if !cur.Accept("FROM") && !cur.Accept("IN") {
		return errUnparsed
	}
	start := cur.Pos
	database, name, ok := cur.TableName(c.Database)
	if ok && (cur.Accept("FROM") || cur.Accept("IN")) {
		database, ok = cur.Name()
	}
	if !ok {
		return errUnparsed
	}
	table, err := c.source.NeedTable(database, name)
	if err != nil {
		return err
	}
	scratch, drop, err := c.Engine.NewScratch(ctx)
	if err != nil {
		return err
	}
	defer drop()
	if err := c.Engine.Exec(ctx, "CREATE TABLE "+sqltext.Name(scratch, name)+" "+schema.Logical(table.Def)); err != nil {
		return err
	}
	q, err := statement.Analyze(c.WithSQL("SELECT 1 "+cur.Rest()).Force("readonly", "2"), c.source)
	if err != nil {
		return err
	}
	return c.Runner.Run(ctx, c.source, q, query.Once, func(ctx context.Context, b *query.Bound) error {
		rest, params := b.Request("")
		params.Set("max_query_size", fmt.Sprint(statement.MaxSize))
		sql := cur.Slice(0, start) + " " + sqltext.Name(scratch, name) + rest[len("SELECT 1"):]
		return c.stream(ctx, engine.Request{SQL: sql, Params: params}, 1)
	})
}

func (c *call) showCreate(ctx context.Context, cur *sqltext.Cursor) error {
	var create string
	if cur.Accept("DATABASE") {
		name, ok := cur.Name()
		if !ok {
			return errUnparsed
		}
		if err := c.source.NeedDatabase(name); err != nil {
			return err
		}
		create = "CREATE DATABASE " + sqltext.Name(name) + " ENGINE = Atomic"
		if comment := c.source.Databases[name].Comment; comment != "" {
			create += " COMMENT " + sqltext.Quote(comment)
		}
	} else {
		cur.Accept("TABLE")
		database, name, ok := cur.TableName(c.Database)
		if probe := *cur; !ok || !atEnd(&probe) {
			return errUnparsed
		}
		if database == statement.SystemDatabase {
			return cherr.Unsupported("SHOW CREATE of a system table")
		}
		table, err := c.source.NeedTable(database, name)
		if cherr.Has(err, cherr.UnknownTable) {
			return cherr.New(cherr.CannotGetCreateQuery, "Table %s doesn't exist", sqltext.Name(name))
		}
		if err != nil {
			return err
		}
		create = schema.Declared(table.Def)
	}
	return c.answer(ctx, cur, "formatQuery("+sqltext.Quote(create)+") AS statement")
}

func (c *call) exists(ctx context.Context) error {
	cur := c.cursor()
	cur.Accept("EXISTS")
	other := cur.At(cur.Pos+1).IsName() && (cur.Accept("TEMPORARY") || cur.Accept("VIEW") || cur.Accept("DICTIONARY"))
	var found, ok bool
	if cur.At(cur.Pos+1).IsName() && cur.Accept("DATABASE") {
		var name string
		name, ok = cur.Name()
		found = c.source.Databases[name] != nil || name == statement.SystemDatabase
	} else {
		cur.Accept("TABLE")
		var database, name string
		database, name, ok = cur.TableName(c.Database)
		found = !other && (c.source.Table(database, name) != nil || database == statement.SystemDatabase && systables.Has(name))
	}
	if !ok {
		return errUnparsed
	}
	return c.answer(ctx, cur, fmt.Sprintf("toUInt8(%t) AS result", found))
}

// answer replies with one value, in the format that the rest of the statement asks for.
func (c *call) answer(ctx context.Context, cur *sqltext.Cursor, expression string) error {
	rest := cur.Rest()
	if !atEnd(cur) {
		return errUnparsed
	}
	return c.read(ctx, c.WithSQL("SELECT "+expression+" "+rest))
}
