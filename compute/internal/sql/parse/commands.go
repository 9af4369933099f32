package parse

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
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

// Steps cuts a list of commands into lists to be run one after another. Within one ALTER, the engine works out what to do to a part's
// files from the names and types that they had before any command. Beside another command, a RENAME, DROP, CLEAR or MODIFY can then
// bring old values back, clear the wrong column or leave the part unreadable. So a step has only commands of one kind, each for another
// column or index, after any that touch no data.
//
// MODIFY ORDER BY is left out. It changes no part, and the engine takes it only in the same ALTER that adds its columns.
func Steps(sql string) (steps []string) {
	commands, _ := Commands(sqltext.Parse(sql), 0)
	var kind string
	var touched map[string]bool
	for _, command := range commands {
		t := sqltext.Parse(command)
		if t.Has(0, "MODIFY", "ORDER", "BY") {
			continue
		}
		next, names := dataCommand(t)
		if len(steps) == 0 || kind != "" && (next != kind || slices.ContainsFunc(names, func(name string) bool { return touched[name] })) {
			steps, touched = append(steps, "("+command+")"), map[string]bool{}
		} else {
			steps[len(steps)-1] += ", (" + command + ")"
		}
		kind = next
		for _, name := range names {
			touched[name] = true
		}
	}
	return steps
}

// dataCommand returns the kind of a command and the columns or indexes that it is about. The kind is "" if it never touches data.
func dataCommand(t *sqltext.Text) (kind string, names []string) {
	switch {
	case t.At(0).Is("UPDATE", "DELETE"): // The engine runs a row of these in order.
		return "rows", nil
	case t.At(0).Is("ADD", "COMMENT", "REMOVE"), t.At(0).Is("MODIFY") && !t.At(1).Is("COLUMN", "TTL", "STATISTICS"):
		return "", nil
	}
	names = []string{t.At(subjectAt(t)).Value()}
	if t.At(0).Is("RENAME") {
		names = append(names, t.At(t.Len()-1).Value())
	}
	return t.Slice(0, 2), names
}

// subjectAt returns where a command names its column or index.
func subjectAt(t *sqltext.Text) int {
	if t.Has(2, "IF", "EXISTS") {
		return 4
	}
	return 2
}

// CheckTTLs refuses commands that set a TTL and then change it. Run in Steps, the first would delete rows that the last one keeps.
func CheckTTLs(commands []string) error {
	given := map[string]bool{} // by column, and "" for the table's
	for _, command := range commands {
		t, column, at := sqltext.Parse(command), "", 1
		if t.Has(0, "MODIFY", "COLUMN") {
			column, at = t.At(subjectAt(t)).Value(), t.Find(subjectAt(t)+1, t.Len(), "TTL")
		} else if !t.At(0).Is("MODIFY", "REMOVE") {
			continue
		}
		switch {
		case !t.At(at).Is("TTL"):
		case given[column]:
			return cherr.Unsupported("An ALTER that sets a TTL and then changes it again")
		case !t.At(at - 1).Is("REMOVE"):
			given[column] = true
		}
	}
	return nil
}

// ChangesValues reports whether any of a list of commands may give a column other values.
func ChangesValues(sql string) bool {
	commands, _ := Commands(sqltext.Parse(sql), 0)
	return slices.ContainsFunc(commands, func(command string) bool {
		t := sqltext.Parse(command)
		return t.At(0).Is("UPDATE") || t.At(0).Is("MODIFY", "CLEAR", "MATERIALIZE") && t.At(1).Is("COLUMN")
	})
}
