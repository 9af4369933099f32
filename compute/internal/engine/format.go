package engine

import (
	"context"
	"errors"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Format returns SQL as the engine prints it, on one line.
func (e *Engine) Format(ctx context.Context, sql string) (string, error) {
	text, err := One(Select[string](ctx, e, "SELECT formatQuerySingleLine("+sqltext.Quote(sql)+") AS text"))
	var exception *cherr.Error
	if errors.As(err, &exception) {
		if cause, _, wrapped := strings.Cut(exception.Text, ": In scope SELECT formatQuerySingleLine("); wrapped && exception.Code == cherr.SyntaxError {
			exception.Text = cause + ". (SYNTAX_ERROR)"
		}
	}
	return text, err
}
