package settings

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
)

// Changes is the settings that have an effect somewhere in a statement. A name is in it once for each such value.
type Changes []parse.Setting

// ChangesOf returns the entries that may matter. One at the engine's default is left out, unless no value of it would hinder anything.
func ChangesOf(entries []parse.Setting) Changes {
	return slices.DeleteFunc(slices.Clone(entries), func(s parse.Setting) bool {
		// The engine skips a parameter without a name, as in a URL that ends in "&=1".
		return s.Name == "" || Lookup(s.Name).isInert(s.Value)
	})
}

// Changes returns the ChangesOf a statement with these values, which keep only one for each name. whole has the entries of the
// statement's own clauses, which override its parameters, and inner those of its subqueries.
func (v Values) Changes(params url.Values, whole, inner []parse.Setting) Changes {
	var entries []parse.Setting
	for name, value := range v {
		entries = append(entries, parse.Setting{Name: name, Value: value})
	}
	overridden := map[string]bool{}
	for _, s := range whole {
		overridden[s.Name] = true
	}
	outer := slices.DeleteFunc(OfParams(params), func(s parse.Setting) bool { return overridden[s.Name] })
	for _, s := range slices.Concat(outer, whole, inner) {
		if _, asked := v[s.Name]; asked {
			entries = append(entries, s)
		}
	}
	return ChangesOf(entries)
}

// SpreadObstacle names a setting that keeps the statement on one node, or returns "" if there is none.
func (c Changes) SpreadObstacle() string {
	return c.first(func(r Rule) bool { return !r.Is(Spreads) })
}

// AllowBatching reports whether the settings let a small insert share its parts with others.
func (c Changes) AllowBatching() bool {
	return c.first(func(r Rule) bool { return !r.Is(Batches) }) == ""
}

// With names a setting that has any of these traits, or returns "" if there is none.
func (c Changes) With(traits Trait) string { return c.first(func(r Rule) bool { return r.Is(traits) }) }

// first returns the least name whose rule matches, or else "".
func (c Changes) first(matches func(Rule) bool) (name string) {
	for _, s := range c {
		if (name == "" || s.Name < name) && matches(Lookup(s.Name)) {
			name = s.Name
		}
	}
	return name
}

// isInert reports whether a value is as good as none.
func (r Rule) isInert(value string) bool {
	if strings.EqualFold(value, "DEFAULT") {
		return r.byDefault != "" // A setting that takes any text, such as a token, may have been given this word in quotes.
	}
	return r.hasDefault && (Normal(value) == r.byDefault || Amount(value) == Amount(r.byDefault))
}
