package door

import (
	"context"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/ddl"
	"github.com/tidehouse/tidehouse/compute/internal/command/query"
	"github.com/tidehouse/tidehouse/compute/internal/command/show"
	"github.com/tidehouse/tidehouse/compute/internal/command/system"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

func (c *call) dispatch(ctx context.Context) error {
	first := sqltext.NewLexer(c.SQL).Next()
	switch {
	case first.Kind == sqltext.End:
		return cherr.New(cherr.SyntaxError, "Empty query")
	case c.ReadBuckets != "" && (!first.Is("SELECT", "WITH", "FROM") || !sqltext.IsRead(c.SQL)):
		return resolve.ErrReadBuckets()
	case first.Is("SHOW"):
		return c.handled(show.Handlers{Engine: c.Engine, Runner: c.Runner}.Show)(ctx)
	case first.Is("EXISTS"):
		return c.handled(show.Exists)(ctx)
	case first.Is("EXPLAIN"):
		return c.handled(query.Handlers{Engine: c.Engine, Runner: c.Runner}.Explain)(ctx)
	case first.Is("SET"):
		return c.set(ctx)
	case first.Is("USE"):
		return c.use(ctx)
	case first.Is("BEGIN", "START", "COMMIT", "ROLLBACK"):
		return c.controlTransaction(ctx)
	case sqltext.IsRead(c.SQL):
		return c.read(ctx, c.Statement)
	case c.visit != nil && !stageable(c.SQL):
		return command.ErrNotStageable()
	}
	change := map[string]func(context.Context) error{
		"INSERT": c.insert, "WITH": c.insert, "KILL": c.handled(system.Killer{Engine: c.Engine, Meta: c.Meta, Runner: c.Runner, Peers: c.Cluster}.Kill), "SYSTEM": c.system,
	}[strings.ToUpper(first.Text)]
	if handler := c.changeHandler(c.Kind); handler != nil {
		change = c.handled(handler)
	}
	if changesAccounts(c.SQL) {
		change = c.handled(c.accounts().Change)
	}
	if change == nil {
		return parse.ErrUnknownForm
	}
	if c.ReadsPast() && !first.Is("INSERT", "WITH", "CREATE", "REPLACE") {
		return cherr.New(cherr.BadArguments, "as_of is for statements that read or clone; the past cannot be changed")
	}
	if c.readOnly() && !first.Is("WITH", "KILL") || c.ReadOnlyGroup != "" && !first.Is("WITH", "KILL", "SYSTEM") {
		return c.errReadOnly()
	}
	if c.Settings.Off("allow_ddl") && !first.Is("INSERT", "WITH", "KILL", "SYSTEM", "OPTIMIZE") && !changesAccounts(c.SQL) && !c.Cursor().At(1).Is("TEMPORARY") {
		return cherr.New(cherr.QueryIsProhibited, "Cannot execute query. DDL queries are prohibited for the user %s", c.Client.User)
	}
	if first.Is("CREATE", "REPLACE", "ALTER") {
		if err := resolve.CheckUnmasked(c.SQL); err != nil {
			return err
		}
	}
	if c.Kind == parse.CreateTable && c.Caller.Temporary == "" && ddl.CreatesTemporary(c.Cursor()) {
		if err := c.Caller.Need(auth.CreateTemporaryTable, "", ""); err != nil {
			return err
		}
		return c.openTemporary(ctx)
	}
	return change(ctx)
}

func (c *call) readOnly() bool { return c.ReadOnly || c.Settings.ReadOnly() }

func (c *call) errReadOnly() error {
	hint := ""
	if c.ReadOnlyGroup != "" {
		hint = ". Compute group " + c.ReadOnlyGroup + " is read-only: send changes to a node of another"
	} else if c.ReadOnly {
		hint = ". For queries over HTTP, method GET implies readonly. You should use method POST for modifying queries"
	}
	return cherr.New(cherr.ReadOnly, "%s: Cannot execute query in readonly mode%s", c.Client.User, hint)
}

// explainRefusal returns the engine's syntax error, or else names the statement as not supported.
func (c *call) explainRefusal(ctx context.Context) error {
	formatted, err := c.Engine.Format(ctx, c.SQL)
	if err != nil {
		return err
	}
	var keywords []string
	for t := range sqltext.Tokens(formatted) {
		if t.Kind != sqltext.Word || t.Text != strings.ToUpper(t.Text) || t.Is("IF") || len(keywords) == 4 {
			break
		}
		keywords = append(keywords, t.Text)
	}
	return cherr.Unsupported("This %s statement", strings.Join(keywords, " "))
}

func changesAccounts(sql string) bool {
	return sqltext.NewLexer(sql).Next().Is("GRANT", "REVOKE", "CREATE", "ALTER", "DROP") && auth.Changes(sqltext.Parse(sql))
}
