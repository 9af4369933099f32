package schema

import (
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// NameList returns the quoted names of columns, with commas between them.
func NameList(columns []*storev1.Column) string {
	quoted := make([]string, len(columns))
	for i, c := range columns {
		quoted[i] = sqltext.Name(c.Name)
	}
	return strings.Join(quoted, ", ")
}
