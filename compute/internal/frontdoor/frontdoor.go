// Package frontdoor runs users' statements, whatever protocol they came by. Reads go to the engine over a
// snapshot; everything else ends in one commit, or in no change.
package frontdoor

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/access"
	"github.com/tidehouse/tidehouse/compute/internal/activity"
	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/compact"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	"github.com/tidehouse/tidehouse/compute/internal/query"
	"github.com/tidehouse/tidehouse/compute/internal/schema"
	"github.com/tidehouse/tidehouse/compute/internal/session"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/compute/internal/txn"
	"github.com/tidehouse/tidehouse/compute/internal/write"
	"github.com/tidehouse/tidehouse/internal/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Door runs statements on one node. It is safe for concurrent use.
type Door struct {
	Engine   *engine.Engine
	Meta     *meta.Client
	Runner   *query.Runner
	Writer   *write.Writer
	Worker   *compact.Worker
	Sessions *session.Keeper
	// Transactions has those that began on this node.
	Transactions *txn.Keeper

	lanes lanes
}

// Request is a statement and what comes with it.
type Request struct {
	Client  *Client
	Input   statement.Input
	Session Session
	// Wire, if set, runs reads, and inserts without Data, in place of the engine's HTTP interface. Reply then
	// gets no body, and is called only for statements that are not reads.
	Wire engine.Wire
	// Data is an INSERT's data, or nil. It can be read once.
	Data io.Reader
	// External is a multipart form of external tables, or nil. Header then has its Content-Type.
	External []byte
	// Header goes to the engine.
	Header http.Header
	// ReadOnly refuses any change, as the setting does.
	ReadOnly bool
	// Reply takes the result, once, unless there is an error first. body may be nil, and may break off.
	Reply func(header http.Header, body io.Reader) error

	// visit is the statement's part in its session's transaction, or nil outside one.
	visit *visit
}

// fed reports whether the request comes with data that can be read only once.
func (r Request) fed() bool { return r.Data != nil || r.Wire != nil && r.Wire.Fed() }

// call is a request being run against one version of the catalog.
type call struct {
	*Door
	Request
	*statement.Statement
	hold *meta.Hold
	// head is the current version, and source the one whose tables the statement reads.
	head, source *meta.Head
	entry        *activity.Entry
	// session is the call's own copy. inherited is the settings that it and the user's profile give.
	session   *storev1.Session
	inherited url.Values
}

var (
	// errUnparsed means that a statement has a form that the front door does not know.
	errUnparsed = errors.New("unparsed statement")
	// errRace means that another statement changed what this one had looked up. Nothing has been done.
	errRace = errors.New("the statement keeps racing with others on the same table")
)

const maxTries = 50

// Execute runs a request.
func (d *Door) Execute(ctx context.Context, req Request) error {
	if req.Session.ID != "" {
		defer d.Sessions.Use(req.sessionKey(), req.Session.Timeout)()
		if req.Session.Close {
			defer func() { _ = d.Sessions.Close(context.WithoutCancel(ctx), req.sessionKey()) }() // Failing that, it expires.
		}
	}
	return d.recorded(ctx, req, d.retry)
}

func (d *Door) retry(ctx context.Context, req Request, entry *activity.Entry) error {
	for tries := 1; ; tries++ {
		c := &call{Door: d, Request: req, hold: d.Meta.Hold(), entry: entry}
		err := c.try(ctx)
		req.visit = c.visit
		// These come before anything is sent or changed. An INSERT's data can be read only once.
		again := !req.fed() && (errors.Is(err, errRace) || meta.Outdated(err) || errors.Is(err, meta.ErrGone))
		if again && tries < maxTries {
			continue
		}
		if c.leaveTransaction(ctx, err); c.Statement == nil {
			return err
		}
		return unmasked(err, c.Database)
	}
}

func (c *call) try(ctx context.Context) (err error) {
	defer c.hold.Release()
	if c.head, err = c.Meta.Current(ctx); err != nil {
		return err
	}
	if err := c.joinTransaction(ctx); err != nil {
		return err
	}
	if err := c.prepare(); err != nil {
		return err
	}
	c.entry.Note(func(q *clusterv1.Query) {
		q.Database, q.LogComment = activity.Text(c.Database), activity.Text(c.Settings["log_comment"])
	})
	if c.source, err = c.readVersion(ctx); err != nil {
		return err
	}
	if err = c.dispatch(ctx); errors.Is(err, errUnparsed) {
		return c.explainRefusal(ctx)
	}
	// What looks unsupported token by token may be no SQL at all. The engine's own errors have a header.
	var exception *cherr.Error
	if errors.As(err, &exception) && exception.Code == cherr.NotImplemented && exception.Header == nil && c.Data == nil && statement.Mask(c.SQL) == c.SQL {
		if _, unreadable := c.format(ctx, c.SQL); cherr.Has(unreadable, cherr.SyntaxError) {
			return unreadable
		}
	}
	return err
}

func (c *call) dispatch(ctx context.Context) error {
	first := sqltext.NewLexer(c.SQL).Next()
	switch {
	case first.Kind == sqltext.End:
		return cherr.New(cherr.SyntaxError, "Empty query")
	case c.ReadBuckets != "" && (!first.Is("SELECT", "WITH", "FROM") || !sqltext.IsRead([]byte(c.SQL))):
		return statement.ErrReadBuckets()
	case first.Is("SHOW"):
		return c.show(ctx)
	case first.Is("EXISTS"):
		return c.exists(ctx)
	case first.Is("EXPLAIN"):
		return c.explain(ctx)
	case first.Is("SET"):
		return c.set(ctx)
	case first.Is("USE"):
		return c.use(ctx)
	case first.Is("BEGIN", "START", "COMMIT", "ROLLBACK"):
		return c.controlTransaction(ctx)
	case sqltext.IsRead([]byte(c.SQL)):
		return c.read(ctx, c.Statement)
	case c.visit != nil && !stageable(c.SQL):
		return errNotStageable()
	}
	change := map[string]func(context.Context) error{
		"INSERT": c.insert, "WITH": c.insert, "CREATE": c.create, "REPLACE": c.create, "DROP": c.drop, "UNDROP": c.undrop,
		"ALTER": c.alter, "DELETE": c.deleteFrom, "UPDATE": c.update, "OPTIMIZE": c.optimize, "TRUNCATE": c.truncate,
		"DETACH": c.detach, "ATTACH": c.detach, "RENAME": c.rename, "EXCHANGE": c.rename, "KILL": c.kill, "SYSTEM": c.system,
	}[strings.ToUpper(first.Text)]
	if changesAccounts(c.SQL) {
		change = c.changeAccounts
	}
	if change == nil {
		return errUnparsed
	}
	if c.AsOf != "" && !first.Is("INSERT", "WITH", "CREATE", "REPLACE") {
		return cherr.New(cherr.BadArguments, "as_of is for statements that read or clone; the past cannot be changed")
	}
	if c.readOnly() && !first.Is("WITH", "KILL") {
		return c.errReadOnly()
	}
	if c.Settings.Off("allow_ddl") && !first.Is("INSERT", "WITH", "KILL", "SYSTEM", "OPTIMIZE") && !changesAccounts(c.SQL) && !c.cursor().At(1).Is("TEMPORARY") {
		return cherr.New(cherr.QueryIsProhibited, "Cannot execute query. DDL queries are prohibited for the user %s", c.Client.User)
	}
	return change(ctx)
}

func (c *call) readOnly() bool { return c.ReadOnly || c.Settings.ReadOnly() }

func (c *call) errReadOnly() error {
	hint := ""
	if c.ReadOnly {
		hint = ". For queries over HTTP, method GET implies readonly. You should use method POST for modifying queries"
	}
	return cherr.New(cherr.ReadOnly, "%s: Cannot execute query in readonly mode%s", c.Client.User, hint)
}

// explainRefusal returns the engine's syntax error, or else names the statement as not supported.
func (c *call) explainRefusal(ctx context.Context) error {
	formatted, err := c.format(ctx, c.SQL)
	if err != nil {
		return err
	}
	var keywords []string
	for _, t := range sqltext.Lex(formatted) {
		if t.Kind != sqltext.Word || t.Text != strings.ToUpper(t.Text) || t.Is("IF") || len(keywords) == 4 {
			break
		}
		keywords = append(keywords, t.Text)
	}
	return cherr.Unsupported("This %s statement", strings.Join(keywords, " "))
}

// format returns SQL as the engine prints it, on one line.
func (c *call) format(ctx context.Context, sql string) (string, error) {
	rows, err := c.Engine.Rows(ctx, "SELECT formatQuerySingleLine("+sqltext.Quote(sql)+")")
	var exception *cherr.Error
	if errors.As(err, &exception) {
		if text, _, wrapped := strings.Cut(exception.Text, ": In scope SELECT formatQuerySingleLine("); wrapped && exception.Code == cherr.SyntaxError {
			exception.Text = text + ". (SYNTAX_ERROR)"
		}
	}
	if err != nil {
		return "", err
	}
	return rows[0][0], nil
}

// formatted returns the statement as the engine prints it, from after a keyword on.
func (c *call) formatted(ctx context.Context, keyword string) (*sqltext.Cursor, error) {
	text, err := c.format(ctx, c.SQL)
	cur := sqltext.NewCursor(schema.Escape(text))
	cur.Pos = cur.Find(0, cur.Len(), keyword) + 1
	if err == nil && cur.Find(0, cur.Len(), "PARALLEL", "WITH") < cur.Len() {
		err = cherr.Unsupported("PARALLEL WITH")
	}
	return cur, err
}

// catalog returns the names that the statement reads.
func (c *call) catalog() statement.Catalog { return c.Runner.Catalog(c.source) }

func (c *call) analyze(s *statement.Statement) (*statement.Query, error) {
	q, err := statement.Analyze(s, c.catalog())
	if err == nil && c.AsOf == "" {
		err = c.visit.mayRead(q)
	}
	return q, err
}

// tableName reads the name of an existing table, which may be a temporary one.
func (c *call) tableName(cur *sqltext.Cursor) (database, name string, ok bool) {
	return c.Caller.TableName(cur, c.head, c.Database)
}

// table returns a table of the current version on which the user has privileges.
func (c *call) table(p access.Privilege, database, name string) (*meta.Table, error) {
	return statement.NeedTable(c.head, c.Caller, p, database, name)
}

// cursor returns the statement's tokens, less a closing semicolon.
func (c *call) cursor() *sqltext.Cursor {
	cur := sqltext.NewCursor(c.SQL)
	end := cur.Len()
	for cur.At(end - 1).Is(";") {
		end--
	}
	if end < cur.Len() {
		return sqltext.NewCursor(cur.Slice(0, end))
	}
	return cur
}

// skipCluster passes ON CLUSTER, which adds nothing: every table is the whole cluster's.
func skipCluster(cur *sqltext.Cursor) {
	if cur.Accept("ON", "CLUSTER") {
		cur.Pos = cur.Skip(cur.Pos)
	}
}

// atEnd reports whether nothing is left but SETTINGS and FORMAT, which do not matter to a statement without a result.
func atEnd(cur *sqltext.Cursor) bool {
	for {
		if cur.Accept("FORMAT") && cur.Peek().IsName() {
			cur.Pos++
		} else if settings := statement.SettingsAt(cur.Text, cur.Pos); cur.Peek().Is("SETTINGS") && len(settings) > 0 {
			cur.Pos = settings[len(settings)-1].To
		} else {
			return cur.Pos == cur.Len()
		}
	}
}

// done replies to a statement without a result, unless it failed with another error than those to be ignored.
func (c *call) done(err error, ignored ...cherr.Code) error {
	if err != nil && !cherr.Has(err, ignored...) {
		return err
	}
	return c.Reply(nil, nil)
}

// when returns the codes if the condition holds.
func when(condition bool, codes ...cherr.Code) []cherr.Code {
	if condition {
		return codes
	}
	return nil
}

// unmasked takes the engine's names out of an exception.
func unmasked(err error, database string) error {
	var exception *cherr.Error
	if errors.As(err, &exception) {
		exception.Text = engine.Unmask(exception.Text, nil, database)
	}
	return err
}
