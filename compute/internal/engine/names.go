package engine

import "regexp"

// Prefix starts every database name in an engine. No user's name does, so a reference that escapes
// rewriting fails instead of reading another table.
const Prefix = "_th_"

// EmptyDatabase exists in every engine and holds nothing.
const EmptyDatabase = Prefix + "empty"

// scratchPrefix starts the databases in which users' SQL may create and fill tables.
const scratchPrefix = Prefix + "w_"

var (
	internalName = regexp.MustCompile(Prefix + `[a-z0-9_]+`)
	internalHint = regexp.MustCompile(` ?Maybe you meant:? \[?'?` + Prefix + `[^?]*\?\.?`)
)

// Unmask puts users' database names back into a message of the engine's. names is keyed by internal name;
// any other becomes fallback.
func Unmask(message string, names map[string]string, fallback string) string {
	message = internalHint.ReplaceAllString(message, "") // The engine's guesses range over other queries' tables.
	return internalName.ReplaceAllStringFunc(message, func(internal string) string {
		if name, ok := names[internal]; ok {
			return name
		}
		if internal == restrictedUser {
			return "default"
		}
		return fallback
	})
}
