package stage

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
)

// A DateTime that names no time zone still has one: the session's where the value was computed, and the server's in a table. No type's
// name shows it, so it does not survive a stage. It makes no difference to sorting a value or to printing it.

const zoneSetting = "session_timezone"

var zoneless = regexp.MustCompile(`\bDateTime(64\(\d\)|[^(\d]|$)`)

// losesZone reports whether a column may have another time zone once it has passed through a stage.
func (p *planner) losesZone(c Column) bool { return p.zoned && zoneless.MatchString(c.Type) }

// shownAsIs reports whether the client gets a query's columns without anything being computed from them.
func (q *query) shownAsIs() bool { return q.outermost && q.p.root.Target.Table == "" }

// hasServersZone reports whether a column of the partial groups is made of nothing but a table's columns. A stage's have the same zone.
func (b *block) hasServersZone(at int) bool {
	var expressions []parse.Span
	if at < len(b.keys) {
		expressions = b.keys[at : at+1]
	} else {
		expressions = b.doc.Elements(b.states[at-len(b.keys)].arguments)
	}
	return !slices.ContainsFunc(expressions, func(e parse.Span) bool {
		c, isColumn := b.columnOf(e)
		return !isColumn || !b.sources[c.source].isTable() || b.retypes(b.column(c))
	})
}

// mergeNeedsZone reports whether the merge of a split grouping computes anything from a column that loses its zone.
func (b *block) mergeNeedsZone() bool {
	for identity, at := range b.positions {
		if !b.p.losesZone(b.partial[at]) || b.hasServersZone(at) {
			continue
		}
		computes := func(s parse.Span) bool {
			other := b.identity(s)
			_, isColumn := b.positions[other]
			return !isColumn && (strings.Contains(other, strings.TrimPrefix(identity, "#")) || strings.HasPrefix(other, "!"))
		}
		if !b.owner.shownAsIs() || b.fills() || slices.ContainsFunc(b.resultExpressions(), computes) {
			return true
		}
	}
	return false
}
