package sqltext

import "strings"

// DataStart returns the offset at which an INSERT's data begins, or -1, and whether that data is SQL values.
func DataStart(text string) (offset int, values bool) {
	l := NewLexer(text)
	offset, format := l.findData(l.Next())
	return offset, strings.EqualFold(format, "Values")
}

// findData reads on from a statement's first token, to its data or its end. It returns the data's offset, or -1, and format.
func (l *Lexer) findData(first Token) (offset int, format string) {
	before, last := Token{}, first
	if !last.Is("INSERT", "WITH") {
		return -1, ""
	}
	t := l.Next()
	ended := func() bool { return t.Kind == End || t.Is(";") }
	next := func() {
		if !ended() {
			before, last, t = last, t, l.Next()
		}
	}
	for !ended() && (!last.Is("INSERT") || !t.Is("INTO")) {
		next()
	}
	// The table's name may be spelled like any keyword.
	next()
	if next(); last.Is("TABLE") {
		next()
	}
	if t.Is(".") {
		next()
		next()
	}
	before, last = Token{}, Token{}
	selecting, input, depth := false, false, 0
	for ; !ended(); next() {
		switch {
		case t.Is("("):
			input = input || last.Is("input")
			depth++
		case t.Is(")"):
			depth--
		case depth > 0 || last.Is("."):
		case last.Is("FORMAT") && t.IsName() && (!selecting || input && !continuesQuery(t) && !wantsOperand(before)):
			return t.Stop(), t.Value()
		case t.Is("SELECT", "FROM", "WITH"):
			selecting = true
		case t.Is("VALUES") && !selecting:
			return t.Stop(), "Values"
		}
	}
	return -1, ""
}

// continuesQuery reports whether t may follow a column named "format", and so is no format's name.
func continuesQuery(t Token) bool {
	return t.Is("FROM", "AS", "AND", "OR", "NOT", "IS", "IN", "GLOBAL", "LIKE", "ILIKE", "REGEXP", "BETWEEN", "DIV", "MOD",
		"WHEN", "THEN", "ELSE", "END", "WHERE", "PREWHERE", "GROUP", "HAVING", "WINDOW", "QUALIFY", "ORDER", "ASC", "DESC",
		"LIMIT", "SETTINGS", "FORMAT", "UNION", "EXCEPT", "INTERSECT")
}

// wantsOperand reports whether a query cannot end with t, so that a "format" after it is a name.
func wantsOperand(t Token) bool {
	return t.Kind == Punct && !t.Is(")", "]", "}", "*") ||
		t.Is("SELECT", "DISTINCT", "WITH", "FROM", "JOIN", "ON", "USING", "WHERE", "PREWHERE", "HAVING", "QUALIFY", "BY", "AS", "AND", "OR",
			"NOT", "IN", "LIKE", "ILIKE", "REGEXP", "BETWEEN", "DIV", "MOD", "CASE", "WHEN", "THEN", "ELSE", "INTERVAL", "LIMIT", "OFFSET")
}
