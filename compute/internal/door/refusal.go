package door

import (
	"context"
	"errors"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/secrets"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// explain returns the engine's syntax error in place of our own refusal, if the statement is no SQL at all. A refusal of an
// unknown form otherwise comes to name the statement.
func (a *attempt) explain(ctx context.Context, err error) error {
	e := a.x.backend.Engine
	if errors.Is(err, parse.ErrUnknownForm) {
		formatted, err := e.Format(ctx, a.SQL)
		if err != nil {
			return err
		}
		return cherr.Unsupported("This %s statement", leadingKeywords(formatted))
	}
	exception, _ := errors.AsType[*cherr.Error](err)
	ours := exception != nil && exception.Code == cherr.NotImplemented && exception.Header == nil // The engine's errors have a header.
	// A syntax error quotes the statement, which must therefore hold no secret.
	if ours && a.x.req.Data == nil && secrets.Mask(a.Tokens()) == a.SQL {
		if _, unreadable := e.Format(ctx, a.SQL); cherr.Has(unreadable, cherr.SyntaxError) {
			return unreadable
		}
	}
	return err
}

// leadingKeywords returns the words that say what a statement is, from the engine's print of it, which has keywords in capitals.
func leadingKeywords(formatted string) string {
	var keywords []string
	for t := range sqltext.Tokens(formatted) {
		if t.Kind != sqltext.Word || t.Text != strings.ToUpper(t.Text) || t.Is("IF") || len(keywords) == 4 {
			break
		}
		keywords = append(keywords, t.Text)
	}
	return strings.Join(keywords, " ")
}
