package sqltext

import "strings"

// IsRead reports whether the statement that starts with prefix changes nothing, and so may be run twice.
// It errs towards false: WITH may lead into an INSERT, so the word INSERT anywhere after it counts.
func IsRead[T string | []byte](prefix T) bool {
	l := NewLexer(string(prefix))
	first := l.Next()
	for first.Is("(") {
		first = l.Next()
	}
	if !first.Is("WITH") {
		return first.Is("SELECT", "FROM", "SHOW", "DESCRIBE", "DESC", "EXISTS", "EXPLAIN")
	}
	for t := l.Next(); t.Kind != End; t = l.Next() {
		if t.Is("INSERT") {
			return false
		}
	}
	return true
}

// Split returns the statements of text that end with a semicolon, without it, and the rest.
// Statements that hold only comments are dropped, and so is such a rest.
func Split(text string) (statements []string, rest string) {
	start := -1
	for _, t := range Lex(text) {
		switch {
		case t.Is(";") && start >= 0:
			statements = append(statements, strings.TrimSpace(text[start:t.Start]))
			start = -1
		case !t.Is(";") && start < 0:
			start = t.Start
		}
	}
	if start >= 0 {
		rest = text[start:]
	}
	return statements, rest
}
