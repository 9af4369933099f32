package engine

import (
	"regexp"
	"strings"

	"github.com/tidehouse/tidehouse/internal/model"
)

// Prefix starts every database name in an engine. No user's name does, so a reference that escapes
// rewriting fails instead of reading another table.
const Prefix = "_th_"

// NamePattern matches any internal name.
const NamePattern = Prefix + `[a-z0-9_]+`

// EmptyDatabase exists in every engine and holds nothing.
const EmptyDatabase = Prefix + "empty"

// GatherTable is the name, in the snapshot of a stage, of the table that reads the stage's view on all its nodes.
const GatherTable = "gather"

// ShareDatabase returns the name of the database that has a node's shares of a snapshot's split tables.
func ShareDatabase(snapshot string) string { return snapshot + "_share" }

// scratchPrefix starts the databases in which users' SQL may create and fill tables.
const scratchPrefix = Prefix + "w_"

var (
	internalName = regexp.MustCompile(NamePattern)
	// A temporary table has no database that a user knows of.
	temporaryDatabase = regexp.MustCompile(model.TemporaryPrefix + `[a-z0-9]+\.`)
	internalHint      = regexp.MustCompile(` ?Maybe you meant:? \[?'?` + Prefix + `[^?]*\?\.?`)
)

// Unmask puts users' database names back into a message of the engine's. names is keyed by internal name;
// any other becomes fallback.
func Unmask(message string, names map[string]string, fallback string) string {
	message = internalHint.ReplaceAllString(message, "") // The engine's guesses range over other queries' tables.
	message = strings.ReplaceAll(message, model.DeadLetterDatabase, "system")
	message = temporaryDatabase.ReplaceAllString(message, "")
	return internalName.ReplaceAllStringFunc(message, func(internal string) string {
		if name, ok := names[internal]; name == model.DeadLetterDatabase {
			return "system"
		} else if ok && !model.IsTemporary(name) {
			return name
		}
		if internal == restrictedUser || internal == outsideUser {
			return "default"
		}
		return fallback
	})
}
