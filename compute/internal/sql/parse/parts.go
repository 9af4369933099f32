package parse

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// LeadIn is the words that make a whole statement of a piece of one.
type LeadIn struct {
	text   string
	tokens int
}

// AfterName returns the lead-in for what follows a name in a statement, such as "OPTIMIZE", "TABLE" or "CREATE", "VIEW".
func AfterName(verb, object string) LeadIn { return LeadIn{verb + " " + object + " t ", 3} }

var (
	alterCommands = AfterName("ALTER", "TABLE")
	expression    = LeadIn{"SELECT ", 1}
)

// part is a range of tokens that the engine's parser can read, after a lead-in.
type part struct {
	lead     LeadIn
	from, to int
}

// partsOf returns the parts of a statement that may name a table. That is all of it or nothing, except in an INSERT with values:
// the parser leaves those alone, and the engine later reads each by itself.
func partsOf(s Statement) []part {
	t := s.Tokens().WithoutSemicolons()
	whole := part{lead: s.lead, to: t.Len()}
	if s.Kind == Describe {
		return []part{whole}
	}
	if !mayNameTable(t, whole) {
		return nil
	}
	if s.Kind == Unknown && s.lead == (LeadIn{}) && t.At(0).Is("(") { // Mutations are stored as a list of commands in brackets.
		whole.lead = alterCommands
	}
	if s.Kind != Insert {
		return []part{whole}
	}
	offset, values := sqltext.DataStart(s.SQL)
	for offset >= 0 && t.At(whole.to-1).Start >= offset {
		whole.to--
	}
	parts := []part{whole}
	for row := whole.to; values && row < t.Len(); row = t.Skip(row) {
		for from, end := row+1, t.Skip(row)-1; from < end; {
			value := part{lead: expression, from: from, to: t.Find(from, end, ",")}
			parts, from = append(parts, value), value.to+1
		}
	}
	return slices.DeleteFunc(parts, func(p part) bool { return !mayNameTable(t, p) })
}

// mayNameTable reports whether a part has one of the words without which the grammar has no place for a table to read.
func mayNameTable(t *sqltext.Text, p part) bool {
	for i := p.from; i < p.to; i++ {
		if token := t.At(i); token.Is("FROM", "IN") || token.IsName() && t.At(i+1).Is("(") && IsSetFunction(token.Value()) {
			return true
		}
	}
	return false
}

var setFunctions = []string{"in", "notIn", "nullIn", "notNullIn", "globalIn", "globalNotIn", "globalNullIn", "globalNotNullIn"}

// IsSetFunction reports whether a name is that of IN or one of its kin, whose second argument may be a table.
func IsSetFunction(name string) bool {
	return slices.ContainsFunc(setFunctions, func(f string) bool { return strings.EqualFold(f, name) })
}
