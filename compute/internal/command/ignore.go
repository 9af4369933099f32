package command

import "github.com/tidehouse/tidehouse/internal/clickhouse/cherr"

// IgnoreIf returns nil for an error with one of these codes, if the statement has the clause that allows for it, such as IF EXISTS.
// It returns any other error as it is.
func IgnoreIf(hasClause bool, err error, codes ...cherr.Code) error {
	if hasClause && cherr.Has(err, codes...) {
		return nil
	}
	return err
}
