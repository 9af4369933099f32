// Package parse reads a statement once, into its kind, its options and its shape. It knows no catalog and no user.
package parse

import "github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"

// Statement is SQL that has been cut into tokens. It is small, never changes, and is passed by value. Assigning to SQL
// would leave the rest behind. The zero value has no text.
type Statement struct {
	SQL  string
	Kind Kind

	traits  Trait
	lead    LeadIn
	tokens  *sqltext.Text
	clauses []Setting
}

// New reads a statement. It takes any text, and needs no engine.
func New(sql string) Statement { return Fragment(LeadIn{}, sql) }

// Fragment is New for a piece of a statement. Its kind is Unknown.
func Fragment(lead LeadIn, sql string) Statement {
	t := sqltext.Parse(sql)
	s := Statement{SQL: sql, lead: lead, tokens: t}
	if lead == (LeadIn{}) {
		s.Kind = kindOf(t)
	}
	s.traits = traitsOf(s.Kind, t)
	if s.Kind != Account {
		s.clauses = allSettings(t)
	}
	return s
}

// Is reports whether the statement has all of these traits.
func (s Statement) Is(traits Trait) bool { return s.traits&traits == traits }

var noTokens = sqltext.Parse("")

// Tokens returns all the statement's tokens.
func (s Statement) Tokens() *sqltext.Text {
	if s.tokens == nil {
		return noTokens
	}
	return s.tokens
}

// Cursor returns a cursor at the start of the statement's tokens, less any closing semicolons.
func (s Statement) Cursor() *sqltext.Cursor {
	return &sqltext.Cursor{Text: s.Tokens().WithoutSemicolons()}
}

// Clauses returns the entries of all SETTINGS clauses in the text, at any depth. The caller must not change them.
// A statement of kind Account has none, since its SETTINGS are the account's and not its own.
func (s Statement) Clauses() []Setting { return s.clauses }

// Edit returns the statement with ranges of its tokens replaced.
func (s Statement) Edit(edits []sqltext.Edit) Statement {
	if len(edits) == 0 {
		return s
	}
	return Fragment(s.lead, s.Tokens().Apply(edits))
}
