package frontdoor

import (
	"context"
	"errors"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/internal/sqltext"
)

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

// format returns SQL as the engine prints it, on one line.
func (c *call) format(ctx context.Context, sql string) (string, error) {
	text, err := engine.One(engine.Select[string](ctx, c.Engine, "SELECT formatQuerySingleLine("+sqltext.Quote(sql)+") AS text"))
	var exception *cherr.Error
	if errors.As(err, &exception) {
		if cause, _, wrapped := strings.Cut(exception.Text, ": In scope SELECT formatQuerySingleLine("); wrapped && exception.Code == cherr.SyntaxError {
			exception.Text = cause + ". (SYNTAX_ERROR)"
		}
	}
	return text, err
}

// formatted returns the statement as the engine prints it, from after a keyword on.
func (c *call) formatted(ctx context.Context, keyword string) (*sqltext.Cursor, error) {
	text, err := c.format(ctx, c.SQL)
	cur := sqltext.NewCursor(sqltext.Escape(text))
	cur.Pos = cur.Find(0, cur.Len(), keyword) + 1
	if err == nil && cur.Find(0, cur.Len(), "PARALLEL", "WITH") < cur.Len() {
		err = cherr.Unsupported("PARALLEL WITH")
	}
	return cur, err
}
