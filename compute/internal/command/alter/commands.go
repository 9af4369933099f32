package alter

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Command is one command of an ALTER TABLE, such as "DROP COLUMN c", as the engine formats it.
type Command struct{ *sqltext.Text }

// Commands are those of one statement.
type Commands []Command

// NewCommands lexes commands.
func NewCommands(texts ...string) Commands {
	commands := make(Commands, len(texts))
	for i, text := range texts {
		commands[i] = Command{sqltext.Parse(text)}
	}
	return commands
}

// Any reports whether a predicate holds for any command.
func (cs Commands) Any(is func(Command) bool) bool { return slices.ContainsFunc(cs, is) }

// All reports whether a predicate holds for every command.
func (cs Commands) All(is func(Command) bool) bool {
	return !cs.Any(func(c Command) bool { return !is(c) })
}

func (cs Commands) texts() []string {
	texts := make([]string, len(cs))
	for i, c := range cs {
		texts[i] = c.Source
	}
	return texts
}

// bracketed joins commands into the list that follows the table's name in ALTER TABLE.
func bracketed(commands []string) string {
	if len(commands) == 0 {
		return ""
	}
	return "(" + strings.Join(commands, "), (") + ")"
}

// MovesParts reports whether the command takes parts in or out as they are.
func (c Command) MovesParts() bool {
	return c.At(0).Is("DROP", "DETACH", "ATTACH", "REPLACE", "MOVE") && c.At(1).Is("PARTITION", "PART", "DETACHED")
}

// ChangesSettings reports whether the command is MODIFY SETTING or RESET SETTING.
func (c Command) ChangesSettings() bool {
	return c.At(0).Is("MODIFY", "RESET") && c.At(1).Is("SETTING")
}

// Settings returns the entries of a command that changes settings.
func (c Command) Settings() []parse.Setting { return parse.SettingsAt(c.Text, 1) }

// Resets reports whether the command is RESET SETTING.
func (c Command) Resets() bool { return c.At(0).Is("RESET") }

func (c Command) updatesOrDeletes() bool { return c.At(0).Is("UPDATE", "DELETE") }

func (c Command) changesRows() bool { return c.MovesParts() || c.updatesOrDeletes() }

func (c Command) dropsColumn() bool { return c.Has(0, "DROP", "COLUMN") }

// privilege returns what the command needs on the statement's own table.
func (c Command) privilege() auth.Privilege {
	switch verb := c.At(0); {
	case verb.Is("UPDATE"):
		return auth.AlterUpdate
	case !c.changesRows():
		return auth.AlterDefinition
	case verb.Is("ATTACH"):
		return auth.Insert
	case verb.Is("REPLACE"):
		return auth.Insert | auth.AlterDelete
	case verb.Is("MOVE"):
		return auth.Select | auth.AlterDelete
	}
	return auth.AlterDelete
}

// checkEngine refuses a command that would work on the MergeTree which stands in for a table of another engine, but not on that engine.
func (c Command) checkEngine(def *storev1.Table) error {
	if def.Database == model.DeadLetterDatabase && !c.At(0).Is("DELETE") {
		return cherr.Unsupported("An ALTER of system.dead_letter_queue other than DELETE")
	}
	kind := model.KindOf(def)
	ofColumns := c.At(1).Is("COLUMN", "CONSTRAINT") && c.Find(0, c.Len(), "TTL") == c.Len() && (!kind.HasQuery() || kind.Stores())
	if def.Schema.DeclaredEngine == "" || ofColumns || c.updatesOrDeletes() || c.Has(0, "MODIFY", "COMMENT") {
		return nil
	}
	return cherr.New(cherr.NotImplemented, "ALTER TABLE … %s is not supported by storage %s", c.Slice(0, 2), schema.EngineName(def))
}

// authorize refuses commands that the user may not give, or that the table's kind does not take. If they change rows, it moves
// Target on to the table that holds those.
func (s *Statement) authorize(commands Commands) error {
	var p auth.Privilege
	for _, c := range commands {
		p |= c.privilege()
	}
	if !model.KindOf(s.Target.Def).Stores() && p&auth.AlterDefinition != 0 && p != auth.AlterDefinition {
		return cherr.Unsupported("An ALTER of both the definition and the rows of a table that stands for another")
	}
	need := s.Need
	if commands.Any(Command.changesRows) {
		need = s.NeedRows
	}
	if err := need(p); err != nil {
		return err
	}
	for _, c := range commands {
		err := c.checkEngine(s.Target.Def)
		if err == nil && !c.changesRows() {
			err = resolve.CheckDefinition(c.Source)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
