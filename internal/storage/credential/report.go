package credential

import (
	"fmt"
	"strings"

	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// Report tells an operator which secrets to give again, and how. It is empty if there are none.
func Report(missing []*adminv1.MissingSecret) string {
	if len(missing) == 0 {
		return ""
	}
	var b strings.Builder
	fmt.Fprintf(&b, "\nThe key that encrypted these secrets is missing. Give metad that key in %s,\n", KeyEnv)
	fmt.Fprintf(&b, "or run these statements with the secrets in place of %s:\n", Placeholder)
	for _, m := range missing {
		// A line break in a name would end the comment.
		comment := strings.Join(strings.Fields(m.Owner+": "+strings.Join(m.Names, ", ")), " ")
		fmt.Fprintf(&b, "\n-- %s\n%s;\n", comment, m.Statement)
	}
	return b.String()
}
