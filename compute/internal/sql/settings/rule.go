// Package settings knows the settings of statements: what Tidehouse does with each (registry.go), the values that a statement has
// asked for, and the engine's defaults. The settings of tables are not among them.
package settings

import (
	"slices"
	"strings"
)

// Handling says who acts on a setting.
type Handling uint8

const (
	// Passed settings go to the engine as they are. That is the rule for any name that the registry lacks.
	Passed Handling = iota
	// Own settings are unknown to the engine. They are taken out of a statement and into its Options.
	Own
	// Refused settings cannot be honoured. A statement may only switch them off.
	Refused
	// Enforced settings are limits that Tidehouse applies itself, and hides from the engine. The engine runs all users' statements as
	// one user, and would count them together.
	Enforced
	// Reserved names are refused among a statement's parameters. In the engine's URL they would be no settings, but would add SQL,
	// change the user, open a session or garble the reply.
	Reserved
)

// Trait is a set of facts about a setting.
type Trait uint32

const (
	// Spreads says that a statement gives the same answer on many nodes as on one. A setting without it keeps a statement on one node.
	Spreads Trait = 1 << iota
	// Batches says that a small insert may share its parts with others that have the same settings. A batch is read by a SELECT, which a
	// setting such as limit would cut short.
	Batches
	// OfResult says that it concerns only the statement's final result. The planner keeps it on the final query, and out of stages and
	// exchanges. In a nested SETTINGS clause it keeps the statement on one node.
	OfResult
	// Planned says that it changes what a query means in a way that the planner itself takes into account.
	Planned
	// Steers says that it tells the engine how to work with other servers, and so means nothing on one server over plain tables. It is
	// never obeyed in a spread query: see Neutralize.
	Steers
	// BoundsReading says that it limits the rows or bytes that the whole statement reads. The engine adds up those of the nodes that a query
	// pulls from. Whatever else runs on other nodes must add up its own.
	BoundsReading
	// OfRequest says that it concerns the request and not the work. A mutation does not store it, and the inserts of a batch may
	// differ in it.
	OfRequest
	// Label says that it only names a statement in logs. The inserts of a batch may differ in it.
	Label
	// ShapesResult says that it changes which rows a query returns, but no expression's value. Tidehouse drops it from its own query
	// around a user's expression.
	ShapesResult
	// HoldsSQL says that its value is an expression, which must be checked, since the engine runs it as it is.
	HoldsSQL
	// Storable says that a session or an account may keep it, although the engine does not know it.
	Storable
	// OfHTTP says that the HTTP interface uses it up, so that it never becomes a statement's parameter.
	OfHTTP
	// BreaksNative says that while it is on, Tidehouse cannot read the blocks of the native protocol.
	BreaksNative
	// HiddenInViews says that inside a view the engine's system.settings does not show the value that the user has asked for.
	HiddenInViews
)

// precedence says which value a statement has for a setting that it gives more than once.
type precedence uint8

const (
	// The zero value takes the last value in the text, at any depth, or else that of the parameters.
	_ precedence = iota
	// statementOnly ignores the values of subqueries, as one server does.
	statementOnly
	// statementFirst takes a subquery's value only if the statement has none of its own.
	statementFirst
	// onIfAnywhere is on if the statement or any subquery switches it on.
	onIfAnywhere
	// staysOn keeps the first value that switches it on.
	staysOn
)

// Rule is what Tidehouse does with one setting.
type Rule struct {
	Handling Handling
	// Fixed, if set, replaces any value that a statement gives.
	Fixed string
	// Most, if set, replaces any greater value that a statement gives.
	Most float64
	// LeastLimit is set for a setting that limits what a user may take, so that its value in a profile is also its maximum. It is the
	// least value that the engine does not round to 0, which means no limit.
	LeastLimit float64

	traits     Trait
	precedence precedence
	// off is the value, besides the empty one, that a Refused setting may have.
	off string
	// byDefault is the engine's default, if hasDefault. The registry gives it for each setting whose other values hinder something.
	byDefault  string
	hasDefault bool
	// whenSpread, if set, is the value that every spread query gets for a setting that Steers.
	whenSpread string
}

// Is reports whether the setting has any of these traits.
func (r Rule) Is(traits Trait) bool { return r.traits&traits != 0 }

// byEntry has the rule of each name and each prefix in the registry.
var byEntry = func() map[string]Rule {
	rules := map[string]Rule{}
	for _, row := range registry {
		for _, entry := range row.entries {
			rule := row.rule
			entry, rule.byDefault, rule.hasDefault = strings.Cut(entry, "=")
			rules[entry] = rule
		}
	}
	return rules
}()

// Lookup returns the rule of a setting.
func Lookup(name string) Rule { return byEntry[entryFor(name)] }

// longestPrefix bounds the prefixes in the registry, and so the work for a name of any length.
const longestPrefix = 64

// entryFor returns the registry's entry for a setting: its name, or else its longest prefix, or else "".
func entryFor(name string) string {
	if _, named := byEntry[name]; named {
		return name
	}
	for end := min(len(name), longestPrefix); end > 0; end-- {
		if name[end-1] != '_' {
			continue
		}
		if _, covers := byEntry[name[:end]+"*"]; covers {
			return name[:end] + "*"
		}
	}
	return ""
}

// Named returns the registry's entries with a trait, sorted.
func Named(trait Trait) (names []string) {
	for name, rule := range byEntry {
		if rule.Is(trait) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
