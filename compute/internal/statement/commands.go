package statement

import (
	"strings"

	"github.com/tidehouse/tidehouse/internal/sqltext"
)

// Commands returns each command of an ALTER, without the brackets that the engine prints around it, from a
// position on. It also returns where they end.
func Commands(t *sqltext.Text, at int) (commands []string, end int) {
	for ; t.At(at).Is("("); at++ {
		end = t.Skip(at)
		commands, at = append(commands, t.Slice(at+1, end-1)), end
		if !t.At(at).Is(",") {
			break
		}
	}
	return commands, at
}

// Condition returns an expression that holds for every row that the first of these commands to change it
// would change. It returns "" unless all are UPDATE or DELETE.
func Condition(sql string) string {
	commands, _ := Commands(sqltext.Parse(sql), 0)
	var conditions []string
	for _, command := range commands {
		t := sqltext.Parse(command)
		where := t.Find(0, t.Len(), "WHERE")
		if !t.At(0).Is("UPDATE", "DELETE") || where == t.Len() {
			return ""
		}
		conditions = append(conditions, "("+t.Slice(where+1, t.Len())+")")
	}
	return strings.Join(conditions, " OR ")
}
