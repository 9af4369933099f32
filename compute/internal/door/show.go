package door

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command/systables"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
)

// show answers SHOW, mostly as a SELECT over the system tables.
func (c *call) show(ctx context.Context) error {
	cur := c.Cursor()
	cur.Accept("SHOW")
	cur.Accept("EXTENDED")
	full := cur.Accept("FULL")
	switch next := cur.Peek(); {
	case cur.Accept("DATABASES"):
		return c.list(ctx, cur, "SELECT name FROM system.databases WHERE 1")
	case full && cur.Accept("TABLES"):
		return c.showTables(ctx, cur, "name, engine FROM system.tables")
	case cur.Accept("TABLES"):
		return c.showTables(ctx, cur, "name FROM system.tables")
	case cur.Accept("TEMPORARY", "TABLES"):
		return c.list(ctx, cur, "SELECT name FROM system.tables WHERE is_temporary")
	case cur.Accept("DICTIONARIES"):
		return c.showTables(ctx, cur, "name FROM system.dictionaries")
	case cur.Accept("USERS"), cur.Accept("ROLES"):
		return c.list(ctx, cur, "SELECT name FROM system."+strings.ToLower(next.Text)+" WHERE 1")
	case cur.Accept("CLUSTERS"):
		return c.list(ctx, cur, "SELECT DISTINCT cluster FROM system.clusters WHERE 1")
	case cur.Accept("PROCESSLIST"):
		return c.answer(ctx, cur, "* FROM system.processes ORDER BY elapsed DESC")
	case cur.Accept("GRANTS"):
		return c.showGrants(ctx, cur)
	case cur.Accept("CREATE", "USER"), cur.Accept("CREATE", "ROLE"):
		return c.showCreateAccount(ctx, cur, cur.At(cur.Pos-1).Is("ROLE"))
	case next.Is("COLUMNS", "FIELDS", "INDEX", "INDEXES", "INDICES", "KEYS"):
		return c.showOfTable(ctx, cur)
	case next.Is("SETTINGS", "SETTING", "CHANGED", "FUNCTIONS", "ENGINES"):
		return c.read(ctx, c.Statement)
	case cur.Accept("CREATE") || next.Is("TABLE", "DATABASE", "VIEW", "DICTIONARY"):
		return c.showCreate(ctx, cur)
	}
	return parse.ErrUnknownForm
}

func (c *call) showTables(ctx context.Context, cur *sqltext.Cursor, what string) error {
	database := c.Database
	if cur.Accept("FROM") || cur.Accept("IN") {
		var ok bool
		if database, ok = cur.Name(); !ok {
			return parse.ErrUnknownForm
		}
	}
	if err := c.Catalog().NeedDatabase(database); err != nil {
		return err
	}
	if c.Source.Lake(database) != nil && strings.HasSuffix(what, "system.tables") {
		return c.showCatalog(ctx, cur, database, strings.TrimSuffix(what, "system.tables"))
	}
	return c.list(ctx, cur, "SELECT "+what+" WHERE database = "+sqltext.Quote(database))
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
		return parse.ErrUnknownForm
	}
	return c.read(ctx, c.WithSQL(sql+" ORDER BY name "+cur.Slice(end, cur.Len())))
}

// showOfTable has the engine answer SHOW COLUMNS or SHOW INDEXES, about the table without its rows.
func (c *call) showOfTable(ctx context.Context, cur *sqltext.Cursor) error {
	cur.Pos++
	if !cur.Accept("FROM") && !cur.Accept("IN") {
		return parse.ErrUnknownForm
	}
	start := cur.Pos
	database, name, ok := c.TableName(cur)
	if ok && (cur.Accept("FROM") || cur.Accept("IN")) {
		database, ok = cur.Name()
	}
	if !ok {
		return parse.ErrUnknownForm
	}
	table, err := resolve.NeedTable(c.Catalog(), c.Caller, auth.Show, database, name)
	if err != nil {
		return err
	}
	scratch, drop, err := c.Engine.NewScratch(ctx)
	if err != nil {
		return err
	}
	defer drop()
	create := "CREATE TABLE " + sqltext.Name(scratch, name) + " " + schema.Logical(table.Def)
	if table.Def.Schema.DeclaredEngine != "" {
		create = "CREATE VIEW " + sqltext.Name(scratch, name) + " " + schema.ReadColumns(table.Def) + " AS SELECT 1"
	}
	if err := c.Engine.Exec(ctx, create); err != nil {
		return err
	}
	q, err := c.Analyze(c.WithSQL("SELECT 1 "+cur.Rest()).Force("readonly", "2"))
	if err != nil {
		return err
	}
	return c.Runner.Run(ctx, c.Source, q, exec.Once, func(ctx context.Context, b *exec.Bound) error {
		req := b.Request("")
		req.Params.Set("max_query_size", fmt.Sprint(resolve.MaxSize))
		req.SQL = cur.Slice(0, start) + " " + sqltext.Name(scratch, name) + req.SQL[len("SELECT 1"):]
		return c.stream(ctx, req, 1)
	})
}

func (c *call) showCreate(ctx context.Context, cur *sqltext.Cursor) error {
	var create string
	if cur.Accept("DATABASE") {
		name, ok := cur.Name()
		if !ok {
			return parse.ErrUnknownForm
		}
		if err := c.NeedDatabase(name); err != nil {
			return err
		}
		create = "CREATE DATABASE " + sqltext.Name(name) + " ENGINE = " + schema.DatabaseEngine(c.Source.Databases[name])
		if comment := c.Source.Databases[name].GetComment(); comment != "" {
			create += " COMMENT " + sqltext.Quote(comment)
		}
	} else {
		cur.Accept("TEMPORARY")
		if cur.At(cur.Pos + 1).IsName() {
			readKind(cur)
		}
		database, name, ok := c.TableName(cur)
		if probe := *cur; !ok || !parse.AtEnd(&probe) {
			return parse.ErrUnknownForm
		}
		if database == resolve.SystemDatabase {
			return cherr.Unsupported("SHOW CREATE of a system table")
		}
		table, err := resolve.NeedTable(c.Catalog(), c.Caller, auth.Show, database, name)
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
	cur := c.Cursor()
	cur.Accept("EXISTS")
	temporary := cur.At(cur.Pos+1).IsName() && cur.Accept("TEMPORARY")
	var database, name string
	var found, ok bool
	if cur.At(cur.Pos+1).IsName() && cur.Accept("DATABASE") {
		database, ok = cur.Name()
		found = c.Catalog().NeedDatabase(database) == nil
	} else {
		var kind schema.Kind
		if cur.At(cur.Pos + 1).IsName() {
			kind = readKind(cur)
		}
		if database, name, ok = c.TableName(cur); model.IsTemporary(database) && !temporary {
			database = c.Database
		}
		t := c.Catalog().Table(database, name)
		found = t != nil && (kind == "" || kind == schema.Table || strings.HasSuffix(string(schema.KindOf(t.Def)), string(kind)))
		found = (found || database == resolve.SystemDatabase && systables.Has(name)) && temporary == model.IsTemporary(database)
	}
	if err := c.Caller.Need(auth.Show, database, name); err != nil && !resolve.IsBuiltIn(database) && !temporary {
		return err
	}
	if !ok {
		return parse.ErrUnknownForm
	}
	if c.Source.Lake(database) != nil && name != "" {
		return c.existsInCatalog(ctx, cur, database, name)
	}
	return c.answer(ctx, cur, fmt.Sprintf("toUInt8(%t) AS result", found))
}

// answer replies with one value, in the format that the rest of the statement asks for.
func (c *call) answer(ctx context.Context, cur *sqltext.Cursor, expression string) error {
	rest := cur.Rest()
	if !parse.AtEnd(cur) {
		return parse.ErrUnknownForm
	}
	return c.read(ctx, c.WithSQL("SELECT "+expression+" "+rest))
}

// answerLines is answer for a column of strings.
func (c *call) answerLines(ctx context.Context, cur *sqltext.Cursor, column string, lines []string) error {
	quoted := make([]string, len(lines))
	for i, line := range lines {
		quoted[i] = sqltext.Quote(line)
	}
	return c.answer(ctx, cur, "arrayJoin(CAST(["+strings.Join(quoted, ", ")+"], 'Array(String)')) AS "+sqltext.Name(column))
}
