package schema

import (
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// NameList returns the quoted names of columns, with commas between them.
func NameList(columns []*storev1.Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return JoinNames(names)
}

// JoinNames quotes names, and puts commas between them.
func JoinNames(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = sqltext.Name(name)
	}
	return strings.Join(quoted, ", ")
}
