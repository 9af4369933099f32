package engine

import (
	"errors"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// UnmaskError replaces the engine's own database names with a user's, in the text of the exception that err may be. It returns err.
func UnmaskError(err error, database string) error {
	if exception, ok := errors.AsType[*cherr.Error](err); ok {
		exception.Text = Unmask(exception.Text, nil, database)
	}
	return err
}
