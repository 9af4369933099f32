package sqltext

import (
	"cmp"
	"slices"
	"strings"
)

// Text is SQL with its tokens, and with its brackets paired. Positions are token indexes, and ranges are half open.
// A Text never changes, and may be shared.
type Text struct {
	Source string
	tokens tokenList
}

// Parse lexes source, which must have less than 4 GiB. All who parse the same long source at one time share its tokens.
func Parse(source string) *Text {
	if len(source) < longText {
		return &Text{Source: source, tokens: lexAll(source, len(source)/4+1)}
	}
	return parseLong(source)
}

// Len counts the tokens.
func (t *Text) Len() int { return len(t.tokens.starts) }

// At returns a token. Out of range it is of kind End.
func (t *Text) At(i int) Token {
	if i < 0 || i >= t.Len() {
		return Token{Start: len(t.Source)}
	}
	start := int(t.tokens.starts[i])
	kind, size := t.tokens.shape(i)
	return Token{Kind: kind, Text: t.Source[start : start+size], Start: start}
}

// Has reports whether these keywords or marks stand in a row at i.
func (t *Text) Has(i int, texts ...string) bool {
	for n, text := range texts {
		if !t.At(i + n).Is(text) {
			return false
		}
	}
	return true
}

// Skip returns the position after the token at i, or after the bracketed group that it opens.
func (t *Text) Skip(i int) int {
	if i >= t.Len() {
		return i + 1
	}
	return t.tokens.closer(i) + 1
}

// Find returns the first position in a range, outside brackets, at which Has holds, or else the range's end.
func (t *Text) Find(from, to int, texts ...string) int {
	for from < to && !t.Has(from, texts...) {
		from = t.Skip(from)
	}
	return min(from, to)
}

// Contains reports whether any token matches.
func (t *Text) Contains(match func(Token) bool) bool {
	for i := range t.Len() {
		if match(t.At(i)) {
			return true
		}
	}
	return false
}

// Slice returns the source of a range.
func (t *Text) Slice(from, to int) string {
	if to = min(to, t.Len()); from >= to {
		return ""
	}
	return t.Source[t.tokens.starts[from]:t.At(to-1).Stop()]
}

// List returns the source of each comma-separated item in a range.
func (t *Text) List(from, to int) []string {
	var items []string
	for from < to {
		end := t.Find(from, to, ",")
		items, from = append(items, t.Slice(from, end)), end+1
	}
	return items
}

// WithoutSemicolons returns the text less the semicolons that end it. The two share their tokens.
func (t *Text) WithoutSemicolons() *Text {
	end := t.Len()
	for t.At(end - 1).Is(";") {
		end--
	}
	if end == t.Len() {
		return t
	}
	tokens := tokenList{starts: t.tokens.starts[:end], codes: t.tokens.codes[:end], large: t.tokens.large}
	if end == 0 {
		return &Text{tokens: tokens}
	}
	return &Text{Source: t.Source[:t.At(end-1).Stop()], tokens: tokens}
}

// Edit replaces a range of tokens. An empty range inserts before From.
type Edit struct {
	From, To int
	With     string
}

// Apply returns the source with edits made. Of two that overlap, the one that starts first is made.
func (t *Text) Apply(edits []Edit) string {
	if len(edits) == 0 {
		return t.Source
	}
	var b strings.Builder
	size := len(t.Source)
	for _, e := range edits {
		size += len(e.With)
	}
	b.Grow(size)
	done := 0
	for _, e := range slices.SortedStableFunc(slices.Values(edits), func(a, b Edit) int { return cmp.Compare(a.From, b.From) }) {
		if start := t.At(e.From).Start; start >= done {
			b.WriteString(t.Source[done:start])
			b.WriteString(e.With)
			done = start + len(t.Slice(e.From, e.To))
		}
	}
	b.WriteString(t.Source[done:])
	return b.String()
}

// Cursor reads a Text from left to right.
type Cursor struct {
	*Text
	Pos int
}

// NewCursor returns a cursor at the start of source.
func NewCursor(source string) *Cursor { return &Cursor{Text: Parse(source)} }

// Peek returns the next token.
func (c *Cursor) Peek() Token { return c.At(c.Pos) }

// Accept moves past these keywords or marks, if they come next.
func (c *Cursor) Accept(texts ...string) bool {
	if !c.Has(c.Pos, texts...) {
		return false
	}
	c.Pos += len(texts)
	return true
}

// Name reads a name.
func (c *Cursor) Name() (string, bool) {
	if !c.Peek().IsName() {
		return "", false
	}
	c.Pos++
	return c.At(c.Pos - 1).Value(), true
}

// TableName reads [database.]table.
func (c *Cursor) TableName(current string) (database, table string, ok bool) {
	if table, ok = c.Name(); !ok || !c.Accept(".") {
		return current, table, ok
	}
	database = table
	table, ok = c.Name()
	return database, table, ok
}

// Rest returns the source that has not been read.
func (c *Cursor) Rest() string { return c.Slice(c.Pos, c.Len()) }
