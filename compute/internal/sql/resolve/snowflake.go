package resolve

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// MakesSnowflakeIDs reports whether SQL, or a column's default in one of some tables, may call generateSnowflakeID, also through SQL
// functions. Such work must stay on one node: all engines have the machine id 0, so two give the same ids in the same millisecond.
func MakesSnowflakeIDs(records *meta.Records, sql string, tables ...*storev1.Table) bool {
	texts := []string{sql}
	for _, def := range tables {
		texts = append(texts, Defaults(def)...)
	}
	for _, name := range records.Called(strings.Join(texts, "\n")) {
		texts = append(texts, records.Functions[name].Lambda)
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, "generateSnowflakeID") })
}
