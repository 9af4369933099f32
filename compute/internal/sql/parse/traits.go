package parse

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Trait is something that a statement may do, or that must be done for it. Traits combine as bits.
type Trait uint16

// The traits of statements. Whatever a statement lacks the trait for is refused, so an Unknown one may do nothing.
const (
	// Reads says that it changes nothing, not even its session, and so may be run twice.
	Reads Trait = 1 << iota
	// Changes says that it changes data, definitions or the cluster. Within a transaction it is refused, unless it is Stageable.
	Changes
	// Stageable says that a transaction may hold its change. The handler still refuses some forms.
	Stageable
	// RunsReadOnly says that it runs under the setting readonly, and by HTTP GET. The handler of Commit refuses the latter itself.
	RunsReadOnly
	// RunsOnReadOnlyGroup says that it runs on a node of a read-only compute group.
	RunsOnReadOnlyGroup
	// DDL says that allow_ddl = 0 forbids it.
	DDL
	// Defines says that it may store a definition, which must then hold no placeholder for a secret.
	Defines
	// TakesAsOf says that it runs when as_of is set.
	TakesAsOf
	// IgnoresAsOf says that as_of is not even looked up for it, so that a session can leave a version that has expired or is denied.
	IgnoresAsOf
	// TakesReadBuckets says that it runs when read_buckets is set.
	TakesReadBuckets
	// TakesChangesSince says that it runs when changes_since is set.
	TakesChangesSince
	// Supervises says that it only steers a session or the cluster, or looks at or ends what is running. It must get through to a
	// node that is full or whose engine is failing.
	Supervises
	// SkipsQueue says that it does not wait for a turn. Whatever Supervises has this trait too.
	SkipsQueue
)

const (
	harmless   = RunsReadOnly | RunsOnReadOnlyGroup | TakesAsOf
	reading    = harmless | Reads
	urgent     = Supervises | SkipsQueue
	steering   = harmless | urgent
	creating   = Changes | DDL | Defines | TakesAsOf
	changesDDL = Changes | DDL
)

// kinds has the name and the traits of each kind.
var kinds = [kindCount]struct {
	name   string
	traits Trait
}{
	Unknown: {"Unknown", 0},
	Empty:   {"Empty", 0},

	Select:   {"Select", reading | TakesReadBuckets | TakesChangesSince},
	Describe: {"Describe", reading},
	Explain:  {"Explain", reading},
	Show:     {"Show", reading},
	Exists:   {"Exists", reading},

	Set:      {"Set", steering | IgnoresAsOf},
	SetRole:  {"SetRole", steering | IgnoresAsOf},
	Use:      {"Use", steering},
	Begin:    {"Begin", steering},
	Commit:   {"Commit", steering | IgnoresAsOf},
	Rollback: {"Rollback", steering | IgnoresAsOf},

	Insert:            {"Insert", Changes | Stageable | TakesAsOf | TakesChangesSince},
	CreateTable:       {"CreateTable", creating},
	CreateDatabase:    {"CreateDatabase", creating},
	CreateFunction:    {"CreateFunction", creating},
	CreateSnapshot:    {"CreateSnapshot", creating},
	CreatePublication: {"CreatePublication", creating},
	DropTable:         {"DropTable", changesDDL},
	DropDatabase:      {"DropDatabase", changesDDL},
	DropFunction:      {"DropFunction", changesDDL},
	DropSnapshot:      {"DropSnapshot", changesDDL},
	DropPublication:   {"DropPublication", changesDDL},
	Undrop:            {"Undrop", changesDDL},
	AlterTable:        {"AlterTable", changesDDL | Defines | Stageable},
	AlterOther:        {"AlterOther", changesDDL | Defines},
	Delete:            {"Delete", changesDDL},
	Update:            {"Update", changesDDL},
	Optimize:          {"Optimize", Changes},
	Truncate:          {"Truncate", changesDDL | Stageable},
	Attach:            {"Attach", changesDDL},
	Detach:            {"Detach", changesDDL},
	Rename:            {"Rename", changesDDL},
	Exchange:          {"Exchange", changesDDL},
	Publish:           {"Publish", changesDDL},
	Kill:              {"Kill", Changes | RunsReadOnly | RunsOnReadOnlyGroup},
	System:            {"System", Changes | RunsOnReadOnlyGroup | urgent},
	Account:           {"Account", Changes | SkipsQueue},
}

// traitsOf returns those of a kind, with the few exceptions that depend on more of the statement.
func traitsOf(kind Kind, t *sqltext.Text) Trait {
	traits := kinds[kind].traits
	if t.At(1).Is("TEMPORARY") {
		traits &^= DDL
	}
	if t.At(0).Is("(") {
		traits &^= TakesReadBuckets | TakesChangesSince
	}
	if kind == Account && t.At(0).Is("CREATE", "ALTER") {
		traits |= Defines
	}
	if kind == Account && t.At(0).Is("CREATE") {
		traits |= TakesAsOf
	}
	if watchesNode(kind, t) {
		traits |= urgent
	}
	return traits
}

// watchesNode reports whether a statement looks at or ends what is running, and reads no table but system.processes and system.doctor.
// It goes by tokens alone, since the answer is needed before the statement may take any of the node's resources.
func watchesNode(kind Kind, t *sqltext.Text) bool {
	names := t.At(0).Is("SELECT") && (strings.Contains(t.Source, "processes") || strings.Contains(t.Source, "doctor"))
	if kind != Kill && kind != Show && !names {
		return false
	}
	watches := kind == Kill || t.Has(0, "SHOW", "PROCESSLIST")
	for i := range t.Len() {
		switch {
		case t.At(i).Is("JOIN"):
			return false
		case t.At(i).Is("FROM"):
			after := t.At(i + 4)
			alone := after.Kind == sqltext.End || after.Is(")", ";", "WHERE", "GROUP", "ORDER", "LIMIT", "SETTINGS", "FORMAT")
			inSystem := t.At(i+1).Value() == "system" && t.At(i+2).Is(".")
			if !alone || !inSystem || !slices.Contains([]string{"processes", "doctor"}, t.At(i+3).Value()) {
				return false
			}
			watches = true
		}
	}
	return watches
}
