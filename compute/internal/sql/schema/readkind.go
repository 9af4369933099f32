package schema

import (
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// ReadKind reads the keywords that name a kind of table, and returns "" if there are none.
func ReadKind(cur *sqltext.Cursor) Kind {
	for _, kind := range []Kind{Table, View, MaterializedView, Dictionary} {
		if cur.Accept(strings.Fields(string(kind))...) {
			return kind
		}
	}
	return ""
}
