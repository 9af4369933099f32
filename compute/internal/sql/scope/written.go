package scope

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// CheckTableUnwritten refuses a table that the transaction has written, since its rows would lack those changes.
func (s Scope) CheckTableUnwritten(t *meta.Table) error {
	if t != nil && slices.Contains(s.Written, t.Def.Id) {
		return cherr.Unsupported("Reading table %s within the transaction that has written it", t.Def.Name)
	}
	return nil
}

// CheckUnwritten refuses queries that read a table which the transaction has written: itself, through views, or by the system
// tables that count its rows.
func (s Scope) CheckUnwritten(queries ...*resolve.Query) error {
	for _, q := range queries {
		if len(s.Written) == 0 || q == nil || q.Describes() {
			continue
		}
		for _, name := range q.System {
			if q.InPast() {
				break
			}
			if strings.Contains(name, "parts") || (name == "tables" || name == "columns") && q.Tokens().Contains(maySize) {
				return cherr.Unsupported("Reading sizes from system.%s within a transaction that has written", name)
			}
		}
		for _, source := range q.Sources {
			if err := s.CheckTableUnwritten(source.Table); err != nil && !q.InPast() {
				return err
			}
			if err := s.CheckUnwritten(source.Inner); err != nil {
				return err
			}
		}
	}
	return nil
}

// maySize reports whether a token may select a column of system.tables or system.columns that depends on the rows.
func maySize(t sqltext.Token) bool {
	name := t.Value()
	return t.Is("*") || t.Text == "COLUMNS" || t.IsName() && (strings.HasPrefix(name, "total_") || strings.HasSuffix(name, "parts") || strings.HasSuffix(name, "_bytes"))
}
