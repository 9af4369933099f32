package plan

import (
	"maps"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
)

// Binding is a query, and the engine's databases that stand for the user's in it.
type Binding struct {
	Query *resolve.Query

	// databases has the engine's names by the user's.
	databases map[string]string
	// userDatabases has the user's names by the engine's. All bindings of a plan share it.
	userDatabases map[string]string
	// staged is set for a query in stages. It is the receiving node's statement, cut where an INSERT names its table.
	staged []string
}

// Current returns the engine's name for the current database.
func (b Binding) Current() string {
	if internal, ok := b.databases[b.Query.Database]; ok {
		return internal
	}
	return engine.EmptyDatabase
}

// SetBlock names the scratch database in which a feed finds the inserted rows.
func (b Binding) SetBlock(database string) { b.databases[resolve.BlockDatabase] = database }

// Render returns the SQL for the engine. target replaces an INSERT's table.
func (b Binding) Render(target string) string {
	if b.staged != nil {
		return strings.Join(b.staged, target)
	}
	return b.Query.Render(b.databases, target)
}

// UserDatabase returns the user's name for one of the engine's databases, or "".
func (b Binding) UserDatabase(internal string) string { return b.userDatabases[internal] }

// AddUserDatabases gives all bindings of the plan the user's names for more of the engine's databases.
func (b Binding) AddUserDatabases(names map[string]string) { maps.Copy(b.userDatabases, names) }

// Unmask puts the user's database names back into text of the engine's.
func (b Binding) Unmask(text string) string {
	return engine.Unmask(text, b.userDatabases, b.Query.Database)
}
