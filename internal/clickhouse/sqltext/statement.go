package sqltext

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

// Split returns the statements of text that are ended, and the rest, as SplitTyped does. Text that it refuses is all rest.
func Split(text string) (statements []string, rest string) {
	pieces, rest, err := SplitTyped(text)
	if err != nil {
		return nil, text
	}
	for _, p := range pieces {
		statements = append(statements, p.SQL)
	}
	return statements, rest
}
